"""Time a rollout at the paper's model size: cached, against the published form that reruns its window. Both float32.

python benchmarks/rollout.py [--candidates 300] [--steps 10] [--slots 11]
"""

import argparse
import statistics
import time

import torch

from worldmodel.cli.settings import load_settings
from worldmodel.dynamics.ocvp import OCVP
from worldmodel.dynamics.rollout import Rollout


@torch.no_grad()
def seconds(form: str, actions: torch.Tensor) -> float:
    """One rollout, reading the context included."""
    dynamics, count = OCVP(load_settings([f"dynamics={form}"]).dynamics).eval(), actions.shape[2]
    slots = torch.randn(dynamics.config.window, count, dynamics.config.slot_width)
    active = torch.ones(slots.shape[:2], dtype=torch.bool)
    began = time.perf_counter()
    Rollout(dynamics, slots, active, active[-1])(actions)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"candidates": 300, "steps": 10, "slots": 11, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    actions = torch.randn(arguments.candidates, arguments.steps, arguments.slots, 4)
    seconds("paper", actions)  # Warm-up.
    pairs = [(seconds("paper", actions), seconds("published", actions)) for _ in range(arguments.repeats)]
    cached, published = map(statistics.median, zip(*pairs, strict=True))
    print(f"cached {cached:.3f} s, published form {published:.2f} s, ratio {published / cached:.1f}")


if __name__ == "__main__":
    main()
