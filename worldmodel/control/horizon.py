"""Receding-horizon control: plan some steps ahead through the dynamics model, take the first, and look again."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.agent_model import AgentModel
from worldmodel.control.body import COMMANDS
from worldmodel.control.choice import Planners, solve
from worldmodel.control.motor import Motor
from worldmodel.control.subgoals import Focus, Route
from worldmodel.control.task import Task
from worldmodel.errors import WorldModelError
from worldmodel.perception.shape import PLACE, Sight
from worldmodel.planners import CEM, ICEM, MPPI, GradientDescent, Hybrid, Planner, Problem

LONGEST_HORIZON = 50
# For a search of three iterations that goes on at the next step. It must close in at once, so it is not stretched.
SHORT: dict[str, Any] = {"momentum": 0.2, "lag": 0.2, "mirrored": False, "onward": 0, "stretch": 0}


@dataclass
class ControlConfig(Planners):
    horizon: int = 8
    exploration: float = 0.7  # How far from its last plan the planner looks, as a share of the largest action.
    learned_dynamics: bool = True  # False imagines that nothing but the body moves: a baseline.
    gradient: GradientDescent = field(default_factory=lambda: GradientDescent(3, 24, smoothness=2))
    cem: CEM = field(default_factory=lambda: CEM(3, 56, smoothness=2, **SHORT))
    icem: ICEM = field(default_factory=lambda: ICEM(3, 64, **SHORT))
    mppi: MPPI = field(default_factory=lambda: MPPI(3, 56, smoothness=2, **SHORT))
    hybrid: Hybrid = field(
        default_factory=lambda: Hybrid(CEM(2, 56, smoothness=2, **SHORT), GradientDescent(1, 8, smoothness=2))
    )

    def __post_init__(self) -> None:
        if not 1 <= self.horizon <= LONGEST_HORIZON or self.exploration <= 0:
            raise WorldModelError(f"control needs a horizon from 1 to {LONGEST_HORIZON} and an exploration above 0")


class Foresight(NamedTuple):
    """What the agent expects of its plan."""

    ids: np.ndarray  # (K,), the slots that take part
    slots: np.ndarray  # (H, K, 20)


class MPCController:
    """One episode's controller. Plans are (H, M, 2) steps of the driven slots, or (H, A) commands, from -1 to 1."""

    def __init__(self, model: AgentModel, commands: int, planner: Planner, config: ControlConfig, seed: int) -> None:
        self.model, self.planner, self.config = model, planner, config
        self.motor, self.focus, self.route = Motor(model.body, commands), Focus(), Route()
        self.generator, self.by_command = torch.Generator().manual_seed(seed), model.config.body.kind == COMMANDS
        self._sights: deque[Sight] = deque(maxlen=model.context)
        self._actions: deque[Tensor] = deque(maxlen=model.context - 1)
        self._plan = torch.empty(0)
        self.foresee: Callable[[int], Foresight] | None = None  # So many steps of the last plan, on demand.

    def _spread(self, actions: Tensor, driven: Tensor) -> Tensor:
        """The body's steps (..., M, 2) or commands (..., A) -> every slot's action (..., K, A)."""
        if self.by_command:
            return actions[..., None, :].expand(*actions.shape[:-1], len(driven), -1)
        everyone = actions.new_full((*actions.shape[:-2], len(driven), 2), math.nan)
        return everyone.index_copy(-2, driven.nonzero()[:, 0], actions)

    def _imagination(self, ids: np.ndarray) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """From the showing slots' actions (N, H, K, A) to their slots and turns."""
        slots, active = (
            torch.from_numpy(np.stack([sight[part][ids] for sight in self._sights]))[None] for part in (0, 1)
        )
        if self.config.learned_dynamics:
            return self.model.dynamics.rollout(slots, active, torch.stack(list(self._actions))[None, :, ids])
        return partial(self._nothing_else_moves, slots[:, -1:])

    def _nothing_else_moves(self, slots: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        slots = slots.repeat(*actions.shape[:2], 1, 1)
        if not self.by_command:
            slots[..., PLACE] += actions.nan_to_num().cumsum(1)
        return slots, torch.zeros_like(slots[..., 0])

    def _start(self, task: Task, shape: tuple[int, ...]) -> Tensor:
        """The rest of the last plan or, for a body on its own way, a straight line."""
        if not self.by_command and task.focus < 0:
            way = (task.aims - task.slots)[task.driven][:, PLACE] / self.model.body.speed
            steps = way.abs().amax(-1, keepdim=True).clamp(min=1)
            return way / steps * (steps - torch.arange(shape[0])[:, None, None]).clamp(0, 1)
        return torch.cat([self._plan[1:], 0 * self._plan[:1]]) if self._plan.shape == shape else torch.zeros(shape)

    def _solve(self, sight: Sight, aims: np.ndarray, driven: Tensor) -> tuple[Tensor, Tensor]:
        """The first command of the best plan, and the model's action for it."""
        ids, body = np.flatnonzero(sight.active | driven.numpy()), self.model.body
        imagine = self._imagination(ids)
        task = Task(torch.from_numpy(sight.slots[ids]), torch.from_numpy(aims[ids]), driven[ids])
        if self.model.waypoints is None:
            task.attend(self.focus, ids)
        else:
            task.head_for(self.route, self.model.waypoints)

        def realise(plans: Tensor) -> tuple[Tensor, Tensor]:
            if self.by_command:  # Squaring gives the search fine steps near zero, where tasks end.
                return (commands := plans * plans.abs()), commands
            return self.motor.realise(plans * body.speed)

        def cost(plans: Tensor) -> Tensor:
            actions = realise(plans)[1]
            slots, turns = imagine(self._spread(actions, task.driven))
            return task.of_commands(slots, actions) if self.by_command else task.of_steps(slots, turns, actions)

        shape = (
            (self.config.horizon, self.motor.commands)
            if self.by_command
            else (self.config.horizon, int(driven.sum()), 2)
        )
        one = torch.tensor(1.0)
        problem = Problem(cost, -one, one, self._start(task, shape), self.config.exploration * one)
        self._plan = solve(self.planner, problem, self.generator)
        commands, actions = realise(self._plan[None])
        self.foresee = lambda steps: Foresight(
            ids, imagine(self._spread(actions[:, :steps], task.driven))[0][0].numpy()
        )
        return commands[0, 0], actions[0, 0]

    def expect(self, slots: np.ndarray) -> np.ndarray:
        """The last frame's slots (K, 20) after the last command, as the dynamics model has it."""
        expected = slots.copy()
        if self.foresee is not None:
            foresight = self.foresee(1)
            expected[foresight.ids] = foresight.slots[0]
        return expected

    def see(self, sight: Sight) -> Tensor | None:
        """Take in a frame. Returns a probe if the body is still being found."""
        self.motor.observe(sight)
        self.foresee = None
        if not self._sights:  # Before the first frame, everything is taken to have been at rest.
            self._sights.extend([sight] * self.model.context)
        self._sights.append(sight)
        return self.motor.probe()

    def driven(self) -> np.ndarray:
        return np.isin(np.arange(self.model.config.slots), self.motor.driven)

    def act(self, sight: Sight, aims: np.ndarray, instead: Tensor | None = None) -> Tensor:
        """The command (A,) towards each slot's aim (K, 20), or the one given `instead`."""
        driven = torch.from_numpy(self.driven())
        still = self._spread(
            torch.zeros(self.motor.commands) if self.by_command else torch.zeros(int(driven.sum()), 2), driven
        )
        if not self._actions:
            self._actions.extend([still] * (self.model.context - 1))
        if instead is None:
            command, action = self._solve(sight, aims, driven)
            self._actions.append(self._spread(action, driven))
        else:
            command = instead
            self._actions.append(self._spread(command, driven) if self.by_command else still)
        self.motor.sent(command)
        return command
