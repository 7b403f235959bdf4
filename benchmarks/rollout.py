"""A rollout at the paper's model size: cached, against the published form in float32, which reruns its window.

python -m benchmarks.rollout [--candidates 300] [--steps 10] [--slots 11]
"""

import argparse
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import median_seconds, seconds
from worldmodel.devices import choose_device, fast_bfloat16
from worldmodel.dynamics import Dynamics, build_dynamics
from worldmodel.dynamics.rollout import Imagination
from worldmodel.settings import load_settings
from worldmodel.slots import POSE, Slots

DEVICE = choose_device("auto")
HISTORY = 14  # Frames.
MATRIX_SIDE = 2048


def untrained(*overrides: str) -> Dynamics:
    """Build a dynamics model. Its time does not depend on its weights."""
    return build_dynamics(load_settings(list(overrides)).dynamics).eval().requires_grad_(False).to(DEVICE)


def imagine(dynamics: Dynamics, actions: torch.Tensor, rough: bool = False) -> float:
    """Read a random history, and imagine actions (N, H, K, 4). Fetching a value of the result makes a GPU finish."""
    history = Slots.from_vectors(torch.randn(1, HISTORY, actions.shape[2], dynamics.config.slot_width, device=DEVICE))
    future = Imagination(dynamics, history)(actions, rough=rough)
    return float(future.pose[-1, -1, -1, -1])


def throughput(dtype: torch.dtype) -> float:
    """Return the operations per second in a large matrix product."""
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE, dtype=dtype, device=DEVICE)
    return 2 * MATRIX_SIDE**3 / median_seconds(lambda: float((matrix @ matrix)[0, 0]))


def main() -> None:
    """Print the time of each form, and the cached form's share of the machine's peak."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"candidates": 300, "steps": 10, "slots": 11}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    actions = torch.randn(arguments.candidates, arguments.steps, arguments.slots, POSE, device=DEVICE)

    windowed = untrained("dynamics=published")
    published = min(seconds(partial(imagine, windowed, actions)) for _ in range(2))
    print(f"published form, float32: {published:.2f} s")

    cached = untrained("dynamics=paper")
    with FlopCounterMode(display=False) as counter:
        imagine(cached, actions)
    for dtype in [torch.float32, torch.bfloat16] if fast_bfloat16(DEVICE) else [torch.float32]:
        took = median_seconds(partial(imagine, cached, actions, rough=dtype == torch.bfloat16))
        peak = throughput(dtype)
        share = f"{counter.get_total_flops() / took / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
        print(f"cached, {dtype}: {took:.3f} s, {published / took:.1f} times as fast, {share}")

    for name, dynamics in {"discrete": untrained(), "continuous": untrained("dynamics=ode")}.items():
        print(f"the bundled size, {name}: {median_seconds(partial(imagine, dynamics, actions, rough=True)):.3f} s")


if __name__ == "__main__":
    main()
