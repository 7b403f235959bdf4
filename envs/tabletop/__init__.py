"""`worldmodel/Tabletop-v0`: pushing, as a lab's camera sees it."""

from worldmodel.envs.tabletop.env import TabletopEnv

__all__ = ["TabletopEnv"]
