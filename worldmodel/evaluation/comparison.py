"""The table and the plots of a sweep: a row for each variant, over its seeds."""

import csv
import json
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

import numpy as np

from worldmodel.viz import plots

DISCOVERY = ("ari", "fg_ari", "mbo", "miou")
TABLES = {  # The scores that are shown, by section.
    "discovery": DISCOVERY,
    "discovery_from_true_boxes": DISCOVERY,
    "streams": ("diversity", "variance", "reconstruction_error", "latent_disagreement", "reconstruction_disagreement"),
    "recognition": ("top_1", "top_3", "commonest_class", "box_iou", "matches"),
    "dynamics": (
        "oracle_fg_ari",
        "with_actions_fg_ari",
        "frozen_fg_ari",
        "oracle_mbo",
        "with_actions_mbo",
        "frozen_mbo",
    ),
}


def _cell(values: Sequence[float]) -> str:
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else ""
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"


class Comparison:
    """A sweep's runs, each as its `result.json` has it.

    Attributes:
        variants: The runs of each variant, by its name.
    """

    def __init__(self, runs: Sequence[Mapping[str, Any]]) -> None:
        self.runs = runs
        names = sorted({run["variant"] for run in runs})
        self.variants = {name: [run for run in runs if run["variant"] == name] for name in names}

    def _values(self, section: str, score: str) -> dict[str, list[float]]:
        """Each seed's mean over the clips, for the variants that have this score."""
        values: dict[str, list[float]] = {}
        for name, runs in self.variants.items():
            for run in runs:
                summary = run["scores"].get(section, {})
                if score in summary:
                    values.setdefault(name, []).append(summary[score]["mean"])
        return values

    def _rows(self, section: str) -> list[list[str]]:
        columns = [self._values(section, score) for score in TABLES[section]]
        return [
            [f"`{name}`", str(len(runs)), *(_cell(column.get(name, [])) for column in columns)]
            for name, runs in self.variants.items()
            if any(name in column for column in columns)
        ]

    def markdown(self) -> str:
        """Return a table for each section."""
        lines = ["Means and standard deviations over seeds."]
        for section, scores in TABLES.items():
            rows = self._rows(section)
            if rows:
                heading = [section, "seeds", *scores]
                rule = ["---"] * len(heading)
                lines.append("")
                lines += [f"| {' | '.join(row)} |" for row in (heading, rule, *rows)]
        return "\n".join(lines) + "\n"

    def _csv(self) -> str:
        text = StringIO()
        writer = csv.writer(text)
        writer.writerow(["run", "seed", "section", "score", "mean"])
        for run in self.runs:
            label = f"sweep {run['variant']}"  # A spreadsheet would take a bare `+key=value` for a formula.
            for section, summary in run["scores"].items():
                for score, estimate in summary.items():
                    writer.writerow([label, run["seed"], section, score, estimate["mean"]])
        return text.getvalue()

    def _discovery(self, score: str) -> dict[str, list[float]]:
        from_boxes = self._values("discovery_from_true_boxes", score)
        return self._values("discovery", score) | {f"{name} (true boxes)": own for name, own in from_boxes.items()}

    def files(self) -> dict[str, bytes]:
        """Return the contents of the sweep's tables and plots, by file name."""
        means = {
            section: {score: self._values(section, score) for score in scores} for section, scores in TABLES.items()
        }
        first_seeds = {name: runs[0]["per_clip"] for name, runs in self.variants.items()}
        files = {
            "table.md": self.markdown().encode(),
            "table.csv": self._csv().encode(),
            "result.json": json.dumps(means, indent=2).encode(),
            "disagreement.png": plots.disagreement(first_seeds),
        }
        if self._discovery("ari"):
            files["scores.png"] = plots.bars({score: self._discovery(score) for score in DISCOVERY})
        return files
