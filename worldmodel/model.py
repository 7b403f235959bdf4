"""The Python API: a trained model that tracks, forecasts and plans."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from worldmodel.control.crowding import make_room
from worldmodel.control.goal_files import read_goal
from worldmodel.control.goals import Layout, assign
from worldmodel.control.measures import mask_centres
from worldmodel.control.open_loop import LONGEST_HORIZON, Arrangement, PlanConfig
from worldmodel.devices import choose_device
from worldmodel.dynamics.forms import AnyDynamics
from worldmodel.dynamics.rollout import Rollout
from worldmodel.errors import NoObjectError, WorldModelError
from worldmodel.folder import DEFAULT_MODEL, locate, read_parts
from worldmodel.frames import MASK_SIZE, MODEL_FPS, check_frames, check_rate, resize
from worldmodel.perception.backbones import Backbone, build_backbone
from worldmodel.perception.encoders.forms import AnyPerception, AnyTracker, build_tracker
from worldmodel.perception.encoders.isee.encoder import CHUNK, ISEEEncoder
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.walker import Walker
from worldmodel.perception.tracker import Observation
from worldmodel.planners import Planner
from worldmodel.results import Future, Plan, Tracks
from worldmodel.slots import POSE, centres, to_pixels
from worldmodel.streaming import stream_tracks

CONTEXT = 48  # Plans and forecasts read this many frames from the end of a clip.


class WorldModel:
    """Clips are uint8 RGB arrays (T, H, W, 3) at about 12 frames per second. `observe` encodes one for reuse."""

    def __init__(
        self,
        perception: AnyPerception,
        dynamics: AnyDynamics | None,
        walker: Walker | None = None,
        backbone: str | Path | None = None,
        permanence: PermanenceConfig | None = None,
    ) -> None:
        self.perception, self._dynamics, self.walker = perception, dynamics, walker
        self._backbone_folder, self.permanence = backbone, permanence or PermanenceConfig()

    @classmethod
    def load(
        cls,
        model: str | Path = DEFAULT_MODEL,
        device: str = "auto",
        backbone: str | Path | None = None,
        permanence: PermanenceConfig | None = None,
    ) -> "WorldModel":
        """Load a bundled name or a folder. `backbone` is a local copy of the backbone, to use instead of the hub's."""
        chosen, (perception, dynamics, agent, walker) = choose_device(device), read_parts(locate(model))
        if agent is not None:
            raise WorldModelError(f"{model} is an agent, for `worldmodel control` and `Agent.load`, not a video model")
        if perception is None:
            raise WorldModelError(f"the model at {model} has no encoder; see `worldmodel train encoder`")
        return cls(
            perception.to(chosen), dynamics and dynamics.to(chosen), walker and walker.to(chosen), backbone, permanence
        )

    @property
    def can_imagine(self) -> bool:
        return self._dynamics is not None

    @property
    def can_plan(self) -> bool:
        """A plan is made of position changes."""
        return self.can_imagine and self.dynamics.config.action == "position" and self.perception.config.has_positions

    @property
    def dynamics(self) -> AnyDynamics:
        if self._dynamics is None:
            raise WorldModelError("this model has no dynamics, so it can only track; see `worldmodel train dynamics`")
        return self._dynamics

    @cached_property
    def backbone(self) -> Backbone:
        return build_backbone(self.perception.config.backbone, self._backbone_folder).to(self.perception.device)

    def tracker(self, boxes: Tensor | None = None) -> AnyTracker:
        return build_tracker(self.perception, self.walker, self.permanence, boxes)

    def encode(self, frames: np.ndarray, tracker: AnyTracker | None = None) -> Observation:
        """The slots of every frame. To encode a clip in pieces, pass the same `model.tracker()` with each."""
        frames, tracker, parts = check_frames(np.asarray(frames)), tracker or self.tracker(), []
        for start in range(0, len(frames), CHUNK):
            images = resize(frames[start : start + CHUNK], self.perception.config.backbone.size)
            parts.append(tracker.observe(self.backbone(images), torch.from_numpy(resize(images, MASK_SIZE))))
        return Observation(*map(torch.cat, zip(*parts, strict=True)))

    def observe(self, clip: np.ndarray | Observation) -> Observation:
        """The slots of a clip's last 48 frames. `plan` and `rollout` take the result in place of the frames."""
        return clip if isinstance(clip, Observation) else self.encode(check_frames(np.asarray(clip))[-CONTEXT:])

    def stream(self, frames: Iterable[np.ndarray], fps: float = MODEL_FPS) -> Iterator[tuple[np.ndarray, Tracks]]:
        """Each frame (H, W, 3) of a video of any length, with its row of the tracks."""
        return stream_tracks(partial(self.encode, tracker=self.tracker()), frames, check_rate(fps))

    def track(self, frames: np.ndarray, fps: float = MODEL_FPS) -> Tracks:
        """Find the objects of a clip, and follow them through occlusions."""
        rows = (tracks for _, tracks in self.stream(check_frames(np.asarray(frames)), fps))
        return Tracks(*map(np.stack, zip(*rows, strict=True)))

    @torch.no_grad()
    def rollout(
        self,
        clip: np.ndarray | Observation,
        actions: np.ndarray | None = None,
        horizon: int = 10,
        fps: float = MODEL_FPS,
        slow: int = 1,
    ) -> Future:
        """Imagine `horizon` frames with no actions, or one frame per action (H, K, 4). NaN leaves a slot to the model.

        Continuous dynamics also take a clip at any `fps`, and give `slow` steps for each of its frames.
        """
        dynamics, layout = self.dynamics, (self.perception.config.slots, self.dynamics.action_width)
        if not dynamics.config.continuous and (fps != MODEL_FPS or slow != 1):
            raise WorldModelError(
                "another frame rate, or slow motion, needs continuous dynamics: the model `ode` has them"
            )
        frames = horizon if actions is None else len(actions)
        if not (frames >= 1 and slow >= 1 and frames * max(slow, MODEL_FPS / check_rate(fps)) <= LONGEST_HORIZON):
            raise WorldModelError(f"a rollout takes 1 to {LONGEST_HORIZON} steps, those of slow motion included")
        seen = self.observe(clip)
        given = seen.slots.new_tensor(np.full((horizon, *layout), np.nan) if actions is None else np.array(actions))
        if (
            given.shape[1:] != layout
            or given.isinf().any()
            or (given[..., -POSE:].abs() > given.new_tensor([2, 2, 5, 5])).any()
        ):
            raise WorldModelError(
                f"actions must have the shape (H, {layout[0]}, {layout[1]}) and stay within the image, which is 2 wide"
            )
        rollout = Rollout(dynamics, seen.slots, seen.active, ~given.isnan().any(-1).all(0), MODEL_FPS / fps)
        slots = torch.cat([seen.slots[-1:], rollout(given[None], slow)[0]])
        masks = self.perception.decoder.masks(slots, seen.active[-1].expand(len(slots), -1), MASK_SIZE)
        return _future(slots, masks, seen.active[-1])

    @torch.no_grad()
    def plan(
        self,
        clip: np.ndarray | Observation,
        goal: object = "star",
        planner: str | Planner = "gradient",
        seed: int = 0,
        config: PlanConfig | None = None,
    ) -> Plan:
        """Arrange the last frame's objects. `goal` is a shape's name, points at 128 px, an image or a file."""
        config, wanted = config or PlanConfig(), read_goal(goal)
        if self.dynamics and not self.can_plan:
            raise WorldModelError("a plan needs an encoder with a position stream, and position changes as actions")
        solver = config.planner(planner) if isinstance(planner, str) else planner
        seen = self.observe(clip)
        ids, places = self._objects(seen, "the clip's last frame")
        if isinstance(wanted, np.ndarray):
            layout, (chosen, vertices) = self._match_image(seen.slots[-1, ids], places, wanted)
        else:
            layout = wanted(len(ids))
            chosen, vertices = assign(places, layout.points)
        ids, targets = ids[chosen], seen.slots.new_tensor(layout.points[vertices])

        began = time.perf_counter()
        if not isinstance(wanted, np.ndarray) and isinstance(self.perception, ISEEEncoder):
            targets = make_room(self.perception.decoder, seen.slots[-1], seen.active[-1], ids, targets)
        task = Arrangement(self.dynamics, self.perception.decoder, seen, ids, targets, config)
        best = task.solve(solver, torch.Generator().manual_seed(seed))
        seconds = time.perf_counter() - began
        future, baseline = _future(best.slots, best.masks, seen.active[-1]), task.straight().outcome
        return Plan(
            _array(best.actions), _array(ids), _array(targets), layout.outline, future, best.outcome, baseline, seconds
        )

    def _objects(self, seen: Observation, where: str) -> tuple[Tensor, np.ndarray]:
        """The slots of the objects that show on the last frame, and their decoded masks' centres."""
        ids = (seen.is_object[-1] & seen.active[-1]).nonzero()[:, 0]
        places, areas = mask_centres(self.perception.decoder.masks(seen.slots[-1], seen.active[-1], MASK_SIZE), ids)
        if not areas.any():
            raise NoObjectError(f"no object found in {where}")
        return ids[areas > 0], _array(places[areas > 0])

    def _match_image(
        self, slots: Tensor, places: np.ndarray, image: np.ndarray
    ) -> tuple[Layout, tuple[np.ndarray, ...]]:
        """Pair objects with those of a goal image by appearance. Distance only settles ties between look-alikes."""
        shown = self.encode(np.stack([image] * 2))  # The second look lets slots merge.
        ids, points = self._objects(shown, "the goal image")
        here, there = (self.perception.likeness_keys(s[:, :-POSE]) for s in (slots, shown.slots[-1, ids]))
        distances = np.linalg.norm(places[:, None] - points, axis=-1) / MASK_SIZE
        return Layout(points, np.empty((0, 2))), linear_sum_assignment(0.05 * distances - _array(here @ there.T))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def _future(slots: Tensor, masks: Tensor, active: Tensor) -> Future:
    return Future(
        _array(masks.byte()), _array(to_pixels(centres(slots), MASK_SIZE, MASK_SIZE)), _array(slots), _array(active)
    )
