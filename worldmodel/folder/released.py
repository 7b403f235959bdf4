"""The iSEE authors' released encoders and walkers, as our modules. Every tensor is used, or the file is refused.

What their configs add to the weights is recorded with the model, so that it runs as they run it.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.perception.backbones.config import nope
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.published.encoder import PublishedEncoder
from worldmodel.perception.permanence.patch_walk import PatchWalk
from worldmodel.perception.permanence.walker import LEAST_SIGMA, Walker, WalkerConfig
from worldmodel.weights import check_not_zeroed, check_shapes, load_strictly, read_tensors, renamed

T = TypeVar("T")

# The weights do not tell these, so they go by a word in the files' names.
INPUT_SIZES = {"movi_c": 336, "lacater": 518}
ANCHOR_DISTANCES = {"static": 0.35, "moving": 0.6}

TEN_DILATION = 5
DECODER_WIDTH = 1024
GRID_WIDTH = 64
WALKER_MEMORY = 32
ENCODER_NAMES = {
    r"^feature_mlp": "grid_mlp",
    r"^initial_slots": "start.mean",
    r"mlp_a": "mlp",
    r"mlp\.norm": "mlp.0",
    r"\.fc1": ".1",
    r"\.fc2": ".3",
    r"norm_features": "grid_norm",
    r"norm_appearance": "slot_norm",
    r"\.(q|k|v|gru)_a\.": r".appearance.\1.",
    r"\.(q|k|v|gru)_p\.": r".position.\1.",
    r"\.q\.": ".query.",
    r"\.k\.": ".key.",
    r"\.v\.": ".value.",
    r"(appearance|position)_out": r"\1_head",
    r"appearance_proj": "summary",
    r"\.attn\.": ".attentions.own.",
    r"out_proj": "out",
    r"norm1": "norms.own",
    r"norm2": "norms.mlp",
    r"linear1": "widen",
    r"linear2": "narrow",
    r"gamma_proj": "place",
    r"pose_head": "head",
    r"\.layers\.0": ".0",
    r"\.layers\.1": ".2",
    r"\.layers\.2": ".4",
}
WALKER_NAMES = {"^inp": "embed", r"^mem\.zr": "gates", r"^mem\.hn": "candidate", "^mem_out": "recalled", "^key": "mix"}


def _told_by_names(values: Mapping[str, T], paths: Sequence[Path]) -> T | None:
    """Return the value whose word is in the files' names, or None if there is no such word or more than one."""
    found = [value for word, value in values.items() if any(word in path.name for path in paths)]
    return found[0] if len(found) == 1 else None


def read_encoder(path: Path, size: int | None = None) -> PublishedEncoder:
    """Read a released encoder, frozen. `size` is that of its input, by default the one that the file's name tells."""
    tensors = _split_fused_layers(renamed(read_tensors(path), ENCODER_NAMES))
    size = size or _told_by_names(INPUT_SIZES, [path])
    if size is None:
        raise WorldModelError(f"the name {path.name} does not tell the size of its input; give --size")

    # A file without initial slots (1, K, D) is refused when it is loaded.
    slot_count = tensors["start.mean"].shape[1:2].numel() if "start.mean" in tensors else 1
    config = PerceptionConfig(
        form="published",
        backbone=nope(size),
        slots=1 + slot_count,
        decoder_width=DECODER_WIDTH,
        ten_dilation=TEN_DILATION,
        every_frame=True,
    )
    encoder = PublishedEncoder(config)
    tensors["predictor.clock.table"] = encoder.predictor.clock.table  # Zeros: the release has no backward stream.
    check_not_zeroed(encoder, tensors, path)
    load_strictly(encoder, tensors, path, "a released iSEE encoder")
    return encoder.eval().requires_grad_(False)


def _split_fused_layers(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Split the release's layers that are two in ours: the decoder's last, and each attention's input."""
    split = {}
    for name, tensor in tensors.items():
        if name.startswith("decoder.mlp.layers.3."):
            split[name.replace("mlp.layers.3", "features")] = tensor[:-1]
            split[name.replace("mlp.layers.3", "alpha")] = tensor[-1:]
        elif ".qkv." in name:
            split[name.replace("qkv", "query")] = tensor[: len(tensor) // 3]
            split[name.replace("qkv", "key_value")] = tensor[len(tensor) // 3 :]
        else:
            split[name] = tensor
    return split


def read_walkers(paths: Sequence[Path], anchor_distance: float) -> Walker:
    """Read released walkers as one frozen ensemble. `anchor_distance` is the authors' d_max."""
    config = WalkerConfig(GRID_WIDTH, memory=WALKER_MEMORY, members=len(paths), anchor_distance=anchor_distance)
    walker = Walker(config).requires_grad_(False)
    sigmas = torch.stack([_load_walk(member, path) for member, path in zip(walker.ensemble, paths, strict=True)])
    walker.log_sigma.copy_((sigmas.mean() - LEAST_SIGMA).clamp(min=1e-4).log())
    return walker.eval()


def _load_walk(member: PatchWalk, path: Path) -> Tensor:
    """Load one released walker into a member of the ensemble, and return its sigma."""
    tensors = renamed(read_tensors(path), WALKER_NAMES)
    # Its 1 x 1 convolutions are our linear layers.
    tensors = {name: value.squeeze((2, 3)) if value.ndim == 4 else value for name, value in tensors.items()}
    ours = member.state_dict()
    expected = ours | {"recalled.bias": ours["mix.bias"], "log_sigma": ours["log_scale"]}
    check_shapes(tensors, expected, path, "a released walker")
    check_not_zeroed(member, tensors, path)

    # The bias of its memory's output folds into the next layer's.
    tensors["mix.bias"] += tensors["mix.weight"] @ tensors.pop("recalled.bias")
    # Its first gate keeps the memory, and ours replaces it.
    for gates in (tensors["gates.weight"], tensors["gates.bias"]):
        gates[: len(gates) // 2] *= -1
    sigma = tensors.pop("log_sigma").exp()
    member.load_state_dict(tensors)
    return sigma


def anchor_distance_of(paths: Sequence[Path]) -> float:
    """Return the d_max with which the authors run these files: an encoder and its walkers."""
    distance = _told_by_names(ANCHOR_DISTANCES, paths)
    if distance is None:
        raise WorldModelError(
            "the files' names do not tell which camera the walkers are for; give --anchor-distance, which is "
            + " and ".join(f"{value} for a {camera} camera" for camera, value in ANCHOR_DISTANCES.items())
        )
    return distance


def walkers_beside(encoder: Path) -> list[Path]:
    """Find the files `walker_NAME_seedN` in the folder of an encoder `isee_NAME`."""
    prefix = f"walker_{encoder.stem.removeprefix('isee_')}_seed"
    return sorted(file for file in encoder.parent.glob("*.safetensors") if file.name.startswith(prefix))
