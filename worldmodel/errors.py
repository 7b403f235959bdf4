"""The error for faults that the user can mend."""


class WorldModelError(Exception):
    """Bad input or set-up. The message is one line that names the cause."""


class NoObjectError(WorldModelError):
    """There is nothing to arrange."""
