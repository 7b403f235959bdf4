"""A pusher that reads the simulator's state. It shows that tasks can be solved, and no agent may use it.

Run this file to score it, and a random policy, on Tabletop.
"""

import gymnasium
import numpy as np
from scipy.optimize import linear_sum_assignment

from worldmodel.envs.layouts import PUSHER_REACH

TASKS = {"three": {}, "five": {"num_objects": 5}, "star": {"goal": "star"}, "roof": {"occluder": True}}
SPEED = 0.6  # Widths per step, at an action of 1.
STAND_OFF = 1.2  # The pusher keeps this far from the centre of an object that it does not mean to touch.
PASSING_GAP = 1.35  # Likewise for the object that it pushes.
SETTLED = 0.6  # The share of the tolerance within which an object is let go.
MAX_OFF_LINE = 0.33  # How far the pusher may be from the line of a push.


def unit(vector):
    return vector / max(np.linalg.norm(vector), 1e-9)


def cross(first, second):
    return first[0] * second[1] - first[1] * second[0]


def heading_around(start, goal, obstacles, gap):
    """The unit direction towards `goal`, or along the tangent to the nearest obstacle that is in the way."""
    heading = unit(goal - start)
    for offset in sorted(obstacles - start, key=np.linalg.norm):
        ahead = offset @ heading
        aside = cross(heading, offset)
        radius = min(gap, np.linalg.norm(start + offset - goal) - 0.05)
        if 0 < ahead < np.linalg.norm(goal - start) and abs(aside) < radius:
            half_angle = np.arcsin(min(1, radius / np.linalg.norm(offset)))
            angle = np.arctan2(offset[1], offset[0]) - np.copysign(half_angle, aside)
            return np.array([np.cos(angle), np.sin(angle)])
    return heading


class ScriptedPusher:
    """Takes one object at a time: it goes round to the object's far side, and pushes it towards its target."""

    def __init__(self, env):
        self.table = env.unwrapped
        self.current = None

    def act(self):
        table = self.table
        targets = self._assigned_targets()
        errors = np.linalg.norm(targets - table.positions, axis=1)
        if self.current is None or errors[self.current] < SETTLED * table.tolerance:
            self.current = self._choose_object(targets, errors)
        move = self._move(self.current, targets[self.current])
        action = move / SPEED
        return (action / max(1, np.abs(action).max())).astype(np.float32)

    def _assigned_targets(self):
        table = self.table
        costs = np.linalg.norm(table.positions[:, None] - table.targets, axis=-1) ** 2
        if table.goal == "random":
            costs[table.appearances[:, None] != table.appearances] = np.inf
        return table.targets[linear_sum_assignment(costs)[1]]

    def _choose_object(self, targets, errors):
        """The nearest misplaced object, preferring those whose target is free."""
        positions = self.table.positions
        gaps = np.linalg.norm(targets[:, None] - positions, axis=-1)
        np.fill_diagonal(gaps, np.inf)
        is_blocked = gaps.min(1) < 1
        is_placed = errors <= self.table.tolerance
        distances = np.linalg.norm(positions - self.table.pusher_position, axis=1)
        return np.lexsort((distances, is_blocked, is_placed))[0]

    def _move(self, index, target):
        pusher = self.table.pusher_position
        positions = self.table.positions
        position = positions[index]
        heading = heading_around(position, target, np.delete(positions, index, axis=0), PASSING_GAP)

        behind = (position - pusher) @ heading
        off_line = position - behind * heading - pusher
        if 0 < behind < STAND_OFF + 0.2 and np.linalg.norm(off_line) < MAX_OFF_LINE:
            advance = min(0.5, np.linalg.norm(target - position))
            return advance * heading + 1.3 * off_line

        stand = np.clip(position - (STAND_OFF - 0.1) * heading, -PUSHER_REACH, PUSHER_REACH)
        return np.linalg.norm(stand - pusher) * heading_around(pusher, stand, positions, STAND_OFF)


def succeeds(env, policy):
    """Run an episode that has been reset to its end."""
    while True:
        _, _, terminated, truncated, info = env.step(policy())
        if terminated or truncated:
            return info["is_success"]


def print_scores(seeds=range(1000, 1050)):
    for task, arguments in TASKS.items():
        scripted_wins = 0
        random_wins = 0
        with gymnasium.make("worldmodel/Tabletop-v0", size=64, **arguments) as env:
            for seed in seeds:
                env.reset(seed=seed)
                scripted_wins += succeeds(env, ScriptedPusher(env).act)
                env.reset(seed=seed)
                env.action_space.seed(seed)
                random_wins += succeeds(env, env.action_space.sample)
        print(f"{task}: scripted {scripted_wins}, random {random_wins}, of {len(seeds)}")


if __name__ == "__main__":
    print_scores()
