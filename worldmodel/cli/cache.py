"""`worldmodel cache`."""

from argparse import Namespace

from worldmodel.cli import sources
from worldmodel.cli.output import write_result
from worldmodel.data.caching import cache_slots
from worldmodel.devices import choose_device
from worldmodel.folder import read_encoder
from worldmodel.perception.encoders.features import with_backbone
from worldmodel.settings import load_settings


def run(arguments: Namespace) -> None:
    settings, device, out = load_settings(arguments.overrides), choose_device(arguments.device), arguments.out
    sources.check_choices(arguments)
    perception = with_backbone(read_encoder(arguments.model)).to(device) if arguments.model else None
    config = (perception.config if perception else settings.perception).backbone
    backbone = sources.backbone_loader(arguments, config, device)
    store = sources.features(arguments, settings.scenes, config, backbone, out / "features" if perception else out)
    if perception:
        store = cache_slots(store, perception, out)
    write_result(arguments, settings, {"kind": store.meta["kind"], "clips": len(store.clips())})
    print(f"{store.meta['kind']} of {len(store.clips())} clips in {store.folder}")
