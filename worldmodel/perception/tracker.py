"""Following the objects of a clip, frame by frame and through occlusions: the encoder, TEN and the walker together."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.encoder import Frame, ISEEEncoder
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.refine import refine
from worldmodel.perception.encoders.isee.slot_module import Step
from worldmodel.perception.maps import as_image, coordinates, to_cells, to_patches
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.occlusion import OcclusionTracker
from worldmodel.perception.permanence.walker import Walker
from worldmodel.slots import centres, extents

SMALLEST_OBJECT, SURE_OBJECT, SETTLING_FRAMES = 12, 60, 3  # Areas in mask pixels.
# A slot is reported for this many hidden frames per frame seen, so that a flicker does not haunt the rest of a video.
PATIENCE, LEAST_PATIENCE = 20, 24
CHANGE, STILL = 24, 0.1  # A change of colour, out of 255; the share of a still thing's pixels that may have one.


class Observation(NamedTuple):
    slots: Tensor  # (T, K, 64); the pose is that of what shows, or else the walker's
    active: Tensor  # (T, K): the slot shows on this frame
    held: Tensor  # (T, K): its object is hidden, wholly or mostly
    is_object: Tensor  # (T, K): it stands for an object, shown or held; not the background, a speck or nothing
    masks: Tensor  # (T, 128, 128) uint8, the slot of each pixel
    places: Tensor  # (T, K, 2): the object's centre, hidden or not
    evidence: Tensor  # (T, K, 2): TEN's global and local evidence, over their references


def glance(step: Step, grid: Grid, appearance_grid: Tensor) -> WalkerInput:
    """The encoder's step as the walker sees it."""
    weights, state = grid.mass[:, None] + 0.01, step.state
    centre = coordinates(as_image(grid.mass).shape[-1], weights.device).T
    points = grid.code[..., :2].mT * grid.mass[:, None] + 0.01 * centre
    looks, points = ((to_patches(part) / to_patches(weights)).mT for part in (appearance_grid.mT * weights, points))
    owners = F.pad(step.attention[:, 1:], (0, 0, 1, 0))
    objects = state.visible & (torch.arange(owners.shape[1], device=owners.device) > 0)
    fresh = (state.seen <= 1) & state.visible | ~state.alive
    return WalkerInput(
        looks, points, owners, centres(state.pose), extents(state.pose), objects, objects & ~state.held, fresh
    )


class Tracker:
    """Give it a clip's frames in order, in any number of pieces. Its memory does not grow."""

    def __init__(
        self,
        perception: ISEEEncoder,
        walker: Walker | None = None,
        config: PermanenceConfig | None = None,
        batch: int = 1,
    ) -> None:
        self.perception, self.keeper = perception, OcclusionTracker(config or PermanenceConfig(), walker)
        self.state = perception.encoder.start(batch)
        self._first: Tensor | None = None
        self._changed = torch.tensor(False)  # The pixels that have ever differed from the first frame's.

    @torch.no_grad()
    def step(self, grid: Grid) -> Step:
        """One frame's grid (B, N, ...)."""
        encoder, keeper = self.perception.encoder, self.keeper
        appearance_grid = encoder.corrector.embed(to_cells(grid.features), grid.colour)
        step = encoder.step([self.state], grid, [appearance_grid], hold=keeper.hold)
        seen = glance(step, grid, appearance_grid)
        self._ratios = keeper.settle(step.presence, seen.new, step.isolated).ratios
        self.state = step.state._replace(pose=torch.cat([keeper.walk(seen), step.state.pose[..., 2:]], -1))
        return step

    def steps(self, features: Tensor, pixels: Tensor) -> Iterator[object]:
        """Go through frames, without reporting on them."""
        return (self.step(frame.grid) for frame in self.perception.grids(features, pixels))

    def follow(self, frames: Iterable[Frame]) -> Observation:
        reports = []
        for grid, pixels, regions, offsets in frames:
            attention = self.step(grid).attention[0]
            self._first = pixels.short() if self._first is None else self._first
            self._changed = self._changed | ((pixels - self._first).abs().amax(-1) > CHANGE)
            reports.append(
                self._report(*refine(attention, Grid(*(part[0] for part in grid)), pixels, regions, offsets))
            )
        return Observation(*map(torch.stack, zip(*reports, strict=True)))

    def observe(self, features: Tensor, pixels: Tensor) -> Observation:
        """The next frames: backbone features (T, N, 384) and pixels (T, 128, 128, 3)."""
        return self.follow(self.perception.grids(features, pixels))

    def _scenery(self, masks: Tensor, area: Tensor) -> Tensor:
        """The slots (K,) on something that runs out of the image, and has never changed while objects have."""
        edges = torch.cat([masks[[0, -1]], masks.T[[0, -1]]]).flatten().bincount(minlength=len(area))
        still = masks[self._changed].bincount(minlength=len(area)) <= STILL * area
        return (edges > 0) & still & ~still[1:].all()

    def _report(self, masks: Tensor, pose: Tensor) -> Observation:
        """One frame, with each pose taken from the pixel mask."""
        state, area = self.state, masks.flatten().bincount(minlength=len(pose))
        background = torch.arange(len(pose), device=pose.device) == 0
        shows = ~background & (area > 0)
        slots = torch.cat([state.appearance[0], torch.where(shows[:, None], pose, state.pose[0])], -1)
        settled = state.seen[0] >= min(SETTLING_FRAMES, int(state.seen[0, 0]))
        missed = state.idle[0] <= (PATIENCE * state.seen[0]).clamp(min=LEAST_PATIENCE)
        held = state.alive[0] & (state.held[0] | ~shows) & ~background & settled & missed
        is_object = held & ~shows | shows & (area >= torch.where(settled, SMALLEST_OBJECT, SURE_OBJECT))
        is_object &= ~self._scenery(masks, area)
        places = torch.where(self.keeper.hidden[0, :, None], centres(state.pose[0]), centres(slots))
        return Observation(slots, shows | background, held, is_object, masks.byte(), places, self._ratios[0])
