"""Opening the environment that `--env` names."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium

from worldmodel.environment import World
from worldmodel.environment.world import describe_error
from worldmodel.envs.external import BENCHMARKS
from worldmodel.envs.isolation import make_isolated
from worldmodel.errors import WorldModelError

# The bundled agent of each environment.
AGENTS = {
    "worldmodel/Arrange-v0": "arrange",
    "worldmodel/Push-v0": "push",
    "worldmodel/ShellGame-v0": "shell-game",
    "worldmodel/Tabletop-v0": "tabletop",
    **{name: benchmark.agent for name, benchmark in BENCHMARKS.items()},
}


def plain_id(name: str) -> str:
    """Return the id in `[MODULE:]ID`."""
    return name.rpartition(":")[2]


def _make(name: str, arguments: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    """Make the environment so that it renders or, if it does not take that `render_mode`, as it is."""
    if name.startswith("gym_pusht/"):
        name = f"gym_pusht:{name}"
    elif ":" in name:
        sys.path.insert(0, str(Path.cwd()))  # For a module beside the user, as `python -m` would find it.
    benchmark = BENCHMARKS.get(plain_id(name))
    arguments = {"disable_env_checker": True, **(benchmark.arguments if benchmark else {}), **arguments}
    with warnings.catch_warnings(action="ignore"):  # What matters of them becomes an error in `World`.
        try:
            return make_isolated(name, **{"render_mode": "rgb_array", **arguments})
        except Exception as error:
            if not re.search("render.?mode|rgb_array|takes no arguments", describe_error(error), re.IGNORECASE):
                raise
        return make_isolated(name, **arguments)


@contextmanager
def open_world(name: str, arguments: dict[str, Any], camera: str | None = None) -> Iterator[World]:
    """Open an environment, and close it afterwards.

    Args:
        name: `[MODULE:]ID`.
        arguments: Keyword arguments for the environment.
        camera: As for `World`.
    """
    try:
        env = _make(name, arguments)
    except Exception as error:  # An environment's constructor may raise anything.
        lacks_extra = isinstance(error, ImportError) and "gym_pusht" in name
        hint = "; install it with `pip install '.[pusht]'`" if lacks_extra else ""
        raise WorldModelError(f"cannot make the environment {name}: {describe_error(error)}{hint}") from error
    with env:
        yield World(env, camera)
