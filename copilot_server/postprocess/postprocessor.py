"""Answers every question that the pipeline asks about filling one place in a document."""

from collections.abc import Sequence
from dataclasses import dataclass

from copilot_server.analysis.languages.guess import guess_language
from copilot_server.analysis.languages.table import row_for
from copilot_server.postprocess import write_through
from copilot_server.postprocess.cleanup import Sentinels
from copilot_server.postprocess.cursor_context import CursorContext
from copilot_server.postprocess.hole import ClientNeeds, FimHole
from copilot_server.postprocess.pairs import leading_closers
from copilot_server.postprocess.reader import Reader
from copilot_server.postprocess.render import insertion
from copilot_server.postprocess.selector import Cut, Finish, Worth, select
from copilot_server.textfile import plain_lines

_MAX_READERS = 32  # several choices may be written side by side
_REASONS = {
    "rest": "repeats the rest of the line",
    "copy": "repeats the lines below",
    "closer": "closer that the file already has",
    "stop": "bracket or string left open",
    "rule": "bracket or string left open",
    "length": "cut off by the token limit",
    "deadline": "cut off by the deadline",
    "unsure": "the model was unsure",
}


@dataclass(frozen=True)
class Insertion:
    """Holds the text to insert at the cursor, and why it differs from the model's."""

    text: str  # in the document's line endings; "" to show nothing
    reasons: tuple[str, ...] = ()  # what was removed or changed
    replaces: int = 0  # characters after the cursor
    is_shortened: bool = False  # it ends short of where the output does or meets the file
    ends_mid_line: bool = False


class Postprocessor:
    """Fits a model's output to one place in a document. One thread may use it at a time."""

    def __init__(
        self,
        prefix: str,
        suffix: str,
        *,
        language: str | None = None,
        path: str | None = None,
        explicit: bool = False,
        overwrites_closers: bool = False,
        can_replace: bool = False,
        single_line: bool = False,
        sentinels: Sequence[str] = (),
    ) -> None:
        if not language and not path:
            language = guess_language(prefix, suffix)
        row, client = row_for(language, path), ClientNeeds(explicit, overwrites_closers, single_line)
        self.hole = FimHole(CursorContext(prefix, suffix, row), client)
        self._can_replace = can_replace
        self._closers = closers = self.hole.closers or leading_closers(self.hole.rest) * self.hole.is_begun
        self._unclosed = FimHole(CursorContext(prefix, suffix[len(closers) :], row), client) if closers else self.hole
        self._writes_through = can_replace and bool(self.hole.closers)  # the model does not see those
        self._sentinels = Sentinels(self.hole.cursor, sentinels)
        self._readers: list[tuple[FimHole, Reader]] = []

    def is_whole(self, raw: str) -> bool:
        """Returns whether more text after `raw` cannot change the result of `fit`."""
        raw = self._plain_lines(raw)
        holes = [self.hole, self._unclosed] if self._writes_through else [self.hole]
        return all(self._reader(hole, raw).is_over(raw) for hole in holes)

    def settled(self, raw: str) -> str:
        """Returns the whole lines that will start the insertion, whatever follows `raw` and however it finishes."""
        raw = self._plain_lines(raw)
        reader = self._reader(self.hole, raw)
        reader.feed(raw)
        return "" if reader.ending else reader.sure_lines.of(reader.candidate).replace("\n", self.hole.cursor.newline)

    def fit(self, raw: str, finish: Finish, worth: Worth | None = None) -> Insertion:
        """Returns the best edit that `raw` holds. Unless the model is doubted, a longer one is worth more."""
        raw, closers = self._plain_lines(raw), self._closers
        cut, reasons = self._select(self.hole, raw, finish, worth)
        text, replaces, is_misleading = insertion(cut), 0, write_through.is_needed(cut, raw, closers, worth)
        if self._writes_through or is_misleading:
            beyond, why = self._select(self._unclosed, raw, finish, worth)
            through = "" if write_through.is_worse(beyond, cut) else write_through.replacement(beyond, closers)
            if through.endswith(closers) and (self._can_replace or "\n" not in through):
                cut, text, reasons = beyond, through.removesuffix(closers), (*why, _REASONS["rest"])
            elif through and self._can_replace:
                cut, text, reasons, replaces = beyond, through, why, len(closers)
            elif is_misleading:
                text, reasons = "", ("it needs text on both sides of a closer",)
        if not reasons and text != raw.replace("\r\n", "\n"):
            reasons = ("closers added" if len(text.strip()) > len(raw.strip()) else "whitespace",)
        text = text.replace("\n", self.hole.cursor.newline)
        ends_mid_line = cut.kind in ("word", "start")
        return Insertion(text, reasons, replaces, ends_mid_line or cut.kind == "line", ends_mid_line)

    def _select(self, hole: FimHole, raw: str, finish: Finish, worth: Worth | None) -> tuple[Cut, tuple[str, ...]]:
        reader = self._reader(hole, raw).fork()
        reader.finish(raw, finish)
        assert reader.ending, "a finished reader has ended"
        cut = select(reader.candidate, reader.ending, worth, must_close=hole is not self.hole)
        is_cut = cut.kept.text.rstrip() != reader.candidate.text.rstrip()
        reasons = [
            *reader.reasons,
            *[_REASONS.get(cut.kind) or _REASONS["unsure" if worth else reader.ending]] * is_cut,
        ]
        return cut, tuple(dict.fromkeys(reasons))

    def _plain_lines(self, raw: str) -> str:
        """Returns `raw` with a lone CR as a line end, in a file whose lines end that way."""
        return plain_lines(raw) if self.hole.cursor.newline == "\r" else raw

    def _reader(self, hole: FimHole, raw: str) -> Reader:
        usable = [reader for place, reader in self._readers if place is hole and reader.can_read(raw)]
        if usable:
            return max(usable, key=lambda reader: len(reader.read))
        self._readers = [*self._readers[1 - _MAX_READERS :], (hole, Reader(hole, self._sentinels))]
        return self._readers[-1][1]
