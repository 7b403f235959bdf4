"""Training: its entry point, its stages, their objectives, and the one loop that trains them."""
