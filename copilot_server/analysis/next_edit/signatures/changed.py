"""This module finds the functions whose parameters the recent changes altered, and what those were before."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, count_lines, split_lines
from copilot_server.analysis.next_edit.repeats.patterns import Tokens
from copilot_server.analysis.symbols.functions import Function, as_function
from copilot_server.analysis.symbols.parameters import Parameter, parameters_in
from copilot_server.analysis.symbols.syntax import Syntax
from copilot_server.analysis.text import IDENTIFIER

_MAX_SIGNATURES = 8  # that the user changed
_RECENT_CHANGES = 8
_MAX_AGE = 32
_MAX_LIST_LINES = 60
_MAX_LINE_CHARS = 1000
_IN_A_LIST = re.compile(r"(?:,|^\s*(?:#|//|/\*|\*|@).*?|^)\s*(?:(?:#|//).*)?$")  # a line that the next entry follows
_SHAPE = re.compile(r"[,=?*]|\(\s*(?:&?(?:mut )?self)?\)")


class Version(NamedTuple):
    """A function's parameters before one of the changes."""

    parameters: tuple[Parameter, ...]
    until: int  # the index of that change


@dataclass(frozen=True)
class SignatureChange:
    """A function whose parameters were added to, removed or moved."""

    function: Function
    versions: tuple[Version, ...]  # the oldest first
    age: int  # the number of changes that the user has made since
    is_accepted: bool  # the latest change was an offer

    @property
    def is_recent(self) -> bool:
        """Returns whether the change is new enough for edits that the code does not plainly lack."""
        return self.age < _RECENT_CHANGES

    def why(self, old: Sequence[Parameter], new: Sequence[Parameter]) -> str:
        """Returns a sentence that says how the parameters have changed."""
        kept = origins(old, new) or []
        added = _listed([each for each, at in zip(new, kept, strict=False) if at is None])
        gone = _listed([each for at, each in enumerate(old) if at not in kept])
        news = [f"now takes {added}"] * bool(added) + [f"no longer takes {gone}"] * bool(gone)
        return f"`{self.function.called_as}` {' and '.join(news) or 'takes its parameters in another way'}."

    def added(self) -> list[int]:
        """Returns the indexes of the parameters that an earlier version lacks."""
        sources = [origins(each.parameters, self.function.parameters) or () for each in self.versions]
        return sorted({index for each in sources for index, origin in enumerate(each) if origin is None})

    def removed(self) -> list[Parameter]:
        """Returns the parameters that are gone."""
        found = dict[str, Parameter]()
        for old, _ in self.versions:
            if (kept := origins(old, self.function.parameters)) is not None:
                found |= {each.name: each for index, each in enumerate(old) if index not in kept}
        return list(found.values())


def changed_signatures(
    documents: dict[str, Document], changes: Sequence[Change], syntax: Callable[[Document], Syntax]
) -> list[SignatureChange]:
    """Returns the changed signatures, the latest first."""
    found, seen, age = list[SignatureChange](), set[tuple[str, int]](), 0
    for change in reversed(changes):
        document = documents.get(change.path)
        if document and document.grammar.frame and _may_reshape(change.before, change.after):
            for start in _list_starts(document, change):
                path = [] if (document.path, start) in seen else syntax(document).path(start)
                seen.add((document.path, start))
                function = as_function(syntax(document), path[2].node) if path[2:] else None
                if function and function.list_node.start_byte == start and (versions := _versions(function, changes)):
                    found.append(SignatureChange(function, versions, age, change.is_accepted))
        age += not change.is_accepted
        if age > _MAX_AGE or sum(not each.is_accepted for each in found) >= _MAX_SIGNATURES:
            break
    return found


def origins(old: Sequence[Parameter], new: Sequence[Parameter]) -> list[int | None] | None:
    """Returns the index in `old` of each new parameter. None is for an added one, or for all if that is unclear."""
    free, found = dict(enumerate(old)), list[int | None]()
    for each in new:
        found.append(next((index for index, one in free.items() if one.name == each.name), None))
        free.pop(-1 if found[-1] is None else found[-1], None)
    for place, each in enumerate(new):
        if found[place] is not None:
            continue
        # One that stands where another stood is that one, renamed.
        first = next((index + 1 for index in reversed(found[:place]) if index is not None), 0)
        gone = next(count for count in range(len(old) + 1) if first + count not in free)
        come = next((count for count, index in enumerate(found[place:]) if index is not None), len(new) - place)
        if gone and gone != come:
            types = [[one.type for one in side] for side in (old[first : first + gone], new[place : place + come])]
            if (
                not all(types[0])
                or max(side.count(kind) for side in types for kind in {*types[0]} & {*types[1]} or [""]) > 1
            ):
                return None
            first = next((first + at for at, kind in enumerate(types[0]) if kind == each.type), -1)
        if first in free and (free[first].kind == "mark") == (each.kind == "mark"):
            found[place] = first
            del free[first]
    return found


