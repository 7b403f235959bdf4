"""Where a frame's queries come from: the start, SmoothSA's preheater, and the transitioner.

With two streams, each has a layer of its own. Appearance never reads position, and position reads appearance only as a
short summary, through a stop-gradient.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel import ranks
from worldmodel.errors import WorldModelError
from worldmodel.perception.encoders.layers import Layer, Style, zeroed
from worldmodel.perception.encoders.published.corrector import Keyed, fourier_code
from worldmodel.perception.encoders.published.parts import PartsConfig
from worldmodel.perception.encoders.transition import TimeEmbedding, TransitionConfig, aged, draw_ages
from worldmodel.slots import POSE

SUMMARY = 8  # The values of the appearance's summary.
BOX = 4  # Left, top, right and bottom.
PREHEATER = Style(("cross", "own"), raw_input=True)
SPIRAL_RADIUS = 0.8
GOLDEN_ANGLE = 2.4


class PerStream(nn.Module):
    """A transformer layer for each stream of a slot. `width` is the appearance's.

    One vector per slot is replaced by its layer's output. Two streams are added to, and start unchanged.
    """

    def __init__(self, width: int, parts: PartsConfig, style: Style) -> None:
        super().__init__()
        self.width = width
        self.two_streams = parts.streams == 2
        self.token_width = width + POSE + SUMMARY if self.two_streams else width
        self.appearance = Layer(width, style)
        if "cross" in style.order:
            self.memory = nn.Linear(parts.grid_width, width)
        if self.two_streams:
            self.position = Layer(POSE + SUMMARY, style)
            self.summary = nn.Linear(width, SUMMARY)
            self.appearance_head = zeroed(width, width)
            self.position_head = zeroed(POSE + SUMMARY, POSE)

    def _tokens(self, appearance: Tensor, position: Tensor, time: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the tokens of each stream, with the time embedding added."""
        tokens = appearance
        if self.two_streams:
            tokens = torch.cat([appearance, position, self.summary(appearance.detach())], -1)
        tokens = tokens + time
        return tokens[..., : self.width], tokens[..., self.width :]

    def forward(
        self, slots: Tensor, grid: Tensor | None, code: Tensor, times: Sequence[Tensor | float] = (0, 0)
    ) -> Tensor:
        """Return updated slots (B, K, D).

        Args:
            slots: (B, K, D).
            grid: (B, N, C), the appearance grid, for a style with cross-attention.
            code: (B, N, 4), the position grid.
            times: The time embeddings of the slots and of the grids.
        """
        slot_time, grid_time = times
        appearance, position = self._tokens(slots[..., : self.width], slots[..., self.width :], slot_time)
        appearance_memory = position_memory = None
        if grid is not None:
            appearance_memory, position_memory = self._tokens(self.memory(grid), code, grid_time)

        appearance, _ = self.appearance(appearance, appearance_memory)
        if not self.two_streams:
            return appearance
        appearance_change = self.appearance_head(appearance)
        position, _ = self.position(position, position_memory)
        return slots + torch.cat([appearance_change, self.position_head(position)], -1)


class Transitioner(PerStream):
    """Predicts a frame's queries from earlier slots: iSEE's and SlotContrast's predictor, or RandSF.Q's."""

    def __init__(self, width: int, parts: PartsConfig, config: TransitionConfig) -> None:
        super().__init__(width, parts, config.style())
        self.config = config
        self.clock = TimeEmbedding(config.ages if config.kind == "pairs" else 1, self.token_width)

    def expect(self, slots: Sequence[Tensor], frames: Sequence[Keyed], direction: int) -> Tensor:
        """Return the queries (B, K, D) for the last of `frames`, from the `slots` of those before it."""
        time_embeddings = self.clock.table[direction]
        code = frames[-1].values[..., -POSE:]
        if self.config.kind == "block":
            return self(slots[-1], None, code, (time_embeddings[0], 0))

        ages = draw_ages(len(code), len(slots), self.config, self.training, code.device)
        slot_ages, feature_ages = ages
        past_slots = aged(slots, slot_ages - 1)  # The latest slots are already one frame old.
        past_grid = aged([frame.grid for frame in frames], feature_ages)
        return self(past_slots, past_grid, code, time_embeddings[ages, None].unbind())


