"""The environment that an agent belongs to, for the commands that are given no other input.

A folder's environment is read from the command lines in its `model.json`. Whoever wrote those is not trusted: an id
that names a module is not followed, and nor is a keyword whose value is text, which an environment may import or open.
"""

import re
import shlex
from argparse import ArgumentError, ArgumentParser
from contextlib import suppress
from typing import NamedTuple

from worldmodel.environment.opening import AGENTS
from worldmodel.errors import WorldModelError
from worldmodel.folder import bundled, locate, read_description
from worldmodel.settings import GROUPS

PLAIN_KEYWORD = re.compile(r"\+*(env\.)?\w+=(true|false|[-+]?[\d.]+(e[-+]?\d+)?)", re.IGNORECASE)
TEXT_FLAGS = ("--env", "--camera", "--out", "--data", "--model", "--config", "--backbone")  # Values may hold "=".


class Environment(NamedTuple):
    """An environment as the command line names it."""

    name: str
    keywords: list[str]  # As `key=value` words.
    camera: str | None = None

    def flags(self) -> str:
        """Return what a user would type for it."""
        camera = ["--camera", self.camera] if self.camera else []
        return shlex.join(["--env", self.name, *camera, *self.keywords])


def is_agent(model: str | None) -> bool:
    """Whether `--model` names an agent."""
    return model is not None and "adapter" in read_description(locate(model))["parts"]


def _is_keyword(word: str) -> bool:
    key, equals, _ = word.lstrip("+").partition("=")
    return bool(equals) and (key.startswith("env.") or (key.isidentifier() and key not in GROUPS))


def _named_in(command_line: str) -> Environment | None:
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in TEXT_FLAGS:
        parser.add_argument(flag)
    with suppress(ArgumentError, ValueError):
        flags, words = parser.parse_known_args(shlex.split(command_line))
        if flags.env:
            return Environment(flags.env, list(filter(_is_keyword, words)), flags.camera)
    return None


def training_environment(model: str) -> Environment | None:
    """Return a bundled agent's environment, or the last that a folder's commands name. None if they name none."""
    folder = locate(model)
    for name, agent in AGENTS.items():
        if folder == bundled(agent):
            return Environment(name, [])
    named = [_named_in(str(line)) for line in read_description(folder)["commands"]]
    return next(filter(None, reversed(named)), None)


def own_environment(model: str) -> Environment:
    """Return an agent's environment if it is safe to open unasked. Otherwise say what to give."""
    environment = training_environment(model)
    if environment is None:
        raise WorldModelError(f"{model} is an agent that names no environment; give --env ID, or a clip of it")
    if ":" in environment.name or not all(map(PLAIN_KEYWORD.fullmatch, environment.keywords)):
        raise WorldModelError(
            f"{model} was trained with `{environment.flags()}`, which may run code and so is not taken from a model; "
            "give that yourself if you trust it, or a clip of that environment"
        )
    return environment
