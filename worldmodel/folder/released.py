"""The iSEE authors' released encoders and walkers, as our modules. Every tensor is used, or the file is refused."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.perception.backbones.config import nope
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.published.encoder import PublishedEncoder
from worldmodel.perception.permanence.walker import LEAST_SIGMA, Walker, WalkerConfig
from worldmodel.weights import check_shapes, load_strictly, renamed

SIZES = {"movi_c": 336, "lacater": 518}  # Of the input, by a word in the file's name. The weights do not tell.
ENCODER_NAMES = {
    r"^feature_mlp": "grid_mlp",
    r"^initial_slots": "start.mean",
    r"mlp_a": "mlp",
    r"(mlp)\.norm": r"\1.0",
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


def _read(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        pointer = path.is_file() and path.stat().st_size < 1024 and b"git-lfs" in path.read_bytes()
        reason = "it is a Git LFS pointer; run `git lfs pull`" if pointer else error
        raise WorldModelError(f"cannot read {path}: {reason}") from error


def read_encoder(path: Path, size: int | None = None) -> PublishedEncoder:
    tensors = renamed(_read(path), ENCODER_NAMES)
    if (size := size or next((size for word, size in SIZES.items() if word in path.name), None)) is None:
        raise WorldModelError(f"the name {path.name} does not tell the size of its input; give --size")
    slots = 1 + tensors["start.mean"].shape[1:2].numel() if "start.mean" in tensors else 2
    perception = PublishedEncoder(PerceptionConfig("published", nope(size), slots=slots, decoder_width=1024))
    for part in ("weight", "bias"):
        if (both := tensors.pop(f"decoder.mlp.layers.3.{part}", None)) is not None:
            tensors[f"decoder.features.{part}"], tensors[f"decoder.alpha.{part}"] = both[:-1], both[-1:]
    for name in [name for name in tensors if ".qkv." in name]:
        query, key_value = (whole := tensors.pop(name)).tensor_split([len(whole) // 3])
        tensors |= {name.replace("qkv", "query"): query, name.replace("qkv", "key_value"): key_value}
    clock = {"predictor.clock.table": perception.predictor.clock.table}  # Zeros: the release has no backward stream.
    load_strictly(perception, tensors | clock, path, "a released iSEE encoder")
    return perception.eval().requires_grad_(False)


def _load_walk(member: nn.Module, path: Path) -> Tensor:
    """Returns its sigma."""
    tensors = renamed(_read(path), WALKER_NAMES)
    tensors = {name: value.squeeze((2, 3)) if value.ndim == 4 else value for name, value in tensors.items()}
    own = member.state_dict()
    check_shapes(
        tensors, own | {"recalled.bias": own["mix.bias"], "log_sigma": own["log_scale"]}, path, "a released walker"
    )
    tensors["mix.bias"] += tensors["mix.weight"] @ tensors.pop("recalled.bias")
    for gates in (tensors["gates.weight"], tensors["gates.bias"]):  # Its first gate keeps the memory; ours replaces it.
        gates[: len(gates) // 2] *= -1
    sigma = tensors.pop("log_sigma").exp()
    member.load_state_dict(tensors)
    return sigma


def read_walkers(paths: list[Path]) -> Walker:
    """One ensemble. The release has no guesses, so those keep the values that our training starts from."""
    walker = Walker(WalkerConfig(inputs=64, memory=32, members=len(paths))).requires_grad_(False)
    sigmas = torch.stack([_load_walk(member, path) for member, path in zip(walker.members, paths, strict=True)])
    walker.log_sigma.copy_((sigmas.mean() - LEAST_SIGMA).clamp(min=1e-4).log())
    return walker.eval()


def walkers_beside(encoder: Path) -> list[Path]:
    """`walker_NAME_seedN` go with `isee_NAME`."""
    prefix = f"walker_{encoder.stem.removeprefix('isee_')}_seed"
    return sorted(file for file in encoder.parent.glob("*.safetensors") if file.name.startswith(prefix))
