"""The recording of a plan or a forecast, after iSEE's Figure 3: the clip as it was seen, then the imagined steps."""

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from worldmodel.control.measures import mask_errors
from worldmodel.frames import MASK_SIZE, resize
from worldmodel.perception.decoder import Decoder
from worldmodel.perception.tracker import Observation
from worldmodel.results import Future, Plan
from worldmodel.slots import Slots, to_pixels
from worldmodel.viz.composite import Composite
from worldmodel.viz.drawing import GOLD, INK, PALETTE, PAPER, overlay, principal_colours

PANEL, HEADER, FOOTER = 256, 24, 64
ZOOM, FEATURE_SIDE = PANEL // MASK_SIZE, 32
SHOWN_FRAMES, PAUSE = 24, 8  # Of the clip; and at the start and end of the imagined part.


def _path(image: np.ndarray, points: np.ndarray, colour: tuple[int, ...], width: int = 1) -> None:
    """Draw through points given in mask pixels."""
    fixed_point = (16 * ((points + 0.5) * ZOOM - 0.5)).round().astype(np.int32)
    cv2.polylines(image, [fixed_point], False, colour, width, cv2.LINE_AA, shift=4)


def _with_goal(image: np.ndarray, plan: Plan) -> np.ndarray:
    crosses = [np.stack([target - arm, target + arm]) for target in plan.targets for arm in 2 * np.eye(2)]
    for colour, width in ((PAPER, 2), (GOLD, 1)):
        for points in (plan.outline, *crosses):
            _path(image, points, colour, width)
    return image


def _enlarged(masks: np.ndarray) -> np.ndarray:
    return np.stack(
        [cv2.resize(mask, (PANEL, PANEL), interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks.astype(np.uint8)]
    )


def _feature_panels(decoder: Decoder, slots: Slots) -> np.ndarray:
    features = decoder.patch_features(slots, FEATURE_SIDE)
    return resize(principal_colours(features.cpu().numpy()).reshape(-1, FEATURE_SIDE, FEATURE_SIDE, 3), PANEL)


def _page(panels: dict[str, np.ndarray], caption: str, errors: np.ndarray, step: int) -> np.ndarray:
    """Titled panels in a row, above a caption and the error curve as far as `step`."""
    page = Image.new("RGB", (PANEL * len(panels), HEADER + PANEL + FOOTER), PAPER)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(14)
    for index, (title, panel) in enumerate(panels.items()):
        page.paste(Image.fromarray(panel), (index * PANEL, HEADER))
        draw.text((index * PANEL + 6, 4), title, INK, font)
    draw.text((8, page.height - FOOTER // 2 - 8), caption, INK, font)
    if len(errors):
        x = np.linspace(page.width // 2, page.width - 90, len(errors))
        y = page.height - 8 - (FOOTER - 20) * errors / max(errors.max(), 1e-6)
        draw.line([(x[0], page.height - FOOTER + 8), (x[0], page.height - 8), (x[-1], page.height - 8)], (90, 90, 100))
        draw.line(list(zip(x, y, strict=True))[: step + 1], GOLD, 2)
        draw.text((x[step] + 8, y[step] - 14), f"{errors[step]:.1f} px", GOLD, font)
    return np.asarray(page)


@torch.no_grad()
def record(
    decoder: Decoder, frames: np.ndarray, seen: Observation, future: Future, plan: Plan | None = None, slow: int = 1
) -> list[np.ndarray]:
    """The video's frames. `frames` and `seen` end at the same frame; `future` has `slow` steps per frame."""
    seen = seen[-SHOWN_FRAMES:]
    frames, found, count = (
        resize(frames[-len(seen.masks) :], PANEL),
        _enlarged(seen.masks.cpu().numpy()),
        len(seen.masks),
    )
    slots = Slots.cat([seen.slots, future.trajectory.to(seen.masks.device)])
    features = _feature_panels(decoder, slots)
    masks = PALETTE[_enlarged(np.concatenate([decoder.masks(seen.slots).cpu().numpy(), future.masks]))]
    places = to_pixels(slots.centres, MASK_SIZE, MASK_SIZE).cpu().numpy()
    composite, errors = Composite(frames, found), np.zeros(0)
    if plan is not None:
        errors = mask_errors(*map(torch.from_numpy, (future.masks, plan.object_ids, plan.targets))).numpy()

    pages = []
    for index in range(count):
        panels = {"input": frames[index], "decoded features (PCA)": features[index], "decoded masks": masks[index]}
        panels["objects found"] = overlay(frames[index], found[index])
        pages.append(_page(panels, f"watching: frame {index + 1} of {count}", errors[:0], 0))
    for step, index in enumerate(range(count, len(slots))):
        for slot in np.flatnonzero(future.active)[1:]:
            _path(masks[index], places[count : index + 1, slot], tuple((PALETTE[slot] // 2 + 127).tolist()), 2)
        moved = composite.draw(ZOOM * (places[index] - places[count]))
        caption = f"imagining: step {step / slow:.3g} of {(len(future.slots) - 1) // slow}"
        panels = {"input (last frame)": frames[-1], "decoded features (PCA)": features[index]}
        panels["decoded masks and tracks"] = _with_goal(masks[index], plan) if plan else masks[index]
        panels["composite: input pixels, moved"] = _with_goal(moved, plan) if plan else moved
        page = _page(panels, f"{caption}; mean distance to the goal at 128 px:" if plan else caption, errors, step)
        pages += [page] * (PAUSE if step == 0 else 3 * PAUSE if index == len(slots) - 1 else 1 + (slow == 1))
    return pages
