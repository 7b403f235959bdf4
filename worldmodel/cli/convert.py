"""`worldmodel convert`."""

from argparse import Namespace

from worldmodel.errors import WorldModelError
from worldmodel.folder import Parts, write_parts
from worldmodel.folder.released import read_encoder, read_walkers, walkers_beside


def run(arguments: Namespace) -> None:
    if (arguments.out / "model.json").exists():
        raise WorldModelError(f"{arguments.out} already holds a model; convert into a new folder")
    perception = read_encoder(arguments.encoder, arguments.size)
    files = arguments.walker or walkers_beside(arguments.encoder)
    write_parts(
        arguments.out, Parts(perception, None, walker=read_walkers(files) if files else None), [arguments.command_line]
    )
    print(f"model: {arguments.out}, with {perception.config.slots - 1} slots and {len(files)} walkers")
    print(f"It can track now. To plan, first run: worldmodel train dynamics --out {arguments.out} --data DATA")
