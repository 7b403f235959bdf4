"""Planning in imagination: actions whose rollout puts the objects' decoded masks on their targets.

The planner searches smooth paths, starting from straight lines. Its cost reads the imagined position streams. A mask's
centre is not quite its slot's, so between rounds the last step is decoded and each object's target is corrected by
what its mask missed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from worldmodel.control.choice import Planners, solve
from worldmodel.control.costs import Cost, Task
from worldmodel.control.costs.arrangement import PIXELS
from worldmodel.control.matching import Targets
from worldmodel.control.measures import Outcome, mask_centres, outcome
from worldmodel.control.paths import LONGEST_HORIZON, PATHS
from worldmodel.dynamics import Dynamics
from worldmodel.dynamics.rollout import Imagination
from worldmodel.errors import WorldModelError
from worldmodel.perception.decoder import Decoder, winners
from worldmodel.planners import Planner, Problem
from worldmodel.slots import Slots

NARROWING = 0.7  # Of the search, from one round to the next.


@dataclass
class PlanConfig(Planners):
    """The settings of a plan in imagination, with those of each planner."""

    horizon: int = 10  # Raised where the speed limit needs more steps.
    terms: int = 3  # Per object: its mean velocity, and bends that leave the end point alone.
    rounds: int = 3
    tolerance_px: float = 0.25  # A round that ends this close, with no overlap and no object lost, is the last.

    def __post_init__(self) -> None:
        if not (1 <= self.terms <= self.horizon <= LONGEST_HORIZON and self.rounds >= 1):
            raise WorldModelError(f"a plan needs 1 <= terms <= horizon <= {LONGEST_HORIZON} and at least one round")


class Imagined(NamedTuple):
    """A plan, and what it leads to."""

    actions: Tensor  # (H, K, A)
    slots: Slots  # (H + 1, K), the start first
    masks: Tensor  # (H + 1, 128, 128)
    outcome: Outcome

    @property
    def fault(self) -> tuple[int, float]:
        """For ranking plans. A lost object is worse than any miss."""
        return self.outcome.objects_lost, self.outcome.error_after_px + self.outcome.overlaps


class OpenLoopPlanner:
    """Moves objects to their targets, from a history (T, K). `is_object` (K,) marks the obstacles, hidden ones too."""

    def __init__(
        self,
        dynamics: Dynamics,
        decoder: Decoder,
        cost: Cost,
        history: Slots,
        is_object: Tensor,
        targets: Targets,
        config: PlanConfig,
    ) -> None:
        self.decoder = decoder
        self.cost = cost
        self.targets = targets
        self.config = config
        self.start = history[-1]
        self.objects = is_object.nonzero()[:, 0]
        self.imagination = Imagination(dynamics, history[None], keep=is_object)
        self.paths = PATHS[dynamics.action](
            dynamics, self.start, targets.ids, targets.centres, config.horizon, config.terms
        )

    def _missed(self, slots: Slots) -> Tensor:
        """From each decoded mask's centre to its target, (M, 2) in the slots' coordinates."""
        found = mask_centres(self.decoder.masks(slots), self.targets.ids)[0]
        return ((self.targets.points - found) / PIXELS).nan_to_num(0)

    def _imagine(self, terms: Tensor) -> Imagined:
        actions = self.paths.actions(terms[None])
        slots = Slots.cat([self.start[None], self.imagination(actions)[0]])
        silhouettes = self.decoder.silhouettes(slots)
        masks = winners(silhouettes)

        hidden = ~self.start.visible[self.objects]
        if hidden.any():
            uncovered = slots.visible.index_fill(1, self.objects, True)
            silhouettes = self.decoder.silhouettes(slots.replace(visible=uncovered))
        scores = outcome(masks, silhouettes[:, self.objects] > 0, self.targets.ids, self.targets.points)
        return Imagined(actions[0], slots, masks, scores)

    def baseline(self) -> Imagined:
        """Every object in a straight line at constant speed, through the same dynamics."""
        return self._imagine(self.paths.first_guess)

    def _task(self, centres: Tensor) -> Task:
        """To bring the arranged slots to these centres (M, 2)."""
        goal, has_target = self.targets.applied_to(self.start)
        goal = goal.with_centres(goal.centres.index_copy(0, self.targets.ids, centres))
        objects = self.objects
        whole_pose = self.targets.poses is not None
        task = Task(self.start[objects], goal[objects], has_target[objects], whole_pose, has_target[objects], objects)
        return self.cost.subgoal(task, None)

    def problem(self, terms: Tensor, reached: Slots, narrowing: float = 1) -> Problem:
        """Return the problem of improving on `terms`, whose rollout ended in the slots `reached` (K,)."""
        missed = self._missed(reached)
        task = self._task(reached.centres[self.targets.ids] + missed)

        def cost(candidates: Tensor) -> Tensor:
            actions = self.paths.actions(candidates)
            trajectory = self.imagination.of_some(actions, self.objects, rough=True)
            return self.cost(trajectory, actions[:, :, self.objects], task)

        limit = self.paths.limit
        return Problem(cost, -limit, limit, self.paths.redirected(terms, missed), narrowing * self.paths.scale)

    def solve(self, planner: Planner, generator: torch.Generator) -> Imagined:
        """Return the best plan of a few rounds."""
        terms = self.paths.first_guess
        reached = self.imagination(self.paths.actions(terms[None]))[0, -1]
        plans = []
        for round_number in range(self.config.rounds):
            terms = solve(planner, self.problem(terms, reached, NARROWING**round_number), generator)
            plans.append(self._imagine(terms))
            if plans[-1].fault < (0, self.config.tolerance_px):
                break
            reached = plans[-1].slots[-1]

        if all(plan.outcome.objects_lost for plan in plans):  # Centring a half-hidden mask can hide more of it.
            plans.append(self.baseline())
        return min(plans, key=lambda plan: plan.fault)
