"""Kills, full disks, second runs, damaged files and limits."""

import json
import multiprocessing
import pickle
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from killed_runs import killed
from safetensors.torch import load_file, save_file

from worldmodel import WorldModel, WorldModelError, find_clips
from worldmodel.files import occupied
from worldmodel.folder import locate
from worldmodel.perception.backbones import BackboneConfig, build_backbone

JOBS = {
    "clips": "collect preset=tiny --out {0}/clips",
    "features": "cache --data {0}/clips --out {0}/features",
    "model": "train all preset=tiny --data {0}/features --out {0}/model",
}


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.suffix in (".npz", ".npy", ".safetensors"))
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_runs_that_are_killed_again_and_again_end_as_an_unbroken_one_does(run):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["worldmodel.cli.train", "transformers.models.dinov2_with_registers.modeling_dinov2_with_registers"]
    )
    for line, budgets in zip(JOBS.values(), ([2], [3, 2], [7, 9, 12, 17, 3]), strict=True):
        run(line.format("whole"))
        for writes in budgets:
            process = context.Process(target=killed, args=(line.format("cut"), writes))
            process.start()
            process.join()
            assert process.exitcode == -signal.SIGKILL
        run(line.format("cut"))
    whole, cut = contents("whole"), contents("cut")
    assert sorted(whole) == sorted(cut)
    assert [path for path in whole if whole[path] != cut[path]] == []


@contextmanager
def no_file_over(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_gets_one_line_and_spoils_nothing(run, refusal, tabletop):
    np.save("clip.npy", tabletop.frames[:6])
    for line in (
        "cache --data clip.npy --model default",
        "train dynamics preset=tiny --model default --data whole-cache",
    ):
        name = line.split()[0]
        run(f"{line} --out whole-{name}")
        with no_file_over(300_000):
            assert "the disk may be full" in refusal(f"{line} --out full-{name}")
        assert not list(Path().rglob(".partial*"))
        run(f"{line} --out full-{name}")
        assert contents(f"full-{name}") == contents(f"whole-{name}")


def test_a_second_run_in_the_same_folder_is_turned_away(run, refusal):
    with occupied(Path("clips")):
        assert "another run is writing to clips" in refusal("collect preset=tiny --out clips")
    assert run("collect preset=tiny scenes.frames=1 --out clips")["clips"] == 2


def test_the_same_seed_gives_the_same_plan(model, seen):
    for planner in ("gradient", "icem"):
        first, again, other = (model.plan(seen, "line", planner, seed).actions for seed in (5, 5, 6))
        assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_model_whose_costs_are_not_finite_gives_an_error_and_no_plan(seen):
    model = WorldModel.load(device="cpu")
    for parameter in model.dynamics.parameters():
        parameter.data.fill_(torch.nan)
    with pytest.raises(WorldModelError, match="finite cost"):
        model.plan(seen)


class Trap:
    def __reduce__(self):
        return Path("ran").touch, ()


def _edited(text, change):
    return json.dumps(json.loads(text) | change).encode()


def _with_dynamics(text, kind="ocvp", **config):
    description = json.loads(text)
    description["parts"]["dynamics"]["kind"] = kind
    description["parts"]["dynamics"]["config"] |= config
    return json.dumps(description).encode()


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("model.json", lambda text: text[:40], "not valid JSON"),
        ("model.json", lambda _: b'{"name": "theirs"}', "not one of worldmodel's"),
        ("model.json", lambda _: b'{"format": "layers-model"}', "not one of worldmodel's"),
        ("model.json", lambda text: _edited(text, {"format": 3}), "newer worldmodel"),
        ("model.json", lambda text: _with_dynamics(text, _target_="os.system"), "no setting _target_"),
        ("model.json", lambda text: _with_dynamics(text, kind="os.system"), "os.system"),
        ("model.json", lambda text: _with_dynamics(text, width=32), "has the shape"),
        ("model.json", lambda text: _with_dynamics(text, heads=0), "must be positive"),
        ("dynamics.safetensors", lambda data: data[:-9], "damaged"),
        ("dynamics.safetensors", lambda data: data[:-4] + np.float32("nan").tobytes(), "checksum"),
        ("walker.safetensors", lambda _: pickle.dumps(Trap()), "damaged"),
    ],
)
def test_a_bad_model_gets_one_line_and_runs_no_code(refusal, file, spoil, message):
    path = shutil.copytree(locate("default"), Path("model")) / file
    path.write_bytes(spoil(path.read_bytes()))
    assert message in refusal("plan --model model")
    assert not Path("ran").exists()


