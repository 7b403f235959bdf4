"""What surrounds a command that writes: its folder's lock and, under `torchrun`, the other ranks."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

from worldmodel import outputs, ranks
from worldmodel.cli.output import check_out
from worldmodel.devices import choose_device
from worldmodel.errors import WorldModelError
from worldmodel.files import occupied

SHARED = ("collect", "cache", "train", "eval", "analyse")  # The commands whose work several ranks can share.


@contextmanager
def surroundings(arguments: Namespace) -> Iterator[None]:
    """Join the other ranks, lock the output folder, and check that no file of the user's would be overwritten."""
    with ExitStack() as stack:
        if ranks.launched():
            if arguments.command not in SHARED:
                raise WorldModelError(f"only {', '.join(SHARED)} run in several processes")
            stack.enter_context(ranks.joined(choose_device(arguments.device)))
        if ranks.index() > 0:
            stack.enter_context(redirect_stdout(stack.enter_context(Path(os.devnull).open("w"))))
        elif arguments.command not in ("info", "sweep", "train"):  # Sweeps take turns, and training has its own lock.
            stack.enter_context(occupied(arguments.out))
            stack.callback(outputs.seal, arguments.out)  # Also what a failed run wrote.
        if arguments.command not in ("info", "convert", "track"):  # `track` checks the folder of each clip.
            check_out(arguments)
        ranks.wait()
        yield
        ranks.wait()
