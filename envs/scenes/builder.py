"""A MuJoCo scene under construction: surfaces, light, camera and bodies, which are then simulated and rendered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from worldmodel.envs.rendering import Renderer, mujoco
from worldmodel.envs.scenes.shapes import Mesh

GeomAttributes = dict[str, Any]  # Keyword arguments of MuJoCo's `add_geom`.
NO_COLLISIONS: GeomAttributes = {"contype": 0, "conaffinity": 0}
INVISIBLE_GROUP = 3  # MuJoCo draws the geoms of groups 0 to 2.
FLOOR_HALF_SIZE = (40, 40)  # Enough to fill the view.
SUN_DISTANCE = 12


def _quaternion(rotation: Rotation) -> np.ndarray:
    """In MuJoCo's order: w, x, y, z."""
    return np.roll(rotation.as_quat(), 1)


def facing(normal: np.ndarray) -> np.ndarray:
    """The quaternion of the orientation whose z axis is `normal` and whose x axis is level."""
    z_axis = normal / np.linalg.norm(normal)
    x_axis = np.cross([0, 0, 1], z_axis)
    x_axis /= np.linalg.norm(x_axis)
    y_axis = np.cross(z_axis, x_axis)
    return _quaternion(Rotation.from_matrix(np.stack([x_axis, y_axis, z_axis], axis=1)))


def direction(azimuth: float, elevation_degrees: float) -> np.ndarray:
    """The unit vector at an azimuth, in radians from the x axis, and an elevation above the floor."""
    elevation = np.radians(elevation_degrees)
    return np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])


