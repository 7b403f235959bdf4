"""Off-screen MuJoCo rendering that needs no display, and shares a process safely with other renderers.

MuJoCo picks its OpenGL backend when it is first imported, so import it from here.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np

from worldmodel.envs.opengl import USES_EGL, WANTS_EGL, ContextScope, garbage_collection_paused

GL_HELP = (
    "cannot start OpenGL to render scenes; install EGL and Mesa "
    "(Debian, Ubuntu: apt install libegl1 libgl1 libgl1-mesa-dri; Fedora: dnf install mesa-libEGL mesa-dri-drivers)"
)


class RenderError(RuntimeError):
    """The system cannot render."""


if WANTS_EGL and not USES_EGL:
    raise RenderError(GL_HELP)

import mujoco  # noqa: E402


def _create_gl_context(width: int, height: int) -> "mujoco.GLContext":
    """Create an OpenGL context, and leave the current one current."""
    if not USES_EGL:
        return mujoco.GLContext(width, height)

    # If MuJoCo was imported before we chose the backend, `mujoco.GLContext` is another backend's.
    from mujoco.egl import GLContext

    with ContextScope().entered():  # MuJoCo releases the thread's context when it creates an EGL one.
        return GLContext(width, height)


class _Context:
    """An OpenGL context, and the meshes, textures and buffers of the model that is loaded into it."""

    def __init__(self, width: int, height: int) -> None:
        self._gl = _create_gl_context(width, height)
        self.resources: mujoco.MjrContext | None = None

    @contextmanager
    def current(self) -> Iterator[None]:
        with garbage_collection_paused(), self._gl.as_current():
            yield

    def load(self, model: mujoco.MjModel) -> None:
        self._unload()
        with self.current():
            self.resources = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_150)
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.resources)
            self.resources.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR

    def _unload(self) -> None:
        if self.resources is not None:
            with self.current():
                self.resources.free()
            self.resources = None

    def free(self) -> None:
        self._unload()
        self._gl.free()


class Renderer:
    """Draws a model through its first camera. Close it, or use it as a context manager.

    Args:
        model: The model to draw. Its off-screen buffer (`visual.global.offwidth`, `offheight`) sets the image's size.

    Raises:
        RenderError: If OpenGL cannot start.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        buffer = model.vis.global_
        self._viewport = mujoco.MjrRect(0, 0, buffer.offwidth, buffer.offheight)
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._camera.fixedcamid = 0
        try:
            self._context = _Context(buffer.offwidth, buffer.offheight)
            # Unlike `__del__`, this runs before the finalisers of the context's own parts.
            self._free = weakref.finalize(self, self._context.free)
            self.load(model)
        except Exception as error:  # Each OpenGL backend raises its own types.
            raise RenderError(f"{GL_HELP}: {error}") from error

    def load(self, model: mujoco.MjModel) -> None:
        """Switch to another model with the same image size. This is cheaper than opening another renderer."""
        self._model = model
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 1)
        self._context.load(model)

    def image(self, data: mujoco.MjData, hidden_group: int | None = None) -> np.ndarray:
        """Draw the scene in colour.

        Args:
            data: The model's state, with its kinematics up to date.
            hidden_group: A group of geoms to leave out, with their shadows.

        Returns:
            (H, W, 3) uint8 RGB.
        """
        return self._draw(data, hidden_group, segment=False)

    def body_ids(self, data: mujoco.MjData, hidden_group: int | None = None) -> np.ndarray:
        """Find the body that each pixel shows. The arguments are those of `image`.

        Returns:
            (H, W) uint8 body ids, with 0 for the world body and the sky.
        """
        # Each geom is drawn with its segment id plus one as its colour, lowest byte first. The sky is 0.
        colour_codes = self._draw(data, hidden_group, segment=True) @ np.array([1, 2**8, 2**16])
        body_of_code = np.zeros(self._scene.ngeom + 1, np.uint8)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            body_of_code[geom.segid + 1] = self._model.geom_bodyid[geom.objid]
        return body_of_code[colour_codes]

    def _draw(self, data: mujoco.MjData, hidden_group: int | None, segment: bool) -> np.ndarray:
        if self._context.resources is None:
            raise RenderError("the renderer is closed")
        option = mujoco.MjvOption()
        if hidden_group is not None:
            option.geomgroup[hidden_group] = False
        mujoco.mjv_updateScene(self._model, data, option, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = segment
        self._scene.flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = segment
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = not segment

        pixels = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        with self._context.current():
            mujoco.mjr_render(self._viewport, self._scene, self._context.resources)
            mujoco.mjr_readPixels(pixels, None, self._viewport, self._context.resources)
        return pixels[::-1].copy()  # OpenGL's rows run upwards.

    def close(self) -> None:
        """Free the OpenGL context. Closing twice is harmless."""
        self._free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


__all__ = ["RenderError", "Renderer", "mujoco"]
