"""The recording of an episode: reality, what the agent imagines, and the goal, side by side."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from worldmodel.agent import Agent
from worldmodel.control.belief import Belief
from worldmodel.control.goals import Goal
from worldmodel.control.horizon import Foresight
from worldmodel.environment import View
from worldmodel.frames import MASK_SIZE, resize
from worldmodel.perception.shape import COLOUR, PLACE, SIZE, WIDTH, Sight, best_turn
from worldmodel.slots import to_pixels
from worldmodel.viz.drawing import GOLD, INK, PAPER, dashed

PANEL, HEADER, PAUSE = 288, 24, 10


def _pixels(places: np.ndarray, side: int) -> np.ndarray:
    return to_pixels(torch.from_numpy(places), side, side).numpy()


def _imagined(frame: np.ndarray, plate: np.ndarray, sight: Sight, foresight: Foresight) -> np.ndarray:
    """Each slot's own pixels, moved and turned to the plan's last step, with its path. Joints stay stiff."""
    side, now = len(frame), sight.slots[foresight.ids]
    steps = np.concatenate([now[None], foresight.slots])
    turns, plainness = best_turn(torch.from_numpy(steps[:-1]), torch.from_numpy(steps[1:]))
    paths = _pixels(steps[..., PLACE], side).swapaxes(0, 1)
    image = plate.astype(np.float32)
    for slot, angle, path in zip(
        foresight.ids, np.degrees((turns * (plainness > 0)).sum(0).numpy()), paths, strict=True
    ):
        motion = cv2.getRotationMatrix2D(path[0].tolist(), -float(angle), 1)
        motion[:, 2] += path[-1] - path[0]
        layer = np.dstack([frame, np.ones_like(sight.masks)]).astype(np.float32) * (sight.masks == slot + 1)[..., None]
        layer = cv2.warpAffine(layer, motion, (side, side))
        image = image * (1 - layer[..., 3:]) + layer[..., :3]
    panel = resize(image.round().astype(np.uint8)[None], PANEL)[0]
    lines = [(16 * path * PANEL / side).round().astype(np.int32) for path in paths]
    return cv2.polylines(panel, lines, False, (230, 90, 20), 1, cv2.LINE_AA, shift=4)


def _with_goal(image: np.ndarray, aims: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """The goal's outline, given at 128 px, and a ring where the agent means each object to end."""
    panel, places = resize(image[None], PANEL)[0], aims[:, PLACE][~np.isnan(aims[:, PLACE.start])]
    path = (16 * ((outline + 0.5) * PANEL / MASK_SIZE - 0.5)).round().astype(np.int32)
    for colour, width in ((PAPER, 2), (GOLD, 1)):
        cv2.polylines(panel, [path], False, colour, width, cv2.LINE_AA, shift=4)
        for centre in (16 * _pixels(places, PANEL)).round().astype(int).tolist():
            cv2.circle(panel, centre, 16 * 3, colour, width, cv2.LINE_AA, shift=4)
    return panel


def _with_held(panel: np.ndarray, belief: Belief) -> np.ndarray:
    """A dashed ring where the agent takes each hidden object to be."""
    for slot in belief.slots[belief.held]:
        radius = WIDTH * np.exp(slot[SIZE]) * PANEL / 4
        angles = np.arange(0, 2 * np.pi, 1 / radius)
        ring = _pixels(slot[PLACE], PANEL) + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        dashed(panel, ring, (255 * slot[COLOUR]).clip(60).astype(int).tolist())
    return panel


def _page(panels: dict[str, np.ndarray]) -> np.ndarray:
    """Panels in a row, each under its title."""
    row = np.hstack([resize(panel[None], PANEL)[0] for panel in panels.values()])
    sheet = Image.fromarray(np.vstack([np.full((HEADER, row.shape[1], 3), PAPER, np.uint8), row]))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for index, title in enumerate(panels):
        pen.text(((index + 0.5) * PANEL, HEADER / 2), title, INK, font, anchor="mm")
    return np.asarray(sheet)


def record(views: Iterable[View], agent: Agent, goal: Goal | None) -> Iterator[np.ndarray]:
    """A page for each view as the agent answers it. `goal` is the one that the agent was reset with."""
    future, seen = None, None
    for step, view in enumerate(views):
        frame, aimed = agent.model.fitted(view.pixels), int((~np.isnan(agent.aims[:, PLACE.start])).sum())
        plate = frame if (empty := agent.belief.tracker.encoder.plate) is None else empty
        if agent.sight is not None and agent.sight is not seen:  # The last view gets no answer.
            seen, foresight = agent.sight, agent.foresight()
            future = None if foresight is None else _imagined(frame, plate, seen, foresight)
        outline = goal(aimed).outline if callable(goal) and aimed else np.empty((0, 2))
        wanted = view.goal if goal is None else goal
        title = "finding its body" if future is None else f"imagined {agent.config.horizon} steps on (composite)"
        panels = {
            f"reality, step {step}": _with_held(_with_goal(view.pixels, agent.aims, outline), agent.belief),
            title: plate if future is None else future,
            "goal": _with_goal(wanted if isinstance(wanted, np.ndarray) else plate, agent.aims, outline),
        }
        yield (page := _page(panels))
    yield from [page] * PAUSE
