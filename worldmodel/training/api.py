"""`worldmodel.train`: the entry point of training, which the command line calls too."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any

import gymnasium
import torch

from worldmodel import ranks
from worldmodel.agent import Agent
from worldmodel.data.caching import write_slots
from worldmodel.data.episodes import Log, read_log
from worldmodel.data.selection import Selection
from worldmodel.devices import choose_device
from worldmodel.environment import World
from worldmodel.environment.opening import open_world
from worldmodel.errors import WorldModelError, check_choice
from worldmodel.files import occupied
from worldmodel.folder import Parts, locate, read_description, read_parts
from worldmodel.model import WorldModel
from worldmodel.perception.encoders.base import ENCODERS, SlotEncoder
from worldmodel.settings import Settings, load_settings, refuse_sizes, with_preset
from worldmodel.slots import Slots
from worldmodel.training.agent import train_agent, train_agent_walker
from worldmodel.training.destination import Destination
from worldmodel.training.experience import Experience, LoggedPlay, OwnPlay
from worldmodel.training.loop import Terms
from worldmodel.training.run import Run
from worldmodel.training.trial import Trial, run_trial
from worldmodel.training.video import VideoTraining

STAGES = ("encoder", "walker", "dynamics", "all")
Env = str | gymnasium.Env[Any, Any]


def train(
    stage: str = "all",
    *,
    out: str | Path,
    data: str | Path | Slots | Iterable[Slots] | None = None,
    env: Env | None = None,
    model: str | Path | None = None,
    start: str | Path | None = None,
    encoder: SlotEncoder | None = None,
    settings: Settings | Sequence[str] = (),
    seed: int = 0,
    device: str = "auto",
    backbone: str | Path | None = None,
    camera: str | None = None,
    split: str | None = None,
    clip: str | None = None,
    fps: float | None = None,
    episodes: int | None = None,
    command: str | None = None,
    on_losses: Callable[[Terms], object] | None = None,
    on_trial: Callable[[Trial], object] | None = None,
) -> WorldModel:
    """Train a model into a folder, or resume there. No trained part that the folder holds is ever replaced.

    An environment, or a log with actions, gives an agent. Anything else gives a video model.

    Args:
        stage: "encoder", "walker", "dynamics" or "all".
        out: The model's folder. Its caches and checkpoints go into `work` there.
        data: The path of clips, a cache or a log. Or slots, for the dynamics alone: those of each clip (T, K), or a
            batch (B, T, K). By default, scenes are generated.
        env: A Gymnasium environment to play in, or its id. One that you give is left open.
        model: A folder or a bundled name. Its encoder is used, and the parts that are not trained are copied.
        start: A video model to fine-tune, part by part. This is the command's `--from`.
        encoder: A trained encoder of a registered class, which is used as it is. If `data` is slots, they are taken
            to be this encoder's.
        settings: Overrides as the command takes them, such as `["preset=tiny", "training.dynamics.steps=500"]`, or
            a whole `worldmodel.settings.Settings`.
        seed: Of the weights, the batches, the generated scenes and the play.
        device: "auto" is CUDA where there is one.
        backbone: A local copy of the backbone, to use in place of the hub's.
        camera: Which image of an environment or a log to use.
        split: The split of a dataset; its training split by default.
        clip: Take only the clips of this name, in which * stands for anything.
        fps: Take the frames of the clips, or of the slots, as evenly spaced at this rate. By default, clips have
            their own times, and slots come at 12 a second.
        episodes: Take only this many clips.
        command: How the model's description records this run.
        on_losses: Is called with the last value of each loss, once training has ended.
        on_trial: Is called with the result of an agent's closing trial, if it was trained in an environment.

    Returns:
        The model as `WorldModel.load(out)` gives it, which for an agent is an `Agent`.
    """
    check_choice("the stage", stage, STAGES)
    _check_sources(stage, data, env, model, start, encoder)
    chosen = _settings(settings, has_env=isinstance(env, str), fine_tunes=start is not None)
    path = Path(data).expanduser() if isinstance(data, str | Path) else None
    selection = Selection(path, split, clip, fps, episodes, seed)
    own_slots = None if data is None or isinstance(data, str | Path) else data
    out = Path(out).expanduser()
    chosen_device = choose_device(device)

    with _exclusively(out, chosen_device):
        source = None if model is None else locate(model)
        lender = source if start is None else locate(start)
        earlier_commands = [] if lender is None else read_description(lender)["commands"]
        command = command or f"worldmodel.train({stage!r}, seed={seed}, settings={_summary(settings)})"
        destination = Destination(out, [*earlier_commands, command], source)
        base = _base(stage, destination, source, encoder, backbone)
        run = Run(chosen.training, destination.work, seed, chosen_device)

        # The single stages of a video model take a log's frames as plain clips.
        may_be_log = start is None and (stage == "all" or base.adapter is not None) and not selection.cache_kind
        log = read_log(path, camera) if path and may_be_log else None
        _check_selection(selection, is_log=log is not None, is_slots=own_slots is not None)

        if env is not None or log is not None:
            _check_agent(stage, destination, base)
            with _experience(env, log, chosen, camera, seed) as experience:
                losses = _train_agent(stage, experience, destination, base, chosen, run)
                if stage == "all" and isinstance(experience, OwnPlay) and chosen.agent.trial and ranks.index() == 0:
                    agent = Agent.load(out, config=chosen.control, permanence=chosen.permanence)
                    trial = run_trial(agent, experience.world, chosen.agent.trial)
                    print(trial.report())
                    if on_trial is not None:
                        on_trial(trial)
        else:
            if chosen.agent.encoder == "color":
                raise WorldModelError("encoder=color is for agents; give --env, or a log with actions as --data")
            _check_video_model(destination, base, has_foreign_slots=own_slots is not None and encoder is None)
            video = VideoTraining(stage, destination, base, _start(start), chosen, run, backbone)
            if own_slots is None:
                losses = video.on_data(selection, trusts_slots=encoder is not None)
            else:
                losses = video.on_slots(lambda: write_slots(own_slots, run.work / "slots", fps))
        trained = WorldModel.load(out, device, backbone, chosen.permanence)

    if on_losses is not None:
        on_losses(losses)
    return trained


def check_fine_tuning(overrides: Sequence[str]) -> None:
    """Refuse overrides of the architecture, which fine-tuning keeps. The cycle objective may change."""
    refuse_sizes([word for word in overrides if not word.startswith("cycle=")])


def _settings(settings: Settings | Sequence[str], has_env: bool, fine_tunes: bool) -> Settings:
    """Return the settings of a run. Fine-tuning has its own preset, and an environment takes the keys that we lack."""
    if isinstance(settings, Settings):
        return settings
    overrides = [] if isinstance(settings, str) else list(settings)
    if isinstance(settings, str) or not all(isinstance(word, str) and "=" in word for word in overrides):
        raise WorldModelError(f"settings must be `Settings`, or a list such as ['preset=tiny'], not {settings!r}")
    if not fine_tunes:
        return load_settings(overrides, has_env)
    check_fine_tuning(overrides)
    return load_settings(with_preset("finetune", overrides))


def _summary(settings: Settings | Sequence[str]) -> str:
    return "Settings(...)" if isinstance(settings, Settings) else repr(list(settings))


@contextmanager
def _exclusively(out: Path, device: torch.device) -> Iterator[None]:
    """Join any other ranks, and keep other runs out of the folder."""
    with ranks.joined(device), occupied(out) if ranks.index() == 0 else nullcontext():
        ranks.wait()
        yield
        ranks.wait()


def _check_sources(stage: str, data: object, env: object, model: object, start: object, encoder: object) -> None:
    """Refuse arguments that contradict each other."""
    is_path = isinstance(data, str | Path)
    if data is not None and env is not None:
        raise WorldModelError("train on data or in an environment, not both")
    if encoder is not None and (model is not None or start is not None):
        raise WorldModelError("give an encoder, or a model that has one, not both")
    if start is not None and (stage != "all" or model is not None or not is_path):
        raise WorldModelError("--from fine-tunes a whole video model: give it `train all` and --data, without --model")
    if stage == "encoder" and (model is not None or encoder is not None):
        raise WorldModelError("`train encoder` starts from nothing; --model names the encoder for the later stages")
    if data is not None and not is_path and stage not in ("dynamics", "all"):
        raise WorldModelError(f"slots can train only the dynamics, not the {stage}")


def _check_selection(selection: Selection, is_log: bool, is_slots: bool) -> None:
    """The choices among clips would otherwise be passed over in silence."""
    names = ["clip", "split", "episodes"] if is_slots else ["clip", "fps", "split", "episodes"]
    given = [name for name in names if getattr(selection, name) is not None]
    if given and is_log:
        raise WorldModelError(
            "episodes with actions are used whole; --clip, --split, --fps and --episodes are for clips"
        )
    if given and (selection.data is None or selection.cache_kind):
        raise WorldModelError(f"--{given[0]} applies to clips, not to generated scenes, caches or environments")


def _base(
    stage: str, out: Destination, source: Path | None, encoder: SlotEncoder | None, backbone: str | Path | None
) -> Parts:
    """The parts that a run builds on: the given encoder, the given model or, for a later stage, the folder's own."""
    if encoder is not None:
        if not isinstance(encoder, SlotEncoder):
            raise WorldModelError(f"the encoder must be a `SlotEncoder`, not {type(encoder).__name__}")
        ENCODERS.name_of(encoder)  # One that cannot be saved is refused before the training, not after it.
        base = Parts(deepcopy(encoder).eval())
    elif source is not None:
        base = read_parts(source)
        if base.encoder is None:
            raise WorldModelError(f"the model at {source} has no encoder")
    else:
        base = out.parts if stage in ("walker", "dynamics") else Parts()
    if base.encoder is not None and backbone is not None:
        base.encoder.backbone_folder = backbone
    return base


