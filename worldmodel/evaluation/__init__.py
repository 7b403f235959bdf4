"""Scores. The only code that sees true masks."""
