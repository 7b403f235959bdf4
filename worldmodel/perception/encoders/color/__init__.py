"""The colour encoder: a baseline for fixed cameras that needs no backbone."""
