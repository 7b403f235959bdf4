"""Slot encoders: frames to slots."""
