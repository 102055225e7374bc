"""Failures that are explained to a person instead of being shown as a traceback."""

import logging
import traceback


class UserError(Exception):
    """An error that the user can put right. The message is one line: the cause, then the remedy."""


class RequestError(Exception):
    """A request that cannot be served as written. The message never quotes the user's code."""

    status = 400

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field


class UnavailableError(Exception):
    """The model is still loading, is shutting down, or failed while working on this request."""


class BusyError(UnavailableError):
    """The server is overloaded; the same request may succeed in a moment."""


def log_fault(log: logging.Logger, what: str, error: BaseException) -> None:
    log.error("%s: %s", what, frames_of(error))


def frames_of(error: BaseException) -> str:
    """Returns an exception's type and where it came from, without its message, which may quote the user's code."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}".rstrip()
