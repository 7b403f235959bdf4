"""From frames to slots, and from slots back to masks."""
