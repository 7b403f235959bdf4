"""Model-predictive control (MPC): plan some steps ahead through the dynamics model, take the first, and look again."""

from collections import deque
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.adapters import Motor
from worldmodel.control.choice import Planners, solve
from worldmodel.control.costs import Cost, Task
from worldmodel.control.matching import Targets
from worldmodel.dynamics import Dynamics
from worldmodel.dynamics.baseline import NothingElseMoves
from worldmodel.dynamics.rollout import Imagination
from worldmodel.errors import WorldModelError
from worldmodel.planners import CEM, ICEM, MPPI, GradientDescent, Hybrid, Planner, Problem
from worldmodel.schema import added
from worldmodel.slots import Slots

LONGEST_HORIZON = 50
# For a search of three iterations that goes on at the next step. It must close in at once, so it is not stretched.
SHORT: dict[str, Any] = {"momentum": 0.2, "lag": 0.2, "mirrored": False, "onward": 0, "stretch": 0}


@dataclass
class ControlConfig(Planners):
    """The settings of an agent's controller, with those of each planner."""

    horizon: int = 8
    exploration: float = 0.7  # How far from its last plan the planner looks, as a share of the largest action.
    learned_dynamics: bool = True  # False imagines that nothing but the body moves: a baseline.
    any_order: bool = added(False)  # A goal image gives places only, and any object may take any of them.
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

    ids: np.ndarray  # (M,), the slots that take part
    trajectory: Slots  # (H, M)

    @property
    def slots(self) -> np.ndarray:
        """(H, M, D): each slot's appearance and pose after each step."""
        return self.trajectory.vectors.numpy()


class MPCController:
    """One episode's controller. On each frame, call `observe`, and then `act` or `send`."""

    def __init__(
        self, dynamics: Dynamics, cost: Cost, motor: Motor, planner: Planner, config: ControlConfig, seed: int
    ) -> None:
        self.dynamics = dynamics if config.learned_dynamics else NothingElseMoves(dynamics)
        self.cost = cost
        self.motor = motor
        self.planner = planner
        self.config = config
        self.generator = torch.Generator().manual_seed(seed)

        self._memory = cost.initial_state()
        self._slots: deque[Slots] = deque(maxlen=max(2, dynamics.history_length()))
        self._actions: deque[Tensor] = deque(maxlen=max(2, dynamics.history_length()) - 1)
        self._plan = torch.empty(0)
        self._intention: tuple[Imagination, Tensor] | None = None  # The last search, and the actions that it chose.

    def observe(self, slots: Slots) -> None:
        """Take in a frame's slots (K,), which the motor has seen. Before the first, everything was at rest."""
        self._intention = None
        if not self._slots:
            self._slots.extend([slots] * (self._slots.maxlen or 0))
            at_rest = self.motor.unplanned_action(torch.zeros(self.motor.length))
            self._actions.extend([at_rest] * (self._actions.maxlen or 0))
        self._slots.append(slots)

    def imagination(self) -> Imagination:
        """Read the last frames. Only the slots that show now, or are driven, take part."""
        history = Slots.stack(list(self._slots))[None]
        taking_part = history.visible[0, -1] | self.motor.driven
        history = history.replace(visible=history.visible & taking_part)
        return Imagination(self.dynamics, history, torch.stack(list(self._actions))[None], keep=taking_part)

    def _first_guess(self, task: Task) -> Tensor:
        """A straight line if the task allows one, or else the rest of the last plan."""
        if task.straight:
            displacements = (task.goal.centres - task.start.centres)[task.driven]
            straight = self.motor.straight_plan(displacements, self.config.horizon)
            if straight is not None:
                return straight
        shape = self.motor.plan_shape(self.config.horizon)
        if self._plan.shape != shape:
            return torch.zeros(shape)
        return torch.cat([self._plan[1:], torch.zeros_like(self._plan[:1])])

    def problem(self, imagination: Imagination, targets: Targets) -> Problem:
        """Return this step's problem: to find the plan of least cost."""
        ids = imagination.ids
        slots = self._slots[-1]
        goal, has_target = targets.applied_to(slots)
        whole_task = Task(
            slots[ids], goal[ids], has_target[ids], targets.poses is not None, self.motor.driven[ids], ids
        )
        task = self.cost.subgoal(whole_task, self._memory)

        def cost(plans: Tensor) -> Tensor:
            # The tensors are small, so autograd's bookkeeping is a good part of the time even with no gradient.
            with nullcontext() if torch.is_grad_enabled() else torch.inference_mode():
                actions = self.motor.realise(plans)[1][:, :, ids]
                trajectory = imagination.of_used(actions)
            return self.cost(trajectory, actions, task)

        one = torch.tensor(1.0)
        return Problem(cost, -one, one, self._first_guess(task), self.config.exploration * one)

    def act(self, targets: Targets) -> Tensor:
        """Plan towards the targets, and return the plan's first command (A,)."""
        imagination = self.imagination()
        self._plan = solve(self.planner, self.problem(imagination, targets), self.generator)
        commands, actions = self.motor.realise(self._plan[None])
        self._intention = (imagination, actions)
        self._actions.append(actions[0, 0])
        self.motor.sent(commands[0, 0])
        return commands[0, 0]

    def send(self, command: Tensor) -> Tensor:
        """Take note of a command (A,) that comes from no plan, and return it."""
        self._actions.append(self.motor.unplanned_action(command))
        self.motor.sent(command)
        return command

    def expect(self, slots: Slots) -> Slots:
        """Return the last frame's slots (K,) as the dynamics model has them after the last command."""
        if self._intention is None:
            return slots
        imagination, actions = self._intention
        return imagination(actions[:, :1])[0, 0]

    def foresight(self) -> Foresight | None:
        """Return what the last plan should bring, or None if the last command came from no plan."""
        if self._intention is None:
            return None
        imagination, actions = self._intention
        return Foresight(imagination.ids.numpy(), imagination.of_used(actions[:, :, imagination.ids])[0])
