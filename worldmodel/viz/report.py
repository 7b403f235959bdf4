"""A run's `report.html`: its video, plots and figures in one file, which loads nothing else."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from worldmodel.evaluation.summary import Summary
from worldmodel.files import write_bytes

LARGEST_VIDEO = 100_000_000  # Bytes. A larger one would stall a browser, so the page refers to its file.
STYLE = """body{font:15px/1.5 system-ui,sans-serif;color:#1c2430;max-width:1060px;margin:2em auto;padding:0 1em}
video,img{max-width:100%;display:block;margin:1em 0}code{background:#eef1f5;padding:.2em .4em;overflow-wrap:anywhere}
table{border-collapse:collapse}td,th{padding:.15em 1em;border-bottom:1px solid #dde2e8;text-align:right}
tr>:first-child{text-align:left;padding-left:0}h2{font-size:1.1em;margin-top:1.6em}"""


class Report(NamedTuple):
    """What a report shows."""

    video: Path  # In the report's own folder.
    plots: Mapping[str, bytes]  # PNG, by what each shows.
    figures: Mapping[str, Summary]  # By the title of each table.


def _row(cells: Sequence[str], tag: str = "td") -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _table(title: str, summary: Summary) -> str:
    rows = [_row(["Score", "Mean", "95% interval", "Count"], "th")]
    for name, score in summary.items():
        interval = "{:.2f} to {:.2f}".format(*score["interval"]) if score["interval"] else ""
        rows.append(_row([name, f"{score['mean']:.2f}", interval, str(score["episodes"])]))
    return f"<h2>{escape(title)}</h2><table>{''.join(rows)}</table>"


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def _video_url(video: Path) -> str:
    if video.stat().st_size > LARGEST_VIDEO:
        return quote(video.name)
    return _data_url("video/mp4", video.read_bytes())


def write_report(path: Path, title: str, command: str, report: Report) -> None:
    """Write a report as one HTML file, headed by a title and the command line that made it."""
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f'<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><style>{STYLE}</style>',
        f"<h1>{escape(title)}</h1><p><code>{escape(command)}</code></p>",
        f'<video controls loop muted autoplay playsinline src="{_video_url(report.video)}"></video>',
    ]
    parts += [f'<img alt="{escape(name)}" src="{_data_url("image/png", png)}">' for name, png in report.plots.items()]
    parts += [_table(name, summary) for name, summary in report.figures.items()]
    write_bytes(path, ("\n".join(parts) + "</html>\n").encode(errors="replace"))
