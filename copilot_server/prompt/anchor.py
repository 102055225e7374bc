"""An anchor fixes a prompt at the line where an edit began, so that typing changes only the prompt's tail."""

from collections.abc import Hashable
from dataclasses import dataclass

from copilot_server.backends.eviction import eviction_victim
from copilot_server.prompt.layout import Frame
from copilot_server.prompt.window import last_index
from copilot_server.request import Snippet

_MAX_ANCHORS = 256
_MAX_TAIL_CHARS, _TYPO_CHARS = 2000, 4  # characters


@dataclass(eq=False)
class Anchor:
    """Holds a prompt up to the line where an edit began, and the text by which that place is found again."""

    scope: Hashable  # everything but the text that must be equal for this prompt to be used again
    head: str  # the window's text above the anchor
    head_is_whole: bool  # nothing lies above the window
    suffix: str
    suffix_is_whole: bool
    offered: tuple[Snippet, ...]  # the client's snippets, before any was cut
    frame: Frame
    owner: str = ""
    reduced_window: bool = False  # its windows were cut short, to answer the first key sooner
    lends_to_snippets: bool = False  # its file was short, and the snippets were given the room that it leaves
    is_file_window: bool = False  # only computed, for other anchors to go on from
    outdated_head: str | None = None  # what the frame has in place of `head`, until there is time to compute an edit
    last_tail: str = ""

    @property
    def shown(self) -> str:
        """Returns the text above, as the model sees it."""
        return self.outdated_head or self.head

    def is_typing(self, tail: str) -> bool:
        """Returns whether `tail` adds to the last one, deletes from its end, or corrects a typo there."""
        settled = max(0, min(len(tail), len(self.last_tail)) - _TYPO_CHARS)
        return tail != self.last_tail and tail[:settled] == self.last_tail[:settled]

    def tail_in(self, prefix: str, suffix: str) -> str | None:
        """Returns what was typed since, if this anchor's text still surrounds it.

        Offsets are useless: clients slide.
        """
        if not (suffix == self.suffix if self.suffix_is_whole else suffix.startswith(self.suffix)):
            return None
        earliest = max(0, len(prefix) - len(self.head) - _MAX_TAIL_CHARS)
        start = last_index(prefix[earliest : len(self.head) if self.head_is_whole else None], self.head)
        is_found = start >= 0 and not (self.head_is_whole and earliest)
        return prefix[earliest + start + len(self.head) :] if is_found else None


class Anchors:
    """Holds the most recently used anchors."""

    def __init__(self) -> None:
        self._anchors: list[Anchor] = []  # newest first

    def within(self, scope: Hashable) -> list[Anchor]:
        """Returns the anchors of one scope, newest first."""
        return [anchor for anchor in self._anchors if anchor.scope == scope]

    def whole_windows(self, scope: Hashable) -> list[Anchor]:
        """Returns the anchors whose start, snippets and all, a new window of the full size can share."""
        return [
            anchor for anchor in self.within(scope) if not (anchor.reduced_window or anchor.frame.has_trailing_snippets)
        ]

    def use(self, anchor: Anchor) -> None:
        others = [other for other in self._anchors if other is not anchor]
        if len(others) >= _MAX_ANCHORS:
            others.remove(eviction_victim(others[::-1]))
        self._anchors = [anchor, *others]

    def forget(self, scope: Hashable) -> None:
        self._anchors = [anchor for anchor in self._anchors if anchor.scope != scope]
