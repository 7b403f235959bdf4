"""The `worldmodel` and `plan` programs. Only the parser loads at start-up, so help and usage errors answer at once."""

import gc
import importlib
import os
import shlex
import sys
import warnings
from argparse import Namespace

from worldmodel.cli.parser import parse
from worldmodel.errors import WorldModelError


def _run(arguments: Namespace) -> None:
    """Call the command's module. `typed` keeps the command line's overrides, and `overrides` adds `--config`'s."""
    from worldmodel.cli.surroundings import surroundings
    from worldmodel.settings import file_overrides

    arguments.typed = arguments.overrides
    arguments.overrides = [*file_overrides(getattr(arguments, "config", None)), *arguments.typed]
    with surroundings(arguments):
        importlib.import_module(f"worldmodel.cli.{arguments.command}").run(arguments)


def main(words: list[str] | None = None) -> int:
    """Run a command, by default the process's own, and return its exit code. An error is printed as one line."""
    words = sys.argv[1:] if words is None else words
    arguments = parse(words)
    arguments.command_line = shlex.join(["worldmodel", *words])
    warnings.formatwarning = lambda message, *_, **__: f"worldmodel: warning: {message}\n"
    if os.environ.get("RANK", "0") != "0":  # One rank's progress bars are enough.
        os.environ["TQDM_DISABLE"] = "1"
    try:
        _run(arguments)
    except (WorldModelError, OSError) as error:
        print("worldmodel: error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("worldmodel: interrupted; collect, cache, train and sweep resume when run again", file=sys.stderr)
        return 130
    return 0


def program(*command: str) -> int:
    """Run `main` as a process of its own, with these words in front of the user's."""
    # Torch's imports make a million objects, which the collector need not go through.
    gc.set_threshold(200_000)
    code = main([*command, *sys.argv[1:]])
    gc.freeze()
    return code


def plan_program() -> int:
    """The `plan` program, which is short for `worldmodel plan`."""
    return program("plan")
