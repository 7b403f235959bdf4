"""Scenes after LA-CATER: 300 frames of 320 x 240 at 24 fps, in which a small gold target is hidden and carried."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.interpolate import PchipInterpolator

from worldmodel.envs.rendering import Renderer, mujoco
from worldmodel.envs.scenes import shapes, textures
from worldmodel.envs.scenes.builder import FLOOR_HALF_SIZE, GeomAttributes, SceneBuilder, direction, facing
from worldmodel.envs.scenes.camera_effects import degrade
from worldmodel.envs.scenes.choreography import FRAMES, SEGMENT_FRAMES, TARGET, OcclusionRates, Piece, write_script

WIDTH = 320
HEIGHT = 240
FPS = 24
FOV_DEGREES = 37.8
FIXED_CAMERA_ELEVATION = 28  # Degrees.
FIXED_CAMERA_DISTANCE = 11.3
CAMERA_EFFECTS = 0.3

# The target has a geom group to itself, so that it can be drawn alone.
OTHERS_GROUP = 0
TARGET_GROUP = 1

GOLD = np.array([1, 0.76, 0.1])
CLEVR_COLOURS = {
    "grey": (87, 87, 87),
    "red": (173, 35, 35),
    "blue": (42, 75, 215),
    "green": (29, 105, 20),
    "brown": (129, 74, 25),
    "purple": (129, 38, 192),
    "cyan": (41, 208, 208),
    "yellow": (255, 238, 51),
}

# Set so that the scored occlusions are as long as LA-CATER's, and as hard for a frozen position.
FIXED_CAMERA_RATES = OcclusionRates(cover=0.6, carry=0.5, hide=0.35, covered_segments=(2, 3, 3, 3, 4))
MOVING_CAMERA_RATES = FIXED_CAMERA_RATES._replace(covered_segments=(1, 2, 2, 3))


class Truth(NamedTuple):
    """A scene's annotations, for scoring only. In the masks, the target is object 1."""

    masks: np.ndarray  # (T, H, W) uint8, 0 for the background
    amodal: np.ndarray  # (T, H, W) bool: the target as if nothing were in front of it
    contained: np.ndarray  # (T,): whether a cone stands over the target
    carried: np.ndarray  # (T,): whether that cone is moving it


class Film:
    """One scene, whose frames and annotations are rendered on demand.

    Args:
        rng: The scene's random stream.
        moving_camera: Whether the camera swings round the floor.

    Attributes:
        script: The objects, and their poses in every frame.
    """

    def __init__(self, rng: Generator, moving_camera: bool) -> None:
        self._camera_positions = _camera_path(rng, moving_camera)
        rates = MOVING_CAMERA_RATES if moving_camera else FIXED_CAMERA_RATES
        self.script = write_script(rng, rates, self._camera_positions)

        builder = SceneBuilder(rng)
        builder.add_camera(self._camera_positions[0], np.zeros(3), FOV_DEGREES)
        builder.add_sun(min_elevation_degrees=55, shadow_probability=1)
        builder.add_plane(FLOOR_HALF_SIZE, material=builder.add_surface_material(_floor_texture(rng)))
        for piece in self.script.pieces:
            attributes = _gold_finish(builder) if piece.shape == "target" else _clevr_finish(builder)
            body = builder.add_body([_mesh(piece)], [attributes], scale=piece.size)
            body.mocap = True
        self._model = builder.compile(WIDTH, HEIGHT)
        self._effects_seed = int(rng.integers(2**62))

    def frames(self, every: int = 1) -> np.ndarray:
        """Render one frame in `every`, as (T, 240, 320, 3) uint8."""
        with Renderer(self._model) as renderer:
            images = [renderer.image(state) for state in self._states(every)]
        return degrade(np.stack(images), np.random.default_rng(self._effects_seed), CAMERA_EFFECTS)

    def truth(self) -> Truth:
        """Render the annotations of every frame."""
        masks = []
        amodal_masks = []
        with Renderer(self._model) as renderer:
            for state in self._states(every=1):
                masks.append(renderer.body_ids(state))
                amodal_masks.append(renderer.body_ids(state, hidden_group=OTHERS_GROUP) > 0)
        is_moving = np.gradient(self.script.places[:, TARGET], axis=0).any(-1)
        contained = self.script.contained
        return Truth(np.stack(masks), np.stack(amodal_masks), contained, carried=contained & is_moving)

    def _states(self, every: int) -> Iterator[mujoco.MjData]:
        """Pose the camera and the objects for one frame in `every`. The same state is updated each time."""
        state = mujoco.MjData(self._model)
        for frame in range(0, FRAMES, every):
            self._model.cam_pos[0] = self._camera_positions[frame]
            self._model.cam_quat[0] = facing(self._camera_positions[frame])
            half_angles = self.script.spins[frame] / 2
            state.mocap_pos[:] = self.script.places[frame]
            state.mocap_quat[:, 0] = np.cos(half_angles)
            state.mocap_quat[:, 3] = np.sin(half_angles)
            mujoco.mj_kinematics(self._model, state)
            mujoco.mj_camlight(self._model, state)
            yield state


