import json

import numpy as np
import pytest
from hypothesis import settings

from worldmodel import WorldModel
from worldmodel.cli import main
from worldmodel.envs.scenes import generate

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def model():
    return WorldModel.load(device="cpu")


@pytest.fixture(scope="session")
def tabletop():
    return generate("tabletop", "tune", 3, masks=True)


@pytest.fixture(scope="session")
def seen(model, tabletop):
    return model.observe(tabletop.frames)


@pytest.fixture(scope="session")
def discs():
    """Draws flat discs of radius 14 at x, y centres: a picture that owes nothing to the scene generator."""
    colours = [(210, 40, 40), (40, 160, 60), (40, 70, 210), (235, 200, 30), (150, 50, 190)]

    def draw(centres, height=224, width=224):
        image = np.full((height, width, 3), 190, np.uint8)
        y, x = np.mgrid[:height, :width]
        for (cx, cy), colour in zip(centres, colours, strict=False):
            image[np.hypot(x - cx, y - cy) < 14] = colour
        return image

    return draw


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in the test's folder, and gives its result.json."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        words = line.split()
        assert main(words) == 0
        out = words[words.index("--out") + 1] if "--out" in words else f"runs/{words[0]}"
        result = tmp_path / out / "result.json"
        return json.loads(result.read_text()) if result.exists() else None

    return command


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """Runs a command that must fail, and gives its one line of error."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        capsys.readouterr()
        assert main(line.split()) == 1
        return capsys.readouterr().err.splitlines()[-1]

    return command
