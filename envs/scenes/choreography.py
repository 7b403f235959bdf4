"""What the objects of a `cones` scene do, after CATER: they slide, hop, spin, cover one another and carry.

Time is cut into segments. In each, a few objects do one thing each, along paths that touch nothing. A cone that stands
over other objects forms a stack with them. The stack slides as one, but only its top can hop.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

FRAMES = 300
SEGMENT_FRAMES = 30
MIN_MOVE_FRAMES = 22
DISTRACTORS_PER_SEGMENT = 2  # The most objects that act beside the target's stack.
ATTEMPTS = 30  # To find a free path.
TARGET = 0  # The index of the object to be tracked.

FLOOR_REACH = 3.0  # Half the side of the floor in use.
HOP_HEIGHT = 2.0
CLEARANCE = 0.1  # The least gap between objects.
MIN_MOVE_DISTANCE = 1
OFF_STAGE = 100  # The spacing of objects that have not been placed yet.

TARGET_SIZE = 0.3
SMALL = 0.31
MEDIUM = 0.53
LARGE = 0.72
COVER_RATIO = {"cone": 1.2, "target": 1.7, "sphere": 1.7}  # How much larger a cone must be to fit over each shape.


class Piece(NamedTuple):
    """One object of a scene."""

    shape: str  # "target", "cone", "cube", "cylinder" or "sphere"
    size: float  # Half its width.

    @property
    def footprint(self) -> float:
        """The radius of the circle that it keeps clear on the floor."""
        return self.size * (1.25 if self.shape == "cube" else 1)

    @property
    def is_occluder(self) -> bool:
        """Whether the target can hide behind it."""
        return self.shape in ("cube", "cylinder") and self.size >= MEDIUM

    def fits_over(self, other: "Piece") -> bool:
        """Whether this is a cone that can cover `other`."""
        return self.shape == "cone" and self.size > COVER_RATIO.get(other.shape, np.inf) * other.size


class Script(NamedTuple):
    """Where each of N objects is in each of T frames."""

    pieces: list[Piece]
    places: np.ndarray  # (T, N, 3): the middle of each base
    spins: np.ndarray  # (T, N): the angle about the vertical
    contained: np.ndarray  # (T,): whether a cone stands over the target


class OcclusionRates(NamedTuple):
    """The probabilities, per segment, of the events that hide the target."""

    cover: float  # A cone lands on it.
    carry: float  # The cone over it slides.
    hide: float  # It moves to a place behind a larger object.
    covered_segments: tuple[int, ...]  # How long a cone stays over it. One of these is drawn.


def write_script(rng: Generator, rates: OcclusionRates, camera_positions: np.ndarray) -> Script:
    """Draw a scene's objects and their motion.

    Args:
        rng: The scene's random stream.
        rates: How often the target is hidden.
        camera_positions: (T, 3). They say where the target must go to be behind an object.

    Returns:
        The objects and their poses in every frame.
    """
    writer = _ScriptWriter(rng, rates, camera_positions)
    for segment_start in range(0, FRAMES, SEGMENT_FRAMES):
        writer.write_segment(segment_start)
    return Script(writer.pieces, writer.places, writer.spins, writer.contained)


def _random_pieces(rng: Generator) -> list[Piece]:
    """The target, two cones that can cover it, a large occluder, and one to six more objects."""
    occluder = Piece(str(rng.choice(["cube", "cylinder"])), LARGE)
    pieces = [Piece("target", TARGET_SIZE), Piece("cone", MEDIUM), Piece("cone", LARGE), occluder]
    for _ in range(rng.integers(1, 7)):
        shape = rng.choice(["cone", "cube", "cylinder", "sphere"])
        size = rng.choice([SMALL, MEDIUM, LARGE], p=[0.45, 0.4, 0.15])
        pieces.append(Piece(str(shape), float(size)))
    return pieces


def _smoothstep(progress: np.ndarray) -> np.ndarray:
    progress = progress.clip(0, 1)
    return progress * progress * (3 - 2 * progress)


def _path(origin: np.ndarray, goal: np.ndarray, progress: np.ndarray, hop: bool) -> np.ndarray:
    """Places (T, 3) on a slide or a hop between two floor points, which begins at progress 0 and ends at 1."""
    if hop:
        # It rises in the first quarter, falls in the last, and travels in the middle three fifths.
        travelled = _smoothstep((progress - 0.2) / 0.6)
        height = HOP_HEIGHT * _smoothstep(np.minimum(progress, 1 - progress) / 0.25)
    else:
        travelled = _smoothstep(progress)
        height = np.zeros_like(progress)
    return np.column_stack([origin + travelled[:, None] * (goal - origin), height])


class _ScriptWriter:
    """Fills in a script segment by segment. Each action is written through to the last frame.

    Objects are named by their index in `pieces`. A method that tries an action returns whether it was possible.
    """

    def __init__(self, rng: Generator, rates: OcclusionRates, camera_positions: np.ndarray) -> None:
        self.rng = rng
        self.rates = rates
        self.camera_positions = camera_positions
        self.pieces = _random_pieces(rng)
        self.radii = np.array([piece.footprint for piece in self.pieces])
        self.heights = np.array([2 * piece.size for piece in self.pieces])

        count = len(self.pieces)
        self.places = np.zeros((FRAMES, count, 3))
        self.spins = np.tile(rng.uniform(0, np.pi, count), (FRAMES, 1))
        self.contained = np.zeros(FRAMES, bool)

        self.covered_by_cone: dict[int, int] = {}  # For each cone that stands over an object, that object.
        self.uncover_frame = 0  # When the cone over the target is to leave.
        self.segment_start = 0
        self.busy: set[int] = set()  # The objects that have already acted in this segment.
        self._place_pieces()

    def write_segment(self, start: int) -> None:
        """Give an action to the target or the cone over it, and then to a few other objects."""
        self.segment_start = start
        self.busy = set()
        self._act_on_target()
        for piece in self.rng.permutation(self._uncovered())[:DISTRACTORS_PER_SEGMENT]:
            if piece not in self.busy and piece in self._uncovered():
                self._act_as_distractor(int(piece))

    def _place_pieces(self) -> None:
        """Stand the objects at random free places, the largest first."""
        self.places[..., 0] = OFF_STAGE * np.arange(1, len(self.pieces) + 1)
        for piece in np.argsort(-self.radii, kind="stable"):
            while True:
                standing_still = np.tile([*self._random_floor_point(), 0], (FRAMES, 1))
                if self._is_free(piece, standing_still, ignored=[piece]):
                    break
            self.places[:, piece] = standing_still

    def _act_on_target(self) -> None:
        top = next(piece for piece in self._uncovered() if TARGET in self._stack(piece))
        draw = self.rng.random()
        if top == TARGET:
            self._act_on_uncovered_target(draw)
        elif self.segment_start >= self.uncover_frame:
            self._try_wander(top, hop=True)
        elif draw < self.rates.carry:
            self._try_wander(top, hop=False)
        elif self.rng.random() < 0.3:
            self._try_cover(top)
        self.busy.update(self._stack(top))

    def _act_on_uncovered_target(self, draw: float) -> None:
        """Cover, hide or move the target, according to a uniform `draw`."""
        if draw < self.rates.cover:
            self._try_cover(TARGET)
            segments = 1 + int(self.rng.choice(self.rates.covered_segments))
            self.uncover_frame = min(self.segment_start + SEGMENT_FRAMES * segments, FRAMES - SEGMENT_FRAMES)
        elif draw < self.rates.cover + self.rates.hide:
            self._try_hide_target()
        else:
            self._try_wander(TARGET, hop=self.rng.random() < 0.3)

    def _act_as_distractor(self, piece: int) -> None:
        """Spin this object, have a cone cover it, or move it."""
        draw = self.rng.random()
        if draw < 0.2 and self.pieces[piece].shape == "cube":
            self._quarter_turn(piece)
            return
        was_covered = draw > 0.75 and self._try_cover(piece)
        if not was_covered:
            self._try_wander(piece, hop=self.rng.random() < 0.4)

    def _quarter_turn(self, piece: int) -> None:
        progress = np.arange(FRAMES - self.segment_start) / SEGMENT_FRAMES
        self.spins[self.segment_start :, piece] += np.pi / 2 * _smoothstep(progress)
        self.busy.add(piece)

    def _try_wander(self, piece: int, hop: bool) -> bool:
        """Move an object to a random place."""
        return any(self._try_move(piece, self._random_floor_point(), hop) for _ in range(ATTEMPTS))

    def _try_cover(self, piece: int) -> bool:
        """Have an idle cone hop onto an object."""
        goal = self.places[self.segment_start, piece, :2]
        for cone in self.rng.permutation(self._uncovered()):
            is_suitable = cone not in self.busy and self.pieces[cone].fits_over(self.pieces[piece])
            if is_suitable and self._try_move(cone, goal, hop=True, onto=piece):
                return True
        return False

    def _try_hide_target(self) -> bool:
        """Send the target behind a cube or a cylinder, as the camera will see it at the end of the segment."""
        last_frame = self.segment_start + SEGMENT_FRAMES - 1
        occluders = [piece for piece in self._uncovered() if self.pieces[piece].is_occluder]
        for _ in range(ATTEMPTS):
            occluder = self.rng.choice(occluders)
            occluder_place = self.places[last_frame, occluder, :2]
            line_of_sight = occluder_place - self.camera_positions[last_frame, :2]
            distance_behind = self.radii[occluder] + self.rng.uniform(0.45, 1.1)
            goal = occluder_place + line_of_sight / np.linalg.norm(line_of_sight) * distance_behind
            goal += self.rng.normal(0, 0.15, 2)

            is_in_view = np.abs(goal).max() < FLOOR_REACH + 0.5
            if is_in_view and self._try_move(TARGET, goal, hop=self.rng.random() < 0.3):
                return True
        return False

    def _try_move(self, piece: int, goal: np.ndarray, hop: bool, onto: int | None = None) -> bool:
        """Slide an object's stack to `goal` (2,), or hop the object there alone, perhaps `onto` another one."""
        duration = self.rng.integers(MIN_MOVE_FRAMES, SEGMENT_FRAMES + 1)
        start = self.segment_start + int(self.rng.integers(SEGMENT_FRAMES - duration + 1))
        origin = self.places[start, piece, :2]
        if np.linalg.norm(goal - origin) < MIN_MOVE_DISTANCE:
            return False

        progress = np.arange(FRAMES - start) / (duration - 1)
        path = _path(origin, goal, progress, hop)
        stack = self._stack(piece)
        involved = stack if onto is None else stack + self._stack(onto)
        if not self._is_free(piece, path, ignored=involved):
            return False

        moved = [piece] if hop else stack
        self.places[start:, moved] = path[:, None]
        self.busy.update(involved)

        # A hop uncovers what was under the object, and covers what it lands on.
        if hop and self.covered_by_cone.pop(piece, None) == TARGET:
            self.contained[start + 1 :] = False
        if onto is not None:
            self.covered_by_cone[piece] = onto
        if onto == TARGET:
            self.contained[start + duration - 1 :] = True
        return True

    def _is_free(self, piece: int, path: np.ndarray, ignored: list[int]) -> bool:
        """Whether an object can follow `path` (T, 3) through the last T frames, touching none but `ignored`."""
        offsets = self.places[-len(path) :] - path[:, None]
        overlaps_in_plan = np.linalg.norm(offsets[..., :2], axis=-1) < self.radii + self.radii[piece] + CLEARANCE
        overlaps_in_height = (offsets[..., 2] < self.heights[piece]) & (-offsets[..., 2] < self.heights)
        touches = overlaps_in_plan & overlaps_in_height
        return not np.delete(touches, ignored, axis=1).any()

    def _stack(self, top: int) -> list[int]:
        """An object and everything under it, from the outside in."""
        stack = [top]
        while stack[-1] in self.covered_by_cone:
            stack.append(self.covered_by_cone[stack[-1]])
        return stack

    def _uncovered(self) -> list[int]:
        covered = self.covered_by_cone.values()
        return [piece for piece in range(len(self.pieces)) if piece not in covered]

    def _random_floor_point(self) -> np.ndarray:
        return self.rng.uniform(-FLOOR_REACH, FLOOR_REACH, 2)
