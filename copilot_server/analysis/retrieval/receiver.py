"""This module finds the type of the variable before the cursor's dot, by parsing only the lines that can say it."""

import re
from functools import lru_cache
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import Trees

_GOES_ON = re.compile(r"[)\]}{]|(?:else|elif|except|finally|catch|case|where)\b")
_MAX_MENTIONS = 12
_MAX_LINE_CHARS = 300
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKET = re.compile(r"\"[^\"\n]*\"|'[^'\n]{0,80}'|(?://|# ).*|([()\[\]{}])")


class Receiver(NamedTuple):
    """Holds what the code says of a variable's type."""

    type_name: str  # as it is written. For a call's result it is the callee, whose signature may tell more
    is_made: bool  # it is given a value and no type, so it is of no subclass
    is_settled: bool  # the variable is not named between its declaration and here, except before a dot


def receiver_at(path: str, above: str, receiver: str) -> Receiver | None:
    """Returns what `receiver`, such as `x` or `self.x`, would be on the last line of `above`."""
    word = receiver.rpartition(".")[2]
    *lines, last = above.split("\n")
    last = last.removesuffix(f"{receiver} = ")  # in `x = x.f()`, the second still has the type that it had
    if not (kept := _excerpt([*lines, last + "?"], re.compile(rf"(?<![\w$]){re.escape(word)}(?![\w$.(])"), word)):
        return None
    return _parsed(path, "".join(f"{line}\n" for line in kept[:-1]) + last, receiver)


@lru_cache(maxsize=32)
def _parsed(path: str, text: str, receiver: str) -> Receiver | None:
    end, opened = len(text) + len(receiver), list[str]()
    for bracket in filter(None, _BRACKET.findall(text)):
        opened = [*opened, _CLOSERS[bracket]] if bracket in _CLOSERS else opened[:-1]
    ending = ";" * (not path.endswith((".py", ".go")))
    closers = "".join(f"{ending}\n}}" if each == "}" else each for each in reversed(opened))
    syntax = Trees().read(Document(path, f"{text}{receiver}.f(){closers}"))
    program, leaf = Program(Sources.of(), lambda _: syntax), next(iter(syntax.path(end - 1)), None)
    found, symbol = leaf and program.type_of(syntax, leaf.node), leaf and program.definition(syntax, leaf.node)
    program.close()
    if not found or not symbol:
        return None
    is_settled = not re.search(rf"(?<![\w$.]){re.escape(receiver)}(?![\w$.])", text[symbol.name.end_byte :])
    return Receiver(found.name, text.startswith(" = ", symbol.name.end_byte), is_settled)


def _excerpt(lines: list[str], mention: re.Pattern[str], word: str) -> list[str]:
    """Returns the lines that match, and the last one, with the first and last lines of the blocks around them."""
    blocks: list[tuple[int, list[int]]] = []  # the open ones: each one's indent and its own rows
    wanted = []
    for row, line in enumerate(lines):
        if code := line.lstrip():
            indent = len(line) - len(code)
            while blocks and blocks[-1][0] >= indent + bool(blocks[-1][0] >= indent and _GOES_ON.match(code)):
                blocks.pop()
            if not blocks or blocks[-1][0] < indent:
                blocks.append((indent, []))
            blocks[-1][1].append(row)
            if word in line and mention.search(line):
                wanted.append(blocks.copy())
    chosen = [*wanted[:2], *wanted[-_MAX_MENTIONS:], blocks] if wanted else []
    rows = {row for each in chosen for _, own in each for row in own}
    return [lines[row][:_MAX_LINE_CHARS] for row in sorted(rows)]
