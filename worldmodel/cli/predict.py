"""`worldmodel predict`."""

from argparse import Namespace

from worldmodel.cli import inputs, sources
from worldmodel.cli.output import write_recording, write_result
from worldmodel.control.goals import to_input
from worldmodel.data.readers.arrays import read_array
from worldmodel.errors import NoObjectError
from worldmodel.timing import step_rate
from worldmodel.viz.recording import record


def run(arguments: Namespace) -> None:
    """Forecast what follows a clip, and record it."""
    settings = inputs.input_settings(arguments)
    model = sources.load_model(arguments, settings)
    model.require_dynamics()
    actions = read_array(arguments.actions, "actions") if arguments.actions else None
    with inputs.input_clips(arguments, settings, 1) as clips:
        clip = next(clips)
        frames = inputs.last_steps(model, clip)

    seen = model.observe(frames)
    object_ids = (seen.is_object & seen.slots.visible)[-1].nonzero()[:, 0].cpu().numpy()
    if not len(object_ids):
        raise NoObjectError("no object found in the clip's last frame")
    fps = step_rate(clip.fps) if model.keeps_time else None
    future = model.rollout(seen, actions, arguments.horizon, fps, arguments.slow)
    future = inputs.in_clip_time(future, model, clip)

    video = write_recording(
        arguments,
        record(model.decoder, frames, seen, future, slow=arguments.slow),
        masks=future.masks,
        centres=future.centres,
        centres_input=to_input(future.centres, seen.input_size),
        times=future.times,
        object_ids=object_ids,
    )
    steps = len(future.masks) - 1
    write_result(arguments, settings, {"clip": clip.name, "objects": len(object_ids), "steps": steps})
    print(f"{clip.name}: {len(object_ids)} objects, {steps} steps, {future.times[-1]:.2f} s ahead\nvideo: {video}")
