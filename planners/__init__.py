"""Optimisers over action sequences. They know a cost and its bounds, and nothing of what the actions mean."""

from worldmodel.planners.cem import CEM, ICEM
from worldmodel.planners.gradient import GradientDescent
from worldmodel.planners.hybrid import Hybrid
from worldmodel.planners.mppi import MPPI
from worldmodel.planners.protocol import NoFiniteCostError, Planner, Problem, Solution

__all__ = ["CEM", "ICEM", "MPPI", "GradientDescent", "Hybrid", "NoFiniteCostError", "Planner", "Problem", "Solution"]
