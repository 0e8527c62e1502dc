"""Faults that a person can act on. Their messages name the cause and hold nothing of a patient."""


class UnreadableError(Exception):
    """A file is damaged, or is not what it says it is."""


class TooLargeError(UnreadableError):
    """A file is past one of the limits."""


class NotAPhotographError(Exception):
    """A file is sound, but its header shows that it is no colour fundus photograph."""


class UsageError(Exception):
    """The call or the settings are wrong."""
