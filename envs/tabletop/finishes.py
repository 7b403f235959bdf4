"""Random textures of table tops. Each is a tileable float RGB image (SIZE, SIZE, 3)."""

import numpy as np
from numpy.random import Generator

from worldmodel.envs.scenes.textures import blend, colour, noise, random_hsv

SIZE = 256
GRID_PERIOD = 16  # In texels.


def table_finish(rng: Generator) -> np.ndarray:
    """Wood, speckled laminate, veined stone, a cutting mat or a checked cloth, with faint stains."""
    finishes = [_wood, _laminate, _stone, _cutting_mat, _cloth]
    finish = finishes[rng.choice(len(finishes), p=[0.4, 0.15, 0.15, 0.15, 0.15])]
    stains = rng.uniform(0.01, 0.04) * noise(rng, SIZE, smoothness=1.6)
    return finish(rng) * (1 + stains)


def _wood(rng: Generator) -> np.ndarray:
    base = random_hsv(rng, hue=(0.05, 0.11), saturation=(0.25, 0.6), value=(0.5, 0.9))
    fibres = noise(rng, SIZE, smoothness=0.9, stretch=rng.uniform(10, 30))
    growth_rings = np.sin(rng.uniform(3, 7) * noise(rng, SIZE, smoothness=2.2, stretch=6))
    grain = rng.uniform(0.04, 0.08) * (fibres + growth_rings)
    return np.rot90(base * (1 + grain), int(rng.integers(2)))


def _laminate(rng: Generator) -> np.ndarray:
    base = colour(rng, saturation=(0, 0.2), value=(0.5, 0.9))
    speckles = noise(rng, SIZE, smoothness=0.3)
    return base * (1 + rng.uniform(0.06, 0.14) * speckles)


def _stone(rng: Generator) -> np.ndarray:
    base = colour(rng, saturation=(0, 0.15), value=(0.55, 0.9))
    veins = np.exp(-np.abs(noise(rng, SIZE, smoothness=1.7)) * rng.uniform(3, 8))
    return base * (1 - rng.uniform(0.15, 0.35) * veins)


def _cutting_mat(rng: Generator) -> np.ndarray:
    base = random_hsv(rng, hue=(0.35, 0.62), saturation=(0.3, 0.7), value=(0.4, 0.6))
    y, x = np.mgrid[:SIZE, :SIZE] % GRID_PERIOD
    on_line = (x == 0) | (y == 0)
    return blend(base, np.ones(3), rng.uniform(0.2, 0.45) * on_line[..., None])


def _cloth(rng: Generator) -> np.ndarray:
    base = colour(rng, saturation=(0, 0.1), value=(0.7, 0.9))
    dye = colour(rng, saturation=(0.2, 0.6), value=(0.4, 0.7))
    dyed_rows, dyed_columns = np.mgrid[:SIZE, :SIZE] // (GRID_PERIOD // 2) % 2
    checks = blend(base, dye, rng.uniform(0.15, 0.3) * (dyed_rows + dyed_columns)[..., None])
    return checks * (1 + 0.04 * noise(rng, SIZE, smoothness=0))
