"""Building either form of a video model's dynamics."""

from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.ocvp import OCVP
from worldmodel.dynamics.ode import ODE

AnyDynamics = OCVP | ODE


def build_dynamics(config: DynamicsConfig) -> AnyDynamics:
    return ODE(config) if config.continuous else OCVP(config)
