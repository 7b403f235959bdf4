"""Means with 95% intervals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

import numpy as np

Z = 1.96  # The normal distribution's 97.5th percentile.
RESAMPLES = 1000


class Estimate(TypedDict):
    """One score over some clips or episodes."""

    mean: float
    interval: list[float] | None
    episodes: int


Scores = dict[str, float | bool]  # Of one clip or episode, by name.
Summary = dict[str, Estimate]


def _wilson_interval(successes: np.ndarray) -> list[float]:
    count = len(successes)
    share = successes.mean()
    middle = share + Z * Z / (2 * count)
    half_width = Z * math.sqrt(share * (1 - share) / count + Z * Z / (4 * count**2))
    return [max(0.0, float(bound / (1 + Z * Z / count))) for bound in (middle - half_width, middle + half_width)]


def _bootstrap_interval(values: np.ndarray) -> list[float]:
    rng = np.random.default_rng(0)
    means = [rng.choice(values, len(values)).mean() for _ in range(RESAMPLES)]
    return np.percentile(means, [2.5, 97.5]).tolist()


def _estimate(values: np.ndarray) -> Estimate:
    interval = None
    if values.dtype == bool:
        interval = _wilson_interval(values)
    elif len(values) > 1:
        interval = _bootstrap_interval(values)
    return {"mean": float(values.mean()), "interval": interval, "episodes": len(values)}


def summarise(rows: Iterable[Mapping[str, float | bool]]) -> Summary:
    """Return each score's mean, interval and count over the rows that have it.

    The interval is Wilson's for a share of successes, and otherwise a percentile bootstrap of the mean.
    """
    columns: dict[str, list[float | bool]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return {name: _estimate(np.array(values)) for name, values in columns.items()}


def by_section(rows: Sequence[Mapping[str, Mapping[str, float | bool]]]) -> dict[str, Summary]:
    """As `summarise`, for rows whose scores are grouped in named sections."""
    sections = dict.fromkeys(section for row in rows for section in row)
    return {section: summarise(row.get(section, {}) for row in rows) for section in sections}


def table(summary: Summary) -> str:
    """Return a summary as lines of text."""
    lines = []
    for name, score in summary.items():
        interval = "[{:.2f}, {:.2f}]".format(*score["interval"]) if score["interval"] else ""
        lines.append(f"  {name:<36}{score['mean']:8.2f}  {interval:<18} n={score['episodes']}")
    return "\n".join(lines)
