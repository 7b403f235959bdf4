"""Scenes after LA-CATER: 300 frames of 320 x 240 at 24 fps, in which a small gold target is hidden and carried."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from worldmodel.envs.rendering import Renderer, mujoco
from worldmodel.envs.scenes import shapes
from worldmodel.envs.scenes.camera_effects import degrade
from worldmodel.envs.scenes.choreography import ACT, FRAMES, Habits, Piece, write_script
from worldmodel.envs.scenes.stage import Stage, direction, facing

WIDTH, HEIGHT, FPS = 320, 240, 24
COLOURS = [  # CLEVR's: grey, red, blue, green, brown, purple, cyan and yellow.
    (87, 87, 87), (173, 35, 35), (42, 75, 215), (29, 105, 20),
    (129, 74, 25), (129, 38, 192), (41, 208, 208), (255, 238, 51),
]  # fmt: skip
# Set so that the scored occlusions are as long as LA-CATER's, and as hard for a frozen position.
HABITS = {
    False: Habits(cover=0.6, carry=0.5, hide=0.35, stay=(2, 3, 3, 3, 4)),
    True: Habits(0.6, 0.5, 0.35, (1, 2, 2, 3)),
}


class Truth(NamedTuple):
    """For scoring only. The target is object 1."""

    masks: np.ndarray  # (T, H, W) uint8, 0 for the background
    amodal: np.ndarray  # (T, H, W) bool: the target as if nothing were in front of it
    contained: np.ndarray  # (T,): a cone stands over it,
    carried: np.ndarray  # (T,): and is moving it


def _cameras(rng: Generator, moving: bool) -> np.ndarray:
    """Places (T, 3). A moving camera swings round the floor, and up and down, to a new place in each act."""
    knots = FRAMES // ACT + 1
    azimuth = rng.uniform(0, 2 * np.pi) + moving * rng.uniform(-1.1, 1.1, knots).cumsum()
    elevation, distance = (rng.uniform(18, 42, knots), rng.uniform(11, 14, knots)) if moving else (28, 11.3)
    keys = np.stack(np.broadcast_arrays(azimuth, elevation, distance), -1)
    path = PchipInterpolator(ACT * np.arange(knots), keys)(np.arange(FRAMES))
    return np.array([far * direction(around, up) for around, up, far in path])


def _mesh(piece: Piece) -> shapes.Mesh:
    """Unit half-width, standing on z = 0."""
    if piece.shape in ("target", "sphere"):
        mesh = shapes.blob()
    elif piece.shape == "cube":
        mesh = shapes.prism(4)
        mesh = mesh._replace(vertices=mesh.vertices * (1.2, 1.2, 0.85))
    else:
        mesh = shapes.prism(24, taper=piece.shape != "cone")
    return mesh._replace(vertices=mesh.vertices - (0, 0, mesh.vertices[:, 2].min()))


def _look(stage: Stage, piece: Piece) -> dict[str, object]:
    """Matt or metal, in one of eight colours, so that look-alikes are common. Only the target is gold."""
    rng = stage.rng
    if piece.shape == "target":
        y, x = np.mgrid[: 6 * 16, :16] % 16
        bands = 0.55 + 0.45 * ((abs(x - 7.5) < 3) | (abs(y - 7.5) < 3))
        return {"material": stage.material(bands[..., None] * np.array([1, 0.76, 0.1])), "group": 1}
    metal, name = rng.random() < 0.5, f"paint{len(stage.spec.materials)}"
    colour = (np.array(COLOURS[rng.integers(len(COLOURS))]) / 255) ** 0.8 * (0.7 if metal else 0.9)
    stage.spec.add_material(name=name, rgba=[*colour, 1], specular=1 if metal else 0.1, shininess=0.4)
    return {"material": name}


class Film:
    """One scene, whose frames and truth are rendered on demand."""

    def __init__(self, rng: Generator, moving: bool) -> None:
        self._cameras = _cameras(rng, moving)
        self.script, stage = write_script(rng, HABITS[moving], self._cameras), Stage(rng)
        stage.camera(self._cameras[0], np.zeros(3), 37.8)
        stage.light(lowest_degrees=55, shadow_chance=1)
        y, x = np.mgrid[:64, :64] / 64 - rng.uniform(0.45, 0.55, (2, 1, 1))
        pool = 0.7 + 0.3 * np.exp(-(x * x + y * y) / rng.uniform(0.004, 0.02))
        stage.plane(
            (40, 40), material=stage.material(pool[..., None] * rng.uniform(0.5, 0.7) * rng.uniform(0.97, 1.03, 3), 1)
        )
        for piece in self.script.pieces:
            stage.body([_mesh(piece)], piece.size, np.zeros(3), Rotation.identity(), [_look(stage, piece)]).mocap = True
        stage.spec.visual.global_.offwidth, stage.spec.visual.global_.offheight = WIDTH, HEIGHT
        self._model, self._effects = stage.spec.compile(), int(rng.integers(2**62))

    def _poses(self, every: int) -> Iterator[mujoco.MjData]:
        data = mujoco.MjData(self._model)
        for frame in range(0, FRAMES, every):
            self._model.cam_pos[0], self._model.cam_quat[0] = self._cameras[frame], facing(self._cameras[frame])
            data.mocap_pos[:], half = self.script.places[frame], self.script.spins[frame] / 2
            data.mocap_quat[:, 0], data.mocap_quat[:, 3] = np.cos(half), np.sin(half)
            mujoco.mj_kinematics(self._model, data)
            mujoco.mj_camlight(self._model, data)
            yield data

    def frames(self, every: int = 1) -> np.ndarray:
        """(T, 240, 320, 3) uint8."""
        images = []
        with Renderer(self._model) as renderer:
            for data in self._poses(every):
                images.append(renderer.image(data))
        return degrade(np.stack(images), np.random.default_rng(self._effects), 0.3)

    def truth(self) -> Truth:
        labels = []
        with Renderer(self._model) as renderer:
            for data in self._poses(1):
                labels += [renderer.body_ids(data), renderer.body_ids(data, hidden_group=0)]
        moves = np.gradient(self.script.places[:, 0], axis=0).any(-1)
        contained = self.script.contained
        return Truth(np.stack(labels[::2]), np.stack(labels[1::2]) > 0, contained, contained & moves)
