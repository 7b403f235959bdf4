"""Tabletop's objects: squat textured solids, each one width across on average, that stand freely on the table."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull

from worldmodel.envs.rearrangement import CONTACT_SOLREF
from worldmodel.envs.scenes import skins
from worldmodel.envs.scenes.builder import GeomAttributes, SceneBuilder
from worldmodel.envs.scenes.shapes import ROUND, Mesh, box, prism

HEIGHT = (0.45, 0.7)
TWIN_PROBABILITY = 0.3  # That two of an episode's objects look the same.
MIN_CONTRAST = 0.2  # Between an object's mean colour and the table's, in at least one channel.
MIN_DIFFERENCE = 0.1  # Likewise between objects that are not twins, so that a goal image can tell them apart.
SKIN_SIZE = 32
SOLID: GeomAttributes = {"density": 1, "friction": [0.3, 0, 0], "solref": CONTACT_SOLREF}


class _Design(NamedTuple):
    parts: list[Mesh]
    material: str


def add_objects(builder: SceneBuilder, count: int, table_colour: np.ndarray) -> np.ndarray:
    """Add objects with free joints, at rest on the table's middle.

    Returns:
        A label (count,) that is equal for objects of the same shape and texture.
    """
    rng = builder.rng
    has_twins = count > 1 and rng.random() < TWIN_PROBABILITY
    design_count = count - 1 if has_twins else count
    designs = [
        _Design(random_shape(rng), builder.add_object_material(skin))
        for skin in _distinct_skins(rng, design_count, table_colour)
    ]

    appearances = np.arange(count) % design_count
    for appearance in appearances:
        parts, material = designs[appearance]
        half_height = -parts[0].vertices[:, 2].min()
        attributes = [{"material": material, **SOLID}] * len(parts)
        builder.add_body(parts, attributes, position=(0, 0, half_height)).add_freejoint()
    return appearances


def _distinct_skins(rng: Generator, count: int, table_colour: np.ndarray) -> list[np.ndarray]:
    """Skins whose mean colours differ from the table's and from one another's."""
    chosen: list[np.ndarray] = []
    chosen_colours = np.empty((0, 3))
    while len(chosen) < count:
        skin = skins.skin(rng, SKIN_SIZE)
        mean_colour = skin.mean((0, 1))
        stands_out = np.abs(mean_colour - table_colour).max() >= MIN_CONTRAST
        is_new = (np.abs(mean_colour - chosen_colours).max(axis=1) >= MIN_DIFFERENCE).all()
        if stands_out and is_new:
            chosen.append(skin)
            chosen_colours = np.vstack([chosen_colours, mean_colour])
    return chosen


def random_shape(rng: Generator) -> list[Mesh]:
    """A box, can, oval tin, polygonal block, upturned cup, L or T, as convex parts about the origin."""
    kind = rng.choice(["box", "can", "oval", "polygon", "cup", "L", "T"])
    if kind == "box":
        parts = [box(rng.uniform(1, 1.7), 1, 1)]
    elif kind == "can":
        parts = [prism(ROUND)]
    elif kind == "oval":
        parts = [prism(ROUND).scaled((rng.uniform(1.2, 1.6), 1, 1))]
    elif kind == "polygon":
        parts = [prism(rng.choice([3, 5, 6]))]
    elif kind == "cup":
        parts = [prism(ROUND, taper=rng.uniform(0.65, 0.85))]
    else:
        bar = box(1, 0.5, 1).moved(y=0.5)
        stem = box(0.5, 0.5, 1).moved(x=0.5 if kind == "L" else 0, y=-0.5)
        parts = [bar, stem]

    # By Cauchy's formula, a convex outline's width averaged over directions is its perimeter over pi.
    outline = ConvexHull(np.concatenate([part.vertices[:, :2] for part in parts]))
    mean_width = outline.area / np.pi  # In two dimensions, SciPy's "area" is the perimeter.
    half_height = rng.uniform(*HEIGHT) / 2
    return [part.scaled((1 / mean_width, 1 / mean_width, half_height)) for part in parts]
