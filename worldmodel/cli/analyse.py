"""`worldmodel analyse`."""

from argparse import Namespace
from pathlib import Path

from PIL import Image

from worldmodel.cli import sources
from worldmodel.cli.labelled import labelled
from worldmodel.cli.output import leading, set_aside, write_result
from worldmodel.evaluation.analysis import Analysis, analyse
from worldmodel.evaluation.summary import table
from worldmodel.files import atomic, write_bytes
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.settings import load_settings
from worldmodel.viz import plots

FILES = ("streams.png", "disagreement.png")


@leading
def write_pictures(folder: Path, name: str, analysis: Analysis) -> None:
    set_aside(folder, *FILES)
    with atomic(folder / FILES[0]) as partial:
        Image.fromarray(analysis.picture).save(partial)
    write_bytes(folder / FILES[1], plots.disagreement({name: analysis.streams}))


def run(arguments: Namespace) -> None:
    settings = load_settings(arguments.overrides)
    model = sources.load_model(arguments, settings)
    encoder = with_backbone(model.encoder)
    analysis = analyse(model, *labelled(arguments, encoder.config.backbone, encoder.backbone))
    write_pictures(arguments.out, arguments.model or "default", analysis)
    write_result(arguments, settings, {"scores": analysis.sections, "per_clip": analysis.streams})
    for section, summary in analysis.sections.items():
        print(f"{section}\n{table(summary)}")
    print("pictures:", *(arguments.out / name for name in FILES))