def earlier_lines(document: Document, first: int, end: int, changes: Sequence[Change]) -> Iterator[tuple[int, str]]:
    """Yields these rows as they were before each change to them, with its index, from the latest change back.

    The last text is empty if a change cannot be taken back.
    """
    lines = split_lines(document.lines(first, end))
    shifts = list[tuple[int, int]]()  # below each row, the number of lines that undoing has added
    for index in reversed(range(len(changes))):
        change = changes[index]
        if change.path != document.path or not (change.row < end and first < change.end_row):
            continue
        # A change that reaches beyond the rows brings its other lines along.
        lines = (
            split_lines(document.lines(change.row, first)) + lines + split_lines(document.lines(end, change.end_row))
        )
        first, end = min(first, change.row), max(end, change.end_row)
        after = split_lines(change.after)
        row = change.row - first + sum(count for at, count in shifts if at < change.row)
        if lines[row : row + len(after)] != after:
            near = sorted(range(len(lines)), key=lambda at: abs(at - row))
            if (row := next((at for at in near if lines[at : at + len(after)] == after), -1)) < 0:
                yield index, ""
                return
        lines[row : row + len(after)] = split_lines(change.before)
        shifts.append((change.row, count_lines(change.before) - len(after)))
        yield index, "".join(lines)


def _listed(parameters: Sequence[Parameter]) -> str:
    return f"{len(parameters)} parameters" if parameters[2:] else ", ".join(f"`{each.name}`" for each in parameters)


@lru_cache(maxsize=512)
def _may_reshape(before: str, after: str) -> bool:
    """Returns whether a change moves words, or changes the number of commas, defaults or empty lists."""
    old, new = IDENTIFIER.findall(before), IDENTIFIER.findall(after)
    shared = Counter(old) & Counter(new)
    is_moved = [each for each in old if each in shared] != [each for each in new if each in shared]
    return is_moved or _SHAPE.findall(before) != _SHAPE.findall(after) or count_lines(before) != count_lines(after)


def _list_starts(document: Document, change: Change) -> Iterator[int]:
    """Yields where the parameter lists that a change may have touched start, by the look of the lines alone."""
    header = re.compile(rf"[ \t]*(?:[^(]*\{{ )?{document.grammar.header}\(")
    last = min(change.end_row, change.row + _MAX_LIST_LINES)
    for row in reversed(range(max(change.row - _MAX_LIST_LINES, 0), last)):
        line = document.lines(row, row + 1)
        if len(line) > _MAX_LINE_CHARS:
            return
        match = header.match(line) if "(" in line else None
        if match and (row >= change.row or line.count("(") > line.count(")")):
            yield document.offset(row) + match.end() - 1
        if row < change.row and (match or not (row == change.row - 1 or _IN_A_LIST.search(line))):
            return


def _versions(function: Function, changes: Sequence[Change]) -> tuple[Version, ...]:
    """Returns the earlier parameters of a function that differ from today's in more than names and types."""
    document, listed = function.syntax.document, function.list_node
    first, end = document.row(listed.start_byte), document.row(listed.end_byte) + 1
    header = document.text[document.offset(first) : listed.start_byte + 1]
    found = list[Version]()
    for index, lines in earlier_lines(document, first, end, changes):
        text = _list_in(lines, header, function.name)
        old = parameters_in(text, document.grammar) if text else None
        if old is not None and _differs(old, function.parameters):
            found.insert(0, Version(old, index))
    return tuple(found)


@lru_cache(maxsize=256)
def _list_in(lines: str, header: str, name: str) -> str:
    """Returns the parameter list that follows the header, the name, or the header with an earlier name."""
    named = re.search(rf"(?<![\w$.]){re.escape(name)}(?: = (?:async )?)?(?:<.*?>|\[.*?\])?\(", lines)
    renamed = r"[\w$]+".join(map(re.escape, header.rsplit(name, 1))) if name else "(?!)"
    if not (found := re.search(re.escape(header), lines) or named or re.match(renamed, lines)):
        return ""
    rest = lines[found.end() - 1 :]
    tokens = Tokens(rest, 0, word_parts=False)
    return rest[: tokens.offsets[tokens.partners[1]] + 1] if 1 in tokens.partners else ""


def _differs(old: Sequence[Parameter], new: Sequence[Parameter]) -> bool:
    shapes = [[(each.kind, each.is_required) for each in side] for side in (old, new)]
    return origins(old, new) not in (None, list(range(len(old)))) or shapes[0] != shapes[1]
