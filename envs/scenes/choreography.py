"""What the objects of a `cones` scene do, after CATER: they slide, hop, spin, cover one another and carry.

Time is cut into acts. In each, a few objects do one thing each, along paths that touch nothing. Object 0 is the target.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

FRAMES, ACT = 300, 30
REACH, LIFT = 3.0, 2.0  # Half the side of the floor in use; the height of a hop.
SMALL, MEDIUM, LARGE = 0.31, 0.53, 0.72
MOVERS = 3  # In one act, at most.


class Piece(NamedTuple):
    shape: str  # target, cone, cube, cylinder or sphere
    size: float  # Half its width.

    @property
    def footprint(self) -> float:
        return self.size * (1.25 if self.shape == "cube" else 1)


SCREENS = [Piece(shape, size) for shape in ("cube", "cylinder") for size in (MEDIUM, LARGE)]


class Script(NamedTuple):
    pieces: list[Piece]
    places: np.ndarray  # (T, N, 3), the middle of each base
    spins: np.ndarray  # (T, N)
    contained: np.ndarray  # (T,): a cone stands over the target


class Habits(NamedTuple):
    """The chances, per act, of the things that hide the target."""

    cover: float  # A cone lands on it.
    carry: float  # The cone over it slides.
    hide: float  # It moves to a place behind a larger object.
    stay: tuple[int, ...]  # The acts for which a cone may stay over it; one is drawn.


def _cast(rng: Generator) -> list[Piece]:
    """The target, two cones that can hold it, a large occluder, and one to six more."""
    shapes, sizes = ["cone", "cube", "cylinder", "sphere"], [SMALL, MEDIUM, LARGE]
    pieces = [
        Piece("target", 0.3),
        Piece("cone", MEDIUM),
        Piece("cone", LARGE),
        Piece(str(rng.choice(shapes[1:3])), LARGE),
    ]
    more = range(rng.integers(1, 7))
    return pieces + [Piece(str(rng.choice(shapes)), float(rng.choice(sizes, p=[0.45, 0.4, 0.15]))) for _ in more]


def _ease(progress: np.ndarray) -> np.ndarray:
    progress = progress.clip(0, 1)
    return progress * progress * (3 - 2 * progress)


class _Director:
    def __init__(self, rng: Generator, habits: Habits, cameras: np.ndarray) -> None:
        self.rng, self.habits, self.cameras, self.pieces = rng, habits, cameras, _cast(rng)
        self.radii = np.array([piece.footprint for piece in self.pieces])
        self.heights = np.array([2 * piece.size for piece in self.pieces])
        count = len(self.pieces)
        self.places, self.spins = np.zeros((FRAMES, count, 3)), np.tile(rng.uniform(0, np.pi, count), (FRAMES, 1))
        self.contained, self.inside = np.zeros(FRAMES, bool), dict[int, int]()  # A cone -> what it stands over.
        self.busy, self.uncover_at = set[int](), 0
        self.places[..., 0] = 100 * np.arange(1, count + 1)
        for index in np.argsort(-self.radii, kind="stable"):
            while not self._free(path := np.tile([*self._anywhere(), 0], (FRAMES, 1)), [index], 0):
                pass
            self.places[:, index] = path

    def _anywhere(self) -> np.ndarray:
        return self.rng.uniform(-REACH, REACH, 2)

    def _stack(self, top: int) -> list[int]:
        return [top, *self._stack(self.inside[top])] if top in self.inside else [top]

    def _tops(self) -> list[int]:
        return [index for index in range(len(self.pieces)) if index not in self.inside.values()]

    def _free(self, path: np.ndarray, group: list[int], start: int) -> bool:
        """Whether the first of `group` can follow a path from frame `start` on, touching nothing outside the group."""
        offsets = self.places[start:] - path[:, None]
        near = np.linalg.norm(offsets[..., :2], axis=-1) < self.radii + self.radii[group[0]] + 0.1
        level = (offsets[..., 2] < self.heights[group[0]]) & (-offsets[..., 2] < self.heights)
        return not np.delete(near & level, group, 1).any()

    def _move(self, top: int, goal: np.ndarray, act: int, hop: bool, onto: int | None = None) -> bool:
        """Slide a stack or lift its top to `goal`, if the way is free."""
        length = self.rng.integers(22, ACT + 1)
        start = act + int(self.rng.integers(ACT - length + 1))
        progress, here = np.arange(FRAMES - start) / (length - 1), self.places[start, top, :2]
        across = _ease((progress - 0.2) / 0.6 if hop else progress)
        up = LIFT * hop * _ease(np.minimum(progress, 1 - progress) / 0.25)
        path = np.column_stack([here + across[:, None] * (goal - here), up])
        stack, under = self._stack(top), [] if onto is None else self._stack(onto)
        if np.linalg.norm(goal - here) < 1 or not self._free(path, stack + under, start):
            return False
        self.places[start:, [top] if hop else stack] = path[:, None]
        self.busy |= {*stack, *under}
        if hop and top in self.inside:
            self.contained[start + 1 :] &= self.inside.pop(top) != 0
        if onto is not None:
            self.inside[top] = onto
            self.contained[start + length - 1 :] |= onto == 0
        return True

    def _wander(self, top: int, act: int, hop: bool) -> bool:
        return any(self._move(top, self._anywhere(), act, hop) for _ in range(30))

    def _cover(self, piece: int, act: int) -> bool:
        shape, size = self.pieces[piece]
        least = {"cone": 1.2, "target": 1.7, "sphere": 1.7}.get(shape, np.inf) * size  # Of a cone that fits over it.
        return any(
            self._move(cone, self.places[act, piece, :2], act, True, piece)
            for cone in self.rng.permutation(self._tops())
            if self.pieces[cone].shape == "cone" and self.pieces[cone].size > least
            if cone not in self.busy
        )

    def _hide(self, act: int) -> bool:
        """Send the target behind a cube or a cylinder, as the camera will see it at the end of the act."""
        screens = [top for top in self._tops() if self.pieces[top] in SCREENS]
        for _ in range(30):
            screen = self.rng.choice(screens)
            place = self.places[act + ACT - 1, screen, :2]
            away = place - self.cameras[act + ACT - 1, :2]
            goal = place + away / np.linalg.norm(away) * (self.radii[screen] + self.rng.uniform(0.45, 1.1))
            goal += self.rng.normal(0, 0.15, 2)
            if np.abs(goal).max() < REACH + 0.5 and self._move(0, goal, act, self.rng.random() < 0.3):
                return True
        return False

    def _lead(self, act: int) -> None:
        """What happens to the target."""
        habits, luck = self.habits, self.rng.random()
        top = next(top for top in self._tops() if 0 in self._stack(top))
        if top == 0 and luck < habits.cover:
            self._cover(0, act)
            self.uncover_at = min(act + ACT * (1 + int(self.rng.choice(habits.stay))), FRAMES - ACT)
        elif top == 0 and luck < habits.cover + habits.hide:
            self._hide(act)
        elif top == 0:
            self._wander(0, act, self.rng.random() < 0.3)
        elif act >= self.uncover_at:
            self._wander(top, act, True)
        elif luck < habits.carry:
            self._wander(top, act, False)
        elif self.rng.random() < 0.3:
            self._cover(top, act)
        self.busy |= set(self._stack(top))

    def _extra(self, top: int, act: int) -> None:
        luck = self.rng.random()
        if luck < 0.2 and self.pieces[top].shape == "cube":
            self.spins[act:, top] += np.pi / 2 * _ease(np.arange(FRAMES - act) / ACT)
            self.busy.add(top)
        elif not (luck > 0.75 and self._cover(top, act)):
            self._wander(top, act, self.rng.random() < 0.4)

    def direct(self) -> Script:
        for act in range(0, FRAMES, ACT):
            self.busy = set()
            self._lead(act)
            for top in self.rng.permutation(self._tops())[: MOVERS - 1]:
                if top not in self.busy and top in self._tops():
                    self._extra(int(top), act)
        return Script(self.pieces, self.places, self.spins, self.contained)


def write_script(rng: Generator, habits: Habits, cameras: np.ndarray) -> Script:
    """`cameras` (T, 3) is where the camera will be."""
    return _Director(rng, habits, cameras).direct()
