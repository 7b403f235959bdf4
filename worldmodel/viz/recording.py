"""The recording of a plan or a forecast, after iSEE's Figure 3: the clip as it was seen, then the imagined steps.

The model works on frames that are stretched to a square. Every panel is drawn in the input's proportions again.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from worldmodel.control.goals import to_input
from worldmodel.evaluation.planning import goal_errors, input_goal_errors
from worldmodel.frames import MODEL_FPS
from worldmodel.perception.decoder import Decoder
from worldmodel.perception.tracker import Observation
from worldmodel.results import Future, Plan
from worldmodel.slots import Slots, to_pixels
from worldmodel.viz.composite import Composite
from worldmodel.viz.drawing import (
    GOLD,
    INK,
    PALETTE,
    PAPER,
    Size,
    overlay,
    panel_size,
    principal_colours,
    resized_frames,
    resized_masks,
)
from worldmodel.viz.video import FASTEST_GIF, ROUNDING, frames_to_show

HEADER = 24  # The height of the titles, in pixels.
FOOTER = 64  # That of the caption and the error curve.
NARROWEST_COLUMN = 220  # Room for a title.
AXES = (90, 90, 100)
CROSS_ARM = 4  # Of the mark on a target, in pixels.
FEATURE_SIDE = 32  # Features are decoded on a grid of this side.

SHOWN_FRAMES = 24  # From the end of the clip,
LONGEST_WATCH = 8  # and at most this many seconds of them.
FIRST_PAUSE = 2 / 3  # Seconds, before the first imagined step.
LAST_PAUSE = 2
PLAN_SLOWDOWN = 2  # A plan is over in under a second, so it is shown at half speed.


class Recording(NamedTuple):
    """A video's RGB frames (H, W, 3), and their rate."""

    pages: list[np.ndarray]
    fps: float


def _draw_path(image: np.ndarray, points: np.ndarray, colour: tuple[int, ...], width: int) -> None:
    """Draw through points (L, 2), to a sixteenth of a pixel."""
    fixed_point = (16 * points).round().astype(np.int32)
    cv2.polylines(image, [fixed_point], False, colour, width, cv2.LINE_AA, shift=4)


def _draw_goal(image: np.ndarray, plan: Plan) -> None:
    size = (image.shape[1], image.shape[0])
    arms = CROSS_ARM * np.eye(2)
    crosses = [np.stack([target - arm, target + arm]) for target in to_input(plan.targets, size) for arm in arms]
    for colour, width in ((PAPER, 2), (GOLD, 1)):
        for points in (to_input(plan.outline, size), *crosses):
            _draw_path(image, points, colour, width)


