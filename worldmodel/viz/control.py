"""The recording of an episode: reality, what the agent imagines, and the goal, side by side."""

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from worldmodel.control.horizon import Foresight
from worldmodel.perception.backbone import resize
from worldmodel.perception.form import PLACE, SIZE, Sight, best_turn
from worldmodel.viz.drawing import GOLD, INK, PAPER

PANEL, HEADER = 288, 24


def _pixels(places: np.ndarray, side: int) -> np.ndarray:
    return (places + 1) * side / 2 - 0.5


def imagined(frame: np.ndarray, plate: np.ndarray, sight: Sight, foresight: Foresight) -> np.ndarray:
    """Each slot's own pixels, moved and turned to the plan's last step, with its path. Joints stay stiff."""
    side, now = len(frame), sight.slots[foresight.ids]
    angles, plainness = best_turn(torch.from_numpy(now), torch.from_numpy(foresight.slots[-1]))
    paths = _pixels(np.concatenate([now[None], foresight.slots])[..., PLACE], side).swapaxes(0, 1)
    image = plate.astype(np.float32)
    for slot, angle, path in zip(foresight.ids, np.degrees((angles * (plainness > 0)).numpy()), paths, strict=True):
        motion = cv2.getRotationMatrix2D(path[0].tolist(), -float(angle), 1)
        motion[:, 2] += path[-1] - path[0]
        layer = np.dstack([frame, np.ones_like(sight.masks)]).astype(np.float32) * (sight.masks == slot + 1)[..., None]
        layer = cv2.warpAffine(layer, motion, (side, side))
        image = image * (1 - layer[..., 3:]) + layer[..., :3]
    panel = resize(image.round().astype(np.uint8)[None], PANEL)[0]
    lines = [(16 * path * PANEL / side).round().astype(np.int32) for path in paths]
    return cv2.polylines(panel, lines, False, (230, 90, 20), 1, cv2.LINE_AA, shift=4)


def with_aims(image: np.ndarray, aims: np.ndarray) -> np.ndarray:
    """A ring where the agent means each object to end."""
    panel = resize(image[None], PANEL)[0]
    for aim in aims[~np.isnan(aims[:, SIZE])]:
        centre = (16 * _pixels(aim[PLACE], PANEL)).round().astype(int).tolist()
        for colour, width in ((PAPER, 2), (GOLD, 1)):
            cv2.circle(panel, centre, 16 * 4, colour, width, cv2.LINE_AA, shift=4)
    return panel


def page(panels: dict[str, np.ndarray]) -> np.ndarray:
    """Panels in a row, each under its title."""
    row = np.hstack([resize(panel[None], PANEL)[0] for panel in panels.values()])
    sheet = Image.fromarray(np.vstack([np.full((HEADER, row.shape[1], 3), PAPER, np.uint8), row]))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for index, title in enumerate(panels):
        pen.text(((index + 0.5) * PANEL, HEADER / 2), title, INK, font, anchor="mm")
    return np.asarray(sheet)
