"""Every benchmark of speed, each in a process of its own. Run it on an idle machine."""

import subprocess
import sys

for name in ("rollout", "encoder_training", "permanence", "commands", "planner_race"):
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
