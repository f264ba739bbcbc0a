"""What the package raises and warns of."""

import inspect
import warnings


class Error(Exception):
    """The base of this package's errors."""


class Refused(Error):
    """The server refused a request. `message` is its own, and `status` is HTTP's."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} (HTTP {self.status})"


class NotFound(Refused, LookupError):
    """The server knows no such id, or its app has no such route."""

    def __str__(self) -> str:
        return f"not found: {self.message}"


class Unreachable(Error, ConnectionError):
    """No answer came. A write may have been stored all the same."""


class StartError(Error):
    """A server did not start, or built no model. The message is its own."""


class ServerWarning(UserWarning):
    """The server left something out, or guessed."""


def warn(message: str) -> None:
    """Warns at the line that called the package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ServerWarning, stacklevel=level)
