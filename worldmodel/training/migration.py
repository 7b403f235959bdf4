"""Resuming in the work folders of format 1, whose model folders `worldmodel.folder.migration` reads.

- A checkpoint has its tensors under their old names. They are renamed as they are read.
- An agent's caches are marked with a hash of other buffers, and its play has slots in another layout.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from torch import Tensor

from worldmodel import ranks
from worldmodel.control.adapters import ActionAdapter
from worldmodel.data.store import Store
from worldmodel.folder.migration import COLOUR_WIDTH, DYNAMICS_NAMES, ENCODER_NAMES
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.encoders.color.encoder import COLOUR_DISTANCE, ColorEncoder
from worldmodel.weights import renamed

# By the name under which an objective holds a part, the rules for that part's tensors.
PART_NAMES = {"dynamics": DYNAMICS_NAMES, "perception": ENCODER_NAMES}
SPEED_LIMIT = "dynamics.speed_limit"  # An agent's dynamics had none. It comes from the adapter.
SPEED_ROUNDING = 8  # The speed that is fitted today may lie this many 32-bit floats from format 1's.


def checkpoint_weights(stored: Mapping[str, Tensor], untrained: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights of a checkpoint in any format, under the names of the objective's `untrained` state dict."""
    if stored.keys() == untrained.keys():
        return dict(stored)
    weights = {SPEED_LIMIT: untrained[SPEED_LIMIT]} if SPEED_LIMIT in untrained else {}
    for name, tensor in stored.items():
        part, _, inner_name = name.partition(".")
        (inner_name,) = renamed({inner_name: tensor}, PART_NAMES.get(part, {}))
        weights[f"{part}.{inner_name}"] = tensor
    return weights


def _possible_marks(encoder: ColorEncoder, adapter: ActionAdapter) -> Iterator[str]:
    """Format 1 hashed the background, and then these buffers of the body, with zeros for those it had no use for."""
    buffers = {name: tensor.cpu().numpy() for name, tensor in adapter.named_buffers()}

    def buffer(name: str, *shape: int) -> np.ndarray:
        return buffers.get(name, np.zeros(shape, np.float32))

    background = [tensor.cpu().numpy() for tensor in encoder.background.buffers()]
    law = buffer("law", 2 * adapter.config.commands + 5, 2)
    colour = buffer("descriptor", COLOUR_WIDTH) * np.float32(COLOUR_DISTANCE)
    before_speed = [*background, buffers["low"], buffers["high"], law, colour, encoder.prior.cpu().numpy()]
    beginning = hashlib.sha256(b"".join(array.tobytes() for array in before_speed))

    for rounding in range(-SPEED_ROUNDING, SPEED_ROUNDING + 1):
        speed = buffer("speed").view(np.int32) + np.int32(rounding)
        digest = beginning.copy()
        digest.update(speed.tobytes() + buffer("reach", 2, 2).tobytes())
        yield digest.hexdigest()[:16]


def stored_mark(folder: Path, encoder: SlotEncoder, adapter: ActionAdapter) -> str | None:
    """Return the mark of an agent's cache, if format 1 made it with this encoder and this adapter."""
    kind = Store.kind(folder)
    if kind is None or not isinstance(encoder, ColorEncoder):
        return None
    mark = Store(folder, kind).meta.get("scene")
    return mark if mark in _possible_marks(encoder, adapter) else None


def _upgraded_episode(slots: np.ndarray, active: np.ndarray) -> dict[str, np.ndarray]:
    """A slot had a colour, shape moments, a centre and a log radius. There was none for the background."""
    background_first = ((0, 0), (1, 0))
    slots = np.pad(slots, (*background_first, (0, 0)))
    log_extent = slots[..., -1:] - np.float32(math.log(2) / 2)
    orientation = np.zeros_like(log_extent)
    return {
        "visible": np.pad(active, background_first),
        "appearance": slots[..., :COLOUR_WIDTH],
        "pose": np.concatenate([orientation, slots[..., COLOUR_WIDTH:-1], log_extent, log_extent], -1),
    }


def upgrade_play(play: Store) -> None:
    """Write today's fields of each episode that has only format 1's, beside those."""
    ending = ".slots.npy"
    episodes = [file.name.removesuffix(ending) for file in sorted(play.folder.glob(f"[!.]*{ending}"))]
    for name in ranks.jobs(episodes):
        if name not in play:
            arrays = _upgraded_episode(play.read(name, "slots"), play.read(name, "active"))
            play.write(name, arrays | {"commands": np.array(play.read(name, "commands"))})
    ranks.wait()
