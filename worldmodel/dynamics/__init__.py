"""How slots move: the `Dynamics` interface, its implementations, and the rollout that drives them."""

from worldmodel.dynamics.base import DYNAMICS, Dynamics
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.ocvp import OCVP, WindowedOCVP
from worldmodel.dynamics.ode import ODE

__all__ = ["DYNAMICS", "OCVP", "ODE", "Dynamics", "DynamicsConfig", "WindowedOCVP", "build_dynamics"]


def build_dynamics(config: DynamicsConfig) -> Dynamics:
    """Build the untrained dynamics model that these settings describe."""
    return DYNAMICS.build(config.kind, config)