def test_a_backbone_folder_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weights.pth").write_bytes(pickle.dumps(Trap(), 2))
    with pytest.raises(WorldModelError, match="plain weights"):
        build_backbone(BackboneConfig(name=".", file="weights.pth"))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("store.json", b'{"format": 2, "kind": "slots"}', "newer worldmodel"),
        ("store.json", b"{", "not valid JSON"),
        ("a.slots.npy", b"\x93NUMPY", "cannot read"),
        ("a.slots.npy", pickle.dumps(Trap()), "cannot read"),
    ],
    ids=["newer", "json", "short", "pickle"],
)
def test_a_bad_cache_gets_one_line_and_runs_no_code(refusal, file, content, message):
    Path("slots").mkdir()
    Path("slots/store.json").write_text('{"format": 1, "kind": "slots"}')
    np.save("slots/a.slots.npy", np.zeros((9, 3, 12)))
    np.save("slots/a.active.npy", np.ones((9, 3), bool))
    Path("slots", file).write_bytes(content)
    assert message in refusal("train dynamics preset=tiny --data slots")
    assert not Path("ran").exists()


def test_a_damaged_checkpoint_is_named(run, refusal, tabletop):
    np.save("clip.npy", tabletop.frames[:6])
    run(line := "train dynamics preset=tiny --model default --data clip.npy --out mine")
    path = Path("mine/work/dynamics/checkpoint.safetensors")
    save_file({"step": load_file(path)["step"].clone()}, path)
    assert "checkpoint.safetensors is damaged" in refusal(line)


def test_without_the_hub_a_downloaded_backbone_loads_and_a_missing_one_gets_instructions(model, monkeypatch):
    assert model.encoder.backbone()  # It is on disk from here on.
    asked = []

    def unreachable(*arguments, **_):
        asked.append(arguments)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    monkeypatch.setattr("socket.socket.connect", unreachable)
    build_backbone(BackboneConfig())
    assert not asked
    with pytest.raises(WorldModelError, match=r"config\.json and model\.safetensors in a folder and pass --backbone"):
        build_backbone(BackboneConfig(revision="0" * 40))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("track wide.npy", "the limit is 8192"),
        ("train all perception.slots=257", "from 2 to 256"),
        ("plan plan.cem.samples=1000000000", "1 to 100000 samples"),
        ("plan plan.horizon=201", "horizon <= 200"),
        ("plan --planner cem plan.cem.samples=20000 plan.horizon=200", "the limit is 4"),
        ("plan plan.gradient.starts=5000 plan.horizon=100", "the limit is 4"),
        ("predict --horizon 100 --slow 3 dynamics=ode", "1 to 200 steps"),
    ],
)
def test_input_past_a_limit_is_refused(refusal, tabletop, line, message):
    np.save("clip.npy", tabletop.frames[:2])
    line += " --video clip.npy" * line.startswith("p")
    np.save("wide.npy", np.zeros((1, 8, 8193, 3), np.uint8))
    assert message in refusal(line)


def test_a_clip_that_is_too_long_to_score_whole_is_refused(tmp_path):
    np.save(tmp_path / "long.npy", np.zeros((2001, 8, 8, 3), np.uint8))
    (clip,) = find_clips(tmp_path / "long.npy")
    assert len(clip.read(8, last=48)) == 48
    with pytest.raises(WorldModelError, match="over 2000 steps"):
        clip.read(8)
