"""Tabletop's light: a lamp that casts shadows, and drifts slowly in direction, brightness and colour."""

import numpy as np

from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes.builder import SceneBuilder, direction

LAMP_DISTANCE = 25
ELEVATION_DEGREES = (50, 72)
INTENSITY = (0.4, 0.55)
DRIFT_PERIOD_STEPS = (120, 400)
AZIMUTH_DRIFT = 0.25  # Radians, each way.
ELEVATION_DRIFT_DEGREES = 5
INTENSITY_DRIFT = 0.25  # As a share of the lamp's mean intensity.
WARMTH_DRIFT = 0.08
WARM_TINT = np.array([1, 0, -1])  # Warmer light has more red and less blue.
SHADOW_REACH = 32  # Half the shadow map's side. With less, speckles appear in the far corners of the image.


class DriftingLight:
    """Adds the lamp and a fill light to a scene. Each of the lamp's four settings follows its own slow sine wave."""

    def __init__(self, builder: SceneBuilder) -> None:
        rng = builder.rng
        self._azimuth = rng.uniform(0, 2 * np.pi)
        self._elevation = rng.uniform(*ELEVATION_DEGREES)
        self._intensity = rng.uniform(*INTENSITY)
        self._periods = rng.uniform(*DRIFT_PERIOD_STEPS, 4)
        self._phases = rng.uniform(0, 2 * np.pi, 4)

        spec = builder.spec
        spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, castshadow=True)
        spec.visual.map.shadowclip = SHADOW_REACH / spec.stat.extent
        builder.set_headlight(ambient=rng.uniform(0.3, 0.4), diffuse=0.25, specular=0.05)

    def update(self, model: mujoco.MjModel, step: int) -> None:
        """Set the lamp of the compiled scene to its state at this step of the episode."""
        waves = np.sin(self._phases + 2 * np.pi * step / self._periods)
        azimuth = self._azimuth + AZIMUTH_DRIFT * waves[0]
        elevation = self._elevation + ELEVATION_DRIFT_DEGREES * waves[1]
        intensity = self._intensity * (1 + INTENSITY_DRIFT * waves[2])
        tint = 1 + WARMTH_DRIFT * waves[3] * WARM_TINT

        towards_lamp = direction(azimuth, elevation)
        model.light_pos[0] = LAMP_DISTANCE * towards_lamp
        model.light_dir[0] = -towards_lamp
        model.light_diffuse[0] = intensity * tint
