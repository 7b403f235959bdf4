"""Costs: from an imagined trajectory and a goal to one number."""

from worldmodel.control.costs.arrangement import ArrangementCost
from worldmodel.control.costs.base import COSTS, Cost, Task
from worldmodel.control.costs.pushing import PushingCost
from worldmodel.control.costs.reaching import ReachingCost

__all__ = ["COSTS", "ArrangementCost", "Cost", "PushingCost", "ReachingCost", "Task"]
