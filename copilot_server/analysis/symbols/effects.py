"""This module says whether evaluating an expression changes anything, so that it may not be moved or dropped."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING

from copilot_server.analysis.languages.expressions import CALLS
from copilot_server.analysis.symbols.nodes import callable_of, callee_of, field, parts, word_of
from copilot_server.analysis.symbols.occurrences import entries
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.syntax import Syntax, text_of
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_DEPTH = 2  # of functions that are looked into
_WRITES = re.compile(r"assignment|update_expression|named_expression|compound_assignment|(?:inc|dec)_statement")
_WAITS = re.compile(r"await|yield|global_statement|nonlocal_statement|send_statement")
_WORD_END = r"(?![a-z])"
_CHANGING = re.compile(
    r"(?i:pop\w*|push|shift|unshift|next|read\w*|recv|receive|scan\w*|input|take|poll|consume|advance|remove|delete"
    r"|add|append|extend|insert|put|set|clear|drain|splice|write\w*|e?print\w*|log|send|save|close|inc|increment"
    rf"|dequeue|enqueue|acquire|alloc\w*|register|execute|exec|run|emit|swap){_WORD_END}"
)
_READING = re.compile(
    r"(?i:len|length|size|count|str|string|int|float|number|bool|list|dict|tuple|min|max|abs|sum|sorted|format|join"
    rf"|get|is|has|to|as|into|from|new|clone|copy|value|lower|upper|strip|trim|some|ok){_WORD_END}"
)


class Effect(IntEnum):
    NONE = 0
    POSSIBLE = 1  # it calls something of which nothing is known
    EVIDENT = 2


def effect_of(program: Program, syntax: Syntax, node: "Node", depth: int = 0) -> Effect:
    """Returns what evaluating a node may do. At a `depth`, it is a function's body, whose own locals do not count."""
    found = Effect.NONE
    for each in _evaluated(syntax, node):
        if _WAITS.match(each.type) or text_of(each, syntax.document).startswith("<-"):
            return Effect.EVIDENT
        if _WRITES.search(each.type) and not (depth and _sets_a_local(program, syntax, each)):
            return Effect.EVIDENT
        if each.type in CALLS:
            found = max(found, _of_call(program, syntax, each, depth))
    return found


def depend_on_order(program: Program, syntax: Syntax, first: "Node", second: "Node") -> bool:
    """Returns whether two expressions may give other results when they are evaluated the other way round."""
    effects = {each: effect_of(program, syntax, each) for each in (first, second)}
    if all(effects.values()):
        return True
    for actor, other in ((first, second), (second, first)):
        words = [{*IDENTIFIER.findall(text_of(each, syntax.document))} for each in (actor, other)]
        is_related = bool(words[0] & words[1]) and "string" not in other.type
        if other.type == "identifier":  # a variable holds the same until it is assigned
            is_assigned = any(_WRITES.search(each.type) for each in _evaluated(syntax, actor))
            if is_related and (is_assigned or "mut" in words[0]):
                return True
            if effects[actor] == Effect.EVIDENT and not _is_local(program, syntax, other):
                return True
        elif effects[actor] == Effect.EVIDENT and (
            is_related or any(e.type in CALLS for e in _evaluated(syntax, other))
        ):
            return True
    return False


def _evaluated(syntax: Syntax, node: "Node") -> Iterator["Node"]:
    """Yields a node and those inside it, apart from functions, which run later."""
    pending = [node]
    while pending:
        if (node := pending.pop()).type not in entries(syntax.grammar, "functions"):
            yield node
            pending += parts(node)


def _of_call(program: Program, syntax: Syntax, call: "Node", depth: int) -> Effect:
    if not (callee := callee_of(call)):
        return Effect.POSSIBLE
    word, symbol = word_of(syntax, callee), program.definition(syntax, callee)
    if symbol and program.is_class(symbol):
        return Effect.NONE
    if symbol and depth < _MAX_DEPTH and (body := field(callable_of(symbol.name), "body")):
        return effect_of(program, symbol.syntax, body, depth + 1)
    return Effect.EVIDENT if _CHANGING.match(word) else Effect.NONE if _READING.match(word) else Effect.POSSIBLE


def _sets_a_local(program: Program, syntax: Syntax, write: "Node") -> bool:
    targets = parts(write)[:1]
    names = parts(targets[0]) if targets and targets[0].type.endswith(("_list", "_pattern")) else targets
    return all(each.type == "identifier" and _is_local(program, syntax, each) for each in names)


def _is_local(program: Program, syntax: Syntax, name: "Node") -> bool:
    names = program.names(syntax, word_of(syntax, name), is_exact=True)
    binding = (use := names.at(name.start_byte)) and names.binding(use)
    return bool(binding and binding.span)
