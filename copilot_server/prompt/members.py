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
    if not (request.members and text.endswith(line) and (access := _ACCESS.search(line[-_MAX_ACCESS_CHARS:]))):
        return text
    names = ", ".join(access[1] + name for name in request.members)
    comment = comment_style(request.language, request.path).format(names)
    return f"{text.removesuffix(line)}{margin(line)}{comment}\n{line}"
