"""The places where a rewrite still compiles, but does not mean what it meant in its examples."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.tokens import LITERAL
from copilot_server.analysis.symbols.nodes import function_of
from copilot_server.analysis.symbols.syntax import Syntax, text_of
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

_OPERATION = re.compile(r"(?:binary|boolean|comparison|conditional|ternary|unary|not|as|type_cast)_(?:oper|expr)")
_OPERATOR = re.compile(r"(?<= )(?:[-+*/%<>=!&|^?]+|and|or|not|in|is|as|if|instanceof)(?= )")
_CALLED, _KEYWORD = re.compile(r"\w+(?=\()"), re.compile(r", (\w+)=(?!=)")
# What an edit may bring into a line only if an example has it too.
_SPECIAL = [
    re.compile(each)
    for each in (
        r"[!=]== ?(?:null|undefined)\b",  # `== null` is true of both
        r"(?m)^\s*del .*\)\s*$",
        r"\.equals\(null\)",
        r"&mut \w",  # a borrow's `mut` is not a variable's
        r"&(?!mut )\w",
        r"""["'] \| None""",  # a quoted type has no operators
        r"""\br["'][^"']*\\\\""",  # a raw string keeps both backslashes
        r"(?:\(|, )[\w.]+\((?:\*|\.\.\.|\w+=(?!=))",  # arguments that are spread or named, now for another function
        r"\A(?!.*!= nil).*\n.*(?:Errorf|Wrapf?)\(.*\berr\b",  # makes an error of nil
        r" (?:[<>]=?|[=!]==?) \S+ \?\? ",  # a comparison is never null
        r"\bawait [\w.]+\([^()]*\)[.\[]",  # takes the member of the promise
        r"""\bf["'].*["'](?:\.format\(| % )""",  # is filled in twice
        r"\{\([^()]*,[^()]*\)\}",  # a tuple of values in one slot of a format
        r'\w!\(.*"[^"]*\{\w+(?:[.(\[]|::)',  # a slot of Rust's formats takes only a plain name
    )
]
_SPECIAL_ORDERS = [re.compile(rf"\({LITERAL}, "), re.compile(rf", {LITERAL}\)")]  # it was in the new order already


def is_special_case(before: str, after: str, examples: Sequence[str]) -> bool:
    """Returns whether an edit gives its lines a form with a meaning of its own, which no edited example has.

    Each text starts with the line above the edit.
    """
    forms = _SPECIAL + _SPECIAL_ORDERS * (sorted(before) == sorted(after))
    brought = (each for each in forms if len(each.findall(after)) > len(each.findall(before)))
    if any(not any(map(each.search, examples)) for each in brought):
        return True
    # Another function may not take a keyword that no example passes to it.
    old, new = (each.partition("\n")[2] for each in (before, after))
    was, now = {*_CALLED.findall(old)}, {*_CALLED.findall(new)}
    keywords = {*_KEYWORD.findall(new)} - {*_KEYWORD.findall("".join(examples))}
    return bool(keywords and was - now and now - was)


def rebinds_this(syntax: Syntax, edit: NextEdit) -> bool:
    """Returns whether an edit makes an arrow of a function that uses its own `this` or `arguments`."""
    if "=>" not in edit.text or "function" not in syntax.document.text[edit.start : edit.end]:
        return False
    at = syntax.document.text.index("function", edit.start)
    return any(re.search(r"\b(?:this|arguments)\b", text_of(node, syntax.document)) for node, _ in syntax.path(at)[1:2])


def moves_a_value(syntax: Syntax, edit: NextEdit) -> bool:
    """Returns whether an edit passes a Rust variable itself in place of its clone, although it is used further on."""
    text = syntax.document.text
    if not syntax.grammar.mutation or ".clone()" not in text[edit.start : edit.end] or re.search(r"[&.]", edit.text):
        return False
    at = text.index(".clone()", edit.start)
    name, function = (path := syntax.path(at - 1)) and path[0].node, path and function_of(syntax, path[0].node)
    if not (name and function and name.type == "identifier") or text.startswith(".", at + len(".clone()")):
        return False
    return text_of(name, syntax.document) in IDENTIFIER.findall(text, at, function.end_byte)


def regroups(before: Syntax, after: Syntax, edit: NextEdit) -> bool:
    """Returns whether an edit needs brackets, as when `double(a + b)` becomes `a + b * 2`."""
    if not (before.tree and after.tree):
        return False
    old, growth = before.document.text[edit.start : edit.end], len(edit.text) - (edit.end - edit.start)
    brought = set(_OPERATOR.findall(f" {edit.text} ")) - set(_OPERATOR.findall(f" {old} "))
    new_root, new_text = after.tree.root_node, after.document.text

    def is_node(start: int, end: int) -> bool:
        found = new_root.descendant_for_byte_range(start, end)
        return found is not None and found.byte_range == (start, end)

    for node in _operations(before.tree.root_node, edit.start, edit.end):
        text, is_carried = text_of(node, before.document), edit.start < node.start_byte and node.end_byte < edit.end
        at = new_text.find(text, min(node.start_byte, edit.start), max(node.end_byte, edit.end) + growth)
        if at >= 0 and (is_carried or brought - set(_OPERATOR.findall(text))) and not is_node(at, at + len(text)):
            return True
    replaced = before.tree.root_node.named_descendant_for_byte_range(edit.start, edit.end) if brought and old else None
    if not (replaced and replaced.parent and _OPERATION.match(replaced.parent.type)):
        return False
    is_chain = brought <= set(_OPERATOR.findall(text_of(replaced.parent, before.document))) & {"&&", "||", "and", "or"}
    return not is_chain and not is_node(replaced.start_byte, replaced.end_byte + growth)


def _operations(root: "Node", start: int, end: int) -> Iterator["Node"]:
    """Yields the outermost operations that touch a span."""
    pending = [root]
    while pending:
        node = pending.pop()
        for child in (each for each in node.named_children if each.start_byte <= end and start <= each.end_byte):
            pending.append(child)
            if _OPERATION.match(child.type) and not _OPERATION.match(node.type):
                yield child
