"""Cuts an open file into windows to compute while idle, and finds the prompts that go on from such cached text."""

from collections.abc import Iterable, Iterator
from itertools import islice

from copilot_server.prompt.anchor import Anchor
from copilot_server.prompt.window import first_lines, last_index, last_lines
from copilot_server.tokens import common_length
from copilot_server.vocabulary import Vocabulary

_OVERLAP_SHARE = 0.225  # of a window: the least that the model sees above any line
_LANDMARK_CHARS = 200  # characters by which a place is found again
_MIN_CURRENT_CHARS = 800  # just above the cursor, the model always sees the text as it is
_MAX_SEARCHES = 64  # lines above the cursor that are looked for, and earlier texts that are looked in
_MAX_CHARS_PER_TOKEN = 6  # in the mean over some lines


def file_windows(vocabulary: Vocabulary, prefix: str, suffix: str, size: int, total: int) -> list[str]:
    """Returns overlapping runs of lines, of `size` tokens each and `total` in all, nearest to the cursor first."""
    overlap = int(size * _OVERLAP_SHARE)
    room = min(total, size) + max(0, total - size) // size * (size - overlap)
    room += max(0, max(0, total - size) % size - overlap)
    below = first_lines(vocabulary, suffix, room - len(vocabulary.encode(last_lines(vocabulary, prefix, room // 2))))
    above = last_lines(vocabulary, prefix, room - len(vocabulary.encode(below)))
    text, start, windows = above + below, 0, list[tuple[int, str]]()
    while window := first_lines(vocabulary, text[start:], size):
        end = start + len(window)
        windows.append((max(0, start - len(above), len(above) - end), window))
        if end == len(text):
            break
        start = end - min(len(last_lines(vocabulary, window, overlap)), len(window) // 2)
    return [window for _, window in sorted(windows, key=lambda pair: pair[0])]


def continued_heads(above: str, sources: Iterable[Anchor], new_tokens: int) -> list[tuple[str, Anchor]]:
    """Returns the ends of `above` that start as a source does and add about `new_tokens` at most, longest first."""
    heads: dict[tuple[str, object], Anchor] = {}
    for source in sources:
        earliest = max(0, len(above) - len(source.shown) - new_tokens * _MAX_CHARS_PER_TOKEN)
        start = above.find(source.shown[: min(_LANDMARK_CHARS, len(above))], earliest)
        if start >= 0 and source.shown:
            head = above[start:]
            if len(head) - common_length(head, source.shown) <= new_tokens * _MAX_CHARS_PER_TOKEN:
                heads.setdefault((head, source.frame.snippets), source)
    return sorted(((head, source) for (head, _), source in heads.items()), key=lambda pair: -len(pair[0]))


def outdated_heads(above: str, sources: Iterable[Anchor], new_tokens: int) -> Iterator[tuple[str, Anchor]]:
    """Yields each source's text from before an edit further up, as far as a place that is the same, then `above`."""
    current = _MIN_CURRENT_CHARS
    earliest = max(current, len(above) - new_tokens * _MAX_CHARS_PER_TOKEN)
    ends = [end for end in range(len(above), earliest - 1, -1) if end == len(above) or above[end - 1] == "\n"]
    seen: set[str] = set()
    for source in islice(sources, _MAX_SEARCHES):
        found = ((end, last_index(source.shown, above[end - current : end])) for end in ends[:_MAX_SEARCHES])
        head = next((source.shown[: at + current] + above[end:] for end, at in found if at >= 0), None)
        if head and head not in seen:
            seen.add(head)
            yield head, source
