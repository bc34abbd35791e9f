class Error(Exception):
    """A failure, with the program's own message."""

    __module__ = "lockstep"


class BadInput(Error, ValueError):
    """A recipe, dataset, file or argument was refused."""

    __module__ = "lockstep"


class Stopped(Error):
    """A signal or the time limit stopped the training. Nothing is lost, and `train` resumes it."""

    __module__ = "lockstep"
