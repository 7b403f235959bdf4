"""Our planners against those of stable-worldmodel and pytorch-mppi, on the same problems and the same dynamics.

Each algorithm gets as many iterations as fit its time, and the settings from its grid that do best on tuning problems.
It is then scored on test problems, by the cost of its plan over that of the warm start. One thread is used.

    PYTHONPATH=.peers python -m benchmarks.planner_race
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import torch

from benchmarks.peers import PyTorchMPPI, StableWorldModel
from benchmarks.problems import pushes, stars
from worldmodel.evaluation.summary import summarise
from worldmodel.planners import CEM, ICEM, MPPI, GradientDescent, Problem

SECONDS = 0.3  # For each problem.
TUNING = 4  # Problems of each task.
TESTING = 16
SAMPLES = (32, 128)
SIGMAS = (0.1, 0.3, 1)
TEMPERATURES = (0.01, 0.1)


def grid(make: Callable[..., Any], *axes: Sequence[Any]) -> list[Any]:
    """Make a planner for every combination of settings."""
    return [make(*point) for point in product(*axes)]


def _gaussian(solver: str, samples: int, sigma: float, **more: float) -> StableWorldModel:
    return StableWorldModel(solver, {"num_samples": samples, "topk": max(6, samples // 8), "var_scale": sigma, **more})


def _adam(starts: int, rate: float, momentum: float) -> StableWorldModel:
    optimiser = {"optimizer_cls": torch.optim.Adam, "optimizer_kwargs": {"lr": rate, "betas": (momentum, 0.99)}}
    return StableWorldModel("GradientSolver", {"num_samples": starts, **optimiser})


THEIRS = {
    "stable-worldmodel CEM": grid(lambda n, s: _gaussian("CEMSolver", n, s), (32, 64, 128), (0.3, 1, 2)),
    "stable-worldmodel iCEM": grid(
        lambda n, s, b: _gaussian("ICEMSolver", n, s, noise_beta=b, alpha=0.2), SAMPLES, (0.3, 1, 2), (0, 2)
    ),
    "stable-worldmodel MPPI": grid(
        lambda n, s, t: _gaussian("MPPISolver", n, s, temperature=t), SAMPLES, SIGMAS, TEMPERATURES
    ),
    "stable-worldmodel gradient": grid(_adam, (1, 12), (0.1, 0.3, 1), (0.5, 0.9)),
    "pytorch-mppi": grid(PyTorchMPPI, SAMPLES, SIGMAS, TEMPERATURES),
}
SHAPES: list[dict[str, Any]] = [
    {"smoothness": 0},
    {"smoothness": 2},
    {"smoothness": 2, "first_deviation": 1.6, "mirrored": False},
]
OURS = {
    "CEM": grid(lambda n, shape: CEM(1, n, elites=6, **shape), (48, 96), SHAPES),
    "iCEM": grid(lambda n, shape: ICEM(1, n, elites=6, decay=1.05, **shape), (56, 112), SHAPES),
    "MPPI": grid(lambda n, shape: MPPI(1, n, temperature=0.08, **shape), (48, 96), SHAPES),
    "gradient": grid(lambda n, smoothness: GradientDescent(1, n, smoothness), (8, 24), (0, 2)),
}


def race(planner: Any, problems: Sequence[Problem]) -> list[dict[str, float]]:
    """Return, for each problem, the plan's cost over that of the warm start, and the seconds that it took."""
    rows = []
    for seed, problem in enumerate(problems):
        began = time.process_time()
        plan = planner.solve(problem, torch.Generator().manual_seed(seed)).actions
        took = time.process_time() - began
        cost, start_cost = problem.cost(torch.stack([plan, problem.start])).tolist()
        rows.append({"cost": cost / start_cost, "seconds": took})
    return rows


def _mean(rows: list[dict[str, float]], key: str) -> float:
    return float(np.mean([row[key] for row in rows]))


def _rescaled(planner: Any, rows: list[dict[str, float]], seconds: float) -> Any:
    """The planner with as many iterations as fit the time, judging by how long it took in `rows`."""
    return replace(planner, iterations=max(1, round(planner.iterations * seconds / _mean(rows, "seconds"))))


def fitted(planner: Any, problems: Sequence[Problem], seconds: float) -> tuple[float, Any]:
    """Return a planner's mean cost with about as many iterations as fit the time, and the planner with that many."""
    planner = replace(planner, iterations=2)
    planner = _rescaled(planner, race(planner, problems[:2]), seconds)
    rows = race(planner, problems)
    return _mean(rows, "cost"), _rescaled(planner, rows, seconds)


def main() -> None:
    """Print each algorithm's cost on each task, with the settings that it was tuned to."""
    torch.set_num_threads(1)
    entries = [(name, candidates, SECONDS) for name, candidates in (THEIRS | OURS).items()]
    entries += [(f"{name}, in half the time", candidates, SECONDS / 2) for name, candidates in OURS.items()]
    for task, make_problems in {"star": stars, "push": pushes}.items():
        tuning = make_problems("tune", TUNING)
        testing = make_problems("test", TESTING)
        race(_adam(1, 0.1, 0.9), tuning[:1])  # The first use of torch.optim imports much.
        for name, candidates, seconds in entries:
            _, best = min((fitted(planner, tuning, seconds) for planner in candidates), key=lambda pair: pair[0])
            scores = summarise(race(best, testing))
            interval = "[{:.3f}, {:.3f}]".format(*scores["cost"]["interval"] or ())
            cost = f"{scores['cost']['mean']:.4f} {interval}"
            print(f"{task}, {name}: {cost} in {scores['seconds']['mean']:.2f} s; {best}", flush=True)


if __name__ == "__main__":
    main()
