"""The bundled agent's iSEE encoder on Tabletop, against the simulator's masks."""

import gymnasium
import numpy as np
import pytest
import torch

import worldmodel.envs  # noqa: F401
from worldmodel import Agent
from worldmodel.slots import to_pixels

OBJECTS = 3


@pytest.fixture(scope="module")
def agent():
    return Agent.load("tabletop")


@pytest.fixture(scope="module")
def episode():
    """Frames and true masks, while the arm sweeps across the table."""
    with gymnasium.make("worldmodel/Tabletop-v0", num_objects=OBJECTS) as env:
        observation, _ = env.reset(seed=2_000_000_003)
        frames = []
        masks = []
        for step in range(16):
            frames.append(observation["pixels"])
            masks.append(env.unwrapped.object_masks())
            observation = env.step(np.float32([1 if step < 8 else -1, 0.4]))[0]
    return np.stack(frames), np.stack(masks)


def test_each_object_has_one_slot_and_the_whole_arm_has_one(agent, episode):
    frames, truth = episode
    tracks = agent.track(frames)
    assert tracks.is_object[-1].sum() == OBJECTS + 1
    on_arm = tracks.masks[truth == OBJECTS + 1]
    assert (on_arm[on_arm > 0] == tracks.is_object.shape[1] - 1).mean() > 0.95

    for number in range(1, OBJECTS + 1):
        areas = (truth == number).sum((1, 2))
        whole = np.flatnonzero(areas > 0.9 * areas.max())
        centres = np.array([np.argwhere(truth[index] == number).mean(0)[::-1] for index in whole])
        distances = np.linalg.norm(tracks.centres[whole] - centres[:, None], axis=-1)
        assert np.median(distances, 0).min() < 2


def test_slots_follow_a_shift_of_the_image_and_ignore_dimming(agent, episode):
    frames = episode[0][:4]
    changed = (0.6 * np.pad(frames, ((0, 0), (0, 0), (8, 0), (0, 0)), "reflect")[:, :, :-8]).astype(np.uint8)
    with torch.no_grad():
        slots = agent.encode(np.stack([frames, changed]))[:, -1, 1:]
    plain, shifted = (to_pixels(clip.centres[clip.visible], 224, 224) for clip in (slots[0], slots[1]))
    assert len(plain) == len(shifted)
    assert torch.cdist(plain + torch.tensor([8, 0]), shifted).amin(1).max() < 2


def test_gradients_reach_the_frames_and_the_network(agent, episode):
    frames = (torch.from_numpy(episode[0][None, :2]) / 255).requires_grad_()
    future = agent.imagine(agent.encode(frames), torch.ones(1, 2, 2))
    gradients = torch.autograd.grad(future.centres.sum(), [frames, agent.encoder.network.geometry_head.weight])
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)
