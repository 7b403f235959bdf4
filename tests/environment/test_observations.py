import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy_envs import BLUE, RED, draw

from worldmodel import WorldModelError
from worldmodel.environment import ObservationReader

FILM = [draw(((20 + 9 * step, 40), 6, BLUE)) for step in range(5)]
IMAGE, GOAL, OTHER = FILM[0], FILM[-1], draw(((60, 60), 20, RED))

LAYOUTS = {
    "plain": lambda image: image,
    "channels first": lambda image: image.transpose(2, 0, 1),
    "fractions": lambda image: image / 255,
    "half precision": lambda image: (image / 255).astype(np.float16),
    "whole floats": lambda image: image.astype(np.float32),
    "int64": lambda image: image.astype(int),
    "tensor": lambda image: torch.tensor(image / 255, requires_grad=True).permute(2, 0, 1),
    "pillow": Image.fromarray,
    "alpha": lambda image: np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]),
    "batch of one": lambda image: image.transpose(2, 0, 1)[None],
}
STACKS = {
    "own axis": np.stack,
    "own axis, channels first": lambda frames: np.stack(frames).transpose(0, 3, 1, 2) / 255,
    "joined last": np.dstack,
    "joined first": lambda frames: np.dstack(frames).transpose(2, 0, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_image_and_goal(layout):
    reader = ObservationReader()
    observation = {"pixels": LAYOUTS[layout](IMAGE), "goal": LAYOUTS[layout](GOAL)}
    for found, expected in ((reader.image(observation), IMAGE), (reader.goal(observation), GOAL)):
        assert found.dtype == np.uint8
        assert np.array_equal(found, expected)


@pytest.mark.parametrize(("black", "white"), [(-1, 1), (-0.5, 0.5), (0, 1), (0, 1000)])
def test_the_space_gives_the_scale(black, white):
    reader = ObservationReader(space=Box(black, white, IMAGE.shape))
    assert np.array_equal(reader.image(black + IMAGE / 255 * (white - black)), IMAGE)
    assert np.array_equal(reader.goal({"goal": black + GOAL / 255 * (white - black)}), GOAL)


def test_fractions_count_for_more_than_stale_bounds():
    assert np.array_equal(ObservationReader(space=Box(0, 255, IMAGE.shape)).image(IMAGE / 255), IMAGE)


@pytest.mark.parametrize("values", [IMAGE / 127.5 - 1, IMAGE / 100, IMAGE * np.nan, IMAGE.astype(np.uint16) * 16])
def test_an_unknown_scale_is_refused(values):
    with pytest.raises(WorldModelError, match="scale is unknown"):
        ObservationReader().image(values)


@pytest.mark.parametrize("stack", STACKS)
@given(size=st.integers(2, 4), blank=st.booleans(), newest_first=st.booleans(), wait=st.integers(0, 2))
def test_a_stack_gives_its_newest_frame(stack, size, blank, newest_first, wait):
    reader = ObservationReader()
    history = [0 * IMAGE if blank else IMAGE] * size
    for frame in [IMAGE] * wait + FILM:
        history = [*history[1:], frame]
        assert np.array_equal(reader.image(STACKS[stack](history[::-1] if newest_first else history)), frame)


@pytest.mark.parametrize(
    ("observation", "names", "camera"),
    [
        ({"front": IMAGE, "wrist": OTHER}, "front, wrist", "wrist"),
        ({"pixels": {"top": IMAGE, "side": OTHER}}, "pixels/top, pixels/side", "pixels/side"),
        ((IMAGE, OTHER), "0, 1", "1"),
        (np.stack([IMAGE, OTHER]), "pixels/0", "pixels/1"),
        ({"rgb": np.dstack([OTHER, IMAGE])}, "rgb/0", "rgb/0"),
    ],
)
def test_several_cameras_are_named_and_can_be_picked(observation, names, camera):
    with pytest.raises(WorldModelError, match=f"{names}.*--camera"):
        ObservationReader().image(observation)
    reader = ObservationReader(camera)
    for _ in range(2):
        assert np.array_equal(reader.image(observation), OTHER)


@pytest.mark.parametrize(("camera", "message"), [("back", "the images are: front"), ("front/2", "holds 2 images")])
def test_a_missing_camera_is_refused(camera, message):
    with pytest.raises(WorldModelError, match=message):
        ObservationReader(camera).image({"front": np.stack([IMAGE, OTHER])})


@pytest.mark.parametrize(
    "observation",
    [
        {"observation": IMAGE, "achieved_goal": OTHER, "desired_goal": GOAL},
        {"observation": np.zeros(25), "achieved_goal": IMAGE, "desired_goal": GOAL},
        {"rgb": IMAGE, "depth": np.ones((96, 128, 1)), "poses": np.zeros((40, 3)), "goal_image": GOAL},
        {"pixels": IMAGE, "wrist": OTHER, "goal": GOAL, "goal_mask": GOAL[..., 0]},
        {"images": {"top": IMAGE}, "goal": {"side": OTHER, "top": GOAL}},
    ],
)
def test_the_camera_and_its_goal_are_found_among_other_entries(observation):
    reader = ObservationReader()
    assert np.array_equal(reader.image(observation), IMAGE)
    assert np.array_equal(reader.goal(observation), GOAL)
