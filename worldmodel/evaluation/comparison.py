"""The table and the plots of a sweep: a row for each variant, over its seeds."""

import csv
import json
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

import numpy as np

from worldmodel.viz import plots

TABLES = {
    "discovery": ("ari", "fg_ari", "mbo", "miou"),
    "discovery_from_true_boxes": ("ari", "fg_ari", "mbo", "miou"),
    "streams": ("diversity", "variance", "reconstruction_error", "latent_disagreement", "reconstruction_disagreement"),
    "recognition": ("top_1", "top_3", "commonest_class", "box_iou", "matches"),
    "dynamics": tuple(
        f"{name}_{score}" for score in ("fg_ari", "mbo") for name in ("oracle", "with_actions", "frozen")
    ),
}


def _cell(values: Sequence[float]) -> str:
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else ""
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"


class Comparison:
    def __init__(self, runs: Sequence[Mapping[str, Any]]) -> None:
        self.runs = runs
        self.variants = {
            name: [r for r in runs if r["variant"] == name] for name in sorted({r["variant"] for r in runs})
        }

    def _values(self, section: str, score: str) -> dict[str, list[float]]:
        """By variant, each seed's mean over the clips."""
        found = {
            name: [run["scores"][section][score]["mean"] for run in runs if score in run["scores"].get(section, {})]
            for name, runs in self.variants.items()
        }
        return {name: values for name, values in found.items() if values}

    def markdown(self) -> str:
        lines = ["Means and standard deviations over seeds."]
        for section, scores in TABLES.items():
            columns = [self._values(section, score) for score in scores]
            rows = [
                [f"`{name}`", str(len(runs)), *(_cell(column.get(name, [])) for column in columns)]
                for name, runs in self.variants.items()
                if any(name in column for column in columns)
            ]
            if rows:
                head = [[section, "seeds", *scores], ["---"] * (2 + len(scores))]
                lines += ["", *(f"| {' | '.join(row)} |" for row in head + rows)]
        return "\n".join(lines) + "\n"

    def _csv(self) -> str:
        """Each variant is put after a word, so that a spreadsheet takes no `+key=value` for a formula."""
        writer = csv.writer(text := StringIO())
        writer.writerow(["run", "seed", "section", "score", "mean"])
        for run in self.runs:
            for section, summary in run["scores"].items():
                writer.writerows(
                    [f"sweep {run['variant']}", run["seed"], section, k, v["mean"]] for k, v in summary.items()
                )
        return text.getvalue()

    def files(self) -> dict[str, bytes]:
        discovery = {
            score: self._values("discovery", score)
            | {
                f"{name} (true boxes)": values
                for name, values in self._values("discovery_from_true_boxes", score).items()
            }
            for score in TABLES["discovery"]
        }
        means = {
            section: {score: self._values(section, score) for score in scores} for section, scores in TABLES.items()
        }
        return {
            "table.md": self.markdown().encode(),
            "table.csv": self._csv().encode(),
            "result.json": json.dumps(means, indent=2).encode(),
            "disagreement.png": plots.disagreement({name: runs[0]["per_clip"] for name, runs in self.variants.items()}),
        } | ({"scores.png": plots.bars(discovery)} if discovery["ari"] else {})
