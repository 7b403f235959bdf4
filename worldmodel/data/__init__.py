"""Reading clips, and the caches."""
