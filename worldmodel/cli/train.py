"""`worldmodel train`. The output folder is the model; its `work` folder holds the caches and checkpoints."""

import time
from argparse import Namespace

from worldmodel.cli.output import write_result
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.settings import load_settings, with_preset
from worldmodel.training.api import check_fine_tuning, train
from worldmodel.training.destination import WORK
from worldmodel.training.loop import Terms
from worldmodel.training.trial import Trial


def run(arguments: Namespace) -> None:
    """Call `worldmodel.train`, and record the run's settings and last losses beside the model."""
    if arguments.start:
        check_fine_tuning(arguments.typed)  # Not the config file, which lists every setting.
        settings = load_settings(with_preset("finetune", arguments.overrides))
    else:
        settings = load_settings(arguments.overrides, has_env=bool(arguments.env))

    began = time.perf_counter()
    losses = Terms()
    trials: list[Trial] = []
    model = train(
        arguments.stage,
        out=arguments.out,
        data=arguments.data,
        env=arguments.env,
        model=arguments.model,
        start=arguments.start,
        settings=settings,
        seed=arguments.seed,
        device=arguments.device,
        backbone=arguments.backbone,
        camera=arguments.camera,
        split=arguments.split,
        clip=arguments.clip,
        fps=arguments.fps,
        episodes=arguments.episodes,
        command=arguments.command_line,
        on_losses=losses.update,
        on_trial=trials.append,
    )
    if model.encoder is not None and isinstance(model.encoder.config, PerceptionConfig):
        settings.perception = model.encoder.config
    result = {"seconds": time.perf_counter() - began, "losses": losses}
    write_result(arguments, settings, result | ({"trial": trials[0]._asdict()} if trials else {}))
    print(f"model: {arguments.out}\ncurves: tensorboard --logdir {arguments.out / WORK}")