class SceneBuilder:
    """Builds a MuJoCo model piece by piece.

    Attributes:
        rng: The scene's random stream.
        spec: The model so far.
        kinds: For each body, the index in `shapes.KINDS` of its main part, or `shapes.NO_KIND`.
    """

    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.kinds: list[int] = []
        self._initial_velocities: list[float] = []

        self.spec = mujoco.MjSpec()
        self.spec.option.timestep = 1 / 240
        self.spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self.spec.stat.extent = 8
        self.spec.stat.center = [0, 0, 0]

        # Keep software rendering quick.
        self.spec.visual.quality.shadowsize = 512
        self.spec.visual.quality.offsamples = 0
        self.spec.visual.quality.numquads = 1

    def add_surface_material(self, image: np.ndarray, repeat: float = 1) -> str:
        """Add a matt material that tiles a plane `repeat` times with `image` (H, W, 3), and return its name."""
        return self._add_material(image, mujoco.mjtTexture.mjTEXTURE_2D, repeat, specular=0)

    def add_object_material(self, faces: np.ndarray) -> str:
        """Add a material of random gloss from the faces (6 * S, S, 3) of a cube map, and return its name."""
        specular = self.rng.uniform(0, 0.6)
        return self._add_material(faces, mujoco.mjtTexture.mjTEXTURE_CUBE, repeat=1, specular=specular)

    def _add_material(self, image: np.ndarray, mapping: mujoco.mjtTexture, repeat: float, specular: float) -> str:
        name = f"material{len(self.spec.materials)}"
        height, width = image.shape[:2]
        texture = self.spec.add_texture(name=name, type=mapping, width=width, height=height, nchannel=3)
        texture.data = (np.clip(image, 0, 1) * 255).astype(np.uint8).tobytes()
        material = self.spec.add_material(name=name, texrepeat=[repeat, repeat], specular=specular)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        return name

    def add_plane(self, half_size: Sequence[float], **attributes: Any) -> None:
        """Add a rectangle with these half sides. To collisions it is an infinite plane."""
        grid_spacing = max(half_size)
        self.spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[*half_size, grid_spacing], **attributes)

    def add_sun(self, min_elevation_degrees: float, shadow_probability: float) -> None:
        """Add a directional light from a random side, and enough fill light to expose the scene well."""
        rng = self.rng
        azimuth = rng.uniform(0, 2 * np.pi)
        elevation = rng.uniform(min_elevation_degrees, 88)
        towards_sun = direction(azimuth, elevation)
        intensity = rng.uniform(0.15, 0.65)
        tint = rng.uniform(0.9, 1.1, 3)
        self.spec.worldbody.add_light(
            type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
            pos=SUN_DISTANCE * towards_sun,
            dir=-towards_sun,
            diffuse=intensity * tint,
            castshadow=rng.random() < shadow_probability,
        )
        fill = rng.uniform(0.85, 1.2) - intensity
        self.set_headlight(ambient=0.65 * fill, diffuse=0.45 * fill, specular=0.1)

    def set_headlight(self, ambient: float, diffuse: float = 0, specular: float = 0) -> None:
        """Set the white light that shines from the camera. It casts no shadows."""
        headlight = self.spec.visual.headlight
        headlight.ambient = [ambient] * 3
        headlight.diffuse = [diffuse] * 3
        headlight.specular = [specular] * 3

    def add_camera(self, position: np.ndarray, target: np.ndarray, fov_degrees: float) -> None:
        """Add an upright camera that looks at `target`."""
        self.spec.worldbody.add_camera(pos=position, quat=facing(position - target), fovy=fov_degrees)

    def add_body(
        self,
        parts: list[Mesh],
        attributes: list[GeomAttributes],
        scale: float = 1,
        position: np.ndarray | tuple[float, float, float] = (0, 0, 0),
        rotation: Rotation | None = None,
    ) -> mujoco.MjsBody:
        """Add a rigid object.

        Args:
            parts: Its meshes. Each collides as its convex hull.
            attributes: The geom attributes of each part, such as its material and friction.
            scale: A factor on the meshes.
            position: Where the meshes' origin lies.
            rotation: The object's orientation. By default it is not turned.

        Returns:
            The body, which has no joints yet.
        """
        body = self.spec.worldbody.add_body(pos=position)
        if rotation is not None:
            body.quat = _quaternion(rotation)
        self.kinds.append(parts[0].kind)
        for part, part_attributes in zip(parts, attributes, strict=True):
            name = f"mesh{len(self.spec.meshes)}"
            mesh = self.spec.add_mesh(name=name, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX)
            mesh.uservert = (part.vertices * scale).ravel()
            mesh.userface = part.faces.ravel()
            body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, **part_attributes)
        return body

    def set_initial_velocity(self, velocity: Sequence[float]) -> None:
        """Set the starting velocity, one number per degree of freedom, of the joints added since the last call."""
        self._initial_velocities.extend(velocity)

    def compile(self, width: int, height: int) -> mujoco.MjModel:
        """Compile the model, to be rendered at this size in pixels."""
        self.spec.visual.global_.offwidth = width
        self.spec.visual.global_.offheight = height
        return self.spec.compile()

    def simulate(self, frames: int, fps: int, size: int, masks: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Run the physics and render it.

        Returns:
            Frames (T, size, size, 3) and, if `masks` is set, body ids (T, size, size) with 0 for the background.
        """
        model = self.compile(size, size)
        data = mujoco.MjData(model)
        data.qvel[:] = self._initial_velocities
        steps_per_frame = round(1 / (fps * model.opt.timestep))

        images = []
        body_ids = []
        with Renderer(model) as renderer:
            for _ in range(frames):
                mujoco.mj_forward(model, data)
                images.append(renderer.image(data))
                if masks:
                    body_ids.append(renderer.body_ids(data))
                mujoco.mj_step(model, data, steps_per_frame)
        return np.stack(images), np.stack(body_ids) if masks else None


def scatter_spheres(rng: Generator, radii: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Draw centres (N, D), in the box from `low` (D,) to `high`, at which spheres of `radii` (N,) do not touch."""
    centres = np.empty((0, len(low)))
    while len(centres) < len(radii):
        placed = len(centres)
        candidate = rng.uniform(low, high)
        distances = np.linalg.norm(centres - candidate, axis=1)
        if (distances > radii[:placed] + radii[placed]).all():
            centres = np.vstack([centres, candidate])
    return centres
