"""Optimisers over action sequences. They know a cost and its bounds, and nothing of what the actions mean."""

from planners.cem import CEM, ICEM
from planners.gradient import GradientDescent
from planners.hybrid import Hybrid
from planners.mppi import MPPI
from planners.protocol import NoFiniteCostError, Planner, Problem, Solution

__all__ = ["CEM", "ICEM", "MPPI", "GradientDescent", "Hybrid", "NoFiniteCostError", "Planner", "Problem", "Solution"]
