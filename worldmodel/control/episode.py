"""One episode of an agent: image -> belief -> targets -> plan -> command."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.adapters import ActionAdapter
from worldmodel.control.belief import Belief
from worldmodel.control.costs import Cost
from worldmodel.control.goal_files import FixedPoints
from worldmodel.control.goals import NO_OUTLINE, Goal, Layout
from worldmodel.control.horizon import ControlConfig, Foresight, MPCController
from worldmodel.control.matching import Targets, match_goal, objects_in_goal
from worldmodel.control.play import RandomPolicy
from worldmodel.control.resets import was_reset
from worldmodel.dynamics import Dynamics
from worldmodel.errors import NoObjectError
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.planners import Planner
from worldmodel.slots import Slots, to_pixels

GENTLEST_SEARCH = 0.3  # The least strength of the random commands with which a lost body is looked for.
OFTEN = 0.5  # Of an episode's steps.


class Episode:
    """All that an agent remembers between its steps.

    Args:
        length: Of a command. By default as in training or, if each object had its own channels, as the objects need.

    Attributes:
        belief: Where each object is taken to be.
        targets: Where the objects should go, once the goal has been matched.
    """

    def __init__(
        self,
        tracker: Tracker,
        dynamics: Dynamics,
        adapter: ActionAdapter,
        cost: Cost,
        planner: Planner,
        config: ControlConfig,
        seed: int,
        length: int | None = None,
    ) -> None:
        self.encoder = tracker.encoder
        self.dynamics = dynamics
        self.adapter = adapter
        self.cost = cost
        self.planner = planner
        self.config = config
        self.seed = seed
        self.length = length

        self.belief = Belief(tracker)
        self.targets: Targets | None = None
        self.controller: MPCController | None = None
        self._matched_for = torch.empty(0)  # The objects and the driven slots when the goal was last matched.
        self._goal: Any = None
        self._goal_changed = False
        self._goal_image = np.empty(0)  # The one that was last matched.
        self._destination: int | None = None  # A slot that the body should go to.
        self._objects_in_goal = 0  # If it is an image.
        self._steps = self._steps_without_body = self._steps_full = 0

    @property
    def _seen(self) -> Observation:
        assert self.belief.seen is not None
        return self.belief.seen

    def _begin(self, slots: Slots) -> MPCController:
        config = self.adapter.config
        length = self.length or config.commands_per_slot * int(self._seen.is_object.sum()) or config.commands
        self._search = RandomPolicy(length, np.random.default_rng(self.seed), GENTLEST_SEARCH)
        motor = self.adapter.motor(length, len(slots))
        return MPCController(self.dynamics, self.cost, motor, self.planner, self.config, self.seed)

    def _expect(self, slots: Slots) -> Slots:
        return slots if self.controller is None else self.controller.expect(slots)

    def _look(self, image: np.ndarray) -> Slots:
        shown = objects_in_goal(self.belief.tracker, self._seen, image)
        objects = shown.slots[shown.is_object & shown.slots.visible]
        self._objects_in_goal = len(objects)
        return self.encoder.describe(objects)

    def _match(self, goal: Goal, slots: Slots, driven: Tensor) -> Targets:
        """Give the objects their targets. Only those that the agent can move keep them."""
        seen = self._seen
        movable = seen.is_object & self.adapter.movable(driven)
        if isinstance(goal, np.ndarray) and self.config.any_order:
            places = to_pixels(self._look(goal).centres, MASK_SIZE, MASK_SIZE).numpy()
            if not len(places):
                raise NoObjectError("the goal image shows no object")
            goal = FixedPoints(Layout(places, NO_OUTLINE))
        if isinstance(goal, np.ndarray):
            candidates = seen.is_object
        else:  # A pusher is the tool, and not one of the things to arrange.
            candidates = movable & ~(driven & self.adapter.config.pushes)
        ids = candidates.nonzero()[:, 0]
        if not len(ids):
            raise NoObjectError("the agent sees no object to arrange, so this view may not be one that it understands")
        targets = match_goal(goal, slots[ids], ids, seen.input_size, self._look)

        # A goal that shows only something that the agent cannot move is a thing to go to.
        self._destination = None if movable[targets.ids].any() else int(targets.ids[0])
        return targets.only(movable[targets.ids])

    def _update_targets(self, goal: Goal, slots: Slots, driven: Tensor) -> Targets:
        """The goal is matched again when it changes, or the objects or the body do."""
        situation = torch.stack([self._seen.is_object, driven])
        new_image = isinstance(goal, np.ndarray) and not np.array_equal(goal, self._goal_image)
        if self.targets is None or new_image or not torch.equal(situation, self._matched_for):
            self.targets = self._match(goal, slots, driven)
            self._matched_for = situation
            self._goal_image = goal.copy() if isinstance(goal, np.ndarray) else np.empty(0)

        if self._destination is not None:
            body = driven.nonzero()[:, 0]
            there = to_pixels(slots.centres[self._destination], MASK_SIZE, MASK_SIZE)
            self.targets = Targets(body, there.expand(len(body), -1), None, self.targets.outline)
        return self.targets

    def observe(self, image: np.ndarray, goal: Goal) -> bool:
        """Take in an RGB image (H, W, 3) and the goal. Return False if they are plainly those of another episode."""
        before = None if self.belief.seen is None else self.belief.slots
        goal_changed = isinstance(goal, np.ndarray) and not np.array_equal(goal, self._goal)
        new_goal = goal_changed and not self._goal_changed  # A goal that changes on every frame tells nothing.
        self._goal_changed = goal_changed
        self._goal = goal
        self.belief.update(torch.tensor(np.ascontiguousarray(image)), self._expect)
        if before is None:
            return True
        describe = self.encoder.describe
        return not was_reset(describe(before), describe(self._seen.slots), partial(self._expect, before), new_goal)

    def act(self) -> Tensor:
        """Return the command (A,), from -1 to 1, for the image and the goal that were last observed."""
        slots = self.belief.slots
        described = self.encoder.describe(slots)
        self.controller = self.controller or self._begin(slots)
        motor = self.controller.motor
        motor.observe(described)
        self.controller.observe(slots)

        self._steps += 1
        self._steps_full += bool(self._seen.slots.visible[1:].all())
        probe = motor.probe()
        if probe is not None:
            return self.controller.send(probe)
        if not motor.in_sight(slots):  # Moving may bring the body back.
            self._steps_without_body += 1
            return self.controller.send(torch.from_numpy(self._search()))
        targets = self._update_targets(self._goal, described, motor.driven)
        if self._only_unseen_objects_remain(slots, targets):  # The body may be hiding them.
            return self.controller.send(torch.from_numpy(self._search()))
        return self.controller.act(targets)

    def _only_unseen_objects_remain(self, slots: Slots, targets: Targets) -> bool:
        """Whether the goal image shows more objects than have been seen, while those are all at their targets."""
        others = self._seen.is_object & ~self.adapter.tool(self.encoder.describe(slots))
        if (
            not self.adapter.config.pushes
            or self._objects_in_goal <= len(targets.ids)
            or len(targets.ids) < others.sum()
        ):
            return False
        arranged = slots[targets.ids]
        return bool(((arranged.centres - targets.centres).norm(dim=-1) < arranged.radii).all())

    def concerns(self) -> list[str]:
        """Return what has kept the agent from seeing this episode properly, in words for its user."""
        found = []
        if self._steps_without_body > OFTEN * self._steps:
            found.append("it seldom found its body, so this view is not one that it understands")
        if self._steps_full > OFTEN * self._steps:
            found.append("its slots were full, so it may have missed objects; train it with a larger agent.slots")
        return found

    def foresight(self) -> Foresight | None:
        """Return what the last plan should bring, or None if the last command came from no plan."""
        return self.controller.foresight() if self.controller else None
