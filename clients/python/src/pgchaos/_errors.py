class Error(Exception):
    """The base of all that this package raises about a daemon or a fault."""


class Unreachable(Error):
    """No answer came, or none that a pgchaos daemon would give."""


class Refused(Error):
    """The request was turned down. The text is the cause, and `code` the API's name for it."""

    # With a default, so that the error survives pickling on its way out of a worker process.
    def __init__(self, cause: str, code: str = "failed") -> None:
        super().__init__(cause)
        self.code = code


class Disabled(Refused):
    """This process or the daemon lacks its gate, or the daemon's host has a stop file."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, "disabled")


class FaultFailed(Error):
    """The fault was armed, and then did not do what was asked."""


class NeverFired(FaultFailed):
    """The fault met no traffic that it applied to, so nothing was tested."""
