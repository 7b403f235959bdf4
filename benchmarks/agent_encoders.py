"""The agents' encoder beside the video model's, on play in Push with five objects.

python -m benchmarks.agent_encoders [EPISODES]
"""

import sys
import time

import gymnasium
import numpy as np

from worldmodel import Agent, WorldModel
from worldmodel.environment import World, episode_seed
from worldmodel.envs.layouts import VIEW
from worldmodel.perception.shape import PLACE
from worldmodel.training.experience import played

SIZE = 224


def score(found: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centres (T, K, 2) against true ones (T, N, 2): each object's error of one step, and whether it kept its slot."""
    own = found[:, np.linalg.norm(truth[0][:, None] - found[0], axis=-1).argmin(1)]
    moved = np.linalg.norm(np.diff(truth, axis=0), axis=-1) > 0.5
    errors = np.linalg.norm(np.diff(own - truth, axis=0), axis=-1)[moved]
    return errors, np.linalg.norm(own - truth, axis=-1).max(0) < SIZE / VIEW / 4  # Half a width.


def main(episodes: int) -> None:
    agent, model = Agent.load("push").model, WorldModel.load()
    env = gymnasium.make("worldmodel/Push-v0", num_objects=5)
    world, table = World(env), env.unwrapped
    model.track(world.reset(0).pixels[None])

    def pixel_slots(frames: np.ndarray) -> np.ndarray:
        encoder = agent.encoder()
        return (np.stack([encoder.step(frame).slots[:, PLACE] for frame in frames]) + 1) * SIZE / 2 - 0.5

    clips = []
    for index in range(episodes):
        steps = played(world, agent, episode_seed("test", index), 50)
        frames, places = zip(*((frame, table.positions.copy()) for frame, _, _ in steps), strict=True)  # type: ignore[attr-defined]
        clips.append((np.stack(frames), (np.stack(places) * (1, -1) / VIEW + 1) * SIZE / 2 - 0.5))
    for name, encode in (("agent's", pixel_slots), ("video model's", lambda frames: model.track(frames).centres)):
        began = time.perf_counter()
        errors, kept = map(np.concatenate, zip(*(score(encode(frames), truth) for frames, truth in clips), strict=True))
        each = 1000 * (time.perf_counter() - began) / sum(len(frames) for frames, _ in clips)
        print(
            f"{name:14} {each:5.1f} ms a frame; error of a pushed object's step: median {np.median(errors):.2f} px, "
            f"95th percentile {np.percentile(errors, 95):.2f} px; {kept.sum()} of {len(kept)} objects keep their slot"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
