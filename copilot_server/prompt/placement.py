"""Places a new anchor: the split in the cursor's line, and the windows above and below it."""

from collections.abc import Hashable, Iterable

from copilot_server.prompt.anchor import Anchor
from copilot_server.prompt.layout import Layout, Surroundings
from copilot_server.prompt.snippets import fitting_snippets
from copilot_server.prompt.window import first_lines, last_lines
from copilot_server.request import CompletionRequest, Snippet
from copilot_server.vocabulary import Vocabulary

_SUFFIX_SHARE, _SNIPPET_SHARE = 1 / 6, 1 / 3
_SHORT_FILE_SHARE = _MAX_SNIPPET_SHARE = 1 / 2  # a file this short lends room to the snippets, up to this much
_FRESH_SHARE = 0.8  # a new window leaves room to grow, so that its start can stay while the cursor moves down
_MIN_SHARE = 0.4  # ... and up
_LANDMARK_CHARS = 200  # characters by which a window's start is found again
# Clients cut a long prefix at a fixed length, so its start is gone a few keys later.
_MIN_SLIDING_CHARS, _SLIDING_SHARE = 30_000, 0.1


def place(
    layout: Layout,
    request: CompletionRequest,
    tail: str,
    scope: Hashable,
    budget: int,
    earlier: Iterable[Anchor] | None,
) -> Anchor:
    """Returns an anchor before `tail` that starts where an `earlier` one does, if it can.

    If `earlier` is None, the window fills the budget.
    """
    vocabulary = layout.vocabulary
    whole_suffix = request.suffix or ""
    suffix = first_lines(vocabulary, whole_suffix, int(budget * _SUFFIX_SHARE))
    above = request.prefix[: len(request.prefix) - len(tail)]
    sliding = request.sliding or len(above) > _MIN_SLIDING_CHARS
    anchors = None if earlier is None else list(earlier)

    def around(snippets: tuple[Snippet, ...]) -> Surroundings:
        return Surroundings(request.path, request.language, request.repo, snippets)

    def room_beside(snippets: tuple[Snippet, ...]) -> int:
        return max(1, budget - len(layout.plain("", suffix, around(snippets))))

    def head_within(room: int) -> str:
        head = last_lines(vocabulary, above, room)
        if anchors is not None and (head != above or sliding):
            return _same_start(head, anchors) or _fresh(vocabulary, above, room, sliding)
        return head

    def choose(window: str, below: str, share: int) -> tuple[Snippet, ...]:
        line_cost = 2 * layout.comments_snippets
        best_first = fitting_snippets(
            vocabulary, request.snippets, share, path=request.path, above=window, below=below, line_cost=line_cost
        )
        return best_first[::-1]  # a model heeds most what is nearest

    # Snippets come first in a prompt, so choosing them anew would cost all of it. While the start stays, they stay.
    last = next((anchor for anchor in anchors or () if anchor.offered == request.snippets), None)
    snippets = last.frame.snippets if last else ()
    head = head_within(room_beside(snippets))
    is_short = bool(last and last.lends_to_snippets)
    if request.snippets and not (last and _may_keep(vocabulary, last, head, head == above, budget)):
        share, room = int(budget * _SNIPPET_SHARE), room_beside(())
        window = head_within(max(1, room - share))
        used = budget - room + len(vocabulary.encode(window)) if window == above else budget
        if is_short := used <= budget * _SHORT_FILE_SHARE:
            share = max(share, int(min(budget * _MAX_SNIPPET_SHARE, budget * _FRESH_SHARE - used)))
        snippets = choose(window + tail, suffix, share)
        head = head_within(room_beside(snippets))
    frame = layout.frame(head, suffix, around(snippets))
    anchor = Anchor(scope, head, head == above, suffix, suffix == whole_suffix, request.snippets, frame, request.user)
    anchor.lends_to_snippets = is_short and bool(snippets)
    return anchor


def place_after(
    layout: Layout,
    request: CompletionRequest,
    tail: str,
    scope: Hashable,
    head: str,
    leading: tuple[Snippet, ...],
    budget: int,
    suffix_tokens: int | None = None,
) -> Anchor:
    """Returns an anchor whose prompt starts with `leading` and `head`, which are cached.

    With `suffix_tokens` the window is reduced: it adds that much of the suffix and nothing else.
    """
    vocabulary, whole_suffix = layout.vocabulary, request.suffix or ""
    above, reduced_window = request.prefix[: len(request.prefix) - len(tail)], suffix_tokens is not None
    suffix_tokens = int(budget * _SUFFIX_SHARE) if suffix_tokens is None else suffix_tokens
    suffix = first_lines(vocabulary, whole_suffix, suffix_tokens) if suffix_tokens else ""
    trailing: tuple[Snippet, ...] = ()
    if not (reduced_window or leading):
        share = int(budget * _SNIPPET_SHARE)
        trailing = fitting_snippets(
            vocabulary, request.snippets, share, path=request.path, above=head + tail, below=suffix, line_cost=2
        )[::-1]
    frame = layout.frame(head, suffix, Surroundings(request.path, request.language, request.repo, leading, trailing))
    current = head if above.endswith(head) else above[-len(head) :]
    anchor = Anchor(
        scope, current, current == above, suffix, suffix == whole_suffix, request.snippets, frame, request.user
    )
    anchor.reduced_window, anchor.outdated_head = reduced_window, None if current == head else head
    return anchor


def _may_keep(vocabulary: Vocabulary, anchor: Anchor, head: str, head_is_whole: bool, budget: int) -> bool:
    """Returns whether an anchor's snippets were chosen for a window that starts here, and leave the file its room."""
    size = sum(len(vocabulary.encode(snippet.text)) for snippet in anchor.frame.snippets)
    share = _MAX_SNIPPET_SHARE if head_is_whole else _SNIPPET_SHARE
    return head.startswith(anchor.head[:_LANDMARK_CHARS]) and size <= budget * share


def tail_of(vocabulary: Vocabulary, prefix: str, budget: int) -> str:
    """Returns the cursor's line, or the last words of a long one."""
    line = prefix[prefix.rfind("\n") + 1 :]
    tail = last_lines(vocabulary, line, budget)
    if tail != line:
        return tail[max(0, tail.find(" ")) :]
    return _line_break(vocabulary, prefix[: len(prefix) - len(line)][-_LANDMARK_CHARS:]) + line


def _line_break(vocabulary: Vocabulary, above: str) -> str:
    """Returns the end of `above` that this tokenizer joins to the next line's indent.

    Models write far better when the split is at a token boundary, as it would be in whole text.
    """
    space, indented = above[len(above.rstrip()) :], "    x"
    joined = -len(indented)
    for token in reversed(vocabulary.encode(above + indented)):
        joined += len(vocabulary.piece(token))
        if joined >= 0:
            break
    return space[max(0, len(space) - joined) :]


def _same_start(most: str, earlier: Iterable[Anchor]) -> str | None:
    starts = (most.find(anchor.head[:_LANDMARK_CHARS]) for anchor in earlier if anchor.head)
    return next((most[start:] for start in starts if 0 <= start <= len(most) * (1 - _MIN_SHARE)), None)


def _fresh(vocabulary: Vocabulary, above: str, room: int, sliding: bool) -> str:
    if sliding:
        above = above[above.find("\n", int(len(above) * _SLIDING_SHARE), len(above) // 2) + 1 :]
    return last_lines(vocabulary, above, max(1, int(room * _FRESH_SHARE)))