def _draw_curve(page: Image.Image, errors: np.ndarray, step: int) -> None:
    """Plot the errors as far as `step`, in the right half of the footer."""
    pen = ImageDraw.Draw(page)
    top = page.height - FOOTER + 8
    bottom = page.height - 8
    x = np.linspace(page.width // 2, page.width - 20, len(errors))
    y = bottom - (FOOTER - 20) * errors / max(errors.max(), 1e-6)
    pen.line([(x[0], top), (x[0], bottom), (x[-1], bottom)], AXES)
    pen.line(list(zip(x, y, strict=True))[: step + 1], GOLD, 2)


def _page(panels: dict[str, np.ndarray], caption: str) -> Image.Image:
    """Titled panels in a row, above a caption."""
    height, width = next(iter(panels.values())).shape[:2]
    column = max(width, NARROWEST_COLUMN)
    page = Image.new("RGB", (column * len(panels), HEADER + height + FOOTER), PAPER)
    pen = ImageDraw.Draw(page)
    font = ImageFont.load_default(14)
    for index, (title, panel) in enumerate(panels.items()):
        page.paste(Image.fromarray(panel), (index * column, HEADER))
        pen.text((index * column + 6, 4), title, INK, font)
    pen.text((8, page.height - FOOTER // 2), caption, INK, font, anchor="lm")
    return page


def _feature_panels(decoder: Decoder, slots: Slots, size: Size) -> np.ndarray:
    features = decoder.patch_features(slots, FEATURE_SIDE).cpu().numpy()
    colours = principal_colours(features).reshape(-1, FEATURE_SIDE, FEATURE_SIDE, 3)
    return resized_frames(colours, size)


class _Pages:
    """Draws the page of any frame that was seen, or of any imagined step. The arguments are those of `record`."""

    def __init__(
        self, decoder: Decoder, frames: np.ndarray, seen: Observation, future: Future, plan: Plan | None
    ) -> None:
        self.future = future
        self.plan = plan
        size = panel_size(seen.input_size)
        self.frames = resized_frames(frames[-len(seen) :], size)
        self.found_masks = resized_masks(seen.masks.cpu().numpy(), size)
        self.decoded_masks = resized_masks(decoder.masks(seen.slots).cpu().numpy(), size)
        self.imagined_masks = resized_masks(future.masks, size)
        self.centres = to_pixels(future.trajectory.centres, *size).numpy()
        self.composite = Composite(self.frames, self.found_masks)

        # Both parts share their principal components, so that an object keeps its colour.
        all_slots = Slots.cat([seen.slots, future.trajectory.to(seen.masks.device)])
        features = _feature_panels(decoder, all_slots, size)
        self.seen_features, self.imagined_features = np.split(features, [len(seen)])
        if plan is not None:
            self.errors = goal_errors(future.masks, plan)
            self.input_errors = input_goal_errors(future.masks, plan)

    def watched(self, index: int) -> np.ndarray:
        panels = {
            "input": self.frames[index],
            "decoded features (PCA)": self.seen_features[index],
            "decoded masks": PALETTE[self.decoded_masks[index]],
            "objects found": overlay(self.frames[index], self.found_masks[index]),
        }
        return np.asarray(_page(panels, f"watching: frame {index + 1} of {len(self.frames)}"))

    def imagined(self, step: int, caption: str) -> np.ndarray:
        masks = PALETTE[self.imagined_masks[step]]
        for slot in 1 + np.flatnonzero(self.future.active[1:]):
            pale_colour = tuple((PALETTE[slot] // 2 + 127).tolist())
            _draw_path(masks, self.centres[: step + 1, slot], pale_colour, 2)
        moved = self.composite.draw(self.centres[step] - self.centres[0])
        panels = {
            "input (last frame)": self.frames[-1],
            "decoded features (PCA)": self.imagined_features[step],
            "decoded masks and tracks": masks,
            "composite: input pixels, moved": moved,
        }
        if self.plan is None:
            return np.asarray(_page(panels, caption))

        _draw_goal(masks, self.plan)
        _draw_goal(moved, self.plan)
        distance = f"distance to the goal: {self.input_errors[step]:.1f} input px, {self.errors[step]:.1f} at 128 px"
        page = _page(panels, f"{caption}\n{distance}")
        _draw_curve(page, self.input_errors, step)
        return np.asarray(page)


def _playback_rate(steps_per_second: float) -> float:
    """A rate of at least 12 fps at which every step lasts equally long, if a GIF can play that."""
    repeats = math.ceil(MODEL_FPS / steps_per_second - ROUNDING)
    return min(max(repeats, 1) * steps_per_second, FASTEST_GIF)


@torch.no_grad()
def record(
    decoder: Decoder, frames: np.ndarray, seen: Observation, future: Future, plan: Plan | None = None, slow: int = 1
) -> Recording:
    """Draw the end of a clip at its true speed, and then what the model imagines.

    Args:
        decoder: The model's.
        frames: (T, H, W, 3), stretched or not.
        seen: What the model made of them. It ends on the same frame, and gives the input's size and times.
        future: The imagined steps. A forecast is shown at its true speed, and a plan at half speed.
        plan: Gives the goal, if there is one.
        slow: If over 1, the future has this many slots for each step, and is shown this many times slower.
    """
    seen = seen[-SHOWN_FRAMES:]
    pages = _Pages(decoder, frames, seen, future, plan)
    slowdown = PLAN_SLOWDOWN if plan is not None and slow == 1 else slow
    fps = _playback_rate(1 / (slow * future.step_seconds))

    seen_times = slow * future.step_seconds * np.arange(len(seen)) if seen.times is None else seen.times
    shown_frames = frames_to_show(seen_times, fps)[-round(LONGEST_WATCH * fps) :]
    watched = {index: pages.watched(index) for index in np.unique(shown_frames)}

    last_step = len(future.masks) - 1
    speed = "" if slowdown == 1 else f", at 1/{slowdown} speed"
    shown_steps = [
        *[0] * round(FIRST_PAUSE * fps),
        *frames_to_show(slowdown * future.times, fps),
        *[last_step] * round(LAST_PAUSE * fps),
    ]
    imagined = {
        step: pages.imagined(step, f"imagining: step {step / slow:.3g} of {last_step // slow}{speed}")
        for step in np.unique(shown_steps)
    }
    return Recording([watched[index] for index in shown_frames] + [imagined[step] for step in shown_steps], fps)
