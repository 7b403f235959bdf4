"""Where a backbone's weights come from: the hub or a local copy, in transformers' format or in timm's."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.files import read_json
from worldmodel.perception.backbones.config import REVISION, BackboneConfig
from worldmodel.weights import load_strictly, renamed

REGISTER_SUM = 21.6164  # Of that revision's absolute register values. Unlike a checksum, it survives saving a copy.
FILES = ["config.json", "model.safetensors"]
FROM_TIMM = {
    "^cls_token": "embeddings.cls_token",
    "^reg_token": "embeddings.register_tokens",
    "^patch_embed.proj": "embeddings.patch_embeddings.projection",
    "^norm": "layernorm",
    "^blocks": "encoder.layer",
    r"attn\.proj": "attention.o_proj",
    r"ls(\d)\.gamma": r"layer_scale\1.lambda1",
}


def _folder(config: BackboneConfig, files: list[str]) -> Path:
    """A copy already on disk is used without asking the hub."""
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


def _timm_tensors(path: Path, sha256: str | None) -> dict[str, Tensor]:
    if not path.is_file():
        raise WorldModelError(f"{path.parent} does not hold the backbone's {path.name}")
    with path.open("rb") as file:
        if sha256 and (found := hashlib.file_digest(file, "sha256").hexdigest()) != sha256:
            raise WorldModelError(f"{path} is not the backbone that is needed: its SHA-256 is {found}, not {sha256}")
    try:
        return dict(load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True))
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError, ValueError) as error:
        raise WorldModelError(f"{path} is not a file of plain weights") from error


def _from_timm(path: Path, sha256: str | None) -> Any:
    from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

    tensors = renamed(_timm_tensors(path, sha256), FROM_TIMM)
    for key in [key for key in tensors if "attn.qkv" in key]:
        for letter, third in zip("qkv", tensors.pop(key).tensor_split(3), strict=True):
            tensors[key.replace("attn.qkv", f"attention.{letter}_proj")] = third
    sizes: dict[str, Any] = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": 14}
    vit = Dinov2WithRegistersModel(Dinov2WithRegistersConfig(**sizes))
    # timm has no position for the class token, and NoPE has none at all.
    places = tensors.pop("pos_embed", torch.zeros_like(vit.embeddings.position_embeddings[:, 1:]))
    tensors["embeddings.position_embeddings"] = torch.nn.functional.pad(places, (0, 0, 1, 0))
    load_strictly(
        vit, tensors | {"embeddings.mask_token": vit.embeddings.mask_token}, path, "a ViT-S/14 in timm's form"
    )
    return vit


def load_vit(config: BackboneConfig, local_copy: Path | None) -> Any:
    """The model that the config names, or an error. Nothing is ever used in its place."""
    from transformers import Dinov2Model, Dinov2WithRegistersModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    folder = local_copy or _folder(config, [config.file] if config.file else FILES)
    if config.file:
        return _from_timm(folder if folder.is_file() else folder / config.file, config.sha256)
    if not all((folder / file).is_file() for file in FILES):
        raise WorldModelError(f"{folder} does not hold a backbone's {' and '.join(FILES)}")
    plain = config.revision != REVISION and read_json(folder / FILES[0]).get("model_type") == "dinov2"
    kind: Any = Dinov2Model if plain else Dinov2WithRegistersModel
    loaded = kind.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
    vit, report = loaded
    if report["missing_keys"]:
        raise WorldModelError(f"{folder} is not the DINOv2 that is needed: it lacks {min(report['missing_keys'])}")
    if (
        local_copy
        and config.revision == REVISION
        and abs(vit.embeddings.register_tokens.abs().sum() / REGISTER_SUM - 1) > 1e-3
    ):
        raise WorldModelError(f"{folder} is not a copy of {config.name}, which this model was trained on")
    return vit
