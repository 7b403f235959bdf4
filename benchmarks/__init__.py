"""Timings and comparisons. `make bench` runs those of speed; each module also runs alone, with `python -m`."""
