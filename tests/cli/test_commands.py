import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from paths import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from worldmodel import WorldModel, find_clips
from worldmodel.cli import main
from worldmodel.folder import locate, read_parts
from worldmodel.viz.video import write_video

REAL_CLIP = ROOT.parent / "shared/samples/kubric/movi_c_1.gif"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    assert main(line.split()) == 0


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_plan_writes_its_files_and_predict_replays_them(tabletop):
    write_video(Path("clip.mp4"), list(tabletop.frames[:8]), 12)
    run("plan --video clip.mp4 --out out plan.horizon=20")
    plan = dict(np.load("out/plan.npz"))
    assert (plan["masks"].shape, plan["actions"].shape) == ((21, 128, 128), (20, 16, 4))
    found = [np.argwhere(plan["masks"][-1] == slot).mean(0)[::-1] for slot in plan["object_ids"]]
    assert result("out")["error_after_px"] == pytest.approx(
        np.linalg.norm(found - plan["targets"], axis=1).mean(), abs=1e-3
    )
    assert "horizon: 20" in Path("out/config.yaml").read_text()
    assert len(next(find_clips("out/plan.mp4")).read(32)) > 28

    run("predict --video clip.mp4 --actions out/plan.npz --out out --gif")
    assert np.array_equal(np.load("out/predict.npz")["masks"], plan["masks"])
    assert "error_after_px" in result("out/previous/1")


@pytest.mark.skipif(not REAL_CLIP.exists(), reason="needs a real MOVi-C clip")
def test_plan_on_a_real_clip():
    run(f"plan --video {REAL_CLIP}")
    assert result("runs/plan")["objects"] >= 4
    assert result("runs/plan")["error_after_px"] < 2.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan --video missing.mp4", "or dataset: missing.mp4"),
        ("plan --video text.mp4", "cannot read text.mp4"),
        ("plan --video blank.npy", "no object found"),
        ("plan --goal heart", "unknown goal 'heart'"),
        ("plan --planner luck", "unknown planner 'luck'"),
        ("plan --scene kitchen", "unknown scene family"),
        ("plan --model nowhere", "no model at nowhere"),
        ("plan --backbone nowhere", "does not hold a backbone"),
        ("plan --device abacus", "abacus"),
        ("plan plan.horizn=3", "did you mean plan.horizon?"),
        ("plan horizon=3", "did you mean plan.horizon or control.horizon?"),
        ("train all preset=tabeltop", "tabletop, tiny, not tabeltop"),
        ("plan --config text.mp4", "no setting not a video"),
        ("plan --slow 2", "add dynamics=ode"),
        ("plan --model default dynamics=ode", "has discrete dynamics"),
        ("plan plan.horizon=soon", "soon"),
        ("plan plan.cem.elites=9999", "elites <= samples"),
        ("plan perception.slots=4", "a trained model keeps its own"),
        ("train dynamics", "has no encoder"),
        ("train all --data nowhere", "or dataset: nowhere"),
        ("train all --data blank.npy", "at least"),
    ],
)
def test_bad_input_gets_one_line_and_a_failure_code(capsys, line, message):
    Path("text.mp4").write_text("not a video")
    np.save("blank.npy", np.full((2, 32, 32, 3), 99, np.uint8))
    assert main(line.split()) == 1
    (error,) = [text for text in capsys.readouterr().err.splitlines() if text and "%|" not in text]
    assert message in error
    assert not list(Path().rglob("result.json"))


def test_training_in_stages_equals_training_at_once(capsys, tabletop):
    run("collect preset=tiny --out clips")
    run("cache --data clips --out features")
    run("train encoder preset=tiny --data features --out staged")
    run("train walker preset=tiny --data features --out staged")
    run("cache --data features --model staged --out slots")
    run("train dynamics preset=tiny --data slots --out staged")
    run("train all preset=tiny --out whole")
    for name in ("perception", "walker", "dynamics"):
        assert Path(f"staged/{name}.safetensors").read_bytes() == Path(f"whole/{name}.safetensors").read_bytes()
    assert WorldModel.load("whole").rollout(tabletop.frames[:2], horizon=2).masks.shape == (3, 128, 128)
    board = EventAccumulator("whole/work/figure").Reload().Tags()
    assert ("fine" in board["scalars"], board["images"]) == (True, ["masks"])

    capsys.readouterr()
    assert main(["train", "all", "preset=tiny", "--out", "whole", "training.encoder.steps=5"]) == 1
    assert "encoder.steps was 4, is now 5" in capsys.readouterr().err
    assert main(["train", "dynamics", "preset=tiny", "--model", "default", "--data", "slots"]) == 1
    assert "another encoder" in capsys.readouterr().err


def test_training_never_replaces_a_model_that_it_did_not_make(capsys):
    shutil.copytree(locate("default"), "mine")
    assert main(["train", "all", "preset=tiny", "--out", "mine"]) == 1
    assert "already holds a model" in capsys.readouterr().err


def test_dynamics_learn_from_a_slot_cache_written_as_documented():
    Path("slots").mkdir()
    Path("slots/store.json").write_text('{"format": 1, "kind": "slots", "encoder": "mine"}')
    np.save("slots/a.slots.npy", np.random.default_rng(0).normal(0, 0.02, (9, 3, 12)).cumsum(0))
    np.save("slots/a.active.npy", np.ones((9, 3), bool))
    run("train dynamics preset=tiny --data slots --out mine")
    assert read_parts(Path("mine")).dynamics.tokenizer.step_size.mean().item() == pytest.approx(0.02, rel=0.2)


def test_eval_scores_collected_clips(capsys):
    run("collect preset=tiny scenes.frames=14 scenes.split=tune --masks --out clips")
    run("eval --data clips --planner gradient")
    scores = result("runs/eval")["scores"]["clips"]
    assert scores["discovery"]["fg_ari"]["mean"] > 90 > scores["discovery"]["first_frame_fg_ari"]["mean"]
    assert scores["dynamics"]["with_actions_error_px"]["mean"] < 2 < scores["dynamics"]["frozen_error_px"]["mean"]
    assert scores["star_gradient"]["true_count"]["episodes"] == 2


def test_info_describes_the_model_and_the_settings(capsys):
    run("info --model default")
    encoder = json.loads(capsys.readouterr().out)["parts"]["encoder"]
    assert encoder["config"]["backbone"]["name"].startswith("facebook/")
    run("info dynamics=published")
    assert {"  causal: false", "  depth: 4", "rendering: works"} <= set(capsys.readouterr().out.splitlines())


def test_a_config_file_gives_the_same_settings_as_typed_overrides(capsys):
    run("info preset=paper plan.horizon=12 training.encoder.learning_rate=1e-5 env.goal=étoile")
    typed = capsys.readouterr().out
    Path("whole.yaml").write_text(typed.partition("# This machine")[0], encoding="utf-8")
    lines = "preset: paper\nplan: {horizon: 3}\ntraining.encoder.learning_rate: 1e-5\nenv:\n  goal: étoile\n"
    Path("short.yaml").write_text(lines, encoding="utf-8-sig", newline="\r\n")
    for name in ("whole", "short"):
        run(f"info --config {name}.yaml plan.horizon=12")
        assert capsys.readouterr().out == typed
