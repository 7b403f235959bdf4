"""`worldmodel info`."""

import json
import platform
from argparse import Namespace
from importlib.metadata import version
from pathlib import Path

import torch

from worldmodel.cli.own_environment import is_agent, training_environment
from worldmodel.data import generated
from worldmodel.data.store import Store
from worldmodel.devices import choose_device
from worldmodel.errors import WorldModelError
from worldmodel.folder import locate, read_description, read_parts
from worldmodel.settings import as_yaml, load_settings

PACKAGES = ("worldmodel", "torch", "transformers", "mujoco")


def _describe_cache(folder: Path) -> dict[str, object]:
    store = Store(folder, Store.kind(folder) or "features")
    lengths = [store.length(clip) for clip in store.clips()]
    return {**store.meta, "clips": len(lengths), "frames": sum(lengths)}


def _describe_model(name: str) -> dict[str, object]:
    folder = locate(name)
    parts = {key: part for key, part in read_parts(folder)._asdict().items() if part is not None}
    description: dict[str, object] = {"folder": str(folder), "agent": is_agent(name)}
    if is_agent(name):
        environment = training_environment(name)
        description["environment"] = environment.name if environment else None
    description["parameters"] = {key: sum(map(torch.numel, part.parameters())) for key, part in parts.items()}
    return description | read_description(folder)


def _describe_machine() -> dict[str, object]:
    try:
        generated.scene("scenery", "test", 0, frames=1)
        rendering = "works"
    except WorldModelError as error:
        rendering = str(error)
    return {
        "python": platform.python_version(),
        **{package: version(package) for package in PACKAGES},
        "device": choose_device("auto"),
        "threads": torch.get_num_threads(),
        "rendering": rendering,
        "model": locate(None),
    }


def run(arguments: Namespace) -> None:
    """Describe a cache, a model, or else the settings and this machine."""
    if arguments.data:
        print(json.dumps(_describe_cache(arguments.data), indent=2))
    elif arguments.model:
        print(json.dumps(_describe_model(arguments.model), indent=2))
    else:
        print(f"# Settings\n{as_yaml(load_settings(arguments.overrides))}\n# This machine")
        for key, value in _describe_machine().items():
            print(f"{key}: {value}")
