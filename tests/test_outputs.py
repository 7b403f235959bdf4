"""Only what our commands wrote is moved, or passed over in a search for clips."""

import os
from pathlib import Path

import numpy as np
import pytest
from clip_files import RAMP
from dataset_files import put

from worldmodel import find_clips, outputs
from worldmodel.viz.video import write_video


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("plan --video plan.mp4", "plan.mp4"),
        ("plan --gif", "plan.gif"),
        ("predict", "config.yaml"),
        ("track --scene tabletop", "evidence.png"),
        ("control --env worldmodel/Push-v0", "control.mp4"),
        ("eval", "report.html"),
        ("analyse", "streams.png"),
        ("collect", "result.json"),
        ("cache", "config.yaml"),
        ("train all", "config.yaml"),
        ("sweep", "table.md"),
    ],
)
def test_a_users_file_is_neither_moved_nor_overwritten(refusal, line, name):
    put(Path(name), b"mine")
    assert f"{name} would be overwritten" in refusal(f"{line} --out .")
    assert files(".") == {Path(name): b"mine"}


def test_results_beside_their_input_are_set_aside_and_are_no_clips(run, refusal, discs):
    write_video(Path("videos/mon/a.mp4"), np.stack([discs([(60, 60)])] * 2), 12)
    put(Path("videos/mon/predict.gif"), b"mine")
    for _ in range(2):
        run("predict --video videos/mon/a.mp4 --horizon 1 --out videos/mon")
    moved = {path.name for path in files("videos/mon/previous")}
    assert moved == {"predict.mp4", "predict.npz", "result.json", "config.yaml"}
    Path("videos/mon/predict.gif").unlink()
    assert [clip.name for clip in find_clips("videos")] == ["mon/a.mp4"]

    write_video(Path("videos/mon/predict.mp4"), RAMP, 12)
    assert [clip.name for clip in find_clips("videos")] == ["mon/a.mp4", "mon/predict.mp4"]
    assert "predict.mp4 would be overwritten" in refusal("predict --out videos/mon")


def test_the_files_of_a_killed_run_are_ours_and_unused_names_are_freed(tmp_path):
    outputs.reserve(tmp_path, ["control.mp4", "control.gif"])
    put(tmp_path / "control.mp4", b"ours")
    assert outputs.written_in(tmp_path) == {"control.mp4"}
    outputs.seal(tmp_path)
    put(tmp_path / "control.gif", b"mine")
    assert outputs.written_in(tmp_path) == {"control.mp4"}
    put(tmp_path / "control.mp4", b"mine")
    assert outputs.written_in(tmp_path) == set()


def test_a_folder_with_no_manifest_is_known_by_its_results(tmp_path):
    for folder in (tmp_path, tmp_path / "previous/1"):
        put(folder / "result.json", {"command": "worldmodel control --env worldmodel/Push-v0"})
        for name in ("control.mp4", "control.gif", "config.yaml", "plan.mp4"):
            put(folder / name, b"content")
        tomorrow = (folder / "result.json").stat().st_mtime + 86400
        os.utime(folder / "control.gif", (tomorrow, tomorrow))
        assert outputs.written_in(folder) == {"result.json", "config.yaml", "control.mp4"}
    outputs.set_aside(tmp_path, ["result.json", "config.yaml", "plan.mp4"])
    assert outputs.written_in(tmp_path / "previous/2") == {"result.json", "config.yaml"}
    assert outputs.written_in(tmp_path) == {"control.mp4"}
    assert "control.mp4" in outputs.written_in(tmp_path / "previous/1")


def test_a_sweep_with_no_manifest_is_known_by_its_work(tmp_path):
    for name in ("work/sweep.json", "table.csv", "table.md", "result.json", "plan.mp4"):
        put(tmp_path / name, {})
    assert outputs.written_in(tmp_path) == {"table.csv", "table.md", "result.json"}


def test_another_programs_result_claims_nothing(tmp_path):
    put(tmp_path / "result.json", {"command": "python plan"})
    put(tmp_path / "config.yaml", b"mine")
    assert outputs.written_in(tmp_path) == set()
