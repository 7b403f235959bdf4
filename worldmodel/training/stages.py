"""The stages after perception: the walker and the dynamics. Each starts from its settings, or from a trained one."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace

import numpy as np
import torch

from worldmodel.data.caching import check_backbone, fill, homes, read_inputs
from worldmodel.data.store import Store
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.forms import AnyDynamics, build_dynamics
from worldmodel.dynamics.ode import ODE
from worldmodel.files import claim, digest_names
from worldmodel.perception.encoders.forms import AnyPerception, build_tracker
from worldmodel.perception.permanence.walker import Walker, WalkerConfig
from worldmodel.training.loop import Terms
from worldmodel.training.objectives.dynamics import DynamicsObjective, fit_scales, slot_batches, slot_width
from worldmodel.training.objectives.ode import ODEObjective
from worldmodel.training.objectives.walker import fit_walker, record_inputs
from worldmodel.training.run import Run
from worldmodel.training.windows import Windows


def train_walker(
    stores: Sequence[Store], perception: AnyPerception, start: WalkerConfig | Walker, run: Run
) -> tuple[Walker, Terms]:
    """The clips are first tracked with the walker as it starts, which already brings objects back to their slots."""
    check_backbone(stores[0], perception)
    torch.manual_seed(run.seed)
    walker = deepcopy(start) if isinstance(start, Walker) else Walker(replace(start, inputs=perception.grid_width))
    walker, sources, weights = walker.requires_grad_().to(run.device), homes(stores), run.training.walker_loss
    clips = sorted(sources, key=lambda clip: (-len(sources[clip].read(clip, "pixels")), digest_names([clip])))

    def glances_of(clip: str) -> dict[str, np.ndarray]:
        tracker = build_tracker(perception, walker)
        return record_inputs(tracker.keeper, tracker.steps(*read_inputs(sources[clip], clip)))

    glances = Store.create(run.work / "glances", "glances", encoder=perception.fingerprint())
    fill(glances, clips[: weights.clips], glances_of)
    return walker, fit_walker(walker, glances, run.training.walker, weights, run.work, run.seed, run.device)


def train_dynamics(slots: Store, start: DynamicsConfig | AnyDynamics, run: Run) -> tuple[AnyDynamics, Terms]:
    """A trained model keeps its units, since its weights are in them."""
    torch.manual_seed(run.seed)
    config = start if isinstance(start, DynamicsConfig) else start.config
    windows, weights = Windows(slots, config.window + 1), run.training.dynamics_loss
    if isinstance(start, DynamicsConfig):
        dynamics = build_dynamics(replace(start, slot_width=slot_width(windows)))
        fit_scales(dynamics, windows)
    else:
        dynamics = deepcopy(start).requires_grad_()
    settings = {"dynamics": asdict(dynamics.config), "schedule": asdict(run.training.dynamics), "loss": asdict(weights)}
    settings |= {"slots": slots.meta}
    claim(run.work / "dynamics" / "settings.json", settings | {"seed": run.seed, "clips": digest_names(slots.clips())})
    objective = ODEObjective(dynamics) if isinstance(dynamics, ODE) else DynamicsObjective(dynamics, weights)
    return dynamics, run.fit("dynamics", objective, slot_batches(windows, weights.most_slots))
