"""`worldmodel info`."""

import json
import platform
from argparse import Namespace
from importlib.metadata import version

import torch

from worldmodel.data import generated
from worldmodel.data.store import Store
from worldmodel.devices import choose_device
from worldmodel.errors import WorldModelError
from worldmodel.folder import locate, read_description, read_parts
from worldmodel.settings import as_yaml, load_settings


def _model(name: str) -> dict[str, object]:
    folder = locate(name)
    sizes = {
        key: sum(p.numel() for p in part.parameters()) for key, part in read_parts(folder)._asdict().items() if part
    }
    return {"folder": str(folder), "parameters": sizes, **read_description(folder)}


def _machine() -> dict[str, object]:
    try:
        generated.scene("scenery", "test", 0, frames=1)
        rendering = "works"
    except WorldModelError as error:
        rendering = str(error)
    versions = {name: version(name) for name in ("worldmodel", "torch", "transformers", "mujoco")}
    device, threads = str(choose_device("auto")), torch.get_num_threads()
    return {
        "python": platform.python_version(),
        **versions,
        "device": device,
        "threads": threads,
        "rendering": rendering,
    }


def run(arguments: Namespace) -> None:
    if arguments.data:
        store = Store(arguments.data, Store.kind(arguments.data) or "features")
        lengths = [store.length(clip) for clip in store.clips()]
        print(json.dumps({**store.meta, "clips": len(lengths), "frames": sum(lengths)}, indent=2))
    elif arguments.model:
        print(json.dumps(_model(arguments.model), indent=2))
    else:
        print(f"# Settings\n{as_yaml(load_settings(arguments.overrides))}\n# This machine")
        print(*(f"{key}: {value}" for key, value in _machine().items()), f"model: {locate(None)}", sep="\n")
