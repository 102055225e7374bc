"""This module finds a name in a suggestion that its module or class lacks. What is not certain is let through."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from copilot_server.analysis.languages.expressions import SELF
from copilot_server.analysis.languages.lexer import LexerState, indent_of, lexer_for, margin
from copilot_server.analysis.languages.table import row_for
from copilot_server.analysis.retrieval.cursor import without_imports
from copilot_server.analysis.retrieval.modules import Modules, Namespace
from copilot_server.analysis.retrieval.receiver import receiver_at
from copilot_server.analysis.symbols.imports import imports_of
from copilot_server.analysis.symbols.members import MAY_BE_SET, can_list
from copilot_server.textfile import plain_lines

_MAX_READ_CHARS = 60_000  # on each side
_MAX_LEXED_LINES = 200  # above the cursor
_MAX_CHECKED_CHARS, _MAX_CHECKED_NAMES = 4000, 24
_CHAIN = re.compile(r"(?<![\w$.#])[\w$]++(?:\.[\w$]++){1,5}")
# What follows a target, alone or among others, of an assignment or a loop.
_ASSIGNED = r"(?![\w$(\[.])(?:[^=\n]{0,200}+(?<![!<>])=(?!=)|[^=\n]{0,200}\s(?:in|of)\s)"
_SETS_ANY_NAME = r"\b(?:setattr|vars|Object\.assign|Object\.definePropert\w+)\(|\.__dict__\b"
_GOES_ON = re.compile(r"[^\w@$]|(?:else|elif|except|finally|catch|case)\b")


def valid_length(modules: Modules, path: str, prefix: str, suffix: str, text: str) -> int:
    """Returns the length of `text`, or of its whole statements or imported names before the first unknown name."""
    if not can_list(path) or len(text) > _MAX_CHECKED_CHARS:
        return len(text)
    draft = _Draft(modules, path, plain_lines(prefix), plain_lines(suffix[:_MAX_READ_CHARS]), text)
    if (listed := next(draft.unknown_imported(), None)) is not None:
        return draft.cut(listed, in_a_list=True)
    used = next(draft.unknown_members(), None)
    return len(text) if used is None else draft.cut(used)


class _Draft:
    """Holds the document with the suggestion in it. Offsets count in the suggestion."""

    def __init__(self, modules: Modules, path: str, prefix: str, suffix: str, text: str) -> None:
        self._modules, self._path, self._text = modules, path, text
        self._prefix, self._suffix = prefix[-_MAX_READ_CHARS:], suffix
        self._typed = self._prefix[self._prefix.rfind("\n") + 1 :][-200:]
        self._imports = imports_of(prefix[:_MAX_READ_CHARS] + text * (len(prefix) < _MAX_READ_CHARS) + suffix, path)
        self._lexer, self._style = lexer_for(row_for(None, path)), row_for(None, path).imports

    def unknown_imported(self) -> Iterator[int]:
        """Yields the offsets of the imported names that their modules lack."""
        whole, start = self._prefix + self._text + self._suffix, len(self._prefix)
        for each in self._imports if self._style.package != "folder" else ():
            size = len(each.statement)
            at = whole.find(each.statement, max(0, start - size + 1), start + len(self._text) + size - 1)
            if at >= 0 and (module := self._modules.find(each.module, self._path)):
                new = [
                    (b.member or "", b.start)
                    for b in each.bindings
                    if (b.member or "").isidentifier() and at + b.end > start
                ]
                for member, place in new[:_MAX_CHECKED_NAMES]:
                    offset = at - start + each.statement.find(member, place)
                    end = offset + len(member)
                    is_new = end > 0 and offset < len(self._text)
                    if is_new and self._lacks(module, member, end) and self._code_to(end).endswith(member):
                        yield offset

    def unknown_members(self) -> Iterator[int]:
        text = self._typed + self._text + self._suffix[:80]
        chains = [chain for chain in _CHAIN.finditer(text) if chain.end() > len(self._typed)]
        for chain in chains[:_MAX_CHECKED_NAMES]:
            first, *names = chain[0].split(".")
            start = chain.start() - len(self._typed)
            end, path = start + len(first), first
            if first in SELF or start >= len(self._text) or not (scope := self._named(first, start)):
                continue
            for name in names:
                end, path = end + 1 + len(name), f"{path}.{name}"
                is_new = 0 < end < len(self._text) + len(name)
                # What the user has written elsewhere is meant, if only as a name still to be defined.
                is_new = is_new and path not in self._prefix and path not in self._suffix
                if is_new and self._lacks(scope, name, end) and self._code_to(end).endswith(path):
                    yield start
                if not (scope := scope.inner(name)):
                    break

    def cut(self, offset: int, in_a_list: bool = False) -> int:
        """Returns the latest end before `offset` that leaves a whole statement, and open what all the text does."""
        text, indent = self._text, indent_of(self._typed + self._text)
        before = text[: max(0, offset)].rstrip()
        ends = [len(before) - 1] if in_a_list and before.endswith(",") else []
        lines = text.split("\n")
        for line, start in zip(lines[1:], accumulate(len(line) + 1 for line in lines), strict=False):
            if start <= offset and line.strip() and indent_of(line) <= indent and not _GOES_ON.match(line.lstrip()):
                ends.append(len(text[:start].rstrip()))
        left_open = self._states(len(text))[-1].stack
        for end in sorted(ends, reverse=True):
            state = self._states(end)[-1]
            is_whole = not (state.inside or state.code.startswith("@") or state.code.endswith((":", "\\", "=", ",")))
            if is_whole and state.stack == left_open:
                return end
        return 0

    def _lacks(self, scope: Namespace, name: str, end: int) -> bool:
        if scope.names is None or name in scope.names or name.startswith("__") or name == "default":
            return False
        if end == len(self._text) and any(each.startswith(name) for each in scope.names):  # it stops within a name
            return False
        is_sealed = (self._style.exports or self._style.package == "folder") and not scope.class_name
        return is_sealed or not self._may_be_added(scope, name)

    def _may_be_added(self, scope: Namespace, name: str) -> bool:
        """Returns whether code outside a module or class may give it this member."""
        word = re.escape(name)
        quoted, member = f"['\"]{word}['\"]", rf"(?<!self)(?<!this)\.\s*+{word}"
        # A method that is written outside any class may be given to this one.
        loose_method = r"(?m:^(?:async )?def \w+\(\s*self\b)|\bfunction\b[^{]{0,200}\{[^}]{0,2000}\bthis\."
        if re.search(rf"{quoted}|{member}{_ASSIGNED}|\bas [\w$.]+\.{word}\b", self._typed + self._text + self._suffix):
            return True
        if re.search(f"{quoted}|{member}{MAY_BE_SET}", self._prefix.removesuffix(self._typed) + self._suffix):
            return True
        if self._modules.may_have(name, f"{quoted}|{member}{MAY_BE_SET}|{loose_method}", self._path):
            return True
        if not (owner := scope.class_name):
            return False
        return name.startswith(f"_{owner.lstrip('_')}__") or self._project_has(owner, _SETS_ANY_NAME)

    def _project_has(self, name: str, pattern: str) -> bool:
        own = re.search(pattern, self._prefix + self._text + self._suffix)
        return bool(own) or self._modules.may_have(name, pattern, self._path)

    def _named(self, name: str, offset: int) -> Namespace | None:
        """Returns the module or class that a name stands for here, or the class of a variable's value."""
        word, scope = re.escape(name), self._imported(name)
        if scope:
            hiding = (
                rf"(?:class|def|as) {word}\b|\b{word} ?[:=]" if scope.class_name else rf"(?<![\w$.]){word}(?![\w$.])"
            )
            return None if re.search(hiding, self._code_to(offset)) else scope
        above = (self._prefix + self._text)[: len(self._prefix) + offset]
        if not re.search(rf"{word}(?: = (?:new )?|: )[\w$.]+[(,)<\s]", above):  # which saves a parse
            return None
        if not (said := receiver_at(self._path, above, name)) or not said.is_settled:
            return None
        first, *names = said.type_name.split(".")
        scope = self._imported(first)
        for each in names:
            scope = scope and scope.inner(each)
        if not (scope and scope.class_name):
            return None
        heir = rf"(?:class|interface) [\w$]++[( <][^:{{]{{0,200}}\b{re.escape(scope.class_name)}\b"
        return scope if said.is_made or not self._project_has(scope.class_name, heir) else None

    def _imported(self, name: str) -> Namespace | None:
        """Returns what the imports give a name to, if they agree. Python's `import a.b` gives `a`."""
        bound = (b for each in self._imports if not each.is_export for b in each.bindings if b.name == name)
        meant = {(name if b.module.startswith(f"{name}/") and not b.member else b.module, b.member) for b in bound}
        if len(meant) != 1:
            return None
        module, member = meant.pop()
        scope = self._modules.find(module, self._path)
        return scope.inner(member) if scope and member else scope

    @cached_property
    def _above(self) -> tuple[LexerState, str]:
        """Returns the lexer's state before the cursor's line, and the code that leads there, without the imports."""
        above = self._prefix[: len(self._prefix) - len(self._typed)]
        *lines, _ = without_imports(self._imports, above).split("\n")
        far, lines = lines[:-_MAX_LEXED_LINES], lines[-_MAX_LEXED_LINES:]
        states = [*accumulate(lines, self._lexer.advance, initial=LexerState(inside=self._lexer.skim("\n".join(far))))]
        return states[-1], "".join(f"{line}\n" for line in _code(lines, states[1:]))

    def _states(self, offset: int) -> list[LexerState]:
        """Returns the lexer's state at the end of each line from the cursor's, as far as `offset`."""
        return [*accumulate(self._lines_to(offset), self._lexer.advance, initial=self._above[0])][1:]

    def _lines_to(self, offset: int) -> list[str]:
        return plain_lines((self._typed + self._text + self._suffix[:80])[: len(self._typed) + offset]).split("\n")

    def _code_to(self, offset: int) -> str:
        """Returns the code up to an offset, without comments, the insides of strings and blank lines."""
        lines, states = self._lines_to(offset), self._states(offset)
        last = margin(lines[-1]) + states[-1].code * states[-1].has_code
        return self._above[1] + "".join(f"{line}\n" for line in _code(lines[:-1], states)) + last


def _code(lines: list[str], states: list[LexerState]) -> Iterator[str]:
    return (margin(line) + state.code for line, state in zip(lines, states, strict=False) if state.has_code)
