"""Clocks."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    """Time one call."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """Time several calls, after one that warms up."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def command(line: str, code: int = 0) -> float:
    """Time one `worldmodel` process, which must end with this exit code."""
    began = time.perf_counter()
    process = subprocess.run([sys.executable, "-m", "worldmodel", *line.split()], capture_output=True)
    if process.returncode != code:
        raise RuntimeError(f"`worldmodel {line}` failed: {process.stderr.decode()[-500:]}")
    return time.perf_counter() - began
