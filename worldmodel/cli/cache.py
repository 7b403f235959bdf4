"""`worldmodel cache`."""

from argparse import Namespace

from worldmodel.cli import sources
from worldmodel.cli.output import write_result
from worldmodel.cli.settings import load_settings
from worldmodel.data.caching import cache_slots
from worldmodel.devices import choose_device
from worldmodel.folder import read_perception


def run(arguments: Namespace) -> None:
    settings, device, out = load_settings(arguments.overrides), choose_device(arguments.device), arguments.out
    if arguments.model is None:
        store = sources.features(arguments, settings.scenes, settings.perception.backbone, out, device)
    else:
        perception = read_perception(arguments.model).to(device)
        features = sources.features(arguments, settings.scenes, perception.config.backbone, out / "features", device)
        store = cache_slots(features, perception, out)
    write_result(arguments, settings, {"kind": store.meta["kind"], "clips": len(store.clips())})
    print(f"{store.meta['kind']} of {len(store.clips())} clips in {store.folder}")
