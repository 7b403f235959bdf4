"""Clocks."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """After one run that warms up."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def command(line: str, code: int = 0) -> float:
    """The seconds of one `worldmodel` process."""
    began = time.perf_counter()
    if (
        done := subprocess.run([sys.executable, "-m", "worldmodel", *line.split()], capture_output=True)
    ).returncode != code:
        raise RuntimeError(f"`worldmodel {line}` failed: {done.stderr.decode()[-500:]}")
    return time.perf_counter() - began
