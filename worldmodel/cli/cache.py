"""`worldmodel cache`: clips to backbone features or, with `--model`, on to slots."""

from argparse import Namespace

from worldmodel.cli import sources
from worldmodel.cli.output import write_result
from worldmodel.data.caching import cache_slots
from worldmodel.devices import choose_device
from worldmodel.folder import read_encoder
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.settings import load_settings


def run(arguments: Namespace) -> None:
    """Fill the cache in `--out`. The features from which slots are made go into a folder inside it."""
    settings = load_settings(arguments.overrides)
    device = choose_device(arguments.device)
    sources.check_choices(arguments)
    encoder = with_backbone(read_encoder(arguments.model)).to(device) if arguments.model else None

    config = (encoder.config if encoder else settings.perception).backbone
    backbone = sources.backbone_loader(arguments, config, device)
    folder = arguments.out / "features" if encoder else arguments.out
    store = sources.selection(arguments).features(settings.scenes, config, backbone, folder)
    if encoder:
        store = cache_slots(store, encoder, arguments.out)

    kind = store.meta["kind"]
    count = len(store.clips())
    write_result(arguments, settings, {"kind": kind, "clips": count})
    print(f"{kind} of {count} clips in {store.folder}")
