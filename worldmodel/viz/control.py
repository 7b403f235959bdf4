"""The recording of an episode: reality, the agent's slots, what it imagines, and the goal, side by side."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from worldmodel.agent import Agent
from worldmodel.control.episode import Episode
from worldmodel.control.goals import Goal
from worldmodel.control.horizon import Foresight
from worldmodel.environment import View
from worldmodel.frames import MASK_SIZE, stretch
from worldmodel.perception.shape import best_rotation
from worldmodel.slots import Slots, to_pixels
from worldmodel.viz.composite import empty_scene
from worldmodel.viz.drawing import GOLD, INK, PALETTE, PAPER, dashed, overlay

PANEL = 288  # The longer side of a panel.
HEADER = 24
PAUSE = 10  # Frames for which the last page stays.
SUBPIXEL = 4  # Bits of precision in OpenCV's drawing.
PATH_COLOUR = (230, 90, 20)
TARGET_RADIUS = 3


def _fixed_point(points: np.ndarray) -> np.ndarray:
    return (points * 2**SUBPIXEL).round().astype(np.int32, order="C")  # OpenCV takes no strided points.


def _size(image: np.ndarray) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _panel_size(image: np.ndarray) -> tuple[int, int]:
    """The image's own proportions, in even numbers of pixels."""
    width, height = (max(2, 2 * round(side * PANEL / max(_size(image)) / 2)) for side in _size(image))
    return width, height


def _imagined(frame: np.ndarray, scene: np.ndarray, masks: np.ndarray, now: Slots, foresight: Foresight) -> np.ndarray:
    """Each slot's own pixels, moved and turned to the plan's last step, with its path. Joints stay stiff."""
    steps = Slots.cat([now[foresight.ids][None], foresight.trajectory])
    turns, clarity = best_rotation(steps[:-1], steps[1:])
    angles = np.degrees((turns * (clarity > 0)).sum(0).numpy())
    paths = to_pixels(steps.centres, *_size(frame)).numpy().swapaxes(0, 1)

    image = scene.astype(np.float32)
    opaque = np.dstack([frame, np.ones_like(masks)]).astype(np.float32)
    for slot, angle, path in zip(foresight.ids, angles, paths, strict=True):
        if slot > 0:
            motion = cv2.getRotationMatrix2D(path[0].tolist(), -float(angle), 1)
            motion[:, 2] += path[-1] - path[0]
            layer = cv2.warpAffine(opaque * (masks == slot)[..., None], motion, _size(frame))
            image = image * (1 - layer[..., 3:]) + layer[..., :3]
    lines = list(_fixed_point(paths))
    return cv2.polylines(image.round().astype(np.uint8), lines, False, PATH_COLOUR, 1, cv2.LINE_AA, SUBPIXEL)


def _with_goal(image: np.ndarray, episode: Episode | None) -> np.ndarray:
    """A copy with the goal's outline, and a ring where the agent means each object to end."""
    panel = image.copy()
    if episode is None or episode.targets is None:
        return panel
    outline = (episode.targets.outline + 0.5) * _size(panel) / MASK_SIZE - 0.5
    rings = _fixed_point(to_pixels(episode.targets.centres, *_size(panel)).numpy()).tolist()
    for colour, width in ((PAPER, 2), (GOLD, 1)):
        cv2.polylines(panel, [_fixed_point(outline)], False, colour, width, cv2.LINE_AA, SUBPIXEL)
        for centre in rings:
            cv2.circle(panel, centre, TARGET_RADIUS << SUBPIXEL, colour, width, cv2.LINE_AA, SUBPIXEL)
    return panel


def _draw_held(panel: np.ndarray, slots: Slots) -> None:
    """A dashed ring where the agent takes each hidden object to be."""
    for slot in slots.held.nonzero()[:, 0].tolist():
        radii = 2 * slots.extents[slot]
        angles = torch.arange(0, 2 * torch.pi, 2 / (PANEL * float(radii.max())))
        ring = slots.centres[slot] + radii * torch.stack([angles.cos(), angles.sin()], -1)
        dashed(panel, to_pixels(ring, *_size(panel)).numpy(), PALETTE[slot].tolist())


def _page(panels: dict[str, np.ndarray]) -> np.ndarray:
    """Panels in a row, each under its title."""
    height = max(len(panel) for panel in panels.values())
    page = Image.new("RGB", (PANEL * len(panels), HEADER + height), PAPER)
    pen = ImageDraw.Draw(page)
    for index, (title, panel) in enumerate(panels.items()):
        page.paste(Image.fromarray(panel), (index * PANEL + (PANEL - panel.shape[1]) // 2, HEADER))
        pen.text(((index + 0.5) * PANEL, HEADER / 2), title, INK, ImageFont.load_default(14), anchor="mm")
    return np.asarray(page)


def _verdict(view: View) -> str:
    """The environment's verdict on its own task, once the episode is over."""
    if not view.over or view.success is None:
        return ""
    return ": goal met" if view.success else ": goal not met"


def record(views: Iterable[View], agent: Agent, goal: Goal | None, own_task: bool = False) -> Iterator[np.ndarray]:
    """Yield a page for each view, as the agent answers it.

    `goal` is the one that the agent was reset with. For the environment's `own_task`, the verdict is shown.
    """
    scene = imagined = last_seen = slots_panel = None
    for step, view in enumerate(views):
        size = _panel_size(view.pixels)
        frame = stretch(view.pixels, *size)
        episode = agent.episode
        seen = episode.belief.seen if episode else None
        reality = _with_goal(frame, episode)

        if episode is not None and seen is not None:
            _draw_held(reality, episode.belief.slots)
            if seen is not last_seen:  # The last view gets no answer.
                last_seen = seen
                masks = cv2.resize(seen.masks.numpy(), size, interpolation=cv2.INTER_NEAREST_EXACT)
                slots_panel = overlay(frame, masks)
                scene = empty_scene(frame[None], masks[None]) if scene is None else scene
                foresight = agent.foresight()
                imagined = (
                    None if foresight is None else _imagined(frame, scene, masks, episode.belief.slots, foresight)
                )

        background = frame if scene is None else scene
        wanted = view.goal if goal is None else goal
        title = "finding its body" if imagined is None else f"imagined {agent.config.horizon} steps on (composite)"
        page = _page(
            {
                f"reality, step {step}{_verdict(view) if own_task else ''}": reality,
                "slots": frame if slots_panel is None else slots_panel,
                title: background if imagined is None else imagined,
                "goal": _with_goal(stretch(wanted, *size) if isinstance(wanted, np.ndarray) else background, episode),
            }
        )
        yield page
    yield from [page] * PAUSE