def _spiral(count: int) -> Tensor:
    """Return points (count, 2) that cover the image evenly, as a sunflower's seeds do."""
    index = torch.arange(count) + 0.5
    radii = SPIRAL_RADIUS * (index / count).sqrt()
    return torch.view_as_real(torch.polar(radii, GOLDEN_ANGLE * index))


def _box_network(slot_width: int, style: str) -> nn.Sequential:
    hidden = 2 * slot_width if style == "with_background" else slot_width
    network = nn.Sequential(nn.Linear(BOX, hidden), nn.GELU(), nn.Linear(hidden, slot_width))
    if style == "smoothsa":
        network.append(nn.LayerNorm(slot_width))
    return network


class Start(nn.Module):
    """The first frame's `count` queries, before any preheating. `width` is the appearance's."""

    def __init__(self, count: int, width: int, parts: PartsConfig) -> None:
        super().__init__()
        self.count = count
        self.parts = parts
        slot_width = parts.slot_width(width)
        if parts.start == "boxes":
            self.from_boxes = _box_network(slot_width, parts.box_style)
        elif parts.start == "gaussian":
            self.mean = nn.Parameter(torch.zeros(1, 1, slot_width))
        else:
            mean = torch.randn(1, count, slot_width) / slot_width**0.5
            if parts.position == "moments":
                mean[..., width:] = fourier_code(_spiral(count))
            self.mean = nn.Parameter(mean)
        self.noisy = parts.start == "gaussian" or (parts.start == "boxes" and parts.preheat)
        if self.noisy:
            self.log_spread = nn.Parameter(torch.zeros(slot_width))

    def forward(self, batch: int, boxes: Tensor | None) -> Tensor:
        """Return queries (B, K, D). `boxes` (B, M, 4) are left, top, right and bottom, from 0 to 1."""
        if self.parts.start == "boxes":
            queries = self.from_boxes(self._padded(boxes))
        else:
            queries = self.mean.expand(batch, self.count, -1)
        if not self.noisy:
            return queries
        if self.training:
            noise = ranks.normal(*queries.shape, device=queries.device)
        else:  # The same for every clip.
            noise = torch.randn(queries.shape[1:], generator=torch.Generator().manual_seed(0)).to(queries)
        return queries + self.log_spread.exp() * noise

    def spare_slots(self, boxes: Tensor | None) -> Tensor | None:
        """Return the slots (B, K) from which SmoothSA's preheater does not learn, or None if it learns from all.

        They are the padded slots after the first, which stands for the background.
        """
        if self.parts.start != "boxes" or self.parts.box_style != "smoothsa":
            return None
        is_padding = (self._padded(boxes) == self.parts.box_padding).all(-1)
        return F.pad(is_padding[:, :-1], (1, 0))

    def _padded(self, boxes: Tensor | None) -> Tensor:
        if boxes is None:
            raise WorldModelError(
                "this encoder starts from true boxes, so it runs only on clips that have masks, in eval"
            )
        return F.pad(boxes, (0, 0, 0, self.count - boxes.shape[1]), value=self.parts.box_padding)


class Preheater(PerStream):
    """SmoothSA's preheater, which moves the first queries towards the first frame's slots."""

    def __init__(self, width: int, parts: PartsConfig) -> None:
        super().__init__(width, parts, PREHEATER)
        self.log_noise = nn.Parameter(torch.zeros(width))

    def handed_on(self, preheated: Tensor) -> Tensor:
        """Return what slot attention gets: no gradient and, in training, noise on the appearance."""
        if not self.training:
            return preheated.detach()
        noise = self.log_noise.exp() * ranks.normal(*preheated.shape[:2], self.width, device=preheated.device)
        return preheated.detach() + F.pad(noise, (0, preheated.shape[-1] - self.width))
