"""The published encoders, with a fixed number of slots: iSEE, SlotContrast, VideoSAUR, RandSF.Q and SmoothSA.

Their own slots have no background. The rest of the package gets them numbered from 1, with a pose at their end.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.frames import MASK_SIZE
from worldmodel.perception.backbones.config import PATCH
from worldmodel.perception.decoder import winners
from worldmodel.perception.encoders.base import (
    ENCODERS,
    SMALLEST_OBJECT,
    Hold,
    OcclusionCues,
    PositionWalk,
    Readout,
    Step,
    Trajectory,
    Whereabouts,
)
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.encoders.published.corrector import Corrected, Corrector, Keyed
from worldmodel.perception.encoders.published.decoder import (
    FixedDecoder,
    MixtureDecoder,
    TransformerDecoder,
    build_decoder,
    is_background,
)
from worldmodel.perception.encoders.published.queries import Preheater, Start, Transitioner
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.encoders.transition import BACKWARD, FORWARD
from worldmodel.perception.maps import as_image, coordinates, full_precision, interpolate, pose_from_code, position_code
from worldmodel.perception.permanence.anchored_walk import AnchoredWalk
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.walker import Walker
from worldmodel.slots import POSE, Slots, centres, extents


class Frame(NamedTuple):
    """One frame of each of B clips."""

    targets: Tensor  # (B, N, F), the features that are read and reconstructed
    keyed: Keyed


class ClipState(NamedTuple):
    """What is carried from one frame to the next (iSEE, Algorithm 1)."""

    boxes: Tensor | None  # (B, M, 4), for the first frame
    slots: Tensor | None  # (B, K - 1, D), with the appearance of held slots kept; None before the first frame
    objects: Tensor  # (B, K): the slot lies on an object, and not on the background
    extents: Tensor  # (B, K, 2), as last seen whole
    anchors: Tensor  # (B, K - 1, 4): the position stream less P* of its centre, when last seen
    fixed_points: Tensor  # (N, 4), P*


@ENCODERS.register("published", PerceptionConfig)
class PublishedEncoder(FeatureEncoder):
    """Slot attention over a backbone's patches. `config.slots` is one more than the paper's count."""

    decoder: MixtureDecoder | TransformerDecoder

    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__(config)
        parts = config.parts
        width = config.appearance_width
        inputs = config.feature_width if parts.reduce else config.backbone_width
        self.walker_width = parts.grid_width

        self.reducer = Reducer(config.backbone_width, inputs) if parts.reduce else None
        self.grid_mlp = nn.Sequential(
            nn.LayerNorm(inputs),
            nn.Linear(inputs, parts.embed_width),
            nn.GELU() if parts.raw_state else nn.ReLU(),
            nn.Linear(parts.embed_width, parts.grid_width),
        )
        self.start = Start(config.slots - 1, width, parts)
        self.corrector = Corrector(width, parts)
        self.preheater = Preheater(width, parts) if parts.preheat else None
        self.predictor = Transitioner(width, parts, config.transition)
        self.decoder = build_decoder(width, config.decoder_width, inputs, config.backbone.size // PATCH, parts)

    # The published recurrence, which training and tracking share.

    def targets(self, features: Tensor) -> Tensor:
        """Return what is read and reconstructed of the backbone's features."""
        return self.reducer(features.to(self.device)) if self.reducer else features.to(self.device, torch.float32)

    def frames(self, targets: Tensor) -> list[Keyed]:
        """Return the keys and values of each frame of clips (B, T, N, F)."""
        keyed = self.corrector.keyed(self.grid_mlp(targets))
        return [Keyed(*parts) for parts in zip(*(part.unbind(1) for part in keyed), strict=True)]

    def begin(self, frame: Keyed, boxes: Tensor | None, settled: bool = True) -> tuple[Corrected, Tensor]:
        """Return a first frame's slots and queries. The preheater's gradient reaches the grid only once `settled`."""
        iterations = self.config.parts.first_iterations
        with full_precision(frame.grid):
            queries = self.start(len(frame.grid), boxes)
            if self.preheater is None:
                return self.corrector(queries, frame, iterations), queries

            grid = frame.grid if settled else frame.grid.detach()
            preheated = self.preheater(queries, grid, frame.values[..., -POSE:])
            queries = self.preheater.handed_on(preheated)
            with torch.no_grad():
                early = self.corrector(queries, frame, iterations - 1).slots if iterations > 1 else queries
            return self.corrector(early.detach() + queries - queries.detach(), frame, 1), preheated

    def advance(self, slots: Sequence[Tensor], frames: Sequence[Keyed], direction: int = FORWARD) -> Corrected:
        """Encode the last of `frames`, given the slots of those before it."""
        with full_precision(slots[-1]):
            queries = self.predictor.expect(slots, frames, direction)
            return self.corrector(queries, frames[-1], self.config.parts.iterations)

    def follow(self, first: Corrected, frames: Sequence[Keyed], direction: int) -> list[Corrected]:
        """Go on from the slots of the first frame or, backwards, of the last. Steps come back in the clip's order."""
        order = 1 if direction == FORWARD else -1
        steps = [first]
        for count in range(2, len(frames) + 1):
            steps.append(self.advance([step.slots for step in steps], frames[::order][:count], direction))
        return steps[::order]

    def numbered(self, slots: Tensor) -> Tensor:
        """Convert its own slots (..., K - 1, D) into the vectors (..., K, A + 4) of the decoder and the dynamics."""
        with full_precision(slots):
            return _with_background(self.decoder.posed(slots))

    def trajectory(self, steps: Sequence[Corrected]) -> Trajectory:
        """Stack a stream's steps."""
        slots, _, attention = (torch.stack(part, 1) for part in zip(*steps, strict=True))
        slots = self.numbered(slots)
        return Trajectory(slots, torch.ones_like(slots[..., 0], dtype=torch.bool), _with_background(attention))

    def both_ways(
        self, features: Tensor, pixels: Tensor, boxes: Tensor | None
    ) -> tuple[Trajectory, Trajectory, Tensor]:
        """The backward stream starts from the forward stream's last slots."""
        targets = self.targets(features)
        frames = self.frames(targets[None])
        forward = self.follow(self.begin(frames[0], boxes)[0], frames, FORWARD)
        backward = self.follow(forward[-1], frames, BACKWARD)[:-1]
        return self.trajectory(forward), self.trajectory(backward), targets

    # The `SlotEncoder` interface.

    def embed_features(self, features: Tensor, pixels: Tensor) -> Iterator[Frame]:
        """The pixels are not read."""
        for frame_features in features.unbind(1):
            targets = self.targets(frame_features)
            yield Frame(targets, self.frames(targets[:, None])[0])

    def initial_state(self, batch: int, boxes: Tensor | None = None) -> ClipState:
        """No slot is an object yet."""
        zeros = torch.zeros(batch, self.config.slots, POSE, device=self.device)
        return ClipState(boxes, None, zeros[..., 0].bool(), zeros[..., :2], zeros[:, 1:], self._fixed_points())

    def step(self, state: ClipState, frame: Frame, hold: Hold) -> Step:
        """Every slot is corrected as published. Held ones then get their earlier appearance back."""
        starting = state.slots is None
        if state.slots is None:
            corrected = self.begin(frame.keyed, state.boxes)[0]
        else:
            corrected = self.advance([state.slots], [frame.keyed])
        slots, first_attention, last_attention = corrected
        first_attention = _with_background(first_attention)
        held = hold(first_attention, torch.zeros_like(state.extents))

        width = self.config.appearance_width
        earlier = slots if state.slots is None else state.slots
        appearance = earlier[..., :width].where(held[:, 1:, None], slots[..., :width])
        state = state._replace(slots=torch.cat([appearance, slots[..., width:]], -1))

        state, cues = self._cues(state, frame, _with_background(last_attention.detach()), held, starting)
        reported = Slots.from_vectors(self.numbered(slots)).replace(held=held & state.objects)
        return Step(state, reported, cues._replace(first_attention=first_attention.detach()))

    def _cues(
        self, state: ClipState, frame: Frame, attention: Tensor, held: Tensor, starting: bool
    ) -> tuple[ClipState, OcclusionCues]:
        """Measure each slot on the patches that it wins. A held slot keeps its extents, and stays an object."""
        points = coordinates(self.decoder.side, attention.device)
        won = F.one_hot(attention.argmax(1), attention.shape[1]).mT * attention
        pose = pose_from_code(F.normalize(won + 1e-4 * attention, p=1, dim=-1) @ position_code(points))
        objects = state.objects.where(held, ~is_background(won) & won.any(-1))
        sizes = state.extents.where(held[..., None], extents(pose))

        walker_input = WalkerInput(
            features=frame.keyed.grid.detach(),
            points=points.expand(len(attention), -1, -1),
            masks=F.interpolate(as_image(attention * objects[..., None]), scale_factor=2).flatten(2),
            centres=centres(pose),
            extents=sizes,
            visible=objects & won.any(-1),
            updated=objects & ~held,
            new=torch.full_like(objects, starting),
        )
        cues = OcclusionCues(attention, torch.zeros_like(objects), walker_input)
        return state._replace(objects=objects, extents=sizes), cues

    def _fixed_points(self) -> Tensor:
        return self.corrector.fixed_points(self.decoder.side**2)

    def position_walk(self, walker: Walker) -> PositionWalk | None:
        """The authors' released walkers run in the coordinates of the position stream."""
        if walker.config.anchor_distance is None or not self.has_positions:
            return None
        return _StreamWalk(AnchoredWalk(walker, self._fixed_points()), self.decoder)

    def relocate(self, state: ClipState, whereabouts: Whereabouts) -> ClipState:
        """Move a hidden slot's position stream by the change of P* since it was last seen."""
        if not self.has_positions or state.slots is None:
            return state
        width = self.config.appearance_width
        appearance, position = state.slots[..., :width], state.slots[..., width:]
        hidden = (whereabouts.hidden & state.objects)[:, 1:, None]
        fixed_points = interpolate(state.fixed_points, whereabouts.centres[:, 1:])

        anchors = state.anchors.where(hidden, position - fixed_points)
        position = (anchors + fixed_points).where(hidden & whereabouts.walked, position)
        return state._replace(slots=torch.cat([appearance, position], -1), anchors=anchors)

    def readout(self, step: Step, frame: Frame, whereabouts: Whereabouts) -> Readout:
        """The masks are the decoder's, and slots of the background keep their numbers."""
        slots = step.slots
        with torch.no_grad():
            masks = winners(self.decoder.silhouettes(slots, MASK_SIZE, frame.targets))
        members = F.one_hot(masks.flatten(1), slots.shape[1]).mT.float()
        is_object = slots.held | (~is_background(members) & (members.sum(-1) >= SMALLEST_OBJECT))

        mask_centres = F.normalize(members, p=1, dim=-1) @ coordinates(MASK_SIZE, masks.device)
        unseen = whereabouts.hidden | ~members.any(-1)
        return Readout(slots, masks.byte(), is_object, whereabouts.centres.where(unseen[..., None], mask_centres))


class _StreamWalk:
    """Reads and writes the position stream of a `ClipState` for an `AnchoredWalk`."""

    def __init__(self, walk: AnchoredWalk, decoder: FixedDecoder) -> None:
        self.walk = walk
        self.decoder = decoder

    def steer(self, state: ClipState, frame: Frame) -> ClipState:
        self.walk.read(frame.keyed.grid)
        if state.slots is None:
            return state
        positions = self.walk.steer(state.slots[..., -POSE:])
        return state._replace(slots=torch.cat([state.slots[..., :-POSE], positions], -1))

    def locate(self, state: ClipState, held: Tensor) -> Tensor:
        assert state.slots is not None
        walked = self.walk.update(state.slots[..., -POSE:], held[:, 1:])
        return _with_background(centres(self.decoder.posed(walked)))


def _with_background(rows: Tensor) -> Tensor:
    """Put a row of zeros, for slot 0, before rows (..., K - 1, D)."""
    return F.pad(rows, (0, 0, 1, 0))
