"""Names the likely members in a comment above the cursor's line. It is in the tail, so the cached prompt stays."""

import re

from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.languages.table import comment_style
from copilot_server.request import CompletionRequest

_ACCESS = re.compile(r"(\w*(?:\.|::))\w*\Z")
_MAX_ACCESS_CHARS = 120


def with_members(text: str, request: CompletionRequest) -> str:
    """Returns the end of the request's prefix with the comment, if it ends after a dot and holds its whole line."""
    line = request.prefix[request.prefix.rfind("\n") + 1 :]
    if not ((names := _names(request)) and text.endswith(line)):
        return text
    comment = comment_style(request.language, request.path).format(", ".join(names))
    return f"{text.removesuffix(line)}{margin(line)}{comment}\n{line}"


def copies_of_members(request: CompletionRequest) -> tuple[str, ...]:
    """Returns the strings to stop at, since a model that writes one is copying the comment's list."""
    return tuple(f", {name}" for name in _names(request)[1:])


def _names(request: CompletionRequest) -> list[str]:
    access = _ACCESS.search(request.prefix[-_MAX_ACCESS_CHARS:]) if request.members else None
    return [access[1] + name for name in request.members] if access else []
