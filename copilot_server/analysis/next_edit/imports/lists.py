"""Puts a name into an import's list or takes it out, and finds where a thing goes among others that are in order."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.symbols.imports import Import
from copilot_server.analysis.symbols.syntax import Syntax

T = TypeVar("T")
Span = tuple[int, int]
Order = Callable[[str], Any]

_WIDER = (100, 120, 1000)
_MOST_DISORDER = 0.25  # the share of neighbours that are out of order; in a list that nobody sorts it is about half


class ListStyle(NamedTuple):
    """How a language's usual formatter writes the names in an import."""

    orders: Sequence[Order] = ()  # the usual ones
    width: int = 100
    indent: str = "    "
    brackets: str = "{}"
    is_packed: bool = False  # a list is always sorted, fills its lines, and loses its brackets when one name is left


def misplaced(items: Iterable[T], order: Callable[[T], Any]) -> int:
    """Returns how many items belong before the one that they follow."""
    return sum(a > b for a, b in pairwise(map(order, items)))


def position(items: Sequence[T], new: T, orders: Sequence[Callable[[T], Any]]) -> int:
    """Returns the index for a new item, by the first of the orders that the others follow best; the last if none."""
    order = min(orders, key=lambda key: misplaced(items, key))
    keys, own = [*map(order, items)], order(new)
    if _MOST_DISORDER * (len(keys) - 1) < misplaced(items, order):
        return len(keys)

    def disorder(at: int) -> tuple[int, bool]:
        return sum(key > own for key in keys[:at]) + sum(key < own for key in keys[at:]), max(keys[:at] or [own]) > own

    return min(range(len(keys), -1, -1), key=disorder)


def is_whole(syntax: Syntax, statement: Import) -> bool:
    """Returns whether a statement parses, and so can be edited."""
    end = statement.start + len(statement.statement.rstrip())
    node = syntax.tree and syntax.tree.root_node.descendant_for_byte_range(statement.start, end)
    return bool(node and not node.has_error and (node.parent or statement.bindings))


def spans_in(statement: Import) -> list[Span]:
    return [(statement.start + each.start, statement.start + each.end) for each in statement.bindings]


def items_in(text: str, opener: int) -> list[Span]:
    """Returns the items of the list in the braces that open here. An item may hold a list of its own."""
    spans, depth, start = [], 0, opener + 1
    for mark in re.compile(r"//.*|[{},]").finditer(text, opener):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if depth == 0 or (depth == 1 and mark[0] != "{" and mark[0] != "}"):
            if (piece := text[start : mark.start()]).strip():
                spans.append((mark.start() - len(piece.lstrip()), start + len(piece.rstrip())))
            start = mark.end()
        if depth == 0:
            break
    return spans


def with_item(
    document: Document, statement: Import, spans: Sequence[Span], item: str, orders: Sequence[Order], style: ListStyle
) -> NextEdit:
    """Returns the edit that adds an item to a list of this statement's."""
    text = document.text
    items = [text[start:end] for start, end in spans]
    index = position(items, item, orders) if orders else len(items)
    leads = [text[document.offset(document.row(start)) : start] for start, _ in spans]
    if not "".join(leads).strip():  # each has its own line
        if index < len(spans) or text.startswith(",", spans[-1][1]):
            at = document.offset(document.row(spans[index - 1][1]) + 1) if index else spans[0][0] - len(leads[0])
            if index < len(spans) or document.row(spans[-1][1]) < document.row(statement.end):
                return NextEdit(at, at, f"{leads[0]}{item},{document.line_end}")
        return NextEdit(spans[-1][1], spans[-1][1], f",{document.line_end}{leads[0]}{item}")
    line = document.lines(row := document.row(statement.start), row + 1).rstrip()
    if "\n" not in statement.statement and len(line) + len(item) + 2 > _width(document, style) and "#" not in line:
        return _wrapped(document, style, spans, [*items[:index], item, *items[index:]], margin(line))
    at = spans[index][0] if index < len(spans) else spans[-1][1]
    return NextEdit(at, at, f"{item}, " if index < len(spans) else f", {item}")


def indent_step(document: Document, style: ListStyle) -> str:
    found = re.search(r"[{(:]\r?\n(\t| {2,8})\S", document.text)
    return found[1] if found else style.indent


def list_orders(style: ListStyle, statements: Iterable[Import]) -> list[Order]:
    """Returns the orders of names, first the one that these statements keep best. None if they keep no order."""
    flat = (each for each in statements if each.statement.count("{") == 1 or style.brackets != "{}")
    lists = [[s.statement[n.start : n.end] for n in s.bindings if n.member != "default"] for s in flat]
    lists = [each for each in lists if len(each) > 1]
    broken = {order: sum(each != sorted(each, key=order) for each in lists) for order in style.orders}
    orders = sorted(broken, key=broken.__getitem__)
    return orders if orders and (style.is_packed or broken[orders[0]] < max(2, len(lists) / 2)) else []


def _width(document: Document, style: ListStyle) -> int:
    """Returns the narrowest usual width that nearly all lines keep to."""
    lengths = sorted(map(len, document.text.splitlines()))
    longest = lengths[-1 - len(lengths) // 100]
    return next((width for width in (style.width, *_WIDER) if longest <= width), longest * 2)


def _wrapped(document: Document, style: ListStyle, spans: Sequence[Span], items: list[str], indent: str) -> NextEdit:
    text, (start, end) = document.text, (spans[0][0], spans[-1][1])
    opener, closer = style.brackets[0], style.brackets[1]
    before, after = text[:start].rstrip(" "), re.compile(r",? *(?=[)}])|").match(text, end)
    lines = [", ".join(items)] if style.is_packed else items
    body = "".join(f"{document.line_end}{indent}{indent_step(document, style)}{line}," for line in lines)
    body += document.line_end + indent
    if before.endswith(opener) and after:
        return NextEdit(len(before), after.end(), body)
    return NextEdit(start, end, opener + body + closer)
