"""The authors' weights and backbone. Random tensors with the release's names and shapes stand in for its files.

The answers come from the paper's equations, written out over those names in `released_isee`.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from released_isee import SIDE, Equations, algorithm_1, encoder_tensors, walker_tensors
from safetensors.numpy import save_file
from safetensors.torch import load_file

from worldmodel import WorldModel, WorldModelError
from worldmodel.folder.released import read_encoder, read_walkers
from worldmodel.perception.backbones import BackboneConfig, build_backbone
from worldmodel.perception.backbones.config import nope
from worldmodel.perception.maps import coordinates
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.ten import EvidenceConfig
from worldmodel.perception.tracker import Tracker
from worldmodel.settings import load_settings


def test_a_converted_encoder_follows_the_papers_equations(tmp_path):
    weights = encoder_tensors()
    save_file(weights, tmp_path / "isee.safetensors")
    encoder = read_encoder(tmp_path / "isee.safetensors", 14 * SIDE)
    features = torch.randn(3, SIDE**2, 384, generator=torch.Generator().manual_seed(0))
    tracker = Tracker(encoder, None, PermanenceConfig(ten=False))
    slots = tracker.follow(encoder.embed_features(features[None], None))[0].slots
    ours = encoder.decoder(slots.vectors, slots.visible, coordinates(SIDE).expand(3, -1, -1))

    paper = Equations(weights)
    predicted = np.hsplit(weights["initial_slots"][0], [60])
    for t, frame in enumerate(features.numpy()):
        appearance, position, _ = paper.correct(frame, *predicted, 2 if t else 3)
        decoded, masks = paper.decode(appearance, position)
        predicted = paper.predict(appearance, position)
        np.testing.assert_allclose(slots.appearance[t, 1:], appearance, atol=1e-4)
        np.testing.assert_allclose(ours.features[t], decoded, atol=1e-3)
        np.testing.assert_allclose(ours.alpha[t].softmax(0)[1:], masks, atol=1e-4)
        assert (encoder.decoder.masks(slots[t], SIDE).flatten().numpy() == 1 + masks.argmax(0)).all()


def test_converted_walkers_follow_the_papers_equations(tmp_path):
    for seed in range(2):
        save_file(walker_tensors(seed), tmp_path / str(seed))
    walker = read_walkers([tmp_path / "0", tmp_path / "1"], 0.35)
    grids = torch.randn(3, 1, SIDE**2, 64)
    walks = torch.eye(SIDE**2)[None, [0, 14]]
    memory = None
    embeddings = []
    for grid in grids:
        embedding, memory = walker.encode(grid, memory)
        embeddings.append(embedding)
    for seed, member in enumerate(walker.members):
        expected = walks[0].numpy() @ Equations(walker_tensors(seed)).transitions(grids[:, 0].numpy())[-1]
        np.testing.assert_allclose(member(walks, embeddings[-2][seed], embeddings[-1][seed])[0], expected, atol=1e-5)


def release(camera):
    """Write an encoder and two walkers under the release's names. Its attention is sharp enough for TEN to act."""
    encoder = encoder_tensors()
    encoder["corrector.k_a.weight"] *= 3
    encoder["corrector.gru_p.bias_ih"][4:8] -= 1  # The position settles sooner, and so lies nearer to P*.
    save_file(encoder, f"isee_lacater_{camera}.safetensors")
    for seed in range(2):
        save_file(walker_tensors(seed), f"walker_lacater_{camera}_seed{seed}.safetensors")
    return Equations(encoder), [Equations(walker_tensors(seed)) for seed in range(2)]


