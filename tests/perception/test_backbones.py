"""Copies of the default backbone, honest and damaged, and its gradient."""

import json
from pathlib import Path

import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import load_file, save_file

from worldmodel import WorldModelError
from worldmodel.perception.backbones import BackboneConfig, build_backbone

CONFIG = BackboneConfig(size=56)
BLOCK = "encoder.layer.7.mlp.fc1.weight"


@pytest.fixture(scope="module")
def backbone():
    return build_backbone(CONFIG)


@pytest.fixture
def copy(backbone, tmp_path):
    """Writes a copy in half precision, with one tensor or some settings changed, and gives its folder."""
    original = Path(try_to_load_from_cache(CONFIG.name, "model.safetensors", revision=CONFIG.revision))

    def write(change=lambda tensor: tensor, **settings):
        tensors = {name: value.half() for name, value in load_file(original).items()}
        save_file(tensors | {BLOCK: change(tensors[BLOCK])}, tmp_path / original.name, {"format": "pt"})
        description = json.loads(original.with_name("config.json").read_text())
        (tmp_path / "config.json").write_text(json.dumps(description | settings))
        return tmp_path

    return write


def test_a_copy_in_half_precision_gives_the_same_features(backbone, copy, tabletop):
    features = build_backbone(CONFIG, copy())(tabletop.frames[:1])
    assert torch.cosine_similarity(features, backbone(tabletop.frames[:1]), dim=-1).min() > 0.99


@pytest.mark.parametrize(
    "change",
    [
        lambda tensor: tensor.std() * torch.randn_like(tensor),
        lambda tensor: tensor.index_fill(0, torch.tensor([5]), 0),
        lambda tensor: 1.1 * tensor,
        lambda tensor: tensor / 0,
    ],
    ids=["random", "one row zeroed", "scaled", "infinite"],
)
def test_a_copy_with_one_changed_tensor_is_refused(copy, change):
    with pytest.raises(WorldModelError, match=r"model\.safetensors is damaged"):
        build_backbone(CONFIG, copy(change))


@pytest.mark.parametrize("settings", [{"num_hidden_layers": 6}, {"hidden_size": 96}, {"hidden_act": "none"}])
def test_a_copy_with_another_models_settings_is_refused(copy, settings):
    with pytest.raises(WorldModelError, match=r"config\.json"):
        build_backbone(CONFIG, copy(**settings))


@pytest.mark.parametrize("file", [None, "model.safetensors", "model.pth"])
@pytest.mark.parametrize(
    ("content", "message"), [(b"\xff" * 99, "damaged"), (b"version https://git-lfs.github.com/spec/v1\n", "git lfs")]
)
def test_a_file_that_holds_no_weights_is_refused_in_either_format(tmp_path, file, content, message):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / (file or "model.safetensors")).write_bytes(content)
    with pytest.raises(WorldModelError, match=message):
        build_backbone(BackboneConfig(file=file), tmp_path)


def test_gradients_reach_frames_that_are_float_tensors(backbone, tabletop):
    frames = torch.from_numpy(tabletop.frames[:1]).float().requires_grad_()
    features = backbone(frames)
    features[..., 0].sum().backward()
    assert frames.grad.any()
    assert torch.cosine_similarity(features, backbone(tabletop.frames[:1]), dim=-1).mean() > 0.9
