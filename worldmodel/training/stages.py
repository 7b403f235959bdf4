"""The stages after perception: the walker and the dynamics. Each starts from its settings, or from a trained one."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace

import numpy as np
import torch

from worldmodel import schema
from worldmodel.data.caching import check_backbone, embedded, fill, homes
from worldmodel.data.store import Store
from worldmodel.dynamics import OCVP, ODE, Dynamics, DynamicsConfig, build_dynamics
from worldmodel.files import claim, digest_names
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.permanence.walker import Walker, WalkerConfig
from worldmodel.perception.tracker import Tracker
from worldmodel.training.loop import Terms
from worldmodel.training.objectives.dynamics import DynamicsObjective, fit_scales, slot_batches, slot_width
from worldmodel.training.objectives.ode import ODEObjective
from worldmodel.training.objectives.walker import fit_walker, record_inputs
from worldmodel.training.run import Run
from worldmodel.training.windows import Windows


def train_walker(
    stores: Sequence[Store], perception: FeatureEncoder, start: WalkerConfig | Walker, run: Run
) -> tuple[Walker, Terms]:
    """The clips are first tracked with the walker as it starts, which already brings objects back to their slots."""
    check_backbone(stores[0], perception)
    torch.manual_seed(run.seed)
    walker = deepcopy(start) if isinstance(start, Walker) else Walker(replace(start, inputs=perception.walker_width))
    walker, sources, weights = walker.requires_grad_().to(run.device), homes(stores), run.training.walker_loss
    clips = sorted(sources, key=lambda clip: (-len(sources[clip].read(clip, "pixels")), digest_names([clip])))

    @torch.no_grad()
    def glances_of(clip: str) -> dict[str, np.ndarray]:
        tracker = Tracker(perception, walker)
        return record_inputs(tracker.occlusions, map(tracker.advance, embedded(perception, sources[clip], clip)))

    glances = Store.create(run.work / "glances", "glances", encoder=perception.fingerprint())
    fill(glances, clips[: weights.clips], glances_of)
    return walker, fit_walker(walker, glances, run.training.walker, weights, run.work, run.seed, run.device)


def train_dynamics(slots: Store, start: DynamicsConfig | Dynamics, run: Run) -> tuple[Dynamics, Terms]:
    """A trained model keeps its units, since its weights are in them."""
    torch.manual_seed(run.seed)
    config = start if isinstance(start, DynamicsConfig) else start.config
    windows, weights = Windows(slots, config.window + 1), run.training.dynamics_loss
    if isinstance(start, DynamicsConfig):
        dynamics = build_dynamics(replace(start, slot_width=slot_width(windows)))
        assert isinstance(dynamics, OCVP | ODE)
        fit_scales(dynamics, windows)
    else:
        dynamics = deepcopy(start).requires_grad_()
    settings = {
        "dynamics": schema.as_record(dynamics.config),
        "schedule": asdict(run.training.dynamics),
        "loss": asdict(weights),
    }
    settings |= {"slots": slots.meta}
    claim(run.work / "dynamics" / "settings.json", settings | {"seed": run.seed, "clips": digest_names(slots.clips())})
    assert isinstance(dynamics, OCVP | ODE)
    objective = ODEObjective(dynamics) if isinstance(dynamics, ODE) else DynamicsObjective(dynamics, weights)
    return dynamics, run.fit("dynamics", objective, slot_batches(windows, weights.most_slots))
