"""The authors' walk in the position stream, against a dense one in NumPy."""

import numpy as np
import torch
from released_isee import SIDE, Equations, SlotWalk, encoder_tensors, walker_tensors
from safetensors.numpy import save_file

from worldmodel.folder.released import read_walkers
from worldmodel.perception.permanence.anchored_walk import AnchoredWalk


def test_a_walk_restarts_after_three_steps_that_are_not_held(tmp_path):
    """Every pattern of holds over five steps is given to a slot, in two clips."""
    rng = np.random.default_rng(0)
    save_file(walker_tensors(0), tmp_path / "walker")
    table = Equations(encoder_tensors()).fixed_points()
    held = np.pad(np.unpackbits(np.arange(32, dtype=np.uint8)[None], 0)[3:], [(1, 0), (0, 0)]).astype(bool)
    held = held.reshape(6, 2, 16)
    positions = table[rng.integers(SIDE**2, size=held.shape)] + rng.normal(0, 0.01, (*held.shape, 4))
    grids = rng.normal(size=(6, 2, SIDE**2, 64)).astype(np.float16)

    walk = AnchoredWalk(read_walkers([tmp_path / "walker"], 1.0), torch.tensor(table).float())
    for step in np.arange(6).repeat(2):  # A step is two frames.
        walk.read(torch.tensor(grids[step]).float())
        walked = walk.update(torch.tensor(positions[step]).float(), torch.tensor(held[step]))

    for clip in range(2):
        matrices = Equations(walker_tensors(0)).transitions(grids[:, clip].astype(float))
        for slot in range(16):
            trusted = [step for step in range(1, 6) if not held[max(0, step - 2) : step + 1, clip, slot].any()]
            start = max(trusted, default=1) - 1
            expected = SlotWalk(positions[start, clip, slot], table, 1)
            for matrix in matrices[start:]:
                expected = expected.stepped([matrix])
            np.testing.assert_allclose(walked[clip, slot], expected.position(), atol=1e-4)
