"""Sharing a thread between OpenGL contexts. Importing this module chooses MuJoCo's backend.

A thread has one current OpenGL context, and every drawing or freeing call acts on that one. Other libraries rely on
this: Gymnasium makes its context current once and assumes that it stays so, and its finaliser deletes textures and
buffers by number in whichever context is current. So a context of ours is current only inside our own calls, the
previous one is restored after each, and the garbage collector, which runs finalisers, is paused meanwhile.
"""

import ctypes.util
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def _choose_backend() -> None:
    """Default to EGL on Linux, unless MuJoCo is already drawing through a display: the two do not mix in a thread."""
    uses_display = "mujoco" in sys.modules and "DISPLAY" in os.environ
    if sys.platform == "linux" and not uses_display:
        os.environ.setdefault("MUJOCO_GL", "egl")
    # Mesa's software renderer hangs in a forked process, such as a vector environment's, once it has started threads.
    os.environ.setdefault("LP_NUM_THREADS", "0")


_choose_backend()
WANTS_EGL = os.environ.get("MUJOCO_GL") == "egl"
USES_EGL = WANTS_EGL and ctypes.util.find_library("EGL") is not None


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """Keep the cyclic garbage collector from running in this block."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _current_binding() -> tuple[Any, ...] | None:
    """The thread's EGL display, draw surface, read surface and context, or None if no context is current."""
    from mujoco.egl import EGL

    context = EGL.eglGetCurrentContext()
    if not context:
        return None
    draw_surface = EGL.eglGetCurrentSurface(EGL.EGL_DRAW)
    read_surface = EGL.eglGetCurrentSurface(EGL.EGL_READ)
    return EGL.eglGetCurrentDisplay(), draw_surface, read_surface, context


def _bind(binding: tuple[Any, ...] | None) -> None:
    """Restore what `_current_binding` returned."""
    from mujoco.egl import EGL

    if binding is not None:
        EGL.eglMakeCurrent(*binding)
    elif EGL.eglGetCurrentContext():
        EGL.eglMakeCurrent(EGL.eglGetCurrentDisplay(), EGL.EGL_NO_SURFACE, EGL.EGL_NO_SURFACE, EGL.EGL_NO_CONTEXT)


class ContextScope:
    """Lets code that assumes it is the thread's only user of EGL run beside other such code."""

    def __init__(self) -> None:
        self._binding: tuple[Any, ...] | None = None

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Run a block with the context that the last such block left current, and then restore the caller's."""
        if not USES_EGL:
            yield
            return
        with garbage_collection_paused():
            outer_binding = _current_binding()
            _bind(self._binding)
            try:
                yield
            finally:
                self._binding = _current_binding()
                _bind(outer_binding)
