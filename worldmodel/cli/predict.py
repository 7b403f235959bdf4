"""`worldmodel predict`."""

from argparse import Namespace

from worldmodel.cli import sources
from worldmodel.cli.output import write_recording, write_result
from worldmodel.data.readers.arrays import read_array
from worldmodel.errors import NoObjectError
from worldmodel.settings import load_settings
from worldmodel.viz.recording import record


def run(arguments: Namespace) -> None:
    settings = load_settings(arguments.overrides)
    model = sources.load_model(arguments, settings)
    actions = read_array(arguments.actions, "actions") if arguments.actions else None
    ((name, read, fps),) = sources.contexts(arguments, model, 1)
    frames = read()
    seen = model.observe(frames)
    ids = (seen.is_object[-1] & seen.slots.visible[-1]).nonzero()[:, 0].cpu().numpy()
    if not len(ids):
        raise NoObjectError("no object found in the clip's last frame")
    future = model.rollout(seen, actions, arguments.horizon, fps, arguments.slow)
    pages = record(model.decoder, frames, seen, future, slow=arguments.slow)
    video = write_recording(
        arguments, pages, masks=future.masks, centres=future.centres, times=future.times, object_ids=ids
    )
    write_result(arguments, settings, {"clip": name, "objects": len(ids), "steps": len(future.masks) - 1})
    print(f"{name}: {len(ids)} objects, {len(future.masks) - 1} steps\nvideo: {video}")