def _start(start: str | Path | None) -> Parts:
    """The parts to fine-tune."""
    if start is None:
        return Parts()
    parts = read_parts(locate(start))
    if parts.encoder is None:
        raise WorldModelError(f"the model at {start} has no encoder")
    if parts.adapter is not None:
        raise WorldModelError(f"--from fine-tunes a video model, and {start} is an agent")
    return parts


def _check_video_model(out: Destination, base: Parts, has_foreign_slots: bool) -> None:
    if out.parts.adapter is not None or base.adapter is not None:
        subject = f"{out.folder} already holds a model that" if out.parts.adapter else "--model"
        raise WorldModelError(
            f"{subject} is an agent, whose parts learn from actions; "
            "use `train all` or `train walker`, with --env or a log as --data"
        )
    if has_foreign_slots and (base.encoder is not None or out.parts.encoder is not None):
        raise WorldModelError("slots do not say which encoder made them; pass it as `encoder`, or use a new folder")


def _check_agent(stage: str, out: Destination, base: Parts) -> None:
    if stage != "all" and (stage != "walker" or base.adapter is None):
        raise WorldModelError("to train an agent, use `train all`; `train walker` needs a trained one")
    if out.parts != Parts() and out.parts.adapter is None:
        raise WorldModelError(f"{out.folder} already holds a model that is not an agent; train into a new folder")
    if stage == "all":
        out.prepare(["dynamics", "walker"], Parts(base.encoder))
    else:
        out.prepare(["walker"], base)


