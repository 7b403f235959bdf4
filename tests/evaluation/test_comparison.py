import csv
import json

from worldmodel.evaluation.comparison import Comparison


def test_the_table_holds_means_and_deviations_over_seeds():
    runs = [
        {"variant": "+a=1", "seed": seed, "scores": {"discovery": {"ari": {"mean": value}}}, "per_clip": []}
        for seed, value in enumerate([1, 2, 6])
    ]
    files = Comparison(runs).files()
    assert "| `+a=1` | 3 | 3.0 ± 2.6 |" in files["table.md"].decode()
    assert json.loads(files["result.json"])["discovery"]["ari"] == {"+a=1": [1, 2, 6]}
    assert [row[0] for row in csv.reader(files["table.csv"].decode().splitlines())][1:] == ["sweep +a=1"] * 3
