"""A project's own planners."""

OWNER = "the project"
