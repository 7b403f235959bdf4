"""The settings of the built-in dynamics models."""

from dataclasses import dataclass

from worldmodel.errors import WorldModelError, check_choice
from worldmodel.schema import added
from worldmodel.slots import POSE


@dataclass
class TransformerConfig:
    """The sizes of the OCVP transformer."""

    width: int = 64
    depth: int = 2
    heads: int = 4
    hidden: int = 128
    band: int = 4  # Frames that time attention sees, the present included.

    def __post_init__(self) -> None:
        if min(self.width, self.depth, self.heads, self.hidden, self.band) < 1 or self.width % self.heads:
            raise WorldModelError(f"the sizes of the dynamics must be positive, and heads must divide width: {self}")


@dataclass
class DynamicsConfig(TransformerConfig):
    """OCVP or the ODE, for a video model or for an agent."""

    slot_width: int = 64  # Appearance and pose together. Training takes it from the slots.
    window: int = 14  # Frames of history that are read, and the training length.
    size_actions: bool = True  # The change of size goes round the bottleneck, which has room for motion only.
    causal: bool = True  # False gives the published form, which reruns its window for every step.
    action: str = "position"  # Or "slot", "centre" or "command": see `Dynamics.action`.
    continuous: bool = False  # True gives the ODE.
    pose_width: int = added(POSE)  # Training takes it from the slots.
    commands: int = added(0)  # The length of a command, with `action="command"`.
    contact_width: int = added(0)  # Of the contact head; 0 leaves it out.
    oblique: bool = added(False)  # The contact head learns how a tilted camera distorts the plane of contact.
    rigid: bool = added(False)  # Objects keep their appearance and size, and the background takes no part.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("dynamics.action", self.action, ("position", "slot", "centre", "command"))
        if (self.action == "command") != (self.commands > 0):
            raise WorldModelError("dynamics.action=command goes with dynamics.commands, the length of a command")
        if self.rigid and self.action not in ("centre", "command"):
            raise WorldModelError("rigid objects keep their size, so their action is `centre` or `command`")
        # Rigid dynamics train on their own rollouts, which reach further back than the window.
        if self.causal and not self.rigid and self.depth * self.band > self.window:
            raise WorldModelError(
                f"dynamics depth x band ({self.depth} x {self.band}) exceeds the window ({self.window})"
            )
        if self.continuous and not (self.causal and self.action == "position" and not self.contact_width):
            raise WorldModelError(
                "continuous dynamics are causal, have no contact head, and their actions are changes of position"
            )

    @property
    def kind(self) -> str:
        """The registered name of the model that these settings describe."""
        if self.continuous:
            return "ode"
        return "ocvp" if self.causal else "windowed-ocvp"
