"""How slots move."""
