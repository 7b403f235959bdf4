"""Distilling the video model into an agent's small network, on the agent's own play and without labels."""
