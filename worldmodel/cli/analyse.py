"""`worldmodel analyse`."""

from argparse import Namespace
from pathlib import Path

from PIL import Image

from worldmodel.cli import sources
from worldmodel.cli.output import leading, set_aside, write_result
from worldmodel.evaluation.analysis import Analysis, analyse
from worldmodel.evaluation.labelled import cache_labelled
from worldmodel.evaluation.summary import table
from worldmodel.files import atomic, write_bytes
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.settings import load_settings
from worldmodel.viz import plots

STREAMS = "streams.png"
DISAGREEMENT = "disagreement.png"


@leading
def write_pictures(folder: Path, name: str, analysis: Analysis) -> None:
    """Draw the two streams' masks, and plot their disagreement under this name."""
    set_aside(folder, STREAMS, DISAGREEMENT)
    with atomic(folder / STREAMS) as partial:
        Image.fromarray(analysis.picture).save(partial)
    write_bytes(folder / DISAGREEMENT, plots.disagreement({name: analysis.streams}))


def run(arguments: Namespace) -> None:
    """Analyse a model's encoder on clips with true masks."""
    settings = load_settings(arguments.overrides)
    model = sources.load_model(arguments, settings)
    encoder = with_backbone(model.encoder)
    features, truth = cache_labelled(
        sources.selection(arguments), arguments.scene, encoder.config.backbone, encoder.backbone, arguments.out / "work"
    )
    analysis = analyse(model, features, truth)

    write_pictures(arguments.out, arguments.model or "default", analysis)
    write_result(arguments, settings, {"scores": analysis.sections, "per_clip": analysis.streams})
    for section, summary in analysis.sections.items():
        print(f"{section}\n{table(summary)}")
    print("pictures:", arguments.out / STREAMS, arguments.out / DISAGREEMENT)
