"""A rollout at the paper's model size: cached, against the published form in float32, which reruns its window.

python -m benchmarks.rollout [--candidates 300] [--steps 10] [--slots 11]
"""

import argparse
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import median_seconds, seconds
from worldmodel.devices import choose_device, fast_bfloat16
from worldmodel.dynamics import AnyDynamics, build_dynamics
from worldmodel.dynamics.rollout import Rollout
from worldmodel.settings import load_settings

DEVICE, SIDE = choose_device("auto"), 2048


def model(*overrides: str) -> AnyDynamics:
    return build_dynamics(load_settings(list(overrides)).dynamics).eval().requires_grad_(False).to(DEVICE)


def roll(dynamics: AnyDynamics, actions: torch.Tensor, rough: bool = False) -> float:
    """Reading the context included. Fetching a value makes a GPU finish."""
    slots = torch.randn(14, actions.shape[2], dynamics.config.slot_width, device=DEVICE)
    active = torch.ones_like(slots[..., 0], dtype=torch.bool)
    return float(Rollout(dynamics, slots, active, active[-1])(actions, rough=rough)[-1, -1, -1, -1])


def throughput(dtype: torch.dtype) -> float:
    """Operations per second in a large matrix product."""
    matrix = torch.randn(SIDE, SIDE, dtype=dtype, device=DEVICE)
    return 2 * SIDE**3 / median_seconds(lambda: float((matrix @ matrix)[0, 0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"candidates": 300, "steps": 10, "slots": 11}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments, cached, windowed = parser.parse_args(), model("dynamics=paper"), model("dynamics=published")
    actions = torch.randn(arguments.candidates, arguments.steps, arguments.slots, 4, device=DEVICE)
    with FlopCounterMode(display=False) as counter:
        roll(cached, actions)
    published = min(seconds(partial(roll, windowed, actions)) for _ in range(2))
    print(f"published form, float32: {published:.2f} s")
    for dtype in (torch.float32, torch.bfloat16)[: 1 + fast_bfloat16(DEVICE)]:
        took, peak = median_seconds(partial(roll, cached, actions, dtype == torch.bfloat16)), throughput(dtype)
        share = f"{counter.get_total_flops() / took / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
        print(f"cached, {dtype}: {took:.3f} s, {published / took:.1f} times as fast, {share}")
    for name, dynamics in {"discrete": model(), "continuous": model("dynamics=ode")}.items():
        print(f"the bundled size, {name}: {median_seconds(partial(roll, dynamics, actions, True)):.3f} s")


if __name__ == "__main__":
    main()
