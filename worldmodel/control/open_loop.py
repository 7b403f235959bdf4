"""Planning in imagination: actions whose rollout puts the objects' decoded masks on their targets.

The planner searches smooth paths, a few cosine terms of velocity per object, starting from straight lines. Its cost
reads the imagined position streams. A mask's centre is not quite its slot's, so between rounds the last step is
decoded and each object's aim is corrected by what its mask missed.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.control.choice import Planners, solve
from worldmodel.control.costs import PIXELS, ArrangementCost
from worldmodel.control.measures import Outcome, mask_centres, outcome
from worldmodel.dynamics.forms import AnyDynamics
from worldmodel.dynamics.rollout import Rollout
from worldmodel.errors import WorldModelError
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.decoder import Decoder
from worldmodel.perception.tracker import Observation
from worldmodel.planners import Planner, Problem
from worldmodel.slots import centres, from_pixels

CRUISE = 0.7  # The share of the speed limit that the longest straight path may use; the rest is left for detours.
DETOUR_PX, END_REACH = 6.0, 0.03  # How far the first round looks for detours, and the share of that for end points.
LONGEST_HORIZON = 200


@dataclass
class PlanConfig(Planners):
    horizon: int = 10  # Raised where the speed limit needs more steps.
    terms: int = 3  # Per object: its mean velocity, and bends that leave the end point alone.
    rounds: int = 3
    tolerance_px: float = 0.25  # A round that ends this close, with no overlap and no object lost, is the last.

    def __post_init__(self) -> None:
        if not (1 <= self.terms <= self.horizon <= LONGEST_HORIZON and self.rounds >= 1):
            raise WorldModelError(f"a plan needs 1 <= terms <= horizon <= {LONGEST_HORIZON} and at least one round")


class Imagined(NamedTuple):
    actions: Tensor  # (H, K, 4)
    slots: Tensor  # (H + 1, K, 64), the start first
    masks: Tensor  # (H + 1, 128, 128)
    outcome: Outcome


class Arrangement:
    """Moving the slots `ids` (M,) of an observed clip to `targets` (M, 2), while the other slots are told to stay."""

    def __init__(
        self,
        dynamics: AnyDynamics,
        decoder: Decoder,
        seen: Observation,
        ids: Tensor,
        targets: Tensor,
        config: PlanConfig,
    ) -> None:
        self.decoder, self.config, self.ids, self.targets = decoder, config, ids, targets
        slots, active = seen.slots, seen.active
        self.start, self.active, self.limit = slots[-1], active[-1], dynamics.speed_limit
        self.objects = (seen.is_object[-1] & self.active).nonzero()[:, 0]
        self.rollout = Rollout(dynamics, slots, active, driven=torch.ones_like(self.active))
        self.goal = from_pixels(targets, MASK_SIZE, MASK_SIZE)
        furthest = (self.goal - centres(self.start[ids])).norm(dim=-1).max()
        self.horizon = max(config.horizon, math.ceil(furthest / (CRUISE * self.limit)))
        if self.horizon > LONGEST_HORIZON:
            raise WorldModelError(
                f"at the speeds that this model has seen, the goal is over {LONGEST_HORIZON} steps away"
            )
        time = (torch.arange(self.horizon, device=slots.device) + 0.5) / self.horizon
        self.basis = torch.cos(math.pi * time[:, None] * torch.arange(config.terms, device=slots.device))

    def _actions(self, terms: Tensor) -> Tensor:
        """Velocity terms (N, J, M, 2) -> actions (N, H, K, 4), no step longer than the speed limit."""
        steps = torch.einsum("hj,njmc->nhmc", self.basis, terms)
        steps = steps * self.limit / (steps.square().sum(-1, keepdim=True).clamp(min=self.limit**2)).sqrt()
        return steps.new_zeros(*steps.shape[:2], len(self.start), 4).index_copy(2, self.ids, F.pad(steps, (0, 2)))

    def _redirected(self, terms: Tensor, shift: Tensor) -> Tensor:
        """The same paths with their ends moved by `shift` (M, 2)."""
        return torch.cat([terms[:1] + shift / self.horizon, terms[1:]])

    def _straight_terms(self, aims: Tensor) -> Tensor:
        return self._redirected(aims.new_zeros(self.config.terms, *aims.shape), aims - centres(self.start[self.ids]))

    def _missed(self, slots: Tensor) -> Tensor:
        """From each decoded mask's centre to its target, (M, 2) in the slots' coordinates."""
        found = mask_centres(self.decoder.masks(slots, self.active, MASK_SIZE), self.ids)[0]
        return ((self.targets - found) / PIXELS).nan_to_num(0)

    def _imagine(self, terms: Tensor) -> Imagined:
        actions = self._actions(terms[None])
        slots = torch.cat([self.start[None], self.rollout(actions)[0]])
        alpha = self.decoder.silhouettes(slots, self.active.expand(len(slots), -1), MASK_SIZE)
        masks = self.decoder.winners(alpha)
        return Imagined(actions[0], slots, masks, outcome(masks, alpha[:, self.objects] > 0, self.ids, self.targets))

    def straight(self) -> Imagined:
        """The baseline: every object in a straight line at constant speed, through the same dynamics."""
        return self._imagine(self._straight_terms(self.goal))

    def _problem(self, terms: Tensor, reached: Tensor, reach_px: float) -> Problem:
        """Improving on `terms`, whose rollout ended in the slots `reached`, with detours of about `reach_px`."""
        objects, missed = self.objects, self._missed(reached)
        aims = centres(self.start).index_copy(0, self.ids, centres(reached[self.ids]) + missed)
        cost = ArrangementCost(self.start[objects], aims[objects])
        scale = torch.full_like(terms, reach_px / PIXELS / self.horizon)
        scale[0] *= END_REACH
        return Problem(
            cost=lambda candidates: cost(self.rollout(self._actions(candidates), rough=True)[:, :, objects]),
            low=-self.limit,
            high=self.limit,
            start=self._redirected(terms, missed),
            scale=scale,
        )

    def solve(self, planner: Planner, generator: torch.Generator) -> Imagined:
        terms, plans = self._straight_terms(self.goal), []
        reached = self.rollout(self._actions(terms[None]))[0, -1]
        for index in range(self.config.rounds):
            terms = solve(planner, self._problem(terms, reached, DETOUR_PX * 0.7**index), generator)
            plans.append(self._imagine(terms))
            if _fault(plans[-1]) < (0, self.config.tolerance_px):
                break
            reached = plans[-1].slots[-1]
        if all(plan.outcome.objects_lost for plan in plans):  # Centring a half-hidden mask can hide more of it.
            plans.append(self.straight())
        return min(plans, key=_fault)


def _fault(plan: Imagined) -> tuple[int, float]:
    """A lost object is worse than any miss."""
    return plan.outcome.objects_lost, plan.outcome.error_after_px + plan.outcome.overlaps
