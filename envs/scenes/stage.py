"""A MuJoCo scene under construction: surfaces, light, camera and bodies, then simulated and filmed."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from worldmodel.envs.rendering import Renderer, mujoco
from worldmodel.envs.scenes.shapes import Mesh

Geom = mujoco.mjtGeom


def _quaternion(rotation: Rotation) -> np.ndarray:
    return np.roll(rotation.as_quat(), 1)


def facing(normal: np.ndarray) -> np.ndarray:
    """The orientation whose z axis is `normal` and whose x axis is level."""
    z = normal / np.linalg.norm(normal)
    x = np.cross([0, 0, 1], z)
    x /= np.linalg.norm(x)
    return _quaternion(Rotation.from_matrix(np.stack([x, np.cross(z, x), z], 1)))


def direction(azimuth: float, elevation_degrees: float) -> np.ndarray:
    elevation = np.radians(elevation_degrees)
    return np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])


class Stage:
    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.spec = mujoco.MjSpec()
        self.spec.option.timestep = 1 / 240
        self.spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self.spec.stat.extent, self.spec.stat.center = 8, [0, 0, 0]
        self.spec.visual.quality.shadowsize, self.spec.visual.quality.offsamples = 512, 0
        self.spec.visual.quality.numquads = 1
        self.kinds: list[int] = []  # Of each body's main part.
        self._velocities: list[np.ndarray] = []

    def material(self, image: np.ndarray, repeat: float | None = None) -> str:
        """A material from a flat texture repeated across a surface or, without `repeat`, from six cube faces."""
        name = f"material{len(self.spec.materials)}"
        kind = mujoco.mjtTexture.mjTEXTURE_CUBE if repeat is None else mujoco.mjtTexture.mjTEXTURE_2D
        texture = self.spec.add_texture(name=name, type=kind, width=image.shape[1], height=len(image), nchannel=3)
        texture.data = (np.clip(image, 0, 1) * 255).astype(np.uint8).tobytes()
        specular = self.rng.uniform(0, 0.6) if repeat is None else 0
        material = self.spec.add_material(name=name, texrepeat=[repeat or 1] * 2, specular=specular)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        return name

    def plane(self, half_size: Sequence[float], **attributes: object) -> None:
        self.spec.worldbody.add_geom(type=Geom.mjGEOM_PLANE, size=[*half_size, max(half_size)], **attributes)

    def light(self, lowest_degrees: float, shadow_chance: float) -> None:
        rng = self.rng
        towards = direction(rng.uniform(0, 2 * np.pi), rng.uniform(lowest_degrees, 88))
        sun = rng.uniform(0.15, 0.65)
        self.spec.worldbody.add_light(
            type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
            pos=12 * towards,
            dir=-towards,
            diffuse=sun * rng.uniform(0.9, 1.1, 3),
            castshadow=rng.random() < shadow_chance,
        )
        fill, headlight = rng.uniform(0.85, 1.2) - sun, self.spec.visual.headlight
        headlight.ambient, headlight.diffuse, headlight.specular = [0.65 * fill] * 3, [0.45 * fill] * 3, [0.1] * 3

    def flat_light(self) -> None:
        """No shading and no shadows, as in a 2D game."""
        headlight = self.spec.visual.headlight
        headlight.ambient, headlight.diffuse, headlight.specular = [1] * 3, [0] * 3, [0] * 3

    def camera(self, position: np.ndarray, target: np.ndarray, fov_degrees: float) -> None:
        self.spec.worldbody.add_camera(pos=position, quat=facing(position - target), fovy=fov_degrees)

    def body(
        self, parts: list[Mesh], radius: float, position: np.ndarray, turn: Rotation, looks: list[dict[str, object]]
    ) -> mujoco.MjsBody:
        """One object. `looks` holds the geom attributes of each part."""
        body = self.spec.worldbody.add_body(pos=position, quat=_quaternion(turn))
        self.kinds.append(parts[0].kind)
        for part, look in zip(parts, looks, strict=True):
            name = f"mesh{len(self.spec.meshes)}"
            mesh = self.spec.add_mesh(name=name, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX)
            mesh.uservert, mesh.userface = (part.vertices * radius).ravel(), part.faces.ravel()
            body.add_geom(type=Geom.mjGEOM_MESH, meshname=name, **look)
        return body

    def launch(self, velocity: np.ndarray) -> None:
        """Set the starting velocity of the joints added since the last call."""
        self._velocities.append(velocity)

    def film(self, frames: int, fps: int, size: int, masks: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Frames (T, size, size, 3) and, if asked, masks (T, size, size) in which 0 is the background."""
        self.spec.visual.global_.offwidth = self.spec.visual.global_.offheight = size
        model = self.spec.compile()
        data = mujoco.MjData(model)
        data.qvel[:] = np.concatenate([np.zeros(0), *self._velocities])
        images, labels = [], []
        with Renderer(model) as renderer:
            for _ in range(frames):
                mujoco.mj_forward(model, data)
                images.append(renderer.image(data))
                if masks:
                    labels.append(renderer.body_ids(data))
                mujoco.mj_step(model, data, round(1 / (fps * model.opt.timestep)))
        return np.stack(images), np.stack(labels) if masks else None
