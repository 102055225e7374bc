"""What went wrong, and how each client protocol says so."""

import logging
from dataclasses import dataclass

from aiohttp import web

from copilot_server.api.wire import json_reply, request_id, split_key
from copilot_server.errors import BusyError, RequestError, UnavailableError, log_fault

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    status: int  # never 402, 429 or 466: each makes Copilot's client stop asking
    message: str
    field: str | None = None
    busy: bool = False


def describe(error: Exception) -> Failure:
    """Returns what a client is told of an error. An unexpected error is logged here, and only its type is told."""
    if isinstance(error, RequestError):
        return Failure(error.status, str(error), error.field)
    if isinstance(error, UnavailableError):
        return Failure(503, str(error), busy=isinstance(error, BusyError))
    log_fault(log, "a request failed", error)
    return Failure(500, f"the server failed on this request ({type(error).__name__})")


def error_reply(request: web.Request, failure: Failure) -> web.Response:
    response = json_reply(_body(request, failure), failure.status)
    # Without this header Copilot's client hides the message and blames a firewall.
    response.headers["X-GitHub-Request-Id"] = request_id(request)
    if failure.busy:
        response.headers["Retry-After"] = "1"
    return response


def _body(request: web.Request, failure: Failure) -> dict[str, object]:
    """Returns an error's body. The path decides its format, since a request may have matched no route."""
    _, path = split_key(request.path)
    if path.startswith("/api/"):  # Ollama
        return {"error": failure.message}
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    error: dict[str, object] = {"message": failure.message, "type": kind, "param": failure.field}
    if path.startswith("/v1/fim/"):  # Mistral
        return {"object": "error", **error, "code": None}
    if path in ("/infill", "/completion"):  # llama.cpp
        error["code"] = failure.status
    return {"id": request_id(request), "error": error}
