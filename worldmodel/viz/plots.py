"""Plots of scores, as PNG files' bytes."""

from collections.abc import Mapping, Sequence
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

Values = Sequence[float]
MARKERS = "os^vD"


def _png(figure: Figure) -> bytes:
    figure.savefig(buffer := BytesIO(), format="png", dpi=100)
    return buffer.getvalue()


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # Two of them would begin a formula.


def bars(panels: Mapping[str, Mapping[str, Values]]) -> bytes:
    """A panel for each score. Each row's bar is its mean, and its dots are the single values."""
    rows = list(dict.fromkeys(row for panel in panels.values() for row in panel))
    size = 2.6 * len(panels) + 0.075 * max(map(len, rows)) + 0.6, 0.9 + 0.26 * len(rows)
    figure = Figure(size, layout="constrained")
    for axes, (title, panel) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels.items(), strict=True
    ):
        axes.barh([rows.index(row) for row in panel], [np.mean(values) for values in panel.values()], color="#9ec1e6")
        dots = [(value, rows.index(row)) for row, values in panel.items() for value in values]
        axes.plot(*zip(*dots, strict=True), ".", color="#17324d", markersize=4)
        axes.set_title(_plain(title), fontsize=10)
    axes.set_yticks(range(len(rows)), [_plain(row) for row in rows])
    axes.invert_yaxis()
    return _png(figure)


def lines(series: Mapping[str, Values], x: str, y: str) -> bytes:
    figure = Figure((6, 2.8), layout="constrained")
    axes = figure.subplots()
    for name, values in series.items():
        axes.plot(values, ".-", label=_plain(name))
    axes.set(xlabel=x, ylabel=y, ylim=(0, None))
    axes.legend()
    return _png(figure)


def disagreement(groups: Mapping[str, Sequence[Mapping[str, float | bool]]]) -> bytes:
    """ICC's Figure 4, with a dot for each clip."""
    figure = Figure((6.5 + 0.075 * max(map(len, groups)), 4.8), layout="constrained")
    axes, keys = figure.subplots(), ("latent_disagreement", "reconstruction_disagreement")
    for index, (name, clips) in enumerate(groups.items()):
        points = np.array([[clip[key] for key in keys] for clip in clips if keys[0] in clip]).reshape(-1, 2)
        axes.scatter(
            points[:, 0], points[:, 1], s=14, alpha=0.6, marker=MARKERS[index // 10 % len(MARKERS)], label=_plain(name)
        )
    axes.set(xlabel="latent: cosine distance of matched slots x 100", ylabel="reconstruction: squared difference x 100")
    axes.set_title("Disagreement between the forward and the backward stream", fontsize=10)
    figure.legend(loc="outside right upper", fontsize=8)
    return _png(figure)
