"""A published encoder with TEN and the walker (iSEE, Algorithm 1)."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.frames import MASK_SIZE
from worldmodel.perception.encoders.published.decoder import is_ground
from worldmodel.perception.encoders.published.encoder import PublishedEncoder
from worldmodel.perception.maps import as_image, coordinates, pose_from_code, position_code
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.occlusion import OcclusionTracker
from worldmodel.perception.permanence.walker import Walker
from worldmodel.perception.tracker import SMALLEST_OBJECT, Observation
from worldmodel.slots import POSE, centres, extents


class PublishedTracker:
    def __init__(
        self, perception: PublishedEncoder, walker: Walker | None, config: PermanenceConfig, boxes: Tensor | None
    ) -> None:
        self.perception, self.keeper, device = perception, OcclusionTracker(config, walker), perception.device
        self.points = coordinates(perception.decoder.side, device)
        self.table = as_image(perception.corrector.fixed_points(len(self.points)).T)[None]
        self.boxes, self.kept = boxes, torch.empty(0)
        self.objects = torch.zeros(1, perception.config.slots, dtype=torch.bool, device=device)
        self.anchor = torch.zeros(
            1, perception.config.slots - 1, POSE, device=device
        )  # p less P* of its place, when last seen.

    def _fixed_point(self, places: Tensor) -> Tensor:
        return F.grid_sample(self.table, places[:, None, 1:], padding_mode="border", align_corners=False)[:, :, 0].mT

    @torch.no_grad()
    def _step(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One frame's features (N, 384) -> the corrector's slots, their places and TEN's ratios."""
        model, keeper, starting = self.perception, self.keeper, self.keeper.inputs is None
        frames = model.frames(model.targets(features)[None, None])
        slots, *maps = model.begin(frames[0], self.boxes)[0] if starting else model.advance([self.kept], frames)
        first, last = (F.pad(attention, (0, 0, 1, 0)) for attention in maps)
        keeper.hold(first, first.new_zeros(*self.objects.shape, 2))
        fresh = torch.full_like(self.objects, starting)
        evidence = keeper.settle(last, fresh, alone=torch.zeros_like(fresh))

        won = F.one_hot(last.argmax(1), last.shape[1]).mT * last
        pose = pose_from_code(F.normalize(won + 1e-4 * last, p=1, dim=-1) @ position_code(self.points))
        self.objects = self.objects.where(evidence.held, ~is_ground(won) & won.any(-1))
        sizes = keeper.inputs.extents.where(evidence.held[..., None], extents(pose)) if keeper.inputs else extents(pose)
        owners = F.interpolate(as_image(last * self.objects[..., None]), scale_factor=2).flatten(2)
        shown, updated = self.objects & won.any(-1), self.objects & ~evidence.held
        places = keeper.walk(
            WalkerInput(frames[0].grid, self.points[None], owners, centres(pose), sizes, shown, updated, fresh)
        )

        width, before = model.config.appearance_width, slots if starting else self.kept
        looks, position = before[..., :width].where(evidence.held[:, 1:, None], slots[..., :width]), slots[..., width:]
        if model.config.has_positions:
            hidden, there = (keeper.hidden & self.objects)[:, 1:, None], self._fixed_point(places)
            self.anchor = self.anchor.where(hidden, position - there)
            position = (self.anchor + there).where(hidden & (keeper.walker is not None), position)
        self.kept = torch.cat([looks, position], -1)
        return slots, places[0], evidence.ratios[0]

    def steps(self, features: Tensor, pixels: Tensor) -> Iterator[object]:
        return map(self._step, features)

    @torch.no_grad()
    def observe(self, features: Tensor, pixels: Tensor) -> Observation:
        """Its masks are the decoder's, and slots of the ground keep their numbers."""
        reports = []
        for frame in features:
            corrected, places, ratios = self._step(frame)
            assert self.keeper.evidence is not None
            slots, objects = self.perception.numbered(corrected)[0], self.objects[0]
            active, held = torch.ones_like(objects), self.keeper.evidence.held[0] & objects
            decoder, shown = self.perception.decoder, self.perception.targets(frame)[None]
            masks = decoder.winners(decoder.silhouettes(slots, active, MASK_SIZE, shown))
            members = F.one_hot(masks.flatten(), len(slots)).T.float()
            is_object = held | ~is_ground(members) & (members.sum(-1) >= SMALLEST_OBJECT)
            seen = F.normalize(members, p=1, dim=-1) @ coordinates(MASK_SIZE, masks.device)
            places = places.where((self.keeper.hidden[0] | ~members.any(-1))[:, None], seen)
            reports.append((slots, active, held, is_object, masks.byte(), places, ratios))
        return Observation(*map(torch.stack, zip(*reports, strict=True)))
