"""Plots of scores. Each function returns the bytes of a PNG file."""

from collections.abc import Mapping, Sequence
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

Values = Sequence[float]
MARKERS = "os^vD"
COLOURS = 10  # In Matplotlib's cycle. The marker changes when they repeat.
LETTER_INCHES = 0.075


def _png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # Two of them would begin a formula.


def bars(panels: Mapping[str, Mapping[str, Values]]) -> bytes:
    """Plot a panel for each score, from its values by row. A row's bar is their mean, and its dots are the values."""
    rows = list(dict.fromkeys(row for panel in panels.values() for row in panel))
    width = 0.6 + 2.6 * len(panels) + LETTER_INCHES * max(map(len, rows))
    height = 0.9 + 0.26 * len(rows)
    figure = Figure((width, height), layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, panel) in zip(all_axes, panels.items(), strict=True):
        means = [np.mean(values) for values in panel.values()]
        axes.barh([rows.index(row) for row in panel], means, color="#9ec1e6")
        dots = [(value, rows.index(row)) for row, values in panel.items() for value in values]
        axes.plot(*zip(*dots, strict=True), ".", color="#17324d", markersize=4)
        axes.set_title(_plain(title), fontsize=10)
    all_axes[0].set_yticks(range(len(rows)), [_plain(row) for row in rows])
    all_axes[0].invert_yaxis()
    return _png(figure)


def lines(series: Mapping[str, Values], x: str, y: str) -> bytes:
    """Plot each named series against its index. `x` and `y` label the axes."""
    figure = Figure((6, 2.8), layout="constrained")
    axes = figure.subplots()
    for name, values in series.items():
        axes.plot(values, ".-", label=_plain(name))
    axes.set(xlabel=x, ylabel=y, ylim=(0, None))
    axes.legend()
    return _png(figure)


def disagreement(groups: Mapping[str, Sequence[Mapping[str, float | bool]]]) -> bytes:
    """Plot ICC's Figure 4, from each encoder's `stream_scores`. There is a dot for each clip."""
    figure = Figure((6.5 + LETTER_INCHES * max(map(len, groups)), 4.8), layout="constrained")
    axes = figure.subplots()
    for index, (name, clips) in enumerate(groups.items()):
        scored = [clip for clip in clips if "latent_disagreement" in clip]
        latent = [clip["latent_disagreement"] for clip in scored]
        reconstruction = [clip["reconstruction_disagreement"] for clip in scored]
        marker = MARKERS[index // COLOURS % len(MARKERS)]
        axes.scatter(latent, reconstruction, s=14, alpha=0.6, marker=marker, label=_plain(name))
    axes.set(xlabel="latent: cosine distance of matched slots x 100", ylabel="reconstruction: squared difference x 100")
    axes.set_title("Disagreement between the forward and the backward stream", fontsize=10)
    figure.legend(loc="outside right upper", fontsize=8)
    return _png(figure)
