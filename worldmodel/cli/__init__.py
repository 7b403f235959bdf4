"""The `worldmodel` and `plan` programs. Only the parser loads at start-up, so help and usage errors answer at once."""

import gc
import importlib
import os
import shlex
import sys
import warnings

from worldmodel.cli.parser import parse
from worldmodel.errors import WorldModelError


def main(words: list[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    arguments = parse(words)
    arguments.command_line = shlex.join(["worldmodel", *words])
    warnings.formatwarning = lambda message, *_, **__: f"worldmodel: warning: {message}\n"
    if os.environ.get("RANK", "0") != "0":  # One rank's progress bars are enough.
        os.environ["TQDM_DISABLE"] = "1"
    try:
        from worldmodel.cli.surroundings import surroundings
        from worldmodel.settings import file_overrides

        arguments.typed = arguments.overrides
        arguments.overrides = [*file_overrides(getattr(arguments, "config", None)), *arguments.typed]
        with surroundings(arguments):
            importlib.import_module(f"worldmodel.cli.{arguments.command}").run(arguments)
    except (WorldModelError, OSError) as error:
        print("worldmodel: error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("worldmodel: interrupted; collect, cache, train and sweep resume when run again", file=sys.stderr)
        return 130
    return 0


def program(*command: str) -> int:
    """As a process of its own. Torch's imports make a million objects, which the collector need not go through."""
    gc.set_threshold(200_000)
    code = main([*command, *sys.argv[1:]])
    gc.freeze()
    return code


def plan_program() -> int:
    return program("plan")
