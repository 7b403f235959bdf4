"""The authors' weights and backbone. Random tensors with the release's names and shapes stand in for its files.

The answers come from the paper's equations, written out here over those names in NumPy.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from safetensors.torch import load_file
from scipy.signal import correlate
from scipy.special import expit, softmax
from worldmodel.perception.encoders.forms import build_tracker

from worldmodel import WorldModel, WorldModelError
from worldmodel.folder.released import read_encoder, read_walkers
from worldmodel.perception.backbones import BackboneConfig, build_backbone
from worldmodel.perception.backbones.config import nope
from worldmodel.perception.maps import coordinates
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.settings import load_settings

SIDE = 6


def tensors(layers, plain, seed):
    """A weight and a bias for each of `layers`, and one tensor for each of `plain`."""
    rng = np.random.default_rng(seed)
    shapes = plain | {
        f"{n}.{part}": shape[:size] for n, shape in layers.items() for part, size in (("weight", 4), ("bias", 1))
    }
    drawn = {n: rng.normal(0, np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.3, shape) for n, shape in shapes.items()}
    return {n: np.asarray(value + ("norm" in n and "weight" in n), np.float32) for n, value in drawn.items()}


def encoder_tensors():
    layers = {"feature_mlp.norm": (384,), "feature_mlp.fc1": (768, 384), "feature_mlp.fc2": (64, 768)}
    layers |= {"corrector.norm_features": (64,), "corrector.norm_appearance": (60,), "corrector.mlp_a.norm": (60,)}
    layers |= {"corrector.mlp_a.fc1": (256, 60), "corrector.mlp_a.fc2": (60, 256), "predictor.appearance_proj": (8, 60)}
    layers |= {"predictor.appearance_out": (60, 60), "predictor.position_out": (4, 12), "decoder.gamma_proj": (64, 34)}
    layers |= {"decoder.pose_head.layers.0": (64, 4), "decoder.pose_head.layers.1": (4, 64)}
    layers |= {
        f"decoder.mlp.layers.{i}": s for i, s in enumerate([(1024, 64), (1024, 1024), (1024, 1024), (385, 1024)])
    }
    for stream, d in (("appearance", 60), ("position", 12)):
        block = {"norm1": (d,), "norm2": (d,), "attn.qkv": (3 * d, d), "attn.out_proj": (d, d)}
        layers |= {
            f"predictor.{stream}.{n}": s for n, s in (block | {"linear1": (4 * d, d), "linear2": (d, 4 * d)}).items()
        }
    plain = {"initial_slots": (1, 11, 64)}
    for s, d, grid in (("a", 60, 64), ("p", 4, 4)):
        plain |= {f"corrector.{m}_{s}.weight": (d, d if m == "q" else grid) for m in "qkv"}
        for side in ("ih", "hh"):
            plain |= {f"corrector.gru_{s}.weight_{side}": (3 * d, d), f"corrector.gru_{s}.bias_{side}": (3 * d,)}
    return tensors(layers, plain, 0)


def walker_tensors(seed):
    layers = {"norm": (64,), "inp": (32, 64, 1, 1), "mem.zr": (64, 64, 3, 3), "mem.hn": (32, 64, 3, 3)}
    layers |= {"mem_out": (32, 32, 1, 1), "key": (32, 32, 1, 1)}
    return tensors(layers, {"log_scale": (), "log_sigma": (), "beta": (121,)}, seed)


class Equations:
    def __init__(self, weights):
        self.w = {name: value.astype(float) for name, value in weights.items()}
        self.xy = np.stack(np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2), -1).reshape(-1, 2)

    def linear(self, name, x):
        return x @ self.w[f"{name}.weight"].squeeze().T + self.w.get(f"{name}.bias", 0)

    def norm(self, name, x):
        x = x - x.mean(-1, keepdims=True)
        return x / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def mlp(self, x, *names):
        for name in names[:-1]:
            x = self.linear(name, x).clip(0)
        return self.linear(names[-1], x)

    def gru(self, name, x, h):
        (r, z, n), (hr, hz, hn) = (
            np.hsplit(v @ self.w[f"{name}.weight_{s}"].T + self.w[f"{name}.bias_{s}"], 3)
            for v, s in ((x, "ih"), (h, "hh"))
        )
        return expit(z + hz) * h + expit(-z - hz) * np.tanh(n + expit(r + hr) * hn)

    def correct(self, features, a, p, iterations):
        h = self.mlp(self.norm("feature_mlp.norm", features), "feature_mlp.fc1", "feature_mlp.fc2")
        x, y = self.xy.T * np.pi / 2
        grids = {
            "a": self.norm("corrector.norm_features", h),
            "p": np.stack([np.sin(x), np.cos(x), np.sin(y), np.cos(y)], -1),
        }
        for _ in range(iterations):
            old = {
                "a": self.norm("corrector.norm_appearance", a),
                "p": p / np.sqrt((p**2).mean(-1, keepdims=True) + 1e-6),
            }
            logits = sum(
                self.linear(f"corrector.q_{s}", old[s]) @ self.linear(f"corrector.k_{s}", grids[s]).T for s in "ap"
            )
            weights = softmax(logits / 8, 0) + 1e-8
            weights /= weights.sum(1, keepdims=True)
            a, p = (
                self.gru(f"corrector.gru_{s}", weights @ self.linear(f"corrector.v_{s}", grids[s]), old[s])
                for s in "ap"
            )
            a = a + self.mlp(self.norm("corrector.mlp_a.norm", a), "corrector.mlp_a.fc1", "corrector.mlp_a.fc2")
        return a, p

    def block(self, name, x):
        q, k, v = (
            np.hsplit(part, 4) for part in np.hsplit(self.linear(f"{name}.attn.qkv", self.norm(f"{name}.norm1", x)), 3)
        )
        heads = [softmax(q[i] @ k[i].T * np.sqrt(q[i].shape[1]), 1) @ v[i] for i in range(4)]
        x = x + self.linear(f"{name}.attn.out_proj", np.hstack(heads))
        return self.linear(
            f"{name}_out", x + self.mlp(self.norm(f"{name}.norm2", x), f"{name}.linear1", f"{name}.linear2")
        )

    def predict(self, a, p):
        cues = np.hstack([p, self.linear("predictor.appearance_proj", a)])
        return a + self.block("predictor.appearance", a), p + self.block("predictor.position", cues)

    def decode(self, a, p):
        pose = self.mlp(p, "decoder.pose_head.layers.0", "decoder.pose_head.layers.1")[:, None]
        u = (self.xy - np.tanh(pose[..., :2])) / (5 * np.exp(pose[..., 2:]).clip(0.01, 4))
        waves = [wave(np.pi * 2**j * u[..., axis]) for axis in (0, 1) for wave in (np.sin, np.cos) for j in range(8)]
        inputs = np.pad(a, [(0, 0), (0, 4)])[:, None] + self.linear("decoder.gamma_proj", np.dstack([u, *waves]))
        painted = self.mlp(inputs, *(f"decoder.mlp.layers.{i}" for i in range(4)))
        masks = softmax(painted[..., -1], 0)
        return (masks[..., None] * painted[..., :-1]).sum(0), masks

    def convolve(self, name, *parts):
        image = np.pad(np.hstack(parts).T.reshape(-1, SIDE, SIDE), [(0, 0), (1, 1), (1, 1)])
        planes = [correlate(image, kernel, "valid").ravel() for kernel in self.w[f"{name}.weight"]]
        return np.stack(planes, -1) + self.w[f"{name}.bias"]

    def walk(self, grids, chances):
        memory, embeddings = np.zeros((SIDE**2, 32)), []
        for h in grids:
            x = self.linear("inp", self.norm("norm", h))
            keep, reset = np.hsplit(expit(self.convolve("mem.zr", x, memory)), 2)
            memory = keep * memory + (1 - keep) * np.tanh(self.convolve("mem.hn", x, reset * memory))
            e = self.linear("key", x + self.linear("mem_out", memory))
            embeddings.append(e / np.linalg.norm(e, axis=1, keepdims=True))
        dy, dx = (part - part[:, None] + 5 for part in np.divmod(np.arange(SIDE**2), SIDE))
        logits = np.exp(self.w["log_scale"]) * embeddings[-2] @ embeddings[-1].T + self.w["beta"][11 * dy + dx]
        return chances @ softmax(logits, 1)


def test_a_converted_encoder_follows_the_papers_equations(tmp_path):
    save_file(weights := encoder_tensors(), tmp_path / "isee.safetensors")
    perception, paper = read_encoder(tmp_path / "isee.safetensors", 14 * SIDE), Equations(weights)
    features = torch.randn(3, SIDE**2, 384, generator=torch.Generator().manual_seed(0))
    seen = build_tracker(perception, None, PermanenceConfig(ten=False)).observe(features, None)
    ours = perception.decoder(seen.slots, seen.active, coordinates(SIDE).expand(3, -1, -1))
    expected = np.hsplit(weights["initial_slots"][0], [60])
    for t, frame in enumerate(features.numpy()):
        slots = paper.correct(frame, *expected, 2 if t else 3)
        (decoded, masks), expected = paper.decode(*slots), paper.predict(*slots)
        np.testing.assert_allclose(seen.slots[t, 1:, :60], slots[0], atol=1e-4)
        np.testing.assert_allclose(ours.features[t], decoded, atol=1e-3)
        np.testing.assert_allclose(ours.alpha[t].softmax(0)[1:], masks, atol=1e-4)
        assert (
            perception.decoder.masks(seen.slots[t], seen.active[t], SIDE).flatten().numpy() == 1 + masks.argmax(0)
        ).all()


def test_converted_walkers_follow_the_papers_equations(tmp_path):
    for seed in range(2):
        save_file(walker_tensors(seed), tmp_path / str(seed))
    walker, grids = read_walkers([tmp_path / "0", tmp_path / "1"]), torch.randn(3, 1, SIDE**2, 64)
    chances, memory, seen = torch.eye(SIDE**2)[None, [0, 14]], None, []
    for grid in grids:
        embedding, memory = walker.encode(grid, memory)
        seen.append(embedding)
    for seed, member in enumerate(walker.members):
        expected = Equations(walker_tensors(seed)).walk(grids[:, 0].numpy(), chances[0].numpy())
        np.testing.assert_allclose(member(chances, seen[-2][seed], seen[-1][seed])[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"corrector.gru_p.bias_hh": None}, "lacks"),
        ({"decoder.mlp.layers.3.bias": None}, "lacks"),
        ({"extra.weight": np.zeros(1)}, "also has extra"),
        ({"decoder.gamma_proj.bias": np.zeros(3)}, "shape"),
        ({"decoder.gamma_proj.bias": np.full(64, np.nan)}, "not finite"),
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
    assert torch.cosine_similarity(ours, model.backbone(tabletop.frames[:1]), dim=-1).min() > 0.99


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
