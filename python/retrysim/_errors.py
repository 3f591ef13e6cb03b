"""What can go wrong."""


class Error(Exception):
    """A failure, with the message that the command prints for it."""

    __module__ = "retrysim"


class InputError(Error, ValueError):
    """The scenario or an argument is at fault: the command's exit status 2."""

    __module__ = "retrysim"
