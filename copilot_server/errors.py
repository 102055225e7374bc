"""Failures that are explained to a person instead of being shown as a traceback."""

import logging
import traceback


class UserError(Exception):
    """Something the user can put right. The message is one line: the cause, then the remedy."""


class RequestError(Exception):
    """A request that cannot be served as written. The message never quotes the user's code."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field


class UnavailableError(Exception):
    """The model is still loading, is shutting down, or failed while working on this request."""


def log_fault(log: logging.Logger, what: str, error: BaseException) -> None:
    """Log where an unexpected exception came from, without its message, which may quote the user's code."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s: %s\n%s", what, type(error).__name__, frames.rstrip())
