"""The `worldmodel` and `plan` programs. Only the parser loads at start-up, so help and usage errors answer at once."""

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

        with surroundings(arguments):
            importlib.import_module(f"worldmodel.cli.{arguments.command}").run(arguments)
    except (WorldModelError, OSError) as error:
        print("worldmodel: error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("worldmodel: interrupted; collect, cache, train and sweep resume when run again", file=sys.stderr)
        return 130
    return 0


def plan_main() -> int:
    return main(["plan", *sys.argv[1:]])
