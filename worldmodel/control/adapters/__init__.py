"""Action adapters: from the dynamics model's actions to an environment's commands, and back."""

from worldmodel.control.adapters.base import ADAPTERS, ActionAdapter, AdapterConfig, Motor, Trace
from worldmodel.control.adapters.direct import DirectAdapter
from worldmodel.control.adapters.fixed import FixedAdapter
from worldmodel.control.adapters.probed import ProbedAdapter

__all__ = [
    "ADAPTERS",
    "ActionAdapter",
    "AdapterConfig",
    "DirectAdapter",
    "FixedAdapter",
    "Motor",
    "ProbedAdapter",
    "Trace",
]
