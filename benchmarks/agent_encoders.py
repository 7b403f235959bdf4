"""The agents' encoder beside the video model's, on play in Push with five objects.

python -m benchmarks.agent_encoders [EPISODES]
"""

import sys
import time
from typing import Any, NamedTuple

import numpy as np

from worldmodel import Agent, WorldModel
from worldmodel.environment import episode_seed
from worldmodel.environment.opening import open_world
from worldmodel.envs.layouts import VIEW
from worldmodel.training.config import PlayConfig
from worldmodel.training.experience import OwnPlay

SIZE = 224
STEPS = 50
LEAST_MOVE = 0.5  # In pixels. An object that moves this far in a step is being pushed.
HALF_AN_OBJECT = SIZE / VIEW / 4  # In pixels. A slot that strays further has lost its object.


class Episode(NamedTuple):
    """Play, with the simulator's truth."""

    frames: np.ndarray  # (T, H, W, 3)
    centres: np.ndarray  # (T, N, 2), in pixels


def play(agent: Agent, count: int) -> list[Episode]:
    """Record the play that an agent trains on, from the test seeds."""
    episodes = []
    with open_world("worldmodel/Push-v0", {"num_objects": 5}) as world:
        table: Any = world.env.unwrapped
        player = OwnPlay(world, PlayConfig(steps=STEPS), seed=0)
        for index in range(count):
            frames = []
            positions = []
            for frame, _, _ in player.play(episode_seed("test", index), agent.encoder, agent.adapter):
                frames.append(frame)
                positions.append(table.positions.copy())
            in_image = np.stack(positions) * (1, -1) / VIEW
            episodes.append(Episode(np.stack(frames), (in_image + 1) * SIZE / 2 - 0.5))
    return episodes


def score(found: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare the slots' centres (T, K, 2) with the true ones (T, N, 2).

    Returns:
        The error of each step in which an object moved, and whether (N,) each object kept its slot.
    """
    first_slots = np.linalg.norm(truth[0][:, None] - found[0], axis=-1).argmin(1)
    offsets = found[:, first_slots] - truth
    moved = np.linalg.norm(np.diff(truth, axis=0), axis=-1) > LEAST_MOVE
    step_errors = np.linalg.norm(np.diff(offsets, axis=0), axis=-1)[moved]
    return step_errors, np.linalg.norm(offsets, axis=-1).max(0) < HALF_AN_OBJECT


def main(count: int) -> None:
    """Print each encoder's speed and errors over this many episodes."""
    agent = Agent.load("push")
    episodes = play(agent, count)
    frame_count = sum(len(episode.frames) for episode in episodes)
    for name, model in {"agent's": agent, "video model's": WorldModel.load()}.items():
        model.track(episodes[0].frames[:1])  # It loads any backbone.
        began = time.perf_counter()
        scores = [score(model.track(episode.frames).centres, episode.centres) for episode in episodes]
        milliseconds = 1000 * (time.perf_counter() - began) / frame_count
        errors, kept = map(np.concatenate, zip(*scores, strict=True))
        print(
            f"{name:14} {milliseconds:5.1f} ms a frame; error of a pushed object's step: "
            f"median {np.median(errors):.2f} px, 95th percentile {np.percentile(errors, 95):.2f} px; "
            f"{kept.sum()} of {len(kept)} objects keep their slot"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
