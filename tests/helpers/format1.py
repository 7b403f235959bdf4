"""Small model folders of format 1, with made-up weights, and the calls whose answers are known for them.

format1.json was recorded with the last version that wrote that format, commit a4932c3. It has each model's
`model.json`, the name and shape of each tensor, and the answers that that version gave. This module imports nothing of
the package, so that any version can run it.
"""

import json
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from safetensors.numpy import save_file

RECORD = json.loads(Path(__file__).with_suffix(".json").read_text())
SIDE = 112
TABLE = 190
COLOURS = np.array([(210, 40, 40), (40, 70, 210)])  # The first is an agent's body.
BODY_BIN = 6 + 8 * 1 + 64 * 1  # Of its colour, in a histogram of 8 x 8 x 8 bins.

# The tensors that must have a meaning for an agent to see and to move.
MEANINGFUL = {
    "backdrop.offset": np.float16(TABLE / 8),
    "backdrop.slope": np.float16(7 / 8),
    "backdrop.usual_figure": np.float32(0.05),
    "body.low": np.float32(-2),
    "body.high": np.float32(4),
    "body.speed": np.float32(0.08),
    "body.reach": np.float32([[-0.9, -0.8], [0.8, 0.9]]),
    "dynamics.step_size": np.float32([*np.linspace(0.02, 0.08, 14), 0.05, 0.05]),  # Training gives x and y one size.
    "dynamics.unit": np.float32(0.12),
}
FIXED_BODY = {
    "body.colour": np.float32(COLOURS[0] / 255),
    "body.look": np.float32(np.arange(512) == BODY_BIN),
    "body.law": np.float32(0.1 * np.eye(9, 2)[:, ::-1] + 0.002),
}
NO_FIXED_BODY = dict.fromkeys(FIXED_BODY, np.float32(0))


def made_up(name, shape):
    """Values that differ from tensor to tensor, so that a mix-up of any two changes the answers."""
    if name.endswith("num_batches_tracked"):
        return np.ones(shape, np.int64)
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-0.3, 0.3, shape)  # Its stream never changes.
    if name.endswith(("spread", "running_var")):
        noise = 1 + noise
    if name.endswith(("step_size", "speed_limit")):
        noise = 0.05 * (1 + noise)
    return np.array(noise, np.float32)


def write_folder(folder, kind):
    """Write the model `kind` of the record, and return its folder."""
    model = RECORD["models"][kind]
    given = MEANINGFUL | (FIXED_BODY if kind == "fixed" else NO_FIXED_BODY)

    folder.mkdir(exist_ok=True)
    (folder / "model.json").write_text(json.dumps(model["description"]))
    for file, layout in model["files"].items():
        tensors = {
            name: np.broadcast_to(given[name], shape).copy() if name in given else made_up(name, shape)
            for name, shape in RECORD["layouts"][layout].items()
        }
        save_file(tensors, folder / f"{file}.safetensors")
    return folder


def picture(*centres):
    """A red disc and a blue ellipse."""
    image = np.full((SIDE, SIDE, 3), TABLE, np.uint8)
    y, x = np.mgrid[:SIDE, :SIDE]
    for (centre_x, centre_y), colour, stretch in zip(centres, COLOURS, (1, 1.5), strict=True):
        image[np.hypot(x - centre_x, (y - centre_y) / stretch) < 7] = colour
    return image


def clip():
    return np.stack([picture((30 + 3 * step, 50 + step**2), (58, 56)) for step in range(4)])


def slots_and_actions():
    """Vectors (5, 4, 12) that drift, and actions (3, 4, 4) of which one slot's are absent."""
    vectors = made_up("start", (4, 12)) + 0.1 * made_up("drift", (5, 4, 12)).cumsum(0)
    actions = 0.1 * made_up("actions", (3, 4, 4))
    actions[:, 2] = np.nan
    return torch.from_numpy(vectors), torch.from_numpy(actions)


class ScriptedPlanner:
    """Always chooses the same plan, and notes its cost. So rounding cannot change what is chosen."""

    def __init__(self):
        self.costs = []

    def solve(self, problem, generator):
        plan = torch.from_numpy(0.5 + made_up("plan", problem.start.shape))
        self.costs.append(float(problem.cost(plan[None])))
        return SimpleNamespace(actions=plan)


def act_on_the_clip(agent):
    """Return the actions and the costs of an agent that has a `ScriptedPlanner`."""
    agent.reset(goal=picture((20, 20), (85, 80)))
    actions = [agent.act(frame).tolist() for frame in clip()]
    return {"actions": actions, "costs": agent.planner.costs}
