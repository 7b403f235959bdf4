"""Where the repository is, and the real samples that may lie beside it."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT.parent / "shared" / "samples"
