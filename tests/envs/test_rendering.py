"""Our renderers beside other libraries' in one process. Every image must equal that of the same renderer run alone."""

import gc
import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from worldmodel.environment.opening import open_world
from worldmodel.envs.isolation import make_isolated
from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes import generate

SIZE = 64
BALL = """<mujoco><visual><quality shadowsize="0" offsamples="0"/></visual>
<worldbody><geom size="1" rgba="1 0 0 1"/></worldbody></mujoco>"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="EGL is used on Linux only")


def open_ours(name="worldmodel/Push-v0"):
    env = gymnasium.make(name, size=SIZE, render_mode="rgb_array")
    env.reset(seed=0)
    return env


def open_reacher(make=gymnasium.make, name="Reacher-v5"):
    env = make(name, render_mode="rgb_array", width=SIZE, height=SIZE)
    env.unwrapped.model.vis.quality.shadowsize = 64  # The default is slow on a software renderer.
    env.reset(seed=0)
    env.render()
    return env


def open_isolated(name="InvertedPendulum-v5"):
    return open_reacher(make_isolated, name)


def open_plain_renderer():
    model = mujoco.MjModel.from_xml_string(BALL)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    renderer = mujoco.Renderer(model, SIZE, SIZE)
    renderer.update_scene(data)
    return renderer


def image_alone(open_renderer):
    gc.collect()
    with open_renderer() as renderer:
        image = renderer.render()
    del renderer
    gc.collect()
    assert image.std() > 5
    return image


def generate_scene():
    return generate("tabletop", "tune", 0, frames=1, size=SIZE, masks=True).frames


@pytest.mark.parametrize("open_theirs", [open_reacher, open_plain_renderer, open_isolated])
def test_nothing_that_we_do_spoils_another_renderer(open_theirs):
    expected = image_alone(open_theirs)
    envs = [open_ours("worldmodel/ShellGame-v0")]
    operations = {
        "make": lambda: envs.extend([open_ours(), open_ours()]),
        "render": lambda: envs[0].render(),
        "reset": lambda: envs[1].reset(seed=1),
        "generate": generate_scene,
        "make foreign ones": lambda: envs.extend([open_isolated(), open_isolated()]),
        "close a foreign one": lambda: envs[-1].close(),
        "close": lambda: envs[0].close(),
        "drop without closing": envs.clear,
        "collect": gc.collect,
    }
    with open_theirs() as theirs:
        for name, operation in operations.items():
            operation()
            assert np.array_equal(theirs.render(), expected), name


@pytest.mark.parametrize("open_theirs", [open_reacher, open_plain_renderer])
@pytest.mark.parametrize("open_ours", [open_ours, open_isolated])
def test_nothing_that_another_renderer_does_spoils_ours(open_theirs, open_ours):
    expected = image_alone(open_ours)
    theirs = [open_theirs()]
    operations = {
        "make": lambda: theirs.append(open_theirs()),
        "render": lambda: theirs[1].render(),
        "close": lambda: theirs[0].close(),
        "drop": theirs.clear,
        "collect": gc.collect,
    }
    with open_ours() as first, open_ours() as second:
        for name, operation in operations.items():
            operation()
            assert np.array_equal(first.render(), expected), name
            assert np.array_equal(second.render(), expected), name


def test_isolation_changes_no_image():
    assert np.array_equal(image_alone(lambda: open_isolated("Reacher-v5")), image_alone(open_reacher))


def test_a_collection_that_falls_due_while_we_draw_does_not_spoil_us(monkeypatch):
    expected = image_alone(open_ours)
    garbage = [open_reacher()]
    garbage[0].close()
    render = mujoco.mjr_render

    def render_with_a_collection_due(*arguments):
        cycle = [garbage.pop()]
        cycle.append(cycle)
        del cycle
        if gc.isenabled():
            gc.collect()
        render(*arguments)

    with open_ours() as ours:
        with monkeypatch.context() as patch:
            patch.setattr(mujoco, "mjr_render", render_with_a_collection_due)
            assert np.array_equal(ours.render(), expected)
        assert gc.isenabled()
        gc.collect()
        assert np.array_equal(ours.render(), expected)


def run_python(code):
    """Run code in a new process with no display and no choice of backend."""
    unset = ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


@linux_only
def test_we_render_though_mujoco_was_imported_first_and_exit_quietly_while_open():
    result = run_python(
        "import mujoco, gymnasium, worldmodel.envs\n"
        f"env = gymnasium.make('worldmodel/Push-v0', size={SIZE})\n"
        "print(env.reset(seed=0)[0]['pixels'].sum())"
    )
    assert result.stderr == ""
    assert int(result.stdout) == image_alone(open_ours).sum()


@linux_only
def test_a_missing_gl_library_is_named():
    result = run_python("import ctypes.util; ctypes.util.find_library = lambda _: None; import worldmodel.envs.scenes")
    assert "apt install libegl1" in result.stderr


@linux_only
def test_two_foreign_environments_that_commands_open_do_not_spoil_each_other():
    arguments = {"width": SIZE, "height": SIZE}
    with open_world("Reacher-v5", arguments) as first:
        expected = first.reset(0).pixels
        with open_world("InvertedPendulum-v5", arguments):
            assert np.array_equal(first.reset(0).pixels, expected)
        gc.collect()
        assert np.array_equal(first.reset(0).pixels, expected)