def changing_features(frames):
    """Patches of four kinds, which drift. The kinds are new every four frames."""
    rng = np.random.default_rng(0)
    kinds = rng.normal(size=(6, 4, 384))
    layout = rng.integers(4, size=SIDE**2)
    clip = np.stack([kinds[t // 4][np.roll(layout, t // 2)] for t in range(frames)])
    return (clip + rng.normal(0, 0.3, clip.shape)).astype(np.float32)


@pytest.mark.parametrize(("camera", "d_max"), [("static", 0.35), ("moving", 0.6)])
@torch.no_grad()
def test_a_converted_model_runs_algorithm_1_with_no_overrides(run, camera, d_max):
    paper, walkers = release(camera)
    run(f"convert isee_lacater_{camera}.safetensors --size {14 * SIDE} --out model")
    model = WorldModel.load("model", device="cpu", permanence=load_settings([]).permanence)
    features = changing_features(20)
    expected = list(algorithm_1(paper, walkers, features, d_max))

    tracker = model.tracker()
    steps = tracker.steps(model.encoder.embed_features(torch.from_numpy(features)[None], None))
    for seen, (appearance, held, centres, _) in zip(steps, expected, strict=True):
        assert tracker.occlusions.evidence.held[0, 1:].tolist() == held.tolist()
        np.testing.assert_allclose(seen.slots.appearance[0, 1:], appearance, atol=2e-3)
        np.testing.assert_allclose(seen.centres[0, 1:][held], centres[held], atol=2e-3)

    # The clip has held slots on either side of d_max, and a release.
    _, held, _, written = map(np.array, zip(*expected, strict=True))
    assert 0 < written.sum() < held.sum()
    assert (held[:-1] & ~held[1:]).any()


def test_a_given_dilation_overrules_a_converted_models_own(run):
    release("static")
    encoder = read_encoder(Path("isee_lacater_static.safetensors"), 14 * SIDE)
    frames = list(encoder.embed_features(torch.from_numpy(changing_features(8))[None], None))
    own, five, nine = (
        Tracker(encoder, None, PermanenceConfig(evidence=EvidenceConfig(dilation=dilation))).follow(frames).evidence
        for dilation in (None, 5, 9)
    )
    assert torch.equal(own, five)
    assert not torch.equal(own, nine)


def test_walkers_whose_names_do_not_tell_their_camera_need_the_distance(run, refusal):
    release("mine")
    assert "--anchor-distance" in refusal("convert isee_lacater_mine.safetensors --out model")
    assert "0 or more" in refusal("convert isee_lacater_mine.safetensors --anchor-distance nan --out model")
    run("convert isee_lacater_mine.safetensors --anchor-distance 0.5 --out model")
    assert WorldModel.load("model").walker.config.anchor_distance == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corrector.gru_p.bias_hh": None}, "lacks"),
        ({"decoder.mlp.layers.3.bias": None}, "lacks"),
        ({"extra.weight": np.zeros(1)}, "also has extra"),
        ({"decoder.gamma_proj.bias": np.zeros(3)}, "shape"),
        ({"decoder.gamma_proj.bias": np.full(64, np.nan)}, "not finite"),
        ({"decoder.gamma_proj.weight": np.zeros((64, 34), np.float32)}, "overwritten with zeros"),
    ],
)
def test_conversion_is_strict(refusal, change, message):
    save_file({k: v for k, v in (encoder_tensors() | change).items() if v is not None}, "isee_movi_c.safetensors")
    assert message in refusal("convert isee_movi_c.safetensors --out model")
    assert not Path("model").exists()


@pytest.fixture(scope="module")
def timm_file():
    try:
        return Path(hf_hub_download("timm/vit_small_patch14_reg4_dinov2.lvd142m", "model.safetensors"))
    except OSError as error:
        pytest.skip(f"timm's copy of DINOv2 cannot be had: {error}")


@pytest.fixture(scope="module")
def position_free(timm_file, tmp_path_factory):
    """A file like the NoPE checkpoint, and its settings."""
    path = tmp_path_factory.mktemp("backbone") / nope(56).file
    torch.save({name: value for name, value in load_file(timm_file).items() if name != "pos_embed"}, path)
    return replace(nope(56), name=str(path.parent), sha256=hashlib.sha256(path.read_bytes()).hexdigest())


def test_timms_copy_of_dinov2_gives_the_same_features_as_the_hubs(timm_file, model, tabletop):
    ours = build_backbone(BackboneConfig(name=str(timm_file.parent), file=timm_file.name))(tabletop.frames[:1])
    assert torch.cosine_similarity(ours, model.encoder.backbone()(tabletop.frames[:1]), dim=-1).min() > 0.99


def test_without_a_position_embedding_features_move_with_the_image(position_free):
    image = np.random.default_rng(0).integers(256, size=(56, 56, 3), dtype=np.uint8)
    here, there = build_backbone(position_free)(np.stack([image, np.roll(image, 14, 0)]))
    assert torch.cosine_similarity(here.roll(4, 0), there).min() > 0.99 > torch.cosine_similarity(here, there).mean()


def test_another_file_is_never_taken_for_the_nope_checkpoint(position_free, tmp_path):
    assert load_settings(["preset=paper"]).perception.backbone == nope(336)
    with pytest.raises(WorldModelError, match="SHA-256"):
        build_backbone(nope(56), position_free.name)
    with pytest.raises(WorldModelError, match="does not hold"):
        build_backbone(nope(56), tmp_path)


def test_a_converted_model_tracks_and_then_learns_to_plan(run, refusal, monkeypatch, position_free, tabletop):
    monkeypatch.setattr("worldmodel.folder.released.nope", lambda size: position_free)
    monkeypatch.setattr("worldmodel.perception.encoders.published.decoder.WIDEST", 1)
    save_file(encoder_tensors(), "isee_lacater_static.safetensors")
    for seed in range(3):
        save_file(walker_tensors(seed), f"walker_lacater_{'moving' if seed == 2 else 'static'}_seed{seed}.safetensors")
    np.save("clip.npy", tabletop.frames[:8])
    run("convert isee_lacater_static.safetensors --out model")
    assert len(WorldModel.load("model").walker.members) == 2
    assert run("track clip.npy --model model")["frames"] == 8
    slow, fast = (WorldModel.load("model").track(tabletop.frames[:8], fps) for fps in (12, 24))
    assert np.array_equal(slow.evidence, fast.evidence)  # TEN sees every frame, whatever the rate.
    assert "train dynamics" in refusal("plan --model model --video clip.npy")
    run("train dynamics preset=tiny --data clip.npy --out model")
    assert run("plan --model model --video clip.npy plan.rounds=1")["objects"] > 0


def test_the_paper_preset_learns_to_reconstruct(run, position_free, tabletop):
    np.save("clip.npy", tabletop.frames[:4])
    backbone = " ".join(
        f"perception.backbone.{key}={getattr(position_free, key)}" for key in ("name", "size", "sha256")
    )
    line = f"train encoder preset=paper --data clip.npy {backbone} training.encoder.batch=1 training.encoder.steps="
    first, later = (run(f"{line}{steps} --out {steps}")["losses"]["reconstruction"] for steps in (1, 20))
    assert later < 0.95 * first
