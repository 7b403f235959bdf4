"""The settings of a video model's dynamics."""

from dataclasses import dataclass

from worldmodel.dynamics.trunk import TrunkConfig
from worldmodel.errors import WorldModelError, check_choice


@dataclass
class DynamicsConfig(TrunkConfig):
    slot_width: int = 64  # Training takes it from the slots.
    window: int = 14  # The training length, and the published form's window.
    size_actions: bool = True  # The change of size goes round the bottleneck, which has room for motion only.
    causal: bool = True  # False gives the published form, which reruns its window for every step.
    action: str = "position"  # An action is the change of the position stream, or of the whole "slot".
    continuous: bool = False  # True gives the ODE.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("dynamics.action", self.action, ("position", "slot"))
        if self.causal and self.depth * self.band > self.window:
            raise WorldModelError(
                f"dynamics depth x band ({self.depth} x {self.band}) exceeds the window ({self.window})"
            )
        if self.continuous and not (self.causal and self.action == "position"):
            raise WorldModelError("continuous dynamics are causal, and their actions are changes of position")
