"""`worldmodel collect`."""

from argparse import Namespace

from tqdm import tqdm

from worldmodel.cli import sources
from worldmodel.cli.output import write_arrays, write_result
from worldmodel.cli.settings import load_settings
from worldmodel.files import claim


def run(arguments: Namespace) -> None:
    settings = load_settings(arguments.overrides)
    claim(arguments.out / "clips.json", {"masks": arguments.masks})
    scenes = sources.scenes(settings.scenes, arguments.seed, arguments.masks)
    for name, make in tqdm(scenes.items(), "collect", unit="clip"):
        if not (path := arguments.out / f"{name}.npz").exists():
            frames, masks = make()
            write_arrays(path, frames=frames, **({} if masks is None else {"masks": masks}))
    write_result(arguments, settings, {"clips": len(scenes)})
    print(f"{len(scenes)} clips in {arguments.out}")
