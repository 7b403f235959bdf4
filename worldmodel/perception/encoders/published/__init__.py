"""Encoders with a fixed number of slots, as published: iSEE, SlotContrast, RandSF.Q and SmoothSA, from shared parts."""
