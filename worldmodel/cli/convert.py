"""`worldmodel convert`."""

from argparse import Namespace

from worldmodel.errors import WorldModelError
from worldmodel.folder import Parts, write_parts
from worldmodel.folder.released import anchor_distance_of, read_encoder, read_walkers, walkers_beside
from worldmodel.training.destination import check_no_stray_weights


def run(arguments: Namespace) -> None:
    """Write a released iSEE encoder, with its walkers if it has any, as a new model folder."""
    if (arguments.out / "model.json").exists():
        raise WorldModelError(f"{arguments.out} already holds a model; convert into a new folder")
    check_no_stray_weights(arguments.out)
    encoder = read_encoder(arguments.encoder, arguments.size)
    files = arguments.walker or walkers_beside(arguments.encoder)
    walker = None
    if files:
        distance = arguments.anchor_distance
        walker = read_walkers(files, anchor_distance_of([arguments.encoder, *files]) if distance is None else distance)
    write_parts(arguments.out, Parts(encoder, None, walker=walker), [arguments.command_line])
    print(f"model: {arguments.out}, with {encoder.config.slots - 1} slots and {len(files)} walkers")
    print(f"It can track now. To plan, first run: worldmodel train dynamics --out {arguments.out} --data DATA")
