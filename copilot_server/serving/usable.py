"""The part of a request that a prompt can use. The rest is dropped before it waits, to bound the queue in bytes."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from copilot_server.analysis.files.screening import MAX_SNIPPETS, holds_secret, names_file, screened, withheld
from copilot_server.analysis.next_edit import Change
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.request import MAX_LABEL_CHARS, CompletionRequest, Snippet
from copilot_server.settings import DEFAULT_SEQUENCES, Settings

_CHARS_PER_TOKEN = 8  # as far as `prompt/window.py` looks
_HEADER_CHARS = 2_000  # a comment that names the file is within these
# As far as trimming and the choice of snippets read. Less is kept where an emoji makes each character take four bytes.
_ABOVE_CHARS, _BELOW_CHARS = 53_000, 48_000
_SNIPPET_CHARS, _ALL_SNIPPETS_CHARS, _ALL_SNIPPETS_BYTES = 30_000, 120_000, 200_000
_ALL_CHANGES_CHARS = 60_000  # room for the six that a prompt shows, at their largest


def usable_part(request: CompletionRequest, settings: Settings) -> CompletionRequest:
    """Returns the part of a request that a prompt can use.

    The settings bound the context of whichever model will answer.
    """
    snippets = [each for each in request.snippets[:MAX_SNIPPETS] if not names_file(each.path, settings.keys_file)]
    if isinstance(request, EditRequest):  # its own text cannot be cut, and has a limit of its own
        return replace(request, snippets=tuple(_first(snippets)), changes=_newest(request.changes))
    request = screened(replace(request, snippets=()))  # for its labels
    if holds_secret(request) or names_file(request.path, settings.keys_file):  # before a key in it may be cut off
        return withheld(request)
    tokens = max(settings.cache_tokens, settings.context_size or 0)
    # An opened file may fill the cache of every sequence.
    reach = _CHARS_PER_TOKEN * tokens * ((settings.sequences or DEFAULT_SEQUENCES) if request.document else 1)
    above, below = reach + _HEADER_CHARS, reach if request.document else reach // 2
    if not _is_wide(request.prefix[-_ABOVE_CHARS:] + (request.suffix or "")[:_BELOW_CHARS]):
        above, below = max(above, _ABOVE_CHARS), max(below, _BELOW_CHARS)
    return replace(
        request,
        prefix=request.prefix[-above:],
        suffix=request.suffix and request.suffix[:below],
        snippets=tuple(_first(snippets)),
        token_ids=request.token_ids and request.token_ids[:tokens],  # so many are still refused
    )


def _is_wide(text: str) -> bool:
    return sys.getsizeof(text) > 3 * len(text)


def _first(snippets: Sequence[Snippet]) -> Iterator[Snippet]:
    characters, size = _ALL_SNIPPETS_CHARS, _ALL_SNIPPETS_BYTES
    for snippet in dict.fromkeys(snippets[:MAX_SNIPPETS]):
        path, text = snippet.path[-MAX_LABEL_CHARS:], snippet.text[: min(characters, _SNIPPET_CHARS)]
        characters -= len(text)
        size -= sys.getsizeof(text) + sys.getsizeof(path)
        if size < 0:
            return
        yield Snippet(path, text)


def _newest(changes: Sequence[Change]) -> tuple[Change, ...]:
    sizes = accumulate(len(each.path + each.above + each.before + each.after + each.below) for each in changes[::-1])
    return tuple(changes[len(changes) - sum(total <= _ALL_CHANGES_CHARS for total in sizes) :])