def _camera_path(rng: Generator, moving: bool) -> np.ndarray:
    """Positions (T, 3). A moving camera swings round the floor, and up and down, to a new place in each segment."""
    keyframes = np.arange(0, FRAMES + 1, SEGMENT_FRAMES)
    count = len(keyframes)
    first_azimuth = rng.uniform(0, 2 * np.pi)
    swings = rng.uniform(-1.1, 1.1, count)
    if moving:
        azimuths = first_azimuth + swings.cumsum()
        elevations = rng.uniform(18, 42, count)
        distances = rng.uniform(11, 14, count)
        key_poses = np.column_stack([azimuths, elevations, distances])
    else:
        key_poses = np.tile([first_azimuth, FIXED_CAMERA_ELEVATION, FIXED_CAMERA_DISTANCE], (count, 1))
    poses = PchipInterpolator(keyframes, key_poses)(np.arange(FRAMES))
    return np.array([distance * direction(azimuth, elevation) for azimuth, elevation, distance in poses])


def _floor_texture(rng: Generator, size: int = 64) -> np.ndarray:
    """A grey floor (size, size, 3) with a pool of light near its middle."""
    y, x = np.mgrid[:size, :size] / size - rng.uniform(0.45, 0.55, (2, 1, 1))
    pool_width = rng.uniform(0.004, 0.02)
    lighting = 0.7 + 0.3 * np.exp(-(x * x + y * y) / pool_width)
    grey = rng.uniform(0.5, 0.7)
    tint = rng.uniform(0.97, 1.03, 3)
    return lighting[..., None] * grey * tint


def _mesh(piece: Piece) -> shapes.Mesh:
    """The object's shape at a half-width of 1, standing on z = 0."""
    if piece.shape == "cube":
        mesh = shapes.prism(4).scaled((1.2, 1.2, 0.85))
    elif piece.shape == "cylinder":
        mesh = shapes.prism(24)
    elif piece.shape == "cone":
        mesh = shapes.prism(24, taper=0)
    else:
        mesh = shapes.blob()
    return mesh.moved(z=-mesh.vertices[:, 2].min())


def _gold_finish(builder: SceneBuilder) -> GeomAttributes:
    """The target's: gold, with a bright cross on each face of its cube map."""
    from_centre_y, from_centre_x = np.abs(np.mgrid[:16, :16] - 7.5)
    on_cross = (from_centre_x < 3) | (from_centre_y < 3)
    face = (0.55 + 0.45 * on_cross)[..., None] * GOLD
    return {"material": builder.add_object_material(textures.on_every_face(face)), "group": TARGET_GROUP}


def _clevr_finish(builder: SceneBuilder) -> GeomAttributes:
    """Matt or metal, in one of only eight colours, so that look-alikes are common."""
    is_metal = builder.rng.random() < 0.5
    rgb = CLEVR_COLOURS[builder.rng.choice(list(CLEVR_COLOURS))]
    colour = (np.array(rgb) / 255) ** 0.8 * (0.7 if is_metal else 0.9)
    name = f"paint{len(builder.spec.materials)}"
    builder.spec.add_material(name=name, rgba=[*colour, 1], specular=1 if is_metal else 0.1, shininess=0.4)
    return {"material": name, "group": OTHERS_GROUP}
