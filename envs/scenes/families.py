"""The scene families. Each function fills a stage."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes import novel, shapes, textures
from worldmodel.envs.scenes.stage import Stage, direction, facing

TABLE_HALF_WIDTH = 4.0
SLIDING = {"condim": 1, "solref": [0.03, 0.15]}


class Kit(NamedTuple):
    """What thrown scenes are made of."""

    shape: Callable[[Generator], list[shapes.Mesh]] = shapes.compound
    skin: Callable[[Generator], np.ndarray] = textures.skin
    floor: Callable[[Generator], np.ndarray] = textures.floor
    backdrop: Callable[[Generator], np.ndarray] = textures.backdrop
    uniform: float = 0.6  # The chance that a further part has the skin of the first.


USUAL, NOVEL = Kit(), Kit(novel.shape, novel.skin, novel.ground, novel.ground, uniform=1)


def _scatter(rng: Generator, radii: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Centres in a box for spheres that do not touch."""
    centres = np.empty((0, len(low)))
    while len(centres) < len(radii):
        centre = rng.uniform(low, high)
        if (np.linalg.norm(centres - centre, axis=1) > radii[: len(centres)] + radii[len(centres)]).all():
            centres = np.vstack([centres, centre])
    return centres


def scenery(stage: Stage, kit: Kit = USUAL) -> None:
    """A textured floor, a backdrop, a light and a camera, with no objects."""
    rng = stage.rng
    azimuth = rng.uniform(0, 2 * np.pi)
    elevation = rng.uniform(12, 35) if rng.random() < 0.6 else rng.uniform(35, 75)
    target = np.array([0, 0, rng.uniform(0, 1)])
    stage.camera(target + rng.uniform(8, 12) * direction(azimuth, elevation), target, rng.uniform(42, 54))
    stage.light(lowest_degrees=30, shadow_chance=0.85)
    turn = [np.cos(angle := rng.uniform(0, np.pi)), 0, 0, np.sin(angle)]
    stage.plane((40, 40), material=stage.material(kit.floor(rng), rng.uniform(3, 16)), quat=turn)
    distance, look = rng.uniform(8, 20), stage.material(kit.backdrop(rng), 1)
    for side in (-1, 0, 1):
        inwards = direction(azimuth + side * 0.6, 0)
        centre = -distance * inwards + (0, 0, 0.3 * distance)
        size = (0.7 * distance, 0.3 * distance)
        stage.plane(size, material=look, pos=centre, quat=facing(inwards), contype=0, conaffinity=0)
        look = stage.material(kit.backdrop(rng), 1) if rng.random() < 0.3 else look


def thrown(stage: Stage, kit: Kit = USUAL) -> None:
    """After MOVi-C: 3-10 textured compound objects thrown towards the middle of the floor."""
    rng = stage.rng
    scenery(stage, kit)
    radii = rng.uniform(0.45, 1.35, rng.integers(3, 11))
    contact = {
        "friction": [rng.uniform(0.35, 0.8), 0.01, 0.01],
        "solref": [0.02, rng.uniform(0.25, 0.7)],
        "priority": 1,
    }
    for radius, centre in zip(radii, _scatter(rng, radii, np.array([-4, -4, 1.5]), np.array([4, 4, 4.5])), strict=True):
        parts, main = kit.shape(rng), stage.material(kit.skin(rng))
        skins = [main] + [main if rng.random() < kit.uniform else stage.material(kit.skin(rng)) for _ in parts[1:]]
        turn = Rotation.from_quat(rng.standard_normal(4))
        stage.body(parts, radius, centre, turn, [{"material": skin, **contact} for skin in skins]).add_freejoint()
        stage.launch(np.array([*(rng.uniform(-3.5, 3.5, 2) - 0.8 * centre[:2]), 0, *rng.normal(0, 1, 3)]))


def _rim(stage: Stage) -> None:
    for side in range(4):
        inwards = direction(side * np.pi / 2, 0)
        stage.plane((1, 1), pos=-TABLE_HALF_WIDTH * inwards, quat=facing(inwards), group=3, **SLIDING)


