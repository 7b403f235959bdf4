"""A Push agent under changes of the camera, the light and the objects that it was not trained on.

python -m benchmarks.robustness [MODEL [EPISODES]]
"""

import sys

import numpy as np

from worldmodel import Agent, WorldModelError
from worldmodel.environment import World
from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes.builder import SceneBuilder, direction
from worldmodel.envs.table import PushEnv
from worldmodel.envs.top_down import CAMERA_HEIGHT
from worldmodel.evaluation.control import evaluate_control

SHIFT_PX = 8
TILT_DEGREES = 20
DIMMING = 0.4
NOISE = 12  # A standard deviation, out of 255.


class Shifted(PushEnv):
    """The image is moved to the right and down."""

    def _draw(self, hidden_group: int | None = None) -> np.ndarray:
        image = super()._draw(hidden_group)
        return np.pad(image, ((SHIFT_PX, 0), (SHIFT_PX, 0), (0, 0)), "edge")[: self.size, : self.size]


class Tilted(PushEnv):
    """The camera looks at the table's middle from its near side."""

    def _build_scene(self, builder: SceneBuilder) -> None:
        super()._build_scene(builder)
        camera = builder.spec.cameras[0]
        tilt = np.radians(TILT_DEGREES)
        camera.pos = CAMERA_HEIGHT * np.array([0, -np.sin(tilt), np.cos(tilt)])
        camera.quat = [np.cos(tilt / 2), np.sin(tilt / 2), 0, 0]


class Shadowed(PushEnv):
    """Half of the light comes from a low lamp that casts shadows."""

    def _build_scene(self, builder: SceneBuilder) -> None:
        super()._build_scene(builder)
        towards_lamp = direction(0.8, 35)
        builder.set_headlight(ambient=0.35, diffuse=0.25)
        builder.spec.visual.map.shadowclip = 12 / builder.spec.stat.extent
        builder.spec.worldbody.add_light(
            type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
            pos=20 * towards_lamp,
            dir=-towards_lamp,
            diffuse=[0.7] * 3,
            castshadow=True,
        )


class Dimmed(PushEnv):
    """Every pixel is darker."""

    def _draw(self, hidden_group: int | None = None) -> np.ndarray:
        return ((1 - DIMMING) * super()._draw(hidden_group)).astype(np.uint8)


class Noisy(PushEnv):
    """Each image has fresh Gaussian noise."""

    def _draw(self, hidden_group: int | None = None) -> np.ndarray:
        image = super()._draw(hidden_group)
        noise = np.random.default_rng([self._steps, hidden_group is None]).normal(0, NOISE, image.shape)
        return (image + noise).clip(0, 255).astype(np.uint8)


class TwoAlike(PushEnv):
    """The second object has the first one's shape and colour, and either may take the other's goal."""

    def _build_scene(self, builder: SceneBuilder) -> None:
        super()._build_scene(builder)
        first, second = (body.geoms[0] for body in builder.spec.bodies[1:3])
        second.meshname = first.meshname
        second.rgba = first.rgba

    @property
    def appearances(self) -> np.ndarray:
        """The first two are equal."""
        return np.arange(self.num_objects).clip(1)


VARIANTS = [PushEnv, Shifted, Tilted, Shadowed, Dimmed, Noisy, TwoAlike]


def main(model: str, episodes: int) -> None:
    """Print the successes with three objects under each change."""
    agent = Agent.load(model)
    for variant in VARIANTS:
        with variant(num_objects=3) as env:
            try:
                rows = evaluate_control(agent, World(env), range(episodes)).agent
                print(f"{variant.__name__:9} {sum(row['success'] for row in rows)} of {episodes}", flush=True)
            except WorldModelError as error:
                print(f"{variant.__name__:9} 0 of {episodes}: {error}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "push", int(sys.argv[2]) if sys.argv[2:] else 20)
