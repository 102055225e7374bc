"""This module reads what the text around a cursor says about the names that may come next."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from copilot_server.analysis.languages.expressions import SELF
from copilot_server.analysis.languages.lexer import indent_of
from copilot_server.analysis.retrieval.receiver import receiver_at
from copilot_server.analysis.symbols.imports import Import, imports_of
from copilot_server.analysis.text import IDENTIFIER, terms
from copilot_server.textfile import plain_lines

COMMENT = re.compile(r"\s*(?://|/\*|\*(?:[ /]|$)|# )")  # how a line of one starts, in most languages
_ABOVE_LINES, _BELOW_LINES = 60, 20  # lines in which a name counts as near
_MAX_READ_CHARS = 60_000  # characters on each side that are read at all
_MAX_LINE_CHARS = 300
_ACCESS = re.compile(r"(?:(\w+)(?:\([^()]*\)|\[[^\[\]]*\])?|[)\]])[?!]?\s*(?:\.|::|->)(\w*)$")
_CHAIN = re.compile(r"(?<![\w.])((?:\w+(?:\.|->))*\w+)[?!]?\s*(?:\.|->|::)\w*$")
_MAX_CHAIN_CHARS = 120
_SCOPE = re.compile(r"\b(?:class|def|fn|func|function|impl|interface|struct|trait|enum|namespace)\b|\w\(.*[({,]$")
_CONTROL = re.compile(r"[\s}]*(?:if|else|elif|for|while|switch|match|catch|with|return|try)\b")
_MARK = "atTheCursor"
# An import that has not named its module yet, and one that has but lacks Python's second keyword.
_BEFORE_MODULE = re.compile(
    r"^(?:(?:import|export)(?: type)? ?\{[\w\s,$]*|(?:from|import|(?:pub )?(?:use|mod)) [\w.:]*"
    r"|(?:import |export |\} ).*\bfrom ?(?:['\"][\w./@-]*)?)\Z",
    re.MULTILINE,
)
_AFTER_MODULE = re.compile(r"^([ \t]*from [\w.]+) \w*\Z", re.MULTILINE)
_NOT_A_HEADER = ("#", "//", "/*", "*", ")", "{", "]", "where", "public:", "private:", "protected:")


@dataclass(frozen=True)
class Query:
    path: str
    above: list[str]  # the last is the cursor's line, up to the cursor
    below: list[str]  # the first is the rest of that line
    before: str  # all that was read up to the cursor
    after: str  # and from it
    row: int
    text: str  # all that was read, without the imports
    imports: list[Import]
    headers: list[tuple[int, str]]  # of the classes and functions around the cursor: how many lines up, and the line
    closeness: dict[str, float]  # of each name nearby, from 1 on the cursor's line towards 0
    receiver: str | None  # what stands before the dot, if the cursor follows one
    typed: str  # the start of a word
    importing: str | None  # in the names of an import or re-export: its module, or "" if that is not written yet

    @classmethod
    def at(cls, path: str, prefix: str, suffix: str) -> Self:
        before, after = plain_lines(prefix[-_MAX_READ_CHARS:]), plain_lines(suffix[:_MAX_READ_CHARS])
        imports = imports_of(
            plain_lines(prefix[:_MAX_READ_CHARS] + suffix[: max(0, _MAX_READ_CHARS - len(prefix))]), path
        )
        lines = before.split("\n")
        above = [line[-_MAX_LINE_CHARS:] for line in lines[-_ABOVE_LINES:]]
        below = [line[:_MAX_LINE_CHARS] for line in after.split("\n", _BELOW_LINES)[:_BELOW_LINES]]
        access = _ACCESS.search("\n".join(above[-2:])[-120:])
        word = re.search(r"\w*$", above[-1][-80:])
        return cls(
            path,
            above,
            below,
            before,
            after,
            prefix.count("\n"),
            without_imports(imports, f"{before} {after}"),
            imports,
            _headers(lines),
            _closeness(above, below),
            (access[1] or "") if access else None,
            word[0] if word else "",
            _importing(above, below, path),
        )

    @cached_property
    def _chain(self) -> re.Match[str] | None:
        return _CHAIN.search(self.before, max(0, len(self.before) - _MAX_CHAIN_CHARS))

    @property
    def chain(self) -> str:
        """Returns all of the names before the dot, as in `self.client`."""
        return self._chain[1] if self._chain else ""

    @cached_property
    def receiver_type(self) -> str:
        """Returns the receiver's type as the file writes it, or what was called to make it; "" if it does not say."""
        is_bound = self.chain in SELF or any(self.chain == b.name for each in self.imports for b in each.bindings)
        said = self._chain and not is_bound and receiver_at(self.path, self.before[: self._chain.start()], self.chain)
        return said.type_name if said else ""

    def nearby(self, above: int, below: int) -> set[str]:
        return terms("\n".join(self.above[-1 - above :] + self.below[: 1 + below]))

    def callee(self) -> str | None:
        """Returns the name whose arguments are being written."""
        text, depth = "\n".join(self.above[-6:]), 0
        for bracket in reversed(list(re.finditer(r"(\w*)\(|\)", text))):
            depth += 1 if bracket[0] == ")" else -1
            if depth < 0:
                return bracket[1]
        return None


def _importing(above: list[str], below: list[str], path: str) -> str | None:
    before, (rest, *lines) = "\n".join(above[-_BELOW_LINES:]), below
    before = _AFTER_MODULE.sub(r"\1 import ", before.replace("\\\n", " "))
    for ending in ("", ";", ")"):  # which an unfinished statement lacks
        for each in imports_of("\n".join([f"{before}{_MARK}{rest}{ending}", *lines]), path):
            if any(_MARK in name for name in each.names):
                return each.module
    return "" if _BEFORE_MODULE.search(before) else None


def without_imports(imports: list[Import], text: str) -> str:
    kept, start = [], 0
    for each in imports:
        if (found := text.find(each.statement, start, start + _MAX_READ_CHARS // 4)) >= 0:
            kept.append(text[start:found])
            start = found + len(each.statement)
    return "".join(kept) + text[start:]


def _closeness(above: list[str], below: list[str]) -> dict[str, float]:
    rows = [*enumerate(reversed(above)), *((2 * row, line) for row, line in enumerate(below))]
    farthest_first = sorted(rows, reverse=True)
    return {name: 8 / (8 + distance) for distance, line in farthest_first for name in IDENTIFIER.findall(line)}


def _headers(lines: list[str]) -> list[tuple[int, str]]:
    """Returns the headers around the cursor, outermost first. Indentation finds them in code that does not parse."""
    headers, indent = [], indent_of(lines[-1]) if lines[-1] else 1 << 16
    for distance, line in enumerate(reversed(lines)):
        if not indent:
            break
        code = line.lstrip()
        if code and len(line) - len(code) < indent and indent_of(line) < indent and not code.startswith(_NOT_A_HEADER):
            line = line[:_MAX_LINE_CHARS].rstrip()
            is_header = bool(_SCOPE.search(line)) and not _CONTROL.match(line)
            if is_header:
                headers.append((distance, line))
            if is_header or indent_of(line):  # a label, or a line of a long string, ends no class
                indent = indent_of(line)
    return headers[::-1]
