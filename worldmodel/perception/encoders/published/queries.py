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
from worldmodel.perception.encoders.transition import Clock, TransitionConfig, aged, draw_ages
from worldmodel.slots import POSE

SUMMARY = 8
PREHEATER = Style(("cross", "own"), raw_input=True)


class PerStream(nn.Module):
    """One vector per slot is replaced by its layer's output. Two streams are added to, and start unchanged."""

    def __init__(self, width: int, parts: PartsConfig, style: Style) -> None:
        super().__init__()
        self.width, self.two, self.appearance = width, parts.streams == 2, Layer(width, style)
        self.token_width = width + (POSE + SUMMARY) * self.two
        if "cross" in style.order:
            self.memory = nn.Linear(parts.grid_width, width)
        if self.two:
            self.position, self.summary = Layer(POSE + SUMMARY, style), nn.Linear(width, SUMMARY)
            self.appearance_head, self.position_head = zeroed(width, width), zeroed(POSE + SUMMARY, POSE)

    def _tokens(self, looks: Tensor, places: Tensor, time: Tensor | float) -> tuple[Tensor, Tensor]:
        tokens = (torch.cat([looks, places, self.summary(looks.detach())], -1) if self.two else looks) + time
        return tokens[..., : self.width], tokens[..., self.width :]

    def forward(
        self, slots: Tensor, grid: Tensor | None, code: Tensor, times: Sequence[Tensor | float] = (0, 0)
    ) -> Tensor:
        """Slots (B, K, D), the appearance and position grids, and the time embeddings of slots and grids."""
        looks, places = self._tokens(slots[..., : self.width], slots[..., self.width :], times[0])
        memories = (None, None) if grid is None else self._tokens(self.memory(grid), code, times[1])
        looks = self.appearance(looks, memories[0])[0]
        if not self.two:
            return looks
        return slots + torch.cat(
            [self.appearance_head(looks), self.position_head(self.position(places, memories[1])[0])], -1
        )


class Transitioner(PerStream):
    def __init__(self, width: int, parts: PartsConfig, config: TransitionConfig) -> None:
        super().__init__(width, parts, config.style())
        self.config, self.clock = config, Clock(config.ages if config.kind == "pairs" else 1, self.token_width)

    def expect(self, slots: Sequence[Tensor], frames: Sequence[Keyed], direction: int) -> Tensor:
        """The queries for the last of `frames`, from the slots of those before it."""
        table, code = self.clock.table[direction], frames[-1].values[..., -POSE:]
        if self.config.kind == "block":
            return self(slots[-1], None, code, (table[0], 0))
        ages = draw_ages(len(code), len(slots), self.config, self.training, code.device)
        return self(aged(slots, ages[0] - 1), aged([f.grid for f in frames], ages[1]), code, table[ages, None].unbind())


class Start(nn.Module):
    """The first frame's queries, before any preheating."""

    def __init__(self, count: int, width: int, parts: PartsConfig) -> None:
        super().__init__()
        self.count, self.parts, full = count, parts, width + POSE * (parts.streams - 1)
        if parts.start == "boxes":
            self.from_boxes = nn.Sequential(nn.Linear(4, 2 * full), nn.GELU(), nn.Linear(2 * full, full))
        else:
            mean = torch.randn(1, count, full) / full**0.5 if parts.start == "learned" else torch.zeros(1, 1, full)
            if parts.position == "moments" and parts.start == "learned":  # A sunflower's seeds cover the image evenly.
                turn = torch.arange(count) + 0.5
                mean[..., width:] = fourier_code(
                    torch.view_as_real(torch.polar(0.8 * (turn / count).sqrt(), 2.4 * turn))
                )
            self.mean = nn.Parameter(mean)
        if parts.start == "gaussian" or (parts.start == "boxes" and parts.preheat):
            self.log_spread = nn.Parameter(torch.zeros(full))

    def forward(self, batch: int, boxes: Tensor | None) -> Tensor:
        """`boxes` (B, M, 4) are left, top, right and bottom, from 0 to 1. Spare slots get empty ones."""
        if self.parts.start != "boxes":
            queries = self.mean.expand(batch, self.count, -1)
        elif boxes is None:
            raise WorldModelError(
                "this encoder starts from true boxes, so it runs only on clips that have masks, in eval"
            )
        else:
            queries = self.from_boxes(F.pad(boxes, (0, 0, 0, self.count - boxes.shape[1])))
        if not hasattr(self, "log_spread"):
            return queries
        if self.training:
            return queries + self.log_spread.exp() * ranks.normal(*queries.shape, device=queries.device)
        noise = torch.randn(queries.shape[1:], generator=torch.Generator().manual_seed(0))  # The same for every clip.
        return queries + self.log_spread.exp() * noise.to(queries)


class Preheater(PerStream):
    def __init__(self, width: int, parts: PartsConfig) -> None:
        super().__init__(width, parts, PREHEATER)
        self.log_noise = nn.Parameter(torch.full([width], -2.3))

    def handed_on(self, preheated: Tensor) -> Tensor:
        """What slot attention gets: no gradient and, in training, noise on the appearance."""
        if not self.training:
            return preheated.detach()
        noise = self.log_noise.exp() * ranks.normal(*preheated.shape[:2], self.width, device=preheated.device)
        return preheated.detach() + F.pad(noise, (0, preheated.shape[-1] - self.width))
