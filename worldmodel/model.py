"""`WorldModel`: an encoder and a dynamics model that track, forecast and plan."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from worldmodel import inputs
from worldmodel.control.costs import ArrangementCost, Cost
from worldmodel.control.crowding import make_room
from worldmodel.control.goal_files import read_goal
from worldmodel.control.goals import Goal
from worldmodel.control.matching import Targets, match_goal, objects_in_goal
from worldmodel.control.measures import mask_centres
from worldmodel.control.open_loop import OpenLoopPlanner, PlanConfig
from worldmodel.control.paths import LONGEST_HORIZON, PATHS
from worldmodel.devices import choose_device
from worldmodel.dynamics import Dynamics
from worldmodel.dynamics.resampling import resample
from worldmodel.dynamics.rollout import Imagination
from worldmodel.errors import NoObjectError, WorldModelError
from worldmodel.folder import Parts, check_vacant, locate, read_description, read_parts, write_parts
from worldmodel.frames import MASK_SIZE, MODEL_FPS, check_frames, check_rate
from worldmodel.modes import evaluated, evaluated_items
from worldmodel.perception.decoder import Decoder, ShapeDecoder
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.walker import Walker
from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.planners import Planner
from worldmodel.results import Future, Plan, Tracks
from worldmodel.slots import Slots, from_pixels, object_slots, stack_padded
from worldmodel.streaming import stream_tracks
from worldmodel.timing import Steps

CONTEXT = 48  # Plans and forecasts read this many frames from the end of a clip.

Clip = np.ndarray | Observation | Slots  # Frames (T, H, W, 3), what `observe` made of them, or any slots (T, K).


class WorldModel(nn.Module):
    """An object-centric world model.

    `encode`, `imagine` and `decode` work on batches of tensors, with gradients. `track`, `rollout` and `plan` work on
    one clip of uint8 RGB frames (T, H, W, 3), always in evaluation mode, and return arrays.

    Args:
        encoder: Any slot encoder. Without one, the model starts from slots that you give it.
        dynamics: Any dynamics model. Without one, the model can only track.
        walker: Follows hidden objects. Without one, they stay where they were last seen.
        permanence: The settings of TEN and the walker.

    Attributes:
        commands: The command lines that trained it.
        keeps_time: Whether one step of the dynamics is 1/12 s. An agent's is one step of its environment.
    """

    keeps_time = True

    def __init__(
        self,
        encoder: SlotEncoder | None = None,
        dynamics: Dynamics | None = None,
        walker: Walker | None = None,
        permanence: PermanenceConfig | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.dynamics = dynamics
        self.walker = walker
        self.permanence = permanence or PermanenceConfig()
        self.commands: list[str] = []

    # Model folders.

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        device: str = "auto",
        backbone: str | Path | None = None,
        permanence: PermanenceConfig | None = None,
    ) -> "WorldModel":
        """Load a model, in evaluation mode. An agent's folder gives an `Agent`.

        Args:
            model: A folder, or else the name of a bundled model. By default, the bundled `default`.
            device: "auto" is CUDA where there is one, except for agents, which act on the CPU.
            backbone: A local copy of the backbone, to use in place of the hub's.
            permanence: The settings of TEN and the walker.
        """
        from worldmodel.agent import Agent  # Here, since it extends this class.

        folder = locate(model)
        parts = read_parts(folder)
        loaded: WorldModel
        if parts.adapter is None:
            loaded = WorldModel(parts.encoder, parts.dynamics, parts.walker, permanence)
        else:
            loaded = Agent.from_parts(parts, permanence)
            device = "cpu" if device == "auto" else device
        if parts.encoder is not None:
            parts.encoder.backbone_folder = backbone
        loaded.commands = read_description(folder)["commands"]
        return loaded.to(choose_device(device)).eval()

    def parts(self) -> Parts:
        """Return what a model folder holds of this model."""
        return Parts(self.encoder, self.dynamics, self.walker)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a model folder, which `load` and every command read. One that holds a model needs `overwrite`."""
        if not overwrite:
            check_vacant(Path(folder))
        write_parts(Path(folder), self.parts(), self.commands)

    # Its parts.

    def require_encoder(self) -> SlotEncoder:
        """Return the encoder, or say what to do without one."""
        if self.encoder is None:
            raise WorldModelError("this model has no encoder, so it needs slots; see `worldmodel train encoder`")
        return self.encoder

    def require_dynamics(self) -> Dynamics:
        """Return the dynamics model, or say what to do without one."""
        if self.dynamics is None:
            raise WorldModelError("this model has no dynamics, so it can only track; see `worldmodel train dynamics`")
        return self.dynamics

    @property
    def decoder(self) -> Decoder:
        """The encoder's own, or else one that draws each slot from its pose."""
        return ShapeDecoder() if self.encoder is None else self.encoder.decoder

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.require_encoder().device if self.dynamics is None else self.dynamics.speed_limit.device

    @property
    def can_plan(self) -> bool:
        """Whether slots have positions, and the dynamics take actions that a planner can choose."""
        has_positions = self.encoder is None or self.encoder.has_positions
        return self.dynamics is not None and self.dynamics.action in PATHS and has_positions

    def tracker(self, batch: int = 1, boxes: Tensor | None = None) -> Tracker:
        """Return a tracker for a batch of clips, which takes their frames in any number of pieces."""
        return Tracker(self.require_encoder(), self.walker, self.permanence, batch, boxes)

    # Batches of tensors, with gradients.

    def encode(self, frames: Tensor | np.ndarray) -> Slots:
        """Find the slots (B, T, K) of RGB frames (B, T, H, W, 3), which are uint8 or floats from 0 to 1."""
        clips = inputs.as_clips(frames)
        return self.tracker(len(clips)).observe(clips).slots

    def imagine(self, history: Slots, actions: Tensor | None = None, horizon: int = 10, dt: float = 1) -> Slots:
        """Imagine what follows a history.

        Args:
            history: (B, T, K), from `encode`.
            actions: (N, H, K, A), where N is B unless B is 1. NaN leaves a slot's motion to the model.
            horizon: The number of steps, if there are no actions.
            dt: The time between frames, in steps of 1/12 s. Only continuous dynamics take other values than 1.

        Returns:
            The slots (N, H, K) after each step.
        """
        return self.imagine_actions(history, actions, horizon, dt)

    def imagine_actions(
        self, history: Slots, actions: Tensor | None, horizon: int = 10, dt: float = 1, substeps: int = 1
    ) -> Slots:
        """As `WorldModel.imagine`, also for an agent. Continuous dynamics give `substeps` slots for each action."""
        dynamics = self.require_dynamics()
        history = inputs.like_weights(history, dynamics.speed_limit)
        inputs.check_history(history, dynamics)
        if not dynamics.continuous and (dt != 1 or substeps != 1):
            raise WorldModelError(
                "another step length, or slow motion, needs continuous dynamics, as in the model `ode`"
            )
        batch, _, count = history.shape
        actions = None if actions is None else inputs.as_actions(actions, history)
        steps = horizon if actions is None or actions.ndim < 2 else actions.shape[1]
        if not (steps >= 1 and substeps >= 1 and dt > 0 and steps * max(substeps, dt) <= LONGEST_HORIZON):
            raise WorldModelError(f"a rollout takes 1 to {LONGEST_HORIZON} steps, those of slow motion included")
        if actions is None:
            actions = history.pose.new_full((batch, horizon, count, dynamics.action_width), math.nan)
        actions = inputs.for_added_slots(actions, count)
        inputs.check_actions(actions, history, dynamics)

        driven = ~actions.isnan().any(-1).all(1)
        if batch == 1 and (driven == driven[0]).all():
            driven = driven[:1]
        history = history.expand_batch(len(driven))  # Candidates that drive other slots read the history differently.
        return Imagination(dynamics, history, driven=driven, dt=dt)(actions, substeps)

    def decode(self, slots: Slots, size: int = MASK_SIZE) -> Tensor:
        """Draw slots (..., K) as soft masks (..., K, size, size), which sum to 1 over the slots."""
        inputs.check_slots(slots)
        return self.decoder.silhouettes(slots, size).softmax(-3)

    # One clip at a time.

    @evaluated
    def observe(self, clip: Clip) -> Observation:
        """Encode a clip's last 48 frames. `plan` and `rollout` take the result in place of the frames."""
        if isinstance(clip, Observation):
            return clip
        if isinstance(clip, Slots):
            slots = inputs.like_weights(inputs.one_clip(clip)[-CONTEXT:], self.require_dynamics().speed_limit)
            is_object = (slots.visible | slots.held) & object_slots(slots.shape[-1], self.device)
            masks = torch.stack([self.decoder.masks(slots[index]).byte() for index in range(len(slots))])
            evidence = torch.ones_like(slots.centres)
            return Observation(slots, masks, is_object, slots.centres, evidence, torch.zeros_like(is_object).long())

        frames = check_frames(np.asanyarray(clip))[-CONTEXT:]
        seen = self.tracker().observe(inputs.as_clips(frames[None]))[0]
        if isinstance(frames, Steps):
            return replace(seen, times=frames.times, input_size=frames.input_size or seen.input_size)
        return seen

    def stream(self, frames: Iterable[np.ndarray], fps: float | None = None) -> Iterator[tuple[np.ndarray, Tracks]]:
        """Yield each frame (H, W, 3) of a video of any length, with its row of the tracks.

        A clip's frames bring their own times. Plain arrays are taken to come at `fps`, or else at 12 a second.
        """
        fps = None if fps is None else check_rate(fps)
        return evaluated_items(self, stream_tracks(self.tracker(), frames, fps, every_frame=not self.keeps_time))

    def track(self, frames: np.ndarray, fps: float | None = None) -> Tracks:
        """Find the objects of a clip, and follow them through occlusions. `fps` is as in `stream`."""
        rows = [tracks for _, tracks in self.stream(inputs.timed_frames(frames), fps)]
        return Tracks(*map(stack_padded, zip(*rows, strict=True)))

    def _at_even_times(self, seen: Observation, fps: float | None, step_seconds: float) -> Slots:
        """A clip's slots, one step of the dynamics apart. Frames that came with no times are at `fps`."""
        times = seen.times if seen.times is not None or fps is None else np.arange(len(seen)) / fps
        return resample(seen.slots, times, step_seconds) if self.keeps_time and times is not None else seen.slots

    @evaluated
    def rollout(
        self, clip: Clip, actions: np.ndarray | None = None, horizon: int = 10, fps: float | None = None, slow: int = 1
    ) -> Future:
        """Imagine what follows a clip, and decode it.

        Args:
            clip: Frames, an observation or slots.
            actions: (H, K, A), one for each step. NaN leaves a slot's motion to the model.
            horizon: The number of steps, if there are no actions.
            fps: The rate of frames that bring no times; 12 by default. A step lasts one frame at this rate if the
                dynamics are continuous, and otherwise 1/12 s.
            slow: Continuous dynamics give this many slots for each step.
        """
        fps = None if fps is None else check_rate(fps)
        step_rate = fps if fps and self.require_dynamics().continuous else MODEL_FPS
        history = self._at_even_times(self.observe(clip), fps, 1 / step_rate)
        given = None if actions is None else inputs.as_actions(actions, history)[None]

        future = self.imagine_actions(history[None], given, horizon, MODEL_FPS / step_rate, slow)[0]
        trajectory = Slots.cat([history[-1:], future])
        return _future(trajectory, self.decoder.masks(trajectory), 1 / (step_rate * slow))

    @evaluated
    def plan(
        self,
        clip: Clip,
        goal: object = "star",
        planner: str | Planner = "gradient",
        seed: int = 0,
        config: PlanConfig | None = None,
        cost: Cost | None = None,
    ) -> Plan:
        """Arrange the objects of a clip's last frame, in imagination.

        Args:
            clip: Frames, an observation or slots.
            goal: A shape's name, points, an image, a file of one of those, or a function that gives a `Layout`.
            planner: A name, or any object with `solve`.
            seed: Of the planner's random numbers.
            config: The settings of the search.
            cost: Ranks the candidates, in place of the distance from the goal plus overlap.
        """
        config = config or PlanConfig()
        goal = read_goal(goal)
        solver = config.planner(planner)
        dynamics = self.require_dynamics()
        if not self.can_plan:
            raise WorldModelError("a plan needs an encoder with a position stream, and position changes as actions")
        seen = self.observe(clip)
        history = self._at_even_times(seen, None, 1 / MODEL_FPS)
        inputs.check_history(history[None], dynamics)
        targets = self._targets(seen, goal)

        began = time.perf_counter()
        if targets.poses is None and self.decoder.independent:
            targets = make_room(self.decoder, history[-1], targets)
        cost = cost or self._plan_cost()
        search = OpenLoopPlanner(dynamics, self.decoder, cost, history, seen.is_object[-1], targets, config)
        best = search.solve(solver, torch.Generator().manual_seed(seed))
        seconds = time.perf_counter() - began

        return Plan(
            actions=best.actions.cpu().numpy(),
            object_ids=targets.ids.cpu().numpy(),
            targets=targets.points.cpu().numpy(),
            outline=targets.outline,
            future=_future(best.slots, best.masks, 1 / MODEL_FPS),
            outcome=best.outcome,
            straight_line=search.baseline().outcome,
            seconds=seconds,
            input_size=seen.input_size,
        )

    def _plan_cost(self) -> Cost:
        return ArrangementCost()

    def _tool(self, slots: Slots) -> Tensor:
        """The slots (K,) that a plan does not arrange, since they serve to move the others."""
        return torch.zeros_like(slots.visible)

    def _decoded_objects(self, seen: Observation, where: str) -> tuple[Slots, Tensor]:
        """The objects (M,) that show on one frame, at their decoded masks' centres, and their numbers."""
        slots = seen.slots
        ids = (seen.is_object & slots.visible & ~self._tool(slots)).nonzero()[:, 0]
        centres, areas = mask_centres(self.decoder.masks(slots), ids)
        if not areas.any():
            raise NoObjectError(f"no object found in {where}")
        objects = slots[ids].with_centres(from_pixels(centres, MASK_SIZE, MASK_SIZE))[areas > 0]
        return objects if self.encoder is None else self.encoder.describe(objects), ids[areas > 0]

    def _look(self, seen: Observation, image: np.ndarray) -> Slots:
        """The objects of a goal image, which must show the scene that has been `seen`."""
        shown = objects_in_goal(self.tracker(), seen, image)
        return self._decoded_objects(shown, "the goal image")[0]

    def _targets(self, seen: Observation, goal: Goal) -> Targets:
        objects, ids = self._decoded_objects(seen[-1], "the clip's last frame")
        return match_goal(goal, objects, ids, seen.input_size, partial(self._look, seen[-1]))


def _future(trajectory: Slots, masks: Tensor, step_seconds: float) -> Future:
    return Future(masks.byte().cpu().numpy(), trajectory.to("cpu"), step_seconds)