def _slider(stage: Stage, radius: float, centre: np.ndarray, paint: np.ndarray, speeds: tuple[float, float]) -> None:
    """A plain solid that slides and spins, and loses a little of its speed each second."""
    rng, drag = stage.rng, 400 * radius**3
    turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
    body = stage.body(
        shapes.simple(rng), radius, np.array([*centre, 0.7 * radius]), turn, [{"rgba": [*paint, 1], **SLIDING}]
    )
    for axis in turn.inv().apply(np.eye(3)[:2]):
        body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, damping=drag)
    body.add_joint(type=mujoco.mjtJoint.mjJNT_HINGE, axis=[0, 0, 1], damping=drag)
    velocity = rng.uniform(*speeds) * direction(rng.uniform(0, 2 * np.pi), 0)
    stage.launch(np.array([*velocity[:2], rng.normal(0, 1)]))


def tabletop(stage: Stage) -> None:
    """3-6 plain solids that slide on a plain table, and bounce off one another and off its unseen rim."""
    rng = stage.rng
    azimuth = rng.uniform(-0.15, 0.15) - np.pi / 2
    stage.camera(rng.uniform(14.5, 16) * direction(azimuth, rng.uniform(55, 89)), np.zeros(3), 36)
    stage.light(lowest_degrees=45, shadow_chance=0.7)
    table = textures.colour(rng, (0, 0.3), (0.25, 0.95))
    stage.plane((40, 40), rgba=[*table, 1], contype=0, conaffinity=0)
    _rim(stage)
    radii = rng.uniform(0.45, 0.72, rng.integers(3, 7))
    reach = np.full(2, TABLE_HALF_WIDTH - 0.8)
    for radius, centre in zip(radii, _scatter(rng, radii * 1.1, -reach, reach), strict=True):
        paint = table
        while np.abs(paint - table).max() < 0.25:
            paint = textures.colour(rng, (0.5, 1) if rng.random() < 0.85 else (0, 0.3), (0.3, 1))
        _slider(stage, radius, centre, paint, speeds=(1, 4.5))


def assorted(stage: Stage) -> None:
    """Sliding solids as other simulators show them: any size, colour and angle, on chequers and tables."""
    rng = stage.rng
    flat = rng.random() < 0.3
    azimuth = rng.uniform(0, 2 * np.pi) if rng.random() < 0.4 else -np.pi / 2
    elevation = 89.9 if flat or rng.random() < 0.2 else rng.uniform(25, 85)
    stage.camera(rng.uniform(11, 19) * direction(azimuth, elevation), np.zeros(3), 36)
    if flat:
        stage.flat_light()
    else:
        stage.light(lowest_degrees=30, shadow_chance=0.7)
    for height, half_width in ((-0.02, 40.0), (0, rng.uniform(4, 6)))[: rng.choice([1, 2], p=[0.65, 0.35])]:
        surface = stage.material(textures.simulator_floor(rng), half_width * rng.uniform(0.15, 1))
        stage.plane((half_width, half_width), material=surface, pos=(0, 0, height), contype=0, conaffinity=0)
    _rim(stage)
    largest = np.exp(rng.uniform(np.log(0.25), np.log(1.2)))
    radii = largest * rng.uniform(0.6, 1, rng.integers(2, 5 if largest > 0.8 else 10))
    reach = np.full(2, TABLE_HALF_WIDTH - largest)
    for radius, centre in zip(radii, _scatter(rng, radii, -reach, reach), strict=True):
        paint = textures.paint(rng) if rng.random() < 0.6 else textures.colour(rng, (0.7, 1), (0.7, 1))
        _slider(stage, radius, centre, paint, speeds=(4, 9))


class Family(NamedTuple):
    fill: Callable[[Stage], None]
    camera_effects: float  # Their strength, from 0 to 1.


FAMILIES = {
    "tabletop": Family(tabletop, 0.3),
    "thrown": Family(thrown, 1.0),
    "novel": Family(partial(thrown, kit=NOVEL), 1.0),
    "assorted": Family(assorted, 0.0),
    "scenery": Family(scenery, 1.0),
}
