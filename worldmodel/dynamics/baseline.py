"""The baseline for control: a model in which the driven slots take their steps, and nothing else moves."""

from torch import Tensor

from worldmodel.dynamics.base import Dynamics
from worldmodel.slots import Slots


class NothingElseMoves(Dynamics):
    """Stands in for a model, and takes the same actions. With commands as actions, nothing moves at all."""

    def __init__(self, model: Dynamics) -> None:
        super().__init__()
        self.action = model.action
        self.action_width = model.action_width
        self.reads_background = model.reads_background

    def context(self, history: Slots, actions: Tensor, dt: float = 1) -> Slots:
        """The last frame is all that matters."""
        return history[:, -1]

    def step(self, state: Slots, action: Tensor, dt: float = 1) -> tuple[Slots, Slots]:
        """Add the steps that are given."""
        if self.action != "command":
            state = state.with_centres(state.centres + action[..., :2].nan_to_num())
        return state, state
