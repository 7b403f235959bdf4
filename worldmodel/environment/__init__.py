"""A Gymnasium environment as an agent meets it: RGB images out, and a flat command from -1 to 1 in."""

from worldmodel.environment.actions import check_actions, to_action, to_commands
from worldmodel.environment.observations import ObservationReader
from worldmodel.environment.pixels import is_image
from worldmodel.environment.world import View, World, episode_seed

__all__ = [
    "ObservationReader",
    "View",
    "World",
    "check_actions",
    "episode_seed",
    "is_image",
    "to_action",
    "to_commands",
]
