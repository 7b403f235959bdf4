"""Means with 95% intervals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

import numpy as np


class Estimate(TypedDict):
    mean: float
    interval: list[float] | None
    episodes: int


Summary = dict[str, Estimate]


def _interval(values: np.ndarray) -> list[float] | None:
    """Wilson's interval for a share of successes; otherwise a percentile bootstrap of the mean."""
    count, z = len(values), 1.96
    if values.dtype == bool:
        share = values.mean()
        middle, half = share + z * z / (2 * count), z * math.sqrt(share * (1 - share) / count + z * z / (4 * count**2))
        return [max(0.0, float(bound / (1 + z * z / count))) for bound in (middle - half, middle + half)]
    if count < 2:
        return None
    rng = np.random.default_rng(0)
    return np.percentile([rng.choice(values, count).mean() for _ in range(1000)], [2.5, 97.5]).tolist()


def summarise(rows: Iterable[Mapping[str, float | bool]]) -> Summary:
    """Per score: its mean, interval and count over the rows that have it."""
    columns: dict[str, list[float | bool]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return {
        name: {"mean": float(np.mean(values)), "interval": _interval(np.array(values)), "episodes": len(values)}
        for name, values in columns.items()
    }


def by_section(rows: Sequence[Mapping[str, Mapping[str, float | bool]]]) -> dict[str, Summary]:
    sections = dict.fromkeys(section for row in rows for section in row)
    return {section: summarise(row.get(section, {}) for row in rows) for section in sections}


def table(summary: Summary) -> str:
    lines = []
    for name, score in summary.items():
        interval = "[{:.2f}, {:.2f}]".format(*score["interval"]) if score["interval"] else ""
        lines.append(f"  {name:<36}{score['mean']:8.2f}  {interval:<18} n={score['episodes']}")
    return "\n".join(lines)
