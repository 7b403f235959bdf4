"""Slot encoders: the `SlotEncoder` interface, and the iSEE, published and colour implementations."""
