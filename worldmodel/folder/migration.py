"""Reading model folders of format 1, in which an agent was one part and no file had a checksum.

Nothing is rewritten on disk: descriptions and tensors are converted as they are read.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.folder.parts import part_file
from worldmodel.perception.encoders.color.encoder import COLOUR_DISTANCE
from worldmodel.slots import SHAPED_POSE
from worldmodel.weights import read_tensors, renamed

AGENT_FILE = "agent.safetensors"
COLOUR_WIDTH = 3
COMMAND_SPEED_LIMIT = 0.1  # Dynamics that take commands have no use for one, and keep the default.

# From the names of format 1 to today's, as regular expressions.
ENCODER_NAMES = {r"^figure\.": "foreground.", r"^encoder\.": "slot_module.", r"^embed\.": "grid_mlp."}
DYNAMICS_NAMES = {
    r"^(blocks\.|log_locality$)": r"transformer.\1",
    r"^(mean$|spread$|step_size$|embed)": r"tokenizer.\1",
    r"^bottleneck\.": "action_encoder.bottleneck.",
    r"^unit$": "contact.unit",
    r"^look\.": "appearance_head.",
}


def _agent_parts(agent: dict[str, Any], commands: list[str]) -> dict[str, Any]:
    body = dict(agent["body"])
    if commands and "--data" in commands[0]:  # Format 1 does not say whether the log gave its bounds.
        body["bounds_declared"] = False
    kind = body.pop("kind")
    by_command = kind == "commands"
    dynamics = agent["dynamics"] | {
        "slot_width": COLOUR_WIDTH + SHAPED_POSE,
        "pose_width": SHAPED_POSE,
        "window": agent["dynamics"]["band"] + 1,
        "action": "command" if by_command else "centre",
        "commands": body["commands"] if by_command else 0,
        "rigid": True,
    }
    return {
        "encoder": {"kind": "color", "config": {"size": agent["size"], "slots": agent["slots"] + 1}},
        "dynamics": {"kind": "ocvp", "config": dynamics},
        "adapter": {"kind": kind, "config": body},
        "cost": {"kind": "reaching" if by_command else "pushing", "config": {}},
    }


def upgrade_description(description: dict[str, Any]) -> dict[str, Any]:
    """Lay out the parts of a format-1 `model.json` as the present format does, without checksums."""
    parts = _agent_parts(description["agent"], description.get("commands", [])) if "agent" in description else {}
    if "perception" in description:
        config = description["perception"]
        parts["encoder"] = {"kind": config.get("form", "compact"), "config": config}
    if "dynamics" in description:
        config = description["dynamics"]
        kind = "ode" if config.get("continuous") else "ocvp" if config.get("causal", True) else "windowed-ocvp"
        parts["dynamics"] = {"kind": kind, "config": config}
    if "walker" in description:
        parts["walker"] = {"kind": "walker", "config": description["walker"]}
    shared = {key: value for key, value in description.items() if key in ("format", "commands", "preprocessing")}
    return shared | {"parts": parts}


def stored_file(description: dict[str, Any], name: str) -> str:
    """Return the name of the format-1 file that holds a part, given the upgraded description."""
    in_agent = "adapter" in description["parts"] and name != "walker"
    return AGENT_FILE if in_agent else part_file(Path(), name).name


def _section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _agent_tensors(tensors: Mapping[str, Tensor], kind: str) -> dict[str, dict[str, Tensor]]:
    """Share the tensors of an agent with this kind of body among today's parts."""
    body = _section(tensors, "body.")
    adapter = {"low": body["low"], "high": body["high"]}
    if kind != "commands":
        adapter |= {"speed": body["speed"], "reach": body["reach"]}
    if kind == "fixed":
        adapter |= {"law": body["law"], "descriptor": body["colour"] / COLOUR_DISTANCE}

    background = renamed(_section(tensors, "backdrop."), {"usual_figure": "usual_foreground", "^": "background."})
    speed_limit = adapter.get("speed", torch.tensor(COMMAND_SPEED_LIMIT))
    return {
        "encoder": background | {"prior": body["look"]},
        "dynamics": renamed(_section(tensors, "dynamics."), DYNAMICS_NAMES) | {"speed_limit": speed_limit},
        "adapter": adapter,
        "cost": {name: value for name, value in tensors.items() if name.startswith("waypoints.")},
    }


def _check_background(tensors: Mapping[str, Tensor], file: Path) -> None:
    """Refuse a background model whose slopes, which end the file, have been overwritten with zeros.

    A pixel may truly have no slope, but then its offset is a median of whole numbers.
    """
    offsets = tensors["backdrop.offset"][tensors["backdrop.slope"] == 0]
    if (2 * offsets).frac().any():
        raise WorldModelError(f"{file} is damaged: part of its background model has been overwritten with zeros")


def read_part_tensors(folder: Path, description: dict[str, Any], name: str) -> tuple[Path, dict[str, Tensor]]:
    """Return the file that holds a part, and the part's tensors under today's names."""
    file = folder / stored_file(description, name)
    tensors = read_tensors(file)
    if file.name == AGENT_FILE:
        _check_background(tensors, file)
        return file, _agent_tensors(tensors, description["parts"]["adapter"]["kind"])[name]
    return file, renamed(tensors, {"encoder": ENCODER_NAMES, "dynamics": DYNAMICS_NAMES}.get(name, {}))
