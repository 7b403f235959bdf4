"""The error for faults that the user can mend."""


class WorldModelError(Exception):
    """Bad input or set-up. The message is one line that names the cause."""


class NoObjectError(WorldModelError):
    """There is nothing to arrange."""


def check_choice(key: str, value: str, choices: tuple[str, ...]) -> None:
    """Refuse a `value` of the setting `key` that is not one of its `choices`."""
    if value not in choices:
        raise WorldModelError(f"{key} must be {', '.join(choices[:-1])} or {choices[-1]}, not {value}")
