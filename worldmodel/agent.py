"""`Agent`: a world model with an action adapter, a cost and a planner, which turns images into actions."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from torch import Tensor

from worldmodel import inputs
from worldmodel.control.adapters import ActionAdapter
from worldmodel.control.costs import Cost, PushingCost
from worldmodel.control.episode import Episode
from worldmodel.control.goal_files import read_goal
from worldmodel.control.goals import Goal
from worldmodel.control.horizon import ControlConfig, Foresight
from worldmodel.control.paths import LONGEST_HORIZON
from worldmodel.dynamics import Dynamics
from worldmodel.dynamics.rollout import Imagination
from worldmodel.environment import ObservationReader, check_actions, to_action
from worldmodel.environment.actions import OVERSHOOT
from worldmodel.environment.pixels import as_pixels
from worldmodel.errors import WorldModelError
from worldmodel.folder import Parts
from worldmodel.model import WorldModel
from worldmodel.modes import evaluated
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.walker import Walker
from worldmodel.planners import Planner
from worldmodel.slots import Slots


class Agent(WorldModel):
    """Call `reset` before each episode, then `act` on every observation and send the action that it returns.

    Args:
        encoder: Any slot encoder.
        dynamics: Any dynamics model that takes the adapter's kind of action.
        adapter: Converts between the dynamics model's actions and the environment's.
        cost: Ranks imagined trajectories. By default, the geometric cost for pushing.
        walker, permanence: As for `WorldModel`.
        planner: A name, or any object with `solve`.
        config: The settings of the controller.

    Attributes:
        episode: The state of the present episode.
    """

    encoder: SlotEncoder
    dynamics: Dynamics
    keeps_time = False

    def __init__(
        self,
        encoder: SlotEncoder,
        dynamics: Dynamics,
        adapter: ActionAdapter,
        cost: Cost | None = None,
        walker: Walker | None = None,
        permanence: PermanenceConfig | None = None,
        planner: str | Planner = "icem",
        config: ControlConfig | None = None,
    ) -> None:
        super().__init__(encoder, dynamics, walker, permanence)
        if dynamics.action != adapter.action:
            raise WorldModelError(
                f"the adapter gives {adapter.action} actions, but the dynamics take {dynamics.action}"
            )
        self.adapter = adapter
        self.cost = cost or PushingCost()
        self.config = config or ControlConfig()
        self.planner = self.config.planner(planner)
        self.reset()

    @classmethod
    def from_parts(cls, parts: Parts, permanence: PermanenceConfig | None = None) -> "Agent":
        """Assemble an agent from what a model folder holds."""
        if parts.encoder is None or parts.dynamics is None or parts.adapter is None:
            raise WorldModelError("an agent needs an encoder, a dynamics model and an action adapter")
        return cls(parts.encoder, parts.dynamics, parts.adapter, parts.cost, parts.walker, permanence)

    @classmethod
    def load(  # type: ignore[override]
        cls,
        model: str | Path,
        planner: str | Planner = "icem",
        config: ControlConfig | None = None,
        permanence: PermanenceConfig | None = None,
        cost: Cost | None = None,
    ) -> "Agent":
        """Load a folder, or else a bundled agent by name, on the CPU. `cost` replaces the agent's own."""
        agent = WorldModel.load(model, "cpu", permanence=permanence)
        if not isinstance(agent, Agent):
            raise WorldModelError(f"{model} is a video model, not an agent; see `worldmodel train all --env`")
        agent.cost = cost or agent.cost
        agent.config = config or agent.config
        agent.planner = agent.config.planner(planner)
        return agent

    def parts(self) -> Parts:
        """Also the adapter and the cost."""
        return super().parts()._replace(adapter=self.adapter, cost=self.cost)

    def _plan_cost(self) -> Cost:
        """Commands cannot move each object on its own, so the agent's own cost ranks them."""
        return self.cost if self.adapter.action == "command" else super()._plan_cost()

    def _tool(self, slots: Slots) -> Tensor:
        return self.adapter.tool(self.encoder.describe(slots))

    def _check_length(self, length: int) -> None:
        if not self.adapter.takes(length):
            trained = self.adapter.config.commands
            raise WorldModelError(f"this agent was trained on actions of length {trained}, not {length}")

    def _as_commands(self, actions: Tensor, history: Slots) -> Tensor:
        """Actions (N, H, A) within the bounds of training -> commands from -1 to 1."""
        actions = inputs.as_actions(actions, history)
        if actions.ndim != 3 or len(history) not in (1, len(actions)) or not actions.isfinite().all():
            raise WorldModelError(
                f"an agent's actions must be finite, of the shape (B, H, A), not {tuple(actions.shape)}"
            )
        self._check_length(actions.shape[-1])
        low, high = (history.pose.new_tensor(bound) for bound in self.adapter.bounds(actions.shape[-1]))
        return (2 * (actions - low) / (high - low).clamp(min=1e-12) - 1).clamp(-1, 1)

    def imagine(  # type: ignore[override]
        self, history: Slots, actions: Tensor | None = None, horizon: int = 10, past_actions: Tensor | None = None
    ) -> Slots:
        """Imagine what motor commands bring about, with gradients.

        Args:
            history: (B, T, K), from `encode`.
            actions: (N, H, A) as the environment takes them, and clipped to its bounds. N is B, unless B is 1.
            horizon: The number of steps, if there are no actions.
            past_actions: (B, T - 1, A), those between the history's frames. An agent that probes its body needs them.

        Returns:
            The slots (N, H, K) after each step.
        """
        if actions is None:
            return super().imagine(history, None, horizon)
        history = inputs.like_weights(history, self.dynamics.speed_limit)
        inputs.check_history(history, self.dynamics)
        commands = self._as_commands(actions, history)
        if not 1 <= commands.shape[1] <= LONGEST_HORIZON:
            raise WorldModelError(f"a rollout takes 1 to {LONGEST_HORIZON} steps")
        past_commands = None if past_actions is None else self._as_commands(past_actions, history)
        expected = (len(history), history.shape[1] - 1, commands.shape[-1])
        if past_commands is not None and past_commands.shape != expected:
            raise WorldModelError(f"past_actions must have the shape {expected}, not {tuple(past_commands.shape)}")

        past, future = self.adapter.actions(self.encoder.describe(history), commands, past_commands)
        return Imagination(self.dynamics, history, past)(future)

    def reset(
        self,
        goal: object = None,
        seed: int = 0,
        action_space: gymnasium.Space[Any] | None = None,
        observation_space: gymnasium.Space[Any] | None = None,
        camera: str | None = None,
    ) -> None:
        """Start an episode.

        Args:
            goal: A shape's name, points, an image or a file. Without one, observations must bring it.
            seed: Of the planner's random numbers.
            action_space: The actions take its shape and are rescaled to its bounds. By default they are as in training.
            observation_space: Gives the range of images whose values are neither 0 to 1 nor whole numbers to 255.
            camera: The name of the image to read, if observations hold several.
        """
        self._reader = ObservationReader(camera, observation_space)
        if as_pixels(goal) is not None:
            goal = self._reader.goal_image(goal)
        self._goal: Goal | None = None if goal is None else read_goal(goal)
        self._seed = seed
        self._space = None if action_space is None else self._checked_space(action_space)
        self.episode: Episode | None = None

    def _checked_space(self, action_space: gymnasium.Space[Any]) -> Box:
        space = check_actions(action_space, "the environment")
        self._check_length(space.low.size)
        if not self.adapter.config.bounds_declared:
            low, high = self.adapter.bounds(space.low.size)
            margin = OVERSHOOT * (high - low)
            if (low < space.low.ravel() - margin).any() or (high > space.high.ravel() + margin).any():
                raise WorldModelError(
                    f"this agent learnt from actions from {low.tolist()} to {high.tolist()}, which do not fit {space}; "
                    "to rescale them, train it on a log that has action_low and action_high"
                )
        return space

    def _begin(self) -> Episode:
        length = None if self._space is None else self._space.low.size
        parts = (self.tracker(), self.dynamics, self.adapter, self.cost)
        return Episode(*parts, self.config.planner(self.planner), self.config, self._seed, length)

    def _as_action(self, command: np.ndarray) -> np.ndarray:
        """A log's extremes need not be the environment's bounds, so an agent with only those keeps its units."""
        space = self._space
        if space is not None and self.adapter.config.bounds_declared:
            return to_action(command, space)
        action = to_action(command, Box(*self.adapter.bounds(len(command))))
        return action if space is None else action.reshape(space.shape).astype(space.dtype).clip(space.low, space.high)

    @evaluated
    def act(self, observation: Any) -> np.ndarray:
        """Return the action for an observation. Only its camera's image and its goal image are read.

        If most objects are suddenly elsewhere, the environment has been reset, and a new episode begins with the last
        arguments of `reset`.

        Args:
            observation: An image, or a mapping such as `{"pixels": image, "goal": image}`, in any form that
                `worldmodel.environment.ObservationReader` reads.
        """
        pixels = self._reader.image(observation)
        goal = self._reader.goal(observation) if self._goal is None else self._goal
        if goal is None:
            raise WorldModelError("the agent needs a goal: pass one to reset(), or an image as 'goal'")

        if self.episode is None or not self.episode.observe(pixels, goal):
            self.episode = self._begin()
            self.episode.observe(pixels, goal)
        return self._as_action(self.episode.act().numpy())

    def concerns(self) -> list[str]:
        """Return what has kept it from seeing the present episode properly: an unknown view, or too many objects."""
        return self.episode.concerns() if self.episode else []

    @evaluated
    def foresight(self) -> Foresight | None:
        """Return what the last plan should bring, step by step. It is None while the agent is finding its body."""
        return self.episode.foresight() if self.episode else None
