"""This module finds a class or test like the one that is being begun, since signatures show no conventions."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from copilot_server.analysis.languages.lexer import indent_of
from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.retrieval.cursor import COMMENT, Query
from copilot_server.analysis.retrieval.index import Index, IndexedFile
from copilot_server.analysis.symbols.outline import Definition
from copilot_server.analysis.text import IDENTIFIER, parts

_MAX_NEW_LINES = 10  # a longer class or test shows its own conventions
_MAX_SIBLING_CHARS, _MIN_SIBLING_LINES = 1600, 2
_MAX_FILES, _MAX_FILE_CHUNKS, _MAX_HEADERS = 12, 150, 40  # how much is searched
_CLASS = re.compile(
    r"^[ \t]*+(?:(?:export|default|public|internal|abstract|final|sealed|open|data|partial) ){0,4}class (?P<rest>.*)",
    re.MULTILINE,
)
_TEST = re.compile(
    r"^[ \t]*+(?:(?:async )?(?:def|fn) test|(?:public )?(?:func|function|void) [Tt]est|TEST(?:_[FP])?\("
    r"|(?:test|it)(?:\.\w+)?[( ]['\"`]|@Test\b|#\[(?:tokio::)?test\b|\[(?:Fact|Test)\])(?P<rest>.*)",
    re.MULTILINE,
)
_TEST_PATH = re.compile(r"(?<![a-z])(?:test|spec)|Test|Spec")
_KEYWORDS = ("extends", "implements", "public", "object", "metaclass")
_MARKS = ("@", "#[", "[")  # decorators and attributes
_IN_A_CLASS = ("{", "public:", "protected:", "private:")  # though not indented
_CLOSER = re.compile(r"[)\]}]|end\b")


class Sibling(NamedTuple):
    source: IndexedFile
    rows: range
    lines: list[str]
    reason: str

    def holds(self, source: IndexedFile, definition: Definition) -> bool:
        return source is self.source and definition.row in self.rows


def find_sibling(index: Index, place: Query) -> Sibling | None:
    """Returns such a class or test from another file, or None if the cursor's own file has one."""
    if (header := _begun(place, _TEST)) is not None:
        if len(_TEST.findall(place.text)) > 1:
            return None
        tests = [source for source in index.sources.values() if _TEST_PATH.search(source.path)]
        return _best(_nearest(tests, place, set()), _TEST, header, set(), "a test like the new one")
    if (header := _begun(place, _CLASS)) is None:
        return None
    bases = _bases(header)
    if sum(bases <= _bases(other) for other in _CLASS.findall(place.text)) > 1:
        return None
    heirs = {source for base in bases for source in index.mentioning(base)}
    folder = posixpath.dirname(place.path)
    sources = [source for source in index.sources.values() if source.folder == folder or source in heirs]
    return _best(_nearest(sources, place, heirs), _CLASS, header, bases, "a class like the new one")


def _begun(place: Query, pattern: re.Pattern[str]) -> str | None:
    """Returns what follows the keyword of the short class or test that the cursor is in."""
    lines = [*place.above[:-1], place.above[-1] + "_" + place.below[0], *place.below[1:]]
    cursor = len(place.above) - 1
    for row in range(cursor, max(-1, cursor - _MAX_NEW_LINES), -1):
        if (header := pattern.match(lines[row])) and cursor < _end(lines, row) <= row + _MAX_NEW_LINES:
            return header["rest"] if row < cursor else header["rest"].removesuffix("_" + place.below[0])
    return None


def _bases(header: str) -> set[str]:
    return {name for name in IDENTIFIER.findall(header)[1:] if len(name) > 2 and name not in _KEYWORDS}


def _nearest(sources: list[IndexedFile], place: Query, preferred: set[IndexedFile]) -> list[IndexedFile]:
    family, folder, words = family_of(place.path), place.path.split("/")[:-1], parts(place.path)

    def fit(source: IndexedFile) -> tuple[bool, int, int, str]:
        shared = len(posixpath.commonprefix([folder, source.folder.split("/")]))
        return source not in preferred, -shared, -len(words & parts(source.path)), source.path

    others = (each for each in sources if each.family == family and each.path != place.path)
    return sorted((each for each in others if len(each.chunks) <= _MAX_FILE_CHUNKS), key=fit)[:_MAX_FILES]


def _best(
    sources: list[IndexedFile], pattern: re.Pattern[str], header: str, bases: set[str], reason: str
) -> Sibling | None:
    """Returns the one with the most bases in common, then the most words, then the nearest."""

    def likeness(found: tuple[str, Sibling]) -> tuple[int, int]:
        return len(bases & _bases(found[0])), len(parts(header) & parts(found[0]))

    found = (each for source in sources for each in _blocks(source, pattern, reason))
    found = (each for each in found if bases.isdisjoint(IDENTIFIER.findall(each[0])[:1]))  # not a base itself
    best = max(found, key=likeness, default=None)
    return best[1] if best else None


def _blocks(source: IndexedFile, pattern: re.Pattern[str], reason: str) -> Iterator[tuple[str, Sibling]]:
    lines = source.text().split("\n")
    headers = ((row, header) for row, line in enumerate(lines) if (header := pattern.match(line)))
    for row, header in islice(headers, _MAX_HEADERS):
        start, end = row, _end(lines, row)
        while start and lines[start - 1].lstrip().startswith(_MARKS):
            start -= 1
        block = lines[start:end]
        if sum(map(len, block)) > _MAX_SIBLING_CHARS:
            block = [line for line in block if not COMMENT.match(line)]
        if end - row >= _MIN_SIBLING_LINES and sum(map(len, block)) <= _MAX_SIBLING_CHARS:
            yield header["rest"], Sibling(source, range(start, end), block, reason)


def _end(lines: list[str], header: int) -> int:
    """Returns the row after a block. It goes by indentation, which is the same in every language."""
    indent, end = indent_of(lines[header]), header + 1
    for row in range(header + 1, len(lines)):
        if not (code := lines[row].strip()):
            continue
        goes_on = code in _IN_A_CLASS or lines[end - 1].lstrip().startswith(_MARKS)
        if indent_of(lines[row]) > indent or (indent_of(lines[row]) == indent and (goes_on or _CLOSER.match(code))):
            end = row + 1
        else:
            break
    return end
