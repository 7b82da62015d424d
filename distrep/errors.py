"""The failures that a user is told about in words, without a traceback."""


class DistrepError(Exception):
    """The job could not be finished. What was finished is kept."""


class InputError(DistrepError, ValueError):
    """The call or the input is wrong. The message names the file and the cause."""


class UnreadableError(InputError):
    """One item's file cannot be read. The message is the reason, recorded beside its path."""
