"""Continuous dynamics against the discrete model at half, the same and double the training frame rate.

python -m benchmarks.frame_rates [--model ode] [--against default] [--clips 40] [--split test]
"""

import argparse

from worldmodel import WorldModel
from worldmodel.envs.scenes import generate
from worldmodel.evaluation.rates import rate_scores
from worldmodel.evaluation.summary import by_section, table
from worldmodel.frames import MODEL_FPS


def main() -> None:
    """Print each method's error at each rate, on two families of scenes."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"model": "ode", "against": "default", "clips": 40, "split": "test"}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    arguments = parser.parse_args()
    continuous = WorldModel.load(arguments.model)
    discrete = WorldModel.load(arguments.against)
    if continuous.require_encoder().fingerprint() != discrete.require_encoder().fingerprint():
        parser.error("the two models must share their encoder")
    for family in ("tabletop", "thrown"):
        rows = []
        for seed in range(arguments.clips):
            seen = continuous.observe(generate(family, arguments.split, seed, 48, fps=2 * MODEL_FPS).frames)
            rows.append(rate_scores(continuous.require_dynamics(), discrete.require_dynamics(), seen))
        for rate, summary in by_section(rows).items():
            print(f"{family}, {rate} rate: error in pixels at 128 px\n{table(summary)}", flush=True)


if __name__ == "__main__":
    main()
