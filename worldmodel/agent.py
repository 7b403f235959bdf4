"""The Python API for control: an agent that turns images into actions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

from worldmodel.control import aims
from worldmodel.control.agent_model import AgentModel
from worldmodel.control.belief import Belief
from worldmodel.control.body import COMMANDS
from worldmodel.control.goal_files import read_goal
from worldmodel.control.goals import Goal
from worldmodel.control.horizon import ControlConfig, Foresight, MPCController
from worldmodel.control.play import RandomPolicy
from worldmodel.environment import check_actions, is_image, to_action
from worldmodel.errors import WorldModelError
from worldmodel.folder import locate, read_parts
from worldmodel.perception.encoders.color.encoder import PixelTracker
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.occlusion import OcclusionTracker
from worldmodel.perception.permanence.walker import Walker
from worldmodel.perception.shape import PLACE, Sight
from worldmodel.planners import Planner


class Agent:
    """Call `reset` before each episode, then `act` on every observation and send the action that it returns."""

    def __init__(
        self,
        model: AgentModel,
        planner: str | Planner = "icem",
        config: ControlConfig | None = None,
        walker: Walker | None = None,
        permanence: PermanenceConfig | None = None,
    ) -> None:
        self.model, self.config = model, config or ControlConfig()
        self.walker, self.permanence = walker, permanence or PermanenceConfig()
        self.planner = self.config.planner(planner) if isinstance(planner, str) else planner
        self.reset()

    @classmethod
    def load(
        cls,
        model: str | Path,
        planner: str | Planner = "icem",
        config: ControlConfig | None = None,
        permanence: PermanenceConfig | None = None,
    ) -> "Agent":
        """Load a bundled name or a folder."""
        parts = read_parts(locate(model))
        if parts.agent is None:
            raise WorldModelError(f"{model} is a video model, not an agent; see `worldmodel train all --env`")
        return cls(parts.agent, planner, config, parts.walker, permanence)

    def reset(self, goal: object = None, seed: int = 0, action_space: gymnasium.Space[Any] | None = None) -> None:
        """`goal` is a shape's name, points at 128 px, an image or a file; without one, observations must bring it.

        `action_space` gives the actions' shape and bounds, where they are not those of training.
        """
        self._goal: Goal | None = None if goal is None else read_goal(goal)
        self._seed, self._space = seed, None if action_space is None else self._checked(action_space)
        self._encoder, self._goal_image = self.model.encoder(), np.empty(0)
        self.belief = Belief(PixelTracker(self._encoder, OcclusionTracker(self.permanence, self.walker)))
        self._sought: int | None = None
        self._horizon: MPCController | None = None
        self._aimed_for: tuple[int, bytes] | None = None
        self.sight: Sight | None = None
        self.aims = np.full_like(self._encoder.slots, np.nan)

    def _checked(self, space: gymnasium.Space[Any]) -> gymnasium.spaces.Box:
        box, body = check_actions(space, "the environment"), self.model.config.body
        if box.low.size % body.commands_per_slot if body.commands_per_slot else box.low.size != body.commands:
            raise WorldModelError(f"this agent was trained on actions of length {body.commands}, not {box.low.size}")
        return box

    def _begin(self, sight: Sight) -> MPCController:
        body = self.model.body
        count = body.config.commands_per_slot * int(sight.active.sum()) or body.config.commands
        count = count if self._space is None else self._space.low.size
        self._trained = gymnasium.spaces.Box(np.resize(body.low.numpy(), count), np.resize(body.high.numpy(), count))
        self._babble = RandomPolicy(count, np.random.default_rng(self._seed), gentlest=0.3)
        return MPCController(self.model, count, self.planner, self.config, self._seed)

    def _aim(self, goal: Goal, sight: Sight, driven: np.ndarray) -> None:
        """Give each slot its aim. This is done again when the goal changes or a new slot appears."""
        key = self._encoder.births, driven.tobytes()
        same_goal = not isinstance(goal, np.ndarray) or np.array_equal(goal, self._goal_image)
        if same_goal and self._aimed_for == key:
            return
        body, known = self.model.config.body, np.isfinite(self._encoder.idle)
        movable = known & (driven | body.pushes | (body.kind == COMMANDS))
        if isinstance(goal, np.ndarray):
            self.aims = aims.from_image(sight.slots, known, self._encoder.elsewhere(self.model.fitted(goal)))
            shown = ~np.isnan(self.aims[:, 0])
            # A goal that shows only something that the agent cannot move is a thing to go to.
            self._sought = None if (shown & movable).any() else int(shown.argmax())
            self.aims[~movable] = np.nan
            self._goal_image = goal.copy()
        else:  # A pusher is the tool, not one of the things to arrange.
            self.aims = aims.from_layout(sight.slots, movable & ~driven if body.pushes else movable, goal)
        self._aimed_for = key

    @torch.no_grad()
    def act(self, observation: Mapping[str, Any] | np.ndarray) -> np.ndarray:
        """The action for an RGB image, or for `{"pixels": image, "goal": image}`. Other entries are never read."""
        entries = observation if isinstance(observation, Mapping) else {"pixels": observation}
        pixels, goal = entries.get("pixels"), entries.get("goal") if self._goal is None else self._goal
        if not is_image(pixels):
            raise WorldModelError("an observation must be a uint8 RGB image (H, W, 3), or hold one as 'pixels'")
        if not (callable(goal) or is_image(goal)):
            raise WorldModelError("the agent needs a goal: pass one to reset(), or a uint8 RGB image as 'goal'")
        self.sight = sight = self.belief.update(
            self.model.fitted(pixels), self._horizon.expect if self._horizon else np.copy
        )
        horizon = self._horizon = self._horizon or self._begin(sight)
        instead = horizon.see(sight)
        if instead is None:
            driven = horizon.driven()
            if (sight.active if horizon.by_command else sight.active[driven]).any():
                self._aim(goal, sight, driven)
                if self._sought is not None:
                    self.aims[driven, PLACE] = sight.slots[self._sought, PLACE]
            else:  # The body is out of sight, and moving may bring it back.
                instead = torch.from_numpy(self._babble())
        action = to_action(horizon.act(sight, self.aims, instead).numpy(), self._trained)
        if self._space is None:
            return action
        return action.reshape(self._space.shape).astype(self._space.dtype).clip(self._space.low, self._space.high)

    @torch.no_grad()
    def foresight(self) -> Foresight | None:
        """What the last plan should bring, step by step; None while the agent is probing."""
        return self._horizon.foresee(self.config.horizon) if self._horizon and self._horizon.foresee else None
