"""The stages after the encoder: the walker and the dynamics. Each starts from its settings, or from a trained one."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from worldmodel.data.caching import check_backbone, embedded, fill, homes
from worldmodel.data.store import Store
from worldmodel.dynamics import OCVP, ODE, Dynamics, DynamicsConfig, build_dynamics
from worldmodel.errors import WorldModelError
from worldmodel.files import claim, digest_names
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.permanence.walker import Walker, WalkerConfig
from worldmodel.perception.tracker import Tracker
from worldmodel.schema import as_record
from worldmodel.training.loop import Terms
from worldmodel.training.objectives.dynamics import DynamicsObjective, fit_scales, slot_batches
from worldmodel.training.objectives.ode import ODEObjective
from worldmodel.training.objectives.walker import fit_walker, record_inputs
from worldmodel.training.run import Run
from worldmodel.training.windows import SlotWindows


def train_walker(
    stores: Sequence[Store], encoder: FeatureEncoder, start: WalkerConfig | Walker, run: Run
) -> tuple[Walker, Terms]:
    """Train a walker on the longest clips of some feature caches, and return it with its last losses.

    The clips are first tracked with the walker as it starts, which already brings objects back to their slots.
    """
    check_backbone(stores[0], encoder)
    torch.manual_seed(run.seed)
    walker = deepcopy(start) if isinstance(start, Walker) else Walker(replace(start, inputs=encoder.walker_width))
    walker.requires_grad_().to(run.device)
    weights = run.training.walker_loss
    sources = homes(stores)
    longest_first = sorted(sources, key=lambda clip: (-sources[clip].length(clip), digest_names([clip])))

    @torch.no_grad()
    def walker_inputs(clip: str) -> dict[str, np.ndarray]:
        tracker = Tracker(encoder, walker)
        steps = map(tracker.advance, embedded(encoder, sources[clip], clip))
        return record_inputs(tracker.occlusions, steps)

    inputs = Store.create(run.work / "glances", "glances", encoder=encoder.fingerprint())
    fill(inputs, longest_first[: weights.clips], walker_inputs)
    return walker, fit_walker(walker, inputs, run.training.walker, weights, run.work, run.seed, run.device)


def window_length(start: DynamicsConfig | Dynamics) -> int:
    """Return the number of frames in a training sequence. Refuse dynamics that cannot be trained on video."""
    config = start.config if isinstance(start, Dynamics) else start
    if not isinstance(config, DynamicsConfig):
        raise WorldModelError(f"only OCVP and the ODE can be trained here, not {type(start).__name__}")
    if config.rigid or config.action == "command":
        raise WorldModelError("rigid dynamics, and those that take commands, are an agent's; see `train all --env`")
    return config.window + 1


def train_dynamics(slots: Store, start: DynamicsConfig | Dynamics, run: Run) -> tuple[Dynamics, Terms]:
    """Train dynamics on a slot cache, and return them with their last losses.

    New dynamics take their units from the cache. Trained ones keep theirs, since their weights are in them.
    """
    torch.manual_seed(run.seed)
    windows = SlotWindows(slots, window_length(start))
    is_new = isinstance(start, DynamicsConfig)
    if isinstance(start, DynamicsConfig):
        dynamics = build_dynamics(replace(start, slot_width=windows.slot_width))
    else:
        dynamics = deepcopy(start).requires_grad_()
    assert isinstance(dynamics, OCVP | ODE)
    if is_new:
        fit_scales(dynamics, windows)

    weights = run.training.dynamics_loss
    settings = {
        "dynamics": as_record(dynamics.config),
        "schedule": as_record(run.training.dynamics),
        "loss": as_record(weights),
        "slots": slots.meta,
        "seed": run.seed,
        "clips": digest_names(slots.clips()),
    }
    claim(run.work / "dynamics" / "settings.json", settings)
    objective = ODEObjective(dynamics) if isinstance(dynamics, ODE) else DynamicsObjective(dynamics, weights)
    return dynamics, run.fit("dynamics", objective, slot_batches(windows, weights.most_slots))
