"""An agent's iSEE encoder: a small network that is distilled on its own play, and one slot for its body."""
