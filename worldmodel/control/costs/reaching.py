"""The cost for a jointed body that is driven by commands: its distance from the goal's pose, or from a waypoint."""

from dataclasses import dataclass, replace

from torch import Tensor

from worldmodel.control.costs.base import COSTS, EFFORT, Cost, Task, late_steps_first
from worldmodel.control.costs.progress import Progress
from worldmodel.control.costs.waypoints import Waypoints
from worldmodel.perception.shape import DIAMETER, pose_distance, safe_norm, shape_distance
from worldmodel.slots import SHAPED_POSE, Slots

IN_REACH = 1.3  # In radii: a target this close needs no waypoint.
PATIENCE = 10  # Steps.


@dataclass
class ReachingConfig:
    """The sizes of the slots that the waypoint network reads, and of the network."""

    appearance_width: int = 3
    pose_width: int = SHAPED_POSE
    width: int = 128


class Route:
    """By waypoints at first. Whenever that, or going straight, stops gaining ground, the other gets its turn."""

    def __init__(self) -> None:
        self._by_waypoints = True
        self._progress = Progress(PATIENCE)

    def by_waypoints(self, error: float) -> bool:
        """Take in this step's error, in widths."""
        if self._progress.stalled(error):
            self._by_waypoints = not self._by_waypoints
            self._progress.restart()
        return self._by_waypoints


@COSTS.register("reaching", ReachingConfig)
class ReachingCost(Cost):
    """The distance between poses, and a little for the commands."""

    def __init__(self, config: ReachingConfig) -> None:
        super().__init__(config)
        self.waypoints = Waypoints(config.appearance_width, config.pose_width, config.width)

    def initial_state(self) -> Route:
        """Waypoints are tried first."""
        return Route()

    def subgoal(self, task: Task, memory: Route | None) -> Task:
        """A slot that is far from its pose in a goal image heads for a waypoint first."""
        distances = pose_distance(task.start, task.goal) / task.start.radii
        far = task.has_target & task.whole_pose & (distances > IN_REACH)
        if memory is None or not far.any() or not memory.by_waypoints(float(distances[far].max()) / DIAMETER):
            return task
        return replace(task, goal=self.waypoints(task.start, task.goal).where(far, task.goal))

    def forward(self, trajectory: Slots, actions: Tensor, task: Task) -> Tensor:
        """Every step counts, and later ones more."""
        errors = safe_norm(trajectory.centres - task.goal.centres)
        if task.whole_pose:
            errors = errors + shape_distance(trajectory, task.goal)
        effort = task.start.radii.mean() * actions[:, :, 0].nan_to_num().square().sum(-1)
        return late_steps_first(errors @ task.has_target.float() + EFFORT * effort)
