"""Opening other people's environments so that they neither spoil other renderers' images nor are spoilt by them.

Two of Gymnasium's MuJoCo environments in one thread draw into each other's OpenGL context. `opengl.py` says why.
"""

import weakref
from typing import Any

import gymnasium

from worldmodel.envs.opengl import ContextScope


def make_isolated(name: str, /, **arguments: Any) -> gymnasium.Env[Any, Any]:
    """Like `gymnasium.make`, but the environment's OpenGL context is current inside its own calls, and only there."""
    scope = ContextScope()
    with scope.entered():
        env = gymnasium.make(name, **arguments)
    return _Isolated(env, scope)


def _close(env: gymnasium.Env[Any, Any], scope: ContextScope) -> None:
    with scope.entered():
        # Gymnasium leaves its textures and buffers to a finaliser, which would delete those of some other context.
        viewer = getattr(getattr(env.unwrapped, "mujoco_renderer", None), "viewer", None)
        if viewer is not None:
            viewer.con.free()
        env.close()


class _Isolated(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes each call of an environment inside its own scope. If dropped while open, it closes the environment."""

    def __init__(self, env: gymnasium.Env[Any, Any], scope: ContextScope) -> None:
        super().__init__(env)
        self._scope = scope
        self._close = weakref.finalize(self, _close, env, scope)
        self._close.atexit = False  # By then MuJoCo may have shut EGL down.

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        with self._scope.entered():
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        with self._scope.entered():
            return self.env.step(action)

    def render(self) -> Any:
        with self._scope.entered():
            return self.env.render()

    def close(self) -> None:
        self._close()