@contextmanager
def _experience(
    env: Env | None, log: Log | None, settings: Settings, camera: str | None, seed: int
) -> Iterator[Experience]:
    if log is not None:
        yield LoggedPlay(log)
    elif isinstance(env, str):
        with open_world(env, settings.env, camera) as world:
            yield OwnPlay(world, settings.agent.play, seed)
    elif not isinstance(env, gymnasium.Env):
        raise WorldModelError(f"env must be a Gymnasium environment or its id, not {type(env).__name__}")
    elif settings.env:
        raise WorldModelError(f"env.{next(iter(settings.env))} is an argument for an id, not for a made environment")
    else:
        yield OwnPlay(World(env, camera), settings.agent.play, seed)


def _train_agent(
    stage: str, experience: Experience, out: Destination, base: Parts, settings: Settings, run: Run
) -> Terms:
    """Train an agent, or only its walker. An encoder that gives a walker nothing to read gets none."""
    trained = Parts()
    losses = Terms()
    if stage == "all":
        trained, losses = train_agent(experience, settings.agent, run.work, run.seed, run.device, base.encoder)
        base = trained

    assert base.encoder is not None
    if base.encoder.walker_width:
        walker, walker_losses = train_agent_walker(experience, base, settings.agent, run.work, run.seed, run.device)
        trained = trained._replace(walker=walker)
        losses = losses | walker_losses
    elif stage == "walker":
        raise WorldModelError("this agent's encoder gives a walker nothing to read")
    out.add(trained, base)
    return losses
