"""Frozen backbones: frames to patch features."""
