"""Keeps secret files away from the model, whichever client sends them, and bounds what a request leaves in memory."""

import re
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote

from copilot_server.context.ignore import holds_private_key, is_secret
from copilot_server.request import LONGEST_LABEL, CompletionRequest, Snippet

# Some clients name the file only in a comment that they put above it.
_PATH_COMMENT = re.compile(
    r"\ufeff?\s{0,2}[^\w\s]{1,4} (?:Path|File|file|filepath): (\S[^\r\n]{0,1000}?)(?: [^\w\s]{2,4})?\r?\n"
)
_SCHEME = re.compile(r"^[\w+.-]+://[^/]*")
_TELLING_END = 300  # characters of a path; the patterns take quadratic time
_SECRET_LANGUAGES = ("dotenv", "env")
# Far more than a prompt holds. The caches keep a request's snippets, to compare them with the next one's.
_MOST_SNIPPETS, _SNIPPET_CHARACTERS = 256, 256_000


def names_secret(request: CompletionRequest) -> bool:
    comment = _PATH_COMMENT.match(request.prefix)
    paths = filter(None, (request.path, comment and comment[1]))
    return (request.language or "").lower() in _SECRET_LANGUAGES or any(map(_is_secret, paths))


def screened(request: CompletionRequest) -> CompletionRequest:
    """Without the snippets of secret files, and with nothing in it that is kept and has no bound."""
    kept, room = list[Snippet](), _SNIPPET_CHARACTERS
    for snippet in request.snippets[:_MOST_SNIPPETS]:
        if room <= 0:
            break
        text = snippet.text[:room]
        room -= 1 + len(text) + len(snippet.path)
        if not (_is_secret(snippet.path) or holds_private_key(text)):
            kept.append(Snippet(snippet.path[-LONGEST_LABEL:], text))
    path, language, repo = (
        label and label[-LONGEST_LABEL:] for label in (request.path, request.language, request.repo)
    )
    return replace(request, snippets=tuple(kept), path=path, language=language, repo=repo)


def _is_secret(name: str) -> bool:
    """A client may give a URI, or a path of another system than this one."""
    name = name.strip()[-_TELLING_END:]
    readings = {name, unquote(name.partition("?")[0].partition("#")[0])}
    return any(is_secret(PurePosixPath(_SCHEME.sub("", each).replace("\\", "/"))) for each in readings if each)
