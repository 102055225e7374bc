"""What the editor's other language servers have said of one project, kept in step with its texts."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lsprotocol import types

from copilot_lsp.cursor import Cursor
from copilot_server.analysis.next_edit import Document
from copilot_server.analysis.next_edit.changes import count_lines, hunks_between
from copilot_server.analysis.next_edit.findings import Diagnostic, Findings, Reference
from copilot_server.analysis.text import IDENTIFIER

_MAX_FILES, _MAX_MARKS = 200, 100  # of errors or of one definition's references, and in each file
_FIRST_CHECK_SECONDS = 4  # for so long after a file is opened, a report of no errors may be a server's first step
_MAX_DEFINITIONS, _MAX_ANSWERS = 4, 5


class Mark(NamedTuple):
    """A place as it was reported."""

    start: int
    end: int
    message: str = ""


@dataclass(frozen=True)
class Marks:
    """Holds places in one file, with the text in which they were found."""

    document: Document
    marks: Sequence[Mark]

    @classmethod
    def of(cls, document: Document, found: Sequence[tuple[types.Range, str]], encoding: str) -> "Marks":
        spans = ((*offsets_of(document.text, span, encoding), message) for span, message in found[:_MAX_MARKS])
        return cls(document, [Mark(*each) for each in spans])

    def key(self, mark: Mark) -> tuple[str, str]:
        """Returns what tells an error from others wherever it moves: its message and its line."""
        row = self.document.row(mark.start)
        return mark.message, self.document.lines(row, row + 1).strip()

    def moved_to(self, now: Document) -> Iterator[tuple[Mark, int]]:
        """Yields the marks whose lines have not changed since, each with how far it has moved."""
        then = self.document
        hunks = hunks_between(now.path, then.text, now.text) if then.text != now.text else []
        for mark in self.marks:
            row = was = then.row(mark.start)
            for hunk in hunks:
                if hunk.row <= row < hunk.row + count_lines(hunk.before):
                    break
                row += count_lines(hunk.after) - count_lines(hunk.before) if hunk.row <= row else 0
            else:
                yield mark, now.offset(row) - then.offset(was)


@dataclass
class _Errors:
    found: Marks
    since: int  # the number of edits that had been made at the file's first report
    unchecked_until: float  # while it is later, the first report may be still to come
    first_seen: dict[tuple[str, str], int] = field(default_factory=dict)  # the same for each error


class Reports:
    """Keeps the errors, and the references to changed definitions, that other language servers report."""

    def __init__(self) -> None:
        self.edits = 0  # the user's own, in the project so far
        self._errors: dict[str, _Errors] = {}
        # By a definition's file, name and signature: the number of answers so far, and the latest.
        self._references: dict[tuple[str, ...], tuple[int, list[Marks]]] = {}

    def take_errors(self, found: Marks) -> None:
        now, wait = time.monotonic(), _FIRST_CHECK_SECONDS * bool(self.edits)
        known = self._errors.pop(found.document.path, None) or _Errors(found, self.edits, now + wait)
        since = self.edits if now < known.unchecked_until else known.since
        first_seen = {key: known.first_seen.get(key, self.edits) for key in map(found.key, found.marks)}
        gone = [each for each in known.first_seen.items() if each[0] not in first_seen][-_MAX_MARKS:]
        first_seen = dict(gone) | first_seen  # editors take errors away for a moment, and bring them back
        kept = found if found.marks else Marks(Document(found.document.path, ""), ())
        self._errors[found.document.path] = _Errors(
            kept, since, 0 if found.marks else known.unchecked_until, first_seen
        )
        if len(self._errors) > _MAX_FILES:
            del self._errors[next(iter(self._errors))]

    def has_asked(self, definition: tuple[str, ...]) -> bool:
        """Returns whether to ask no more. A server that is still loading its project answers for one file alone."""
        answers, files = self._references.get(definition, (0, []))
        return answers >= _MAX_ANSWERS or any(each.document.path != definition[0] for each in files)

    def take_references(self, definition: tuple[str, ...], found: Iterable[Marks]) -> None:
        others = [each for each in self._references.items() if each[0][:2] != definition[:2]][-_MAX_DEFINITIONS:]
        answers = self._references.get(definition, (0, []))[0] + 1
        self._references = dict(others) | {definition: (answers, list(found)[:_MAX_FILES])}

    def forget(self, name: str) -> None:
        self._errors.pop(name, None)
        for _, files in self._references.values():
            files[:] = [each for each in files if each.document.path != name]

    def findings(self, read: Callable[[str], Document | None], words: Callable[[], Collection[str]]) -> Findings:
        """Returns what still holds in the files that `read` gives.

        A file that was first heard of after a change may have had its errors all along. There, only an error that
        names one of the `words` of the changes counts as new.
        """
        diagnostics, references = [], []
        for name, errors in self._errors.items():
            if errors.found.marks and (now := read(name)):
                for mark, shift in errors.found.moved_to(now):
                    key = errors.found.key(mark)
                    is_new = errors.first_seen[key] > errors.since or (
                        errors.since > 0 and any(word in words() for word in IDENTIFIER.findall(" ".join(key)))
                    )
                    diagnostics.append(Diagnostic(name, mark.start + shift, mark.end + shift, mark.message, is_new))
        for definition, (_, files) in self._references.items():
            for each in files:
                if now := read(each.document.path):
                    references += [
                        Reference(now.path, at.start + shift, definition[0]) for at, shift in each.moved_to(now)
                    ]
        return Findings(tuple(diagnostics), tuple(references))


def offsets_of(text: str, span: types.Range, encoding: str) -> tuple[int, int]:
    start, end = (len(Cursor.at(text, each, encoding).prefix) for each in (span.start, span.end))
    return start, max(start, end)
