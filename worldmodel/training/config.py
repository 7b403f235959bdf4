"""The settings of training. The defaults train the bundled models."""

import math
from dataclasses import dataclass, field

from worldmodel.dynamics.config import TransformerConfig
from worldmodel.errors import WorldModelError, check_choice
from worldmodel.schema import added


@dataclass
class Schedule:
    """The length of one stage, and the settings of its AdamW optimiser."""

    steps: int = 1000
    batch: int = 16
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    clip: float = 1.0  # The greatest norm of a gradient.
    warm_up: float = 0.05  # The share of the steps over which the rate rises.
    decay: str = "cosine"  # Or "halving", by the last step.
    beta2: float = 0.98

    def __post_init__(self) -> None:
        if self.steps < 1 or self.batch < 1:
            raise WorldModelError(f"steps and batch must be at least 1, not {self.steps} and {self.batch}")
        if not (self.learning_rate > 0 and self.clip > 0 and 0 < self.warm_up < 1 and 0 < self.beta2 < 1):
            raise WorldModelError(
                f"a schedule needs a rate and a clip above 0, and warm_up and beta2 in (0, 1): {self}"
            )
        check_choice("a schedule's decay", self.decay, ("cosine", "halving"))

    def rate(self, step: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        progress = (step + 0.5) / self.steps
        rise = min(progress / self.warm_up, 1)
        if self.decay == "cosine":
            fall = 0.5 + 0.5 * math.cos(math.pi * progress)
        else:
            fall = 0.5 ** max(0, (progress - self.warm_up) / (1 - self.warm_up))
        return self.learning_rate * rise * fall


@dataclass
class EncoderLoss:
    """The encoder's training windows, and the weights of its losses. Reconstruction has the weight 1."""

    frames: int = 5
    patches: int = 48  # Decoded per frame; about half lie on objects.
    contrast: float = 0.5
    temperature: float = 0.1  # Of the contrastive loss.
    cycle: str = "icc"  # Or "none", "ecc", "hungarian" or "ncr": see `objectives.slot_losses`.
    cycle_weight: float = 1.0
    similarity: float = 0.0  # The weight of VideoSAUR's loss; its authors use 0.1.
    similarity_temperature: float = 0.075
    preheat: float = 100.0  # The weight of SmoothSA's loss, if there is a preheater.
    grouping: float = 4.0  # The compact form alone has this term and the next two.
    prediction: float = 1.0
    agreement: float = 1.0

    def __post_init__(self) -> None:
        check_choice("the cycle objective", self.cycle, ("none", "icc", "ecc", "hungarian", "ncr"))
        if self.frames < 2 or self.patches < 1:
            raise WorldModelError("the encoder needs at least 2 frames per training window, and 1 patch per frame")


@dataclass
class WalkerLoss:
    """The clips and the occlusions from which the walker learns."""

    clips: int = 120  # The longest are used.
    frames: int = 64  # In a training run, at most; longer occlusions are left out.
    real: int = 4  # Occlusions per run, at most,
    pseudo: int = 4  # and pseudo-occlusions.
    longest_pseudo: int = 8
    replaced: float = 0.2  # The share of pseudo-occlusions whose features are replaced. The paper has 1 on KITTI.


@dataclass
class DynamicsLoss:
    """The weights of a video model's dynamics losses, and the patterns in which actions are given."""

    centre_weight: float = 88.7  # Against 1 per appearance value, each in units of its typical change.
    extent_weight: float = 8.0
    all_given: float = 0.45  # The share of sequences with every action given.
    none_given: float = 0.45  # The rest have a random half of their slots' actions.
    most_slots: int = 8  # Per training sequence.
    drifted: float = 0.3  # The share of all-given sequences whose objects are also moved along random paths.


@dataclass
class TrainingConfig:
    """The stages of a video model's training, in their order."""

    # The foreground network learns from motion,
    figure: Schedule = field(default_factory=lambda: Schedule(steps=2000, batch=12, learning_rate=4e-3))
    # and then also from this many copy-paste images, which teach its instance offsets.
    collages: int = 10240
    votes: Schedule = field(default_factory=lambda: Schedule(8400, 18, learning_rate=4e-3, weight_decay=0.1))
    encoder: Schedule = field(default_factory=lambda: Schedule(steps=1600, batch=8))
    walker: Schedule = field(default_factory=lambda: Schedule(steps=400, batch=6, learning_rate=1e-2, weight_decay=0))
    dynamics: Schedule = field(default_factory=lambda: Schedule(steps=9000, batch=24, learning_rate=5e-3))
    encoder_loss: EncoderLoss = field(default_factory=EncoderLoss)
    walker_loss: WalkerLoss = field(default_factory=WalkerLoss)
    dynamics_loss: DynamicsLoss = field(default_factory=DynamicsLoss)
    mixed_precision: str = "auto"  # 16 bits on a GPU and, for the larger networks, on a CPU that has bfloat16.

    def __post_init__(self) -> None:
        check_choice("training.mixed_precision", self.mixed_precision, ("auto", "no", "bf16", "fp16"))


@dataclass
class PlayConfig:
    episodes: int | None = None  # By default, as many as the kind of body needs.
    steps: int = 50  # Per episode.

    def __post_init__(self) -> None:
        if self.steps < 10 or (self.episodes is not None and self.episodes < 1):
            raise WorldModelError(f"play needs at least one episode of at least 10 steps, not {self}")


@dataclass
class AgentDynamics(TransformerConfig):
    """The sizes of an agent's OCVP. Its other settings follow from the encoder and the adapter."""

    contact_width: int = 128


@dataclass
class Recipe:
    episodes: int
    imagined_steps: int  # Per training run.
    dynamics: AgentDynamics
    schedule: Schedule


def _recipe(episodes: int, imagined_steps: int, steps: int, **dynamics: int) -> Recipe:
    return Recipe(episodes, imagined_steps, AgentDynamics(**dynamics), Schedule(steps, 128, 4e-3, 0.01))


@dataclass
class BodyConfig:
    """Overrides of what play finds about the body."""

    kind: str = "auto"  # Or "fixed", "probed" or "commands": see `worldmodel.control.adapters`.
    pushes: bool | None = None  # Whether it can move other objects.

    def __post_init__(self) -> None:
        check_choice("agent.body.kind", self.kind, ("auto", "fixed", "probed", "commands"))


@dataclass
class AgentTraining:
    """The stages of an agent's training. The dynamics have one recipe for each kind of body and scene."""

    size: int = 224  # Images are stretched to this square.
    slots: int = 12
    play: PlayConfig = field(default_factory=PlayConfig)
    moves: Recipe = field(
        default_factory=lambda: _recipe(200, 2, 1500, width=32, depth=1, heads=2, hidden=64, band=1, contact_width=64)
    )
    pushes: Recipe = field(default_factory=lambda: _recipe(600, 2, 8000, width=32, depth=1, heads=2, hidden=64, band=2))
    commands: Recipe = field(default_factory=lambda: _recipe(600, 4, 6000, band=2, contact_width=32))
    walker: Schedule = field(default_factory=lambda: Schedule(150, 4, 1e-2, 0))
    walker_loss: WalkerLoss = field(default_factory=lambda: WalkerLoss(frames=32, pseudo=8))
    waypoints: Schedule = field(default_factory=lambda: Schedule(12000, 64, 1.5e-2, 0))
    encoder: str = added("isee")  # Or "color". The next five settings are for "isee".
    teacher: str | None = added(None)  # The video model to start from; by default, the bundled one.
    clips: int = added(400)  # That it labels.
    network: Schedule = added(Schedule(4000, 16, 6e-3, 0.02))
    slot_module: Schedule = added(Schedule(150, 4, 3e-4, 0))
    slot_module_loss: EncoderLoss = added(EncoderLoss(frames=4))
    warm_up: int = added(40)  # Episodes of random commands, in which the body is found.
    body: BodyConfig = added(BodyConfig())
    trial: int = added(4)  # Episodes beside a random policy at the end; 0 for none.

    def __post_init__(self) -> None:
        if not (32 <= self.size <= 512 and 1 <= self.slots <= 64):
            raise WorldModelError(
                f"an agent needs a size from 32 to 512 and 1 to 64 slots, not {self.size} and {self.slots}"
            )
        check_choice("agent.encoder", self.encoder, ("isee", "color"))
        if self.clips < 1 or self.warm_up < 1 or self.trial < 0:
            raise WorldModelError("an agent needs at least one clip and one warm-up episode, and no trial below 0")
