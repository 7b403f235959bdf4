"""Clocks."""

import os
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


def command(line: str, code: int = 0) -> tuple[float, float]:
    """The seconds and the peak megabytes of one `worldmodel` process, on Linux."""
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, "-m", "worldmodel", *line.split()], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != code:
        raise RuntimeError(f"`worldmodel {line}` failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024
