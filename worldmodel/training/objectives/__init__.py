"""The losses of each trainable part, with their batches."""
