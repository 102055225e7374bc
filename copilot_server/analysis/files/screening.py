"""Keeps secrets away from the model, whichever client sends them."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from copilot_server.analysis.files.secrets import SECRET_LANGUAGES, holds_private_key, is_secret
from copilot_server.analysis.languages.table import row_for
from copilot_server.request import MAX_LABEL_CHARS, CompletionRequest, Snippet

# Some clients name the file only in a comment that they put above it.
_PATH_COMMENT = re.compile(
    r"\ufeff?\s{0,2}[^\w\s]{1,4} (?:Path|File|file|filepath): (\S[^\r\n]{0,1000}?)(?: [^\w\s]{2,4})?\r?\n"
)
_SCISSORS = f" {'-' * 24} >8 {'-' * 24}"
_SCHEME = re.compile(r"^[\w+.-]+://[^/]*")
_MAX_MATCHED_PATH_CHARS = 300  # characters of a path; the patterns take quadratic time
# Far more than a prompt holds. The caches keep a request's snippets, to compare them with the next one's.
MAX_SNIPPETS, _MAX_SNIPPET_CHARS = 256, 256_000


def holds_secret(request: CompletionRequest) -> bool:
    """Returns whether the request names a secret file, or has a private key on either side of the cursor or across."""
    comment = _PATH_COMMENT.match(request.prefix)
    paths = filter(None, (request.path, comment and comment[1]))
    if (request.language or "").lower() in SECRET_LANGUAGES or any(map(_is_secret, paths)):
        return True
    return holds_private_key(request.prefix + (request.suffix or ""))


def names_file(label: str | None, file: Path | None) -> bool:
    """Returns whether a client's name for a file may mean this one. It leaves out the folders above its project."""
    return bool(label and file and f"/{label}".replace("\\", "/").endswith(f"/{file.name}"))


def without_commit_diff(text: str, language: str | None, path: str | None) -> str:
    """Returns the text without the diff that `git commit -v` puts below a message, which has secret files' lines."""
    if row_for(language, path).name != "gitcommit":
        return text
    above, scissors, _ = text.partition(_SCISSORS)
    return above + scissors


def withheld(request: CompletionRequest) -> CompletionRequest:
    """Returns a secret file's request without any of its text. `holds_secret` is still true of it."""
    return replace(request, prefix="", suffix="", snippets=(), members=(), token_ids=None, language=SECRET_LANGUAGES[0])


def screened(request: CompletionRequest) -> CompletionRequest:
    """Returns the request without the snippets of secret files, and with a bound on all that is kept."""
    kept, room = list[Snippet](), _MAX_SNIPPET_CHARS
    for snippet in request.snippets[:MAX_SNIPPETS]:
        if room <= 0:
            break
        text = snippet.text[:room]
        room -= 1 + len(text) + len(snippet.path)
        if not (_is_secret(snippet.path) or holds_private_key(text)):
            kept.append(Snippet(snippet.path[-MAX_LABEL_CHARS:], text))
    path, language, repo = (
        label and label[-MAX_LABEL_CHARS:] for label in (request.path, request.language, request.repo)
    )
    suffix = request.suffix and without_commit_diff(request.suffix, language, path)
    return replace(request, suffix=suffix, snippets=tuple(kept), path=path, language=language, repo=repo)


def _is_secret(name: str) -> bool:
    """Returns whether a client's name for a file is a secret one. It may be a URI, or a path of another system."""
    name = name.strip()[-_MAX_MATCHED_PATH_CHARS:]
    readings = {name, unquote(name.partition("?")[0].partition("#")[0])}
    return any(is_secret(PurePosixPath(_SCHEME.sub("", each).replace("\\", "/"))) for each in readings if each)
