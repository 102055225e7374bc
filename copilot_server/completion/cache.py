"""Keeps recent suggestions, and finds one again while the user types along it or deletes back to it."""

from collections import deque
from dataclasses import dataclass, replace

from copilot_server.analysis.languages.table import row_for
from copilot_server.postprocess import auto_closers, writes_over
from copilot_server.request import CompletionRequest, Edit, Mode, Suggestion, Usage

_MAX_ENTRIES = 128
# Clients send a sliding window, so only this much on each side of the cursor can be compared.
_BEFORE_CHARS, _AFTER_CHARS = 24_000, 6_000
_LANDMARK_CHARS = 200


@dataclass(frozen=True)
class _Entry:
    """Holds a suggestion and the place that it was made for."""

    options: CompletionRequest
    before: str
    closers: str
    members: tuple[str, ...]
    suggestion: Suggestion

    def following(self, request: CompletionRequest, closers: str) -> Suggestion | None:
        """Returns what is left of the suggestion, if the request's prefix is this entry's plus a start of it."""
        prefix, edits = request.prefix, self.suggestion.edits
        longest = max(len(edit.text) for edit in edits) + len(self.closers)
        landmark = self.before[-_LANDMARK_CHARS:]
        start = prefix.rfind(landmark, max(0, len(prefix) - longest - len(landmark)))
        cursor = start + len(landmark) if len(self.before) == _BEFORE_CHARS else len(self.before)
        if start < 0 or prefix[max(0, cursor - _BEFORE_CHARS) : cursor] != self.before:
            return None
        typed = prefix[cursor:]
        if not typed:
            return self.suggestion if (closers, request.members) == (self.closers, self.members) else None
        alive = filter(None, (self._rest_of(edit, typed, closers) for edit in edits))
        edits = tuple(replace(edit, index=index) for index, edit in enumerate(alive))
        return Suggestion(edits, replace(self.suggestion.usage, completion_tokens=0)) if edits else None

    def _rest_of(self, edit: Edit, typed: str, closers: str) -> Edit | None:
        """Returns the edit that leaves the same line, whatever closers the editor has added or lost since."""
        whole = edit.text + self.closers[edit.end :]
        rest = whole[len(typed) :] if whole.startswith(typed) and edit.end <= len(self.closers) else ""
        if rest.endswith(closers):
            return replace(edit, text=rest.removesuffix(closers), end=0) if rest != closers else None
        can_replace = self.options.can_replace and writes_over(rest, closers)
        return replace(edit, text=rest, end=len(closers)) if can_replace else None


class SuggestionCache:
    """Holds the latest suggestions, each for the user who asked."""

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque(maxlen=_MAX_ENTRIES)

    def recall(self, request: CompletionRequest) -> Suggestion | None:
        if not _repeatable(request):
            return None
        options, closers = _options(request), _closers(request)
        entries = (e for e in self._entries if e.options.user == options.user and e.options.suffix == options.suffix)
        for entry in entries:
            if (suggestion := entry.following(request, closers)) and entry.options == options:
                return suggestion
        return None

    def remember(self, request: CompletionRequest, suggestion: Suggestion) -> None:
        """Keeps the suggestion, unless a deadline cut it: that tells of the load at the time, and is not the answer."""
        is_late = any(edit.cut_by == "deadline" for edit in suggestion.edits)
        if _repeatable(request) and not (suggestion.cancelled or is_late):
            spent = suggestion.usage
            usage = Usage(spent.prompt_tokens, spent.prompt_tokens, spent.completion_tokens, recalled=True)
            edits = tuple(replace(edit, tokens=()) for edit in suggestion.edits)
            before, kept = request.prefix[-_BEFORE_CHARS:], Suggestion(edits, usage)
            self._entries.appendleft(_Entry(_options(request), before, _closers(request), request.members, kept))

    def forget(self, request: CompletionRequest) -> None:
        """Drops all that this user was told about this file."""
        file = request.user, request.path
        self._entries = deque((e for e in self._entries if (e.options.user, e.options.path) != file), _MAX_ENTRIES)


def _repeatable(request: CompletionRequest) -> bool:
    return not (request.raw or request.explain or request.sampling.temperature)


def _closers(request: CompletionRequest) -> str:
    return auto_closers(request.suffix or "", row_for(request.language, request.path))


def _options(request: CompletionRequest) -> CompletionRequest:
    """Returns all that decides the answer, except the prefix and what changes with it: closers and members."""
    return replace(
        request,
        prefix="",
        suffix=(request.suffix or "")[len(_closers(request)) :][:_AFTER_CHARS],
        members=(),
        session=None,
        mode=request.mode & ~Mode.PREFETCH,
    )
