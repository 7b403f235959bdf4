"""A project's own environments."""
