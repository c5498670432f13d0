"""The error for faults that a user can mend."""


class IsolectError(ValueError):
    """Bad input or settings. The message names the cause and the cure."""
