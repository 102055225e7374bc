"""From a `prompt` as plug-ins send it to a request: their templates and their added headers are undone."""

import re
from dataclasses import replace
from itertools import islice
from urllib.parse import unquote

from copilot_server.prompt.templates import BOM, MOST_FILES, take_apart, with_files
from copilot_server.request import CompletionRequest, Snippet

_MINUET = re.compile(r"[^\w\n]{1,8}language: ([\w.+#-]{1,40})[^\w\n]{0,8}\n.{1,8}indentation: use .{1,40}\n")
_TWINNY = re.compile(
    r"\n.{0,8} Language: .{1,40} \(([\w+#-]{1,40})\) .{0,8}\n.{0,8} File uri: (\S{1,2000}) \(\1\) .{0,8}\n"
)
_TWINNY_REACH = 200  # characters from the start of that header to its "File uri"
_TWINNY_TRIES = 100  # the context above the header may have those words too
_CONTINUE_FILE = re.compile(r"(?:\A|\n\n)\+{5} (.{1,1000})\n")
_CONTINUE_DIVIDER = "<|system_separator_istruction_repository_level|>"  # so spelt


def unwrap(request: CompletionRequest, *, otherwise: str | None = None) -> CompletionRequest:
    """`request.prefix` is the client's prompt. With no suffix and no template, the suffix becomes `otherwise`."""
    if request.token_ids is not None:
        return request
    # A client that names the file or its language in a field sends the text as it is.
    verbatim = request.path or request.language
    if request.suffix is None:
        request = _from_template(request) or replace(request, suffix=otherwise)
    if request.suffix is None or verbatim:
        return request
    bare = replace(request, prefix=request.prefix.removeprefix(BOM))
    inner = _without_minuet_header(_without_continue_files(_without_continue_repository(bare)))
    return request if inner is bare else inner


def _from_template(request: CompletionRequest) -> CompletionRequest | None:
    parts = take_apart(request.prefix)
    if not parts:
        return None
    inner = replace(request, prefix=parts.prefix, suffix=parts.suffix, repo=request.repo or parts.repo)
    inner = _without_twinny_header(inner, spaced=request.prefix.removeprefix(BOM).startswith("<PRE>"))
    return _learn(inner, path=parts.path, snippets=parts.snippets)


def _learn(
    request: CompletionRequest, path: str | None = None, language: str | None = None, snippets: tuple[Snippet, ...] = ()
) -> CompletionRequest:
    """What the client said in a field stands."""
    return replace(
        request, path=request.path or path, language=request.language or language, snippets=request.snippets + snippets
    )


def _without_minuet_header(request: CompletionRequest) -> CompletionRequest:
    header = _MINUET.match(request.prefix)
    if not header:
        return request
    return _learn(replace(request, prefix=request.prefix[header.end() :]), language=header[1])


def _without_twinny_header(request: CompletionRequest, spaced: bool) -> CompletionRequest:
    """Its CodeLlama template is `spaced`: it has a space before the suffix that the file does not have."""
    header = _twinny_header(request.prefix)
    if not header:
        return request
    context = request.prefix[: header.start()]
    suffix = (request.suffix or "").removeprefix(" " if spaced else "")
    return _learn(
        replace(request, prefix=request.prefix[header.end() :], suffix=suffix),
        path=unquote(header[2].rpartition("/")[2]),
        language=header[1],
        snippets=(Snippet("", context),) if context.strip() else (),
    )


def _twinny_header(text: str) -> re.Match[str] | None:
    for words in islice(re.finditer(" File uri: ", text), _TWINNY_TRIES):
        if header := _TWINNY.search(text, max(0, words.start() - _TWINNY_REACH), words.end() + 2 * 2000):
            return header
    return None


def _without_continue_repository(request: CompletionRequest) -> CompletionRequest:
    """For Qwen, Continue puts the repository's blocks in the prefix even when it sends the suffix apart."""
    lead, found, prefix = request.prefix.partition(_CONTINUE_DIVIDER)
    if not (found and lead.startswith("<|repo_name|>")):
        return request
    parts = with_files(lead + "\n", prefix, "")
    inner = replace(request, prefix=parts.prefix, repo=request.repo or parts.repo)
    return _learn(inner, path=parts.path, snippets=parts.snippets)


def _without_continue_files(request: CompletionRequest) -> CompletionRequest:
    """For Codestral, Continue puts other files and then the current one under `+++++ path` lines."""
    if not (request.prefix.startswith("+++++ ") and _CONTINUE_FILE.match(request.prefix)):
        return request
    blocks = _CONTINUE_FILE.split(request.prefix)[1:][-2 * (MOST_FILES + 1) :]
    *others, current = map(Snippet, blocks[::2], blocks[1::2])
    return _learn(replace(request, prefix=current.text), path=current.path, snippets=tuple(reversed(others)))
