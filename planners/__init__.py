"""Optimisers over action sequences. They know a cost and its bounds, and nothing of what the actions mean."""

from planners.cem import CEM
from planners.gradient import GradientDescent
from planners.protocol import Planner, Problem, Solution

__all__ = ["CEM", "GradientDescent", "Planner", "Problem", "Solution"]
