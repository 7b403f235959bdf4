"""MuJoCo with an off-screen renderer that works with no display and no variables set.

MuJoCo picks its OpenGL backend when it is first imported, so import it from here.
"""

import ctypes.util
import os
import sys

GL_HELP = (
    "cannot start OpenGL to render scenes; install EGL and Mesa "
    "(Debian, Ubuntu: apt install libegl1 libgl1 libgl1-mesa-dri; Fedora: dnf install mesa-libEGL mesa-dri-drivers)"
)


class RenderError(RuntimeError):
    """The system cannot render."""


if sys.platform == "linux" and os.environ.setdefault("MUJOCO_GL", "egl") == "egl":
    if ctypes.util.find_library("EGL") is None:
        raise RenderError(GL_HELP)

# Mesa's software renderer hangs in a forked process, such as a vector environment's, once it has started threads.
os.environ.setdefault("LP_NUM_THREADS", "0")

import mujoco  # noqa: E402


def open_renderer(model: mujoco.MjModel, width: int, height: int | None = None) -> mujoco.Renderer:
    """An off-screen renderer, square by default, to be used as a context manager."""
    try:
        return mujoco.Renderer(model, height or width, width)
    except Exception as error:  # Each OpenGL backend raises its own types.
        raise RenderError(f"{GL_HELP}: {error}") from error


__all__ = ["RenderError", "mujoco", "open_renderer"]
