"""The folder that a run trains into. Training adds parts to its model, and never replaces or deletes a trained one.

A part that the folder holds may be the subject of a stage in two cases only:

- It was trained here, so that the stage finds its finished checkpoint and gives the same weights again.
- It is a copy, and the model that it was copied from still has it.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from worldmodel import ranks
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json, write_json
from worldmodel.folder import Parts, read_description, read_parts, write_parts
from worldmodel.folder.parts import DESCRIPTION, part_file
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.registry import Part
from worldmodel.training.checkpoint import CHECKPOINT

WORK = "work"
SOURCES = "copied_from.json"  # In the work folder: the model folders that parts were copied from.
ROUNDING = 1e-6  # By how much two fits to the same data may differ.


def _close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.allclose(one.cpu(), other.cpu(), rtol=ROUNDING, atol=0)


def same_part(part: nn.Module | None, other: nn.Module | None) -> bool:
    """Whether two parts have the same class and weights. Encoders must have the same settings too."""
    if part is None or other is None or type(part) is not type(other):
        return False
    if isinstance(part, SlotEncoder) and isinstance(other, SlotEncoder):
        return part.fingerprint() == other.fingerprint()
    weights = part.state_dict()
    other_weights = other.state_dict()
    return weights.keys() == other_weights.keys() and all(
        _close(weights[name], other_weights[name]) for name in weights
    )


def check_no_stray_weights(folder: Path, names: Iterable[str] = Parts._fields) -> None:
    """Refuse to write these parts, which the folder's model lacks, over files that have their names."""
    for file in (part_file(folder, name) for name in names):
        if file.exists():
            raise WorldModelError(
                f"{file} is not part of a model, and would be overwritten; move it, or use a new folder"
            )


class Destination:
    """A model folder during training.

    Args:
        folder: It may be empty, or hold a model, or the work of an interrupted run.
        commands: Those to record with whatever is added: the present one, after any that trained what it builds on.
        source: The folder of a model that the run copies parts from.

    Attributes:
        work: The folder for caches and checkpoints.
        parts: What the folder holds.
    """

    def __init__(self, folder: Path, commands: Iterable[str], source: Path | None = None) -> None:
        self.folder = folder
        self.work = folder / WORK
        self.parts = Parts()
        self._commands = list(commands)
        if (folder / DESCRIPTION).exists():
            self.parts = read_parts(folder)
            self._commands = [*read_description(folder)["commands"], *self._commands]

        self._sources: list[str] = read_json(self.work / SOURCES) if (self.work / SOURCES).exists() else []
        if source is not None and source.resolve() != folder.resolve():
            self._sources = list(dict.fromkeys([*self._sources, str(source.resolve())]))
        self._replaceable: set[str] = set()

    def _is_copy(self, name: str) -> bool:
        for source in map(Path, self._sources):
            with suppress(WorldModelError):  # It may have gone since.
                is_elsewhere = source != self.folder.resolve()
                if is_elsewhere and same_part(getattr(read_parts(source), name), getattr(self.parts, name)):
                    return True
        return False

    def _holds_another(self, name: str) -> WorldModelError:
        return WorldModelError(f"{self.folder} already holds a model with another {name}; train into a new folder")

    def _check_encoder(self, encoder: Part | None) -> None:
        """Every other part belongs to one encoder. None stands for one that is yet to be trained."""
        if self.parts.encoder is None and any(part is not None for part in self.parts):
            raise WorldModelError(
                f"{self.folder} already holds a model for the slots of another encoder; train into a new folder"
            )
        if encoder is not None and self.parts.encoder is not None and not same_part(encoder, self.parts.encoder):
            raise self._holds_another("encoder")

    def prepare(self, trained: Collection[str], base: Parts) -> None:
        """Refuse, before any work, a run that would replace a part or mix two models.

        Args:
            trained: The names of the parts that the run trains by gradient descent.
            base: The parts that it builds on.
        """
        if "encoder" in trained or base.encoder is not None:
            self._check_encoder(base.encoder)
        has_checkpoint = {name for name in trained if (self.work / name / CHECKPOINT).exists()}
        held = {name for name in Parts._fields if getattr(self.parts, name) is not None}
        check_no_stray_weights(self.folder, [name for name in Parts._fields if name not in held | has_checkpoint])

        for name in held.intersection(trained):
            if name != "encoder" and self._is_copy(name):
                self._replaceable.add(name)
            elif name not in has_checkpoint:
                raise self._holds_another(name)

    def add(self, trained: Parts, base: Parts) -> None:
        """Write newly trained parts into the model, and copy from `base` any others that it lacks."""
        new_parts: dict[str, Any] = {}
        for name, held, fresh, lent in zip(Parts._fields, self.parts, trained, base, strict=True):
            if fresh is None:
                if held is None and lent is not None:
                    new_parts[name] = lent
            elif held is None or name in self._replaceable:
                new_parts[name] = fresh
            elif not same_part(fresh, held):
                raise self._holds_another(name)

        self.parts = self.parts._replace(**new_parts)
        if new_parts and ranks.index() == 0:
            if self._sources:
                write_json(self.work / SOURCES, self._sources)
            write_parts(self.folder, self.parts, self._commands)
        ranks.wait()
