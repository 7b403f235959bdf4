"""Opening the environment that `--env` names."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium

from worldmodel.environment import World
from worldmodel.envs.external import BENCHMARKS
from worldmodel.envs.isolation import make_isolated
from worldmodel.errors import WorldModelError

AGENTS = {"worldmodel/Arrange-v0": "arrange", "worldmodel/Push-v0": "push", "worldmodel/ShellGame-v0": "shell-game"} | {
    name: benchmark.agent for name, benchmark in BENCHMARKS.items()
}


def plain_id(name: str) -> str:
    return name.rpartition(":")[2]


def _make(name: str, arguments: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    if name.startswith("gym_pusht/"):
        name = f"gym_pusht:{name}"
    elif ":" in name:
        sys.path.insert(0, str(Path.cwd()))  # For a module beside the user, as `python -m` would find it.
    known = BENCHMARKS[plain_id(name)].arguments if plain_id(name) in BENCHMARKS else {}
    with warnings.catch_warnings(action="ignore"):  # What matters of them becomes an error in `World`.
        return make_isolated(name, disable_env_checker=True, **{"render_mode": "rgb_array", **known, **arguments})


@contextmanager
def open_world(name: str, arguments: dict[str, Any]) -> Iterator[World]:
    try:
        env = _make(name, arguments)
    except Exception as error:  # An environment's constructor may raise anything.
        hint = (
            "; install it with `pip install '.[pusht]'`"
            if isinstance(error, ImportError) and "gym_pusht" in name
            else ""
        )
        reason = str(error).partition(" was raised from the environment creator")[0]
        raise WorldModelError(f"cannot make the environment {name}: {reason}{hint}") from error
    with env:
        yield World(env)
