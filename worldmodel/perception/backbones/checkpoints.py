"""Where a backbone's weights come from: the hub or a local copy, in transformers' format or in timm's."""

import hashlib
import math
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.files import read_json
from worldmodel.perception.backbones.config import PATCH, REVISION, BackboneConfig
from worldmodel.perception.backbones.signatures import SIGNATURES, Signature
from worldmodel.weights import check_not_zeroed, check_weights_file, load_strictly, read_tensors, renamed

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
VIT_SMALL: dict[str, Any] = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": PATCH}
FROM_TIMM = {
    "^cls_token": "embeddings.cls_token",
    "^reg_token": "embeddings.register_tokens",
    "^patch_embed.proj": "embeddings.patch_embeddings.projection",
    "^norm": "layernorm",
    "^blocks": "encoder.layer",
    r"attn\.proj": "attention.o_proj",
    r"ls(\d)\.gamma": r"layer_scale\1.lambda1",
}


def load_vit(config: BackboneConfig, local_copy: Path | None) -> Any:
    """Load the vision transformer that a config names, or raise an error. Nothing is ever used in its place.

    Args:
        config: Which backbone.
        local_copy: A folder with its files, to use in place of the hub. For timm's format, the file itself also does.

    Returns:
        A DINOv2 model of the transformers library.
    """
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    if config.file:
        place = local_copy or _find_folder(config, [config.file])
        return _load_timm(place if place.is_file() else place / config.file, config.sha256)
    return _load_transformers(local_copy or _find_folder(config, [CONFIG_FILE, WEIGHTS_FILE]), config)


def _find_folder(config: BackboneConfig, files: list[str]) -> Path:
    """Return the folder that holds the files. A copy already on disk is used without asking the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(config.name).is_dir():
        return Path(config.name)
    try:
        paths = [try_to_load_from_cache(config.name, file, revision=config.revision) for file in files]
        if not all(isinstance(path, str) for path in paths):
            paths = [hf_hub_download(config.name, file, revision=config.revision) for file in files]
        return Path(str(paths[0])).parent
    except Exception as error:  # The hub's client raises a different type for each network fault.
        raise WorldModelError(
            f"cannot get the backbone {config.name} from huggingface.co ({type(error).__name__}); "
            f"put its {' and '.join(files)} in a folder and pass --backbone FOLDER"
        ) from error


def _check_weights(path: Path, config: BackboneConfig) -> None:
    """Refuse a file that is unreadable or not finite, or that is not the revision which the config names."""
    signature = Signature.of(read_tensors(path).values())
    if not math.isfinite(signature.log_norms):
        raise WorldModelError(f"{path} is damaged: its weights are not finite")
    # A config that names a folder describes whatever is in it, and its revision means nothing.
    expected = None if Path(config.name).is_dir() else SIGNATURES.get(config.revision)
    if expected and not signature.matches(expected):
        raise WorldModelError(
            f"{path} is damaged, or is not a copy of {config.name}, which this model was trained on; fetch it again"
        )


def _load_transformers(folder: Path, config: BackboneConfig) -> Any:
    from transformers import Dinov2Model, Dinov2WithRegistersModel

    if not (folder / CONFIG_FILE).is_file() or not (folder / WEIGHTS_FILE).is_file():
        raise WorldModelError(f"{folder} does not hold a backbone's {CONFIG_FILE} and {WEIGHTS_FILE}")
    description = read_json(folder / CONFIG_FILE)
    _check_weights(folder / WEIGHTS_FILE, config)
    try:
        without_registers = config.revision != REVISION and description.get("model_type") == "dinov2"
        kind: Any = Dinov2Model if without_registers else Dinov2WithRegistersModel
        vit, report = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
    except Exception as error:  # The library raises a different type for each setting that can be wrong.
        raise WorldModelError(
            f"{folder / CONFIG_FILE} does not describe a DINOv2 with the weights beside it ({type(error).__name__})"
        ) from error
    if report["missing_keys"]:
        raise WorldModelError(f"{folder} is not the DINOv2 that is needed: it lacks {min(report['missing_keys'])}")
    unused_blocks = [name for name in report["unexpected_keys"] if name.startswith("encoder.")]
    if unused_blocks:
        raise WorldModelError(f"{folder / CONFIG_FILE} leaves out some of the weights, such as {min(unused_blocks)}")
    return vit


def _read_timm(path: Path, sha256: str | None) -> dict[str, Tensor]:
    """Read a safetensors or PyTorch file, which must have this checksum if one is given. No code in it is run."""
    if not path.is_file():
        raise WorldModelError(f"{path.parent} does not hold the backbone's {path.name}")
    check_weights_file(path)
    if sha256:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != sha256:
            raise WorldModelError(f"{path} is not the backbone that is needed: its SHA-256 is {found}, not {sha256}")
    if path.suffix == ".safetensors":
        return read_tensors(path)
    try:
        return dict(torch.load(path, "cpu", weights_only=True))
    except (pickle.UnpicklingError, OSError, RuntimeError, EOFError, TypeError, ValueError) as error:
        raise WorldModelError(f"{path} is damaged, or is not a file of plain weights") from error


def _load_timm(path: Path, sha256: str | None) -> Any:
    from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

    tensors = renamed(_read_timm(path, sha256), FROM_TIMM)
    for fused in [name for name in tensors if "attn.qkv" in name]:
        for letter, third in zip("qkv", tensors.pop(fused).tensor_split(3), strict=True):
            tensors[fused.replace("attn.qkv", f"attention.{letter}_proj")] = third
    vit = Dinov2WithRegistersModel(Dinov2WithRegistersConfig(**VIT_SMALL))
    check_not_zeroed(vit, tensors, path)

    # timm has no position for the class token, and NoPE has none at all.
    no_positions = torch.zeros_like(vit.embeddings.position_embeddings[:, 1:])
    positions = tensors.pop("pos_embed", no_positions)
    tensors["embeddings.position_embeddings"] = torch.nn.functional.pad(positions, (0, 0, 1, 0))
    tensors["embeddings.mask_token"] = vit.embeddings.mask_token
    load_strictly(vit, tensors, path, "a ViT-S/14 in timm's form")
    return vit
