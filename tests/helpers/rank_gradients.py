"""A program for `test_ranks`: one step of each objective through the training loop. It saves the gradients."""

import sys
from functools import partial
from pathlib import Path

import torch
from small_encoders import small

from worldmodel import ranks
from worldmodel.dynamics import build_dynamics
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.training.config import DynamicsLoss, Schedule
from worldmodel.training.loop import fit
from worldmodel.training.objectives.dynamics import DynamicsObjective
from worldmodel.training.objectives.ode import ODEObjective

CPU = torch.device("cpu")
ENCODERS = [
    "encoder=compact",
    "encoder=compact-randsfq cycle=hungarian",
    "encoder=isee cycle=ecc",
    "encoder=videosaur cycle=ncr",
    "encoder=smoothsa perception.parts.decoder=transformer",
]


def cases():
    for words in ENCODERS:
        yield words, *small(words, clips=4)[1:]
    for continuous in (False, True):
        torch.manual_seed(0)
        dynamics = build_dynamics(DynamicsConfig(slot_width=10, width=16, hidden=16, continuous=continuous))
        for parameter in dynamics.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
        objective = ODEObjective(dynamics) if continuous else DynamicsObjective(dynamics, DynamicsLoss())
        yield (
            f"continuous={continuous}",
            objective,
            [torch.rand(4, 12, 3) < 0.9, 0.02 * torch.randn(4, 12, 3, 10).cumsum(1)],
        )


def own_rows(batch, _, size):
    return [part[ranks.rows(size)] for part in batch]


def gradients(folder):
    found = {}
    for name, objective, batch in cases():
        terms = fit(objective, partial(own_rows, batch), Schedule(1, 4, clip=1e9), folder / name, 0, CPU)
        found[name] = terms, {key: p.grad for key, p in objective.named_parameters() if p.grad is not None}
    return found


if __name__ == "__main__":
    from worldmodel.cli import main

    with ranks.joined(CPU):
        torch.save(gradients(Path(sys.argv[1])), Path(sys.argv[1], f"rank{ranks.index()}.pt"))
        for line in sys.argv[2:]:
            assert main(line.split()) == 0
