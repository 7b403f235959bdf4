"""The target of a child process, which must be importable there."""

import os
import signal
from pathlib import Path

from worldmodel.cli import main


def killed(line, writes):
    """Run a command, and kill its process outright when it is about to put its next file in place."""
    from worldmodel.training import loop

    loop.SAVE_EVERY, replace = 30, Path.replace

    def counted(*arguments):
        nonlocal writes
        if (writes := writes - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(*arguments)

    Path.replace = counted
    raise SystemExit(main(line.split()))
