"""Everything that an agent has learnt."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from worldmodel.control.body import COMMANDS, FIXED, Body, BodyConfig
from worldmodel.control.waypoints import Waypoints
from worldmodel.dynamics.acting import ActingConfig, ActingOCVP
from worldmodel.frames import resize
from worldmodel.perception.encoders.color.background import BackgroundModel
from worldmodel.perception.encoders.color.slot_module import PixelSlots


@dataclass
class AgentConfig:
    size: int
    slots: int
    body: BodyConfig
    dynamics: ActingConfig


class AgentModel(nn.Module):
    def __init__(self, config: AgentConfig) -> None:
        super().__init__()
        self.config = config
        self.backdrop, self.body = BackgroundModel(config.size), Body(config.body)
        self.dynamics = ActingOCVP(config.dynamics, config.body.commands if config.body.kind == COMMANDS else 0)
        self.waypoints = Waypoints() if config.body.kind == COMMANDS else None

    @property
    def context(self) -> int:
        """The frames that the dynamics model reads."""
        return self.config.dynamics.band + 1

    def fitted(self, image: np.ndarray) -> np.ndarray:
        return resize(image[None], self.config.size)[0]

    def encoder(self) -> PixelSlots:
        """For a new episode. A body whose look is known has slot 0, even if it starts against another object."""
        known = self.body.look[None].numpy() if self.config.body.kind == FIXED else None
        return PixelSlots(self.backdrop, self.config.slots, known)
