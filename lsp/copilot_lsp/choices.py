"""What the server suggests at a cursor, and what is left of that once the user has typed on."""

from dataclasses import dataclass

from rapidfuzz.distance import Prefix

from copilot_lsp.cursor import Cursor

_AUTO_CLOSERS = ")]}>\"'` "  # some editors pad a pair of brackets with spaces


@dataclass(frozen=True)
class Choice:
    text: str
    replaces: int = 0  # characters after the cursor, all on its line
    has_rest: bool = False  # it is the sure start of a line

    def cursor_after(self, cursor: Cursor) -> Cursor:
        return Cursor(cursor.prefix + self.text, cursor.suffix[self.replaces :])

    def applied_at(self, cursor: Cursor) -> str:
        return "".join((cursor.prefix, self.text, cursor.suffix[self.replaces :]))  # one copy of a long file, not two

    def rest(self, then: Cursor, now: Cursor, can_replace: bool) -> "Choice | None":
        """Returns what leads to the same document from `now`, if the user has only typed along this choice.

        Meanwhile the editor may have inserted closers, and the user may have typed over some.
        """
        typed, kept = now.prefix[len(then.prefix) :], then.suffix[self.replaces :]
        if not (now.prefix.startswith(then.prefix) and self.text.startswith(typed) and now.suffix.endswith(kept)):
            return None
        text, in_the_way = self.text.removeprefix(typed), now.suffix.removesuffix(kept)
        if not typed and now != then:
            return None
        if not then.suffix[: self.replaces].endswith(in_the_way.lstrip(_AUTO_CLOSERS)):
            return None
        if not text or text == in_the_way:  # nothing is left to add
            return None
        if can_replace:
            return Choice(text, len(in_the_way), self.has_rest)
        has_rest = self.has_rest and not in_the_way  # or it would start behind closers that are not replaced
        return Choice(text.removesuffix(in_the_way), has_rest=has_rest) if text.endswith(in_the_way) else None

    def is_typed_along_in(self, then: Cursor, later: str) -> bool:
        """Returns whether `rest` holds for the document `later`, wherever in it the cursor is."""
        if later == then.prefix + then.suffix:
            return True
        at = len(then.prefix) + Prefix.similarity(self.text, later[len(then.prefix) :])
        return self.rest(then, Cursor(later[:at], later[at:]), can_replace=True) is not None
