"""One place in a document, and every question that the pipeline asks about filling it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from copilot_server.syntax import loops, stops, trimming
from copilot_server.syntax.draft import Draft
from copilot_server.syntax.excerpt import Excerpt
from copilot_server.syntax.languages import row_for
from copilot_server.syntax.noise import Sentinels
from copilot_server.syntax.reader import Finish, Reader
from copilot_server.syntax.site import Site

Extent = Literal["nothing", "line", "block"]

_AUTO_CLOSERS = re.compile(r"[ \t]*[)\]}\"'`][)\]}\"'`;:, \t]*")
_MAX_READERS = 16  # several choices may be written side by side


@dataclass(frozen=True)
class Fit:
    text: str  # a pure insertion at the cursor, in the document's line endings; "" to show nothing
    reasons: tuple[str, ...] = ()  # what was removed or changed


class Hole:
    """Not for use by two threads at once. Making one is cheap: the file is read when the first answer needs it."""

    def __init__(
        self,
        prefix: str,
        suffix: str,
        *,
        language: str | None = None,
        path: str | None = None,
        explicit: bool = False,
        overwrites_closers: bool = False,
        sentinels: Sequence[str] = (),
    ) -> None:
        self._site = Site(prefix, suffix, row_for(language, path))
        self._explicit = explicit
        self._overwrites_closers = overwrites_closers
        self._sentinels = Sentinels(self._site, sentinels)
        self._readers: list[Reader] = []

    @cached_property
    def extent(self) -> Extent:
        """How much is worth generating. "line" runs on while the statement that it starts is unfinished."""
        if not self._explicit and self._is_pointless():
            return "nothing"
        return "block" if self._wants_block else "line"

    def _is_pointless(self) -> bool:
        site = self._site
        if not site.prefix.strip() and not site.suffix.strip():
            return True
        # Between two word characters the user is either typing in front of a word, or has only moved into one.
        left, right = re.search(r"\w+$", site.head[-80:]), re.match(r"\w{1,80}", site.rest)
        return bool(left and right and site.uses_word(left[0] + right[0]))

    @cached_property
    def _wants_block(self) -> bool:
        site = self._site
        if not site.head.strip():
            return True
        state = site.lexer.advance(site.start, site.head)
        at_opener = site.head.rstrip().endswith(("{", ":", "do", "then", "else", ")", ">", "|"))
        return at_opener and site.opens_block(state) and not (site.language.prose or site.head.endswith(": "))

    @cached_property
    def hidden(self) -> str:
        """The start of the suffix to keep from the model: closers that the editor typed along with their openers."""
        site = self._site
        only_closers = _AUTO_CLOSERS.fullmatch(site.rest) and site.suffix.startswith(
            site.rest + "\n" * ("\n" in site.suffix)
        )
        return site.rest.rstrip() if only_closers and site.head.strip() else ""

    def is_whole(self, raw: str) -> bool:
        """Whether more text after `raw` cannot change the result of `fit`."""
        reader = self._reader(raw)
        tail = reader.feed(raw)
        return reader.draft.ended or (tail is not None and reader.would_end(tail))

    def settled(self, raw: str) -> str:
        """Whole lines that will start the fitted text, whatever follows `raw` and however it finishes."""
        reader = self._reader(raw)
        reader.feed(raw)
        draft = reader.draft
        if draft.ended:
            return self._render(reader)
        if draft.rest:
            return ""
        repeats = max((run for _, run in loops.runs(stops.recent_lines(draft))), default=0)
        for index in reversed(self._before_any_copy(draft)[: max(0, len(draft.filled) - repeats)]):
            if trimming.is_safe(draft, index + 1):
                return draft.text(index + 1)[len(draft.site.head) :].rstrip().replace("\n", self._site.newline)
        return ""

    @staticmethod
    def _before_any_copy(draft: Draft) -> list[int]:
        first = draft.site.following[:1]
        copy = next((n for n, index in enumerate(draft.filled) if [draft.lines[index].text.rstrip()] == first), None)
        return draft.filled[:copy]

    def fit(self, raw: str, finish: Finish) -> Fit:
        """The best insertion that `raw` holds."""
        reader = self._reader(raw).fork()
        reader.finish(reader.feed(raw, final=True) or "", finish)
        text = self._render(reader)
        reasons = reader.draft.reasons
        if not reasons and text.replace("\r\n", "\n") != raw:
            reasons = ("closers added",) if len(text) > len(raw) else ("whitespace",)
        return Fit(text, reasons)

    def _render(self, reader: Reader) -> str:
        draft, site = reader.draft, self._site
        text = draft.text(len(draft.lines))[len(site.head) :]
        body = text.rstrip()
        if not body:
            return text if draft.joined and text == " " and site.head.strip() else ""
        if draft.joined:
            body = text
        elif reader.pushes_down:
            body = _above_the_line(draft, text)
        elif self._overwrites_closers:
            body += _missing_closers(draft)
        elif not site.head:
            body += _own_line_breaks(draft, text)
        return body.replace("\n", site.newline)

    def _reader(self, raw: str) -> Reader:
        usable = [reader for reader in self._readers if raw.startswith(reader.read)]
        if usable:
            return max(usable, key=lambda reader: len(reader.read))
        draft = Draft(self._site, self._excerpt, not self._wants_block, self._overwrites_closers)
        self._readers = [*self._readers[1 - _MAX_READERS :], Reader(draft, self._sentinels)]
        return self._readers[-1]

    @cached_property
    def _excerpt(self) -> Excerpt:
        return Excerpt(self._site)


def _above_the_line(draft: Draft, text: str) -> str:
    """Ends the text so that the line which it pushes down keeps its indentation."""
    last = draft.lines[-1].text
    if not draft.reasons and (not last.strip() or last.endswith(" ")):
        return text  # the model met the line by itself
    blank = len(draft.lines) - draft.filled[-1] - 1 if "repeats the lines below" in draft.reasons else 0
    return text.rstrip() + "\n" * (blank + 1) + draft.site.head


def _own_line_breaks(draft: Draft, text: str) -> str:
    """From column 0 a model writes whole lines, so a final break that the suffix does not supply is meant."""
    breaks = text[len(text.rstrip()) :].count("\n")
    if "repeats the lines below" in draft.reasons:
        blank = next(index for index, line in enumerate(draft.site.below) if line.strip())
        return "\n" * max(0, breaks - blank)
    return "\n" if breaks == 1 and not draft.reasons and not draft.site.suffix.isspace() else ""


def _missing_closers(draft: Draft) -> str:
    """The client types over its closers with any that we send, so a line that has some must have all."""
    state = draft.state
    if len(draft.lines) > 1 or not any(column >= draft.first_column for column in state.closers):
        return ""
    typed = draft.typed.stack
    own = [opener for opener in draft.gap(1).unclosed if opener.row > draft.site.start.row]
    unfinished = draft.dangles(state) or state.code.endswith((",", ";", "(", "[", "{")) or state.inside
    if unfinished or state.stack != typed[: len(state.stack)] or state.faults > draft.site.start.faults:
        return ""
    return "".join(opener.closer for opener in own if opener.closer in (")", "]"))
