"""The rule that puts a new variable, constant or type alias in the other places that spell out its value."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from copilot_server.analysis.next_edit.changes import Change, NextEdit, count_lines
from copilot_server.analysis.next_edit.faults import breaks, edited, is_write
from copilot_server.analysis.next_edit.undefined import FREE_WORD
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.effects import Effect, effect_of
from copilot_server.analysis.symbols.nodes import ancestors, function_of, parts
from copilot_server.analysis.symbols.syntax import Syntax
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

_RECENT_CHANGES = 4
_MAX_CHANGE_CHARS = 600
_MAX_PLACES = 12
_DECLARATION = re.compile(
    r"^[ \t]*(?:[\w<>]+ )*?(?P<name>\w+)(?:: [^=\n]+)? :?= (?P<value>\S.{3,}?);?\r?$", re.MULTILINE
)
_VOLATILE = re.compile(r"(?i)now|time|rand|uuid|clock")
_PLAIN = re.compile(r"\w+$|-?\d")  # a name or a number, which says too little
_MAKES_AN_OBJECT = re.compile(r"^(?:[\[&]|vec!|(?:list|dict|set|[\w.]*\b[A-Z]\w*)\()|\}$|(?i:\bnew\b|default)")


def extraction_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """Yields nothing in the middle of typing a line, unless the name has just been put in place of its value."""
    document, cursor = workspace.document, workspace.cursor
    is_early = workspace.is_typing and document.text[document.offset(document.row(cursor)) : cursor].strip()
    own = [each for each in workspace.changes if not each.is_accepted][-_RECENT_CHANGES:]
    for change in reversed(own) if document.language.scopes else ():
        if change.path != document.path or len(change.after) > _MAX_CHANGE_CHARS:
            continue
        for found in _DECLARATION.finditer(document.text, document.offset(change.row), document.offset(change.end_row)):
            value, adds_lines = found["value"], count_lines(change.after) > count_lines(change.before)
            is_renamed = not adds_lines and f"= {value}" in change.before
            is_new = not is_renamed and found["name"] not in IDENTIFIER.findall(change.before)
            is_telling = not (_PLAIN.match(value) or _VOLATILE.search(value))
            is_due = not is_early or _swaps(workspace.changes[-1], found)
            if is_new and is_telling and is_due and document.text.find(value, found.end()) > 0:
                yield from _uses(workspace, change, found)


def _uses(workspace: Workspace, change: Change, declared: re.Match[str]) -> Iterator[NextEdit]:
    """Yields the edits below a declaration, as far as its value stays the same.

    A call or a new object may be meant anew each time, unless the user has shown otherwise in one place.
    """
    document, name, text = workspace.document, declared["name"], declared["value"]
    syntax, names = workspace.syntax(document), workspace.names(document, name)
    own, value = names.at(declared.start("name")), _node(syntax, *declared.span("value"))
    if not (own and value and names.declares(own) and (binding := names.binding(own))) or binding.owner:
        return
    others = [each for each in names.within(binding.span) if each is not own and names.binding(each) == binding]
    is_shown = any(_swaps(each, declared) for each in workspace.own_changes())
    is_unused = all(change.covers(document.path, document.row(each.start)) for each in others)
    if any(map(is_write, others)) or not (is_shown or is_unused):
        return
    effect = max(effect_of(workspace.program, syntax, value), Effect(bool(_MAKES_AN_OBJECT.search(text))))
    if effect > (Effect.POSSIBLE if is_shown else Effect.NONE):
        return
    operands = set(FREE_WORD.findall(re.sub(r"""(["']).*?\1""", "", text))) - {"new"}
    is_of_the_file = not binding.span and all(word[0].isupper() for word in operands)
    is_constant = is_of_the_file or not operands or declared[0].split()[0] == "type"
    end = binding.span[1] if binding.span else len(document.text)
    for place in islice(re.compile(re.escape(text)).finditer(document.text, declared.end(), end), _MAX_PLACES):
        row = document.row(place.start())
        if name in FREE_WORD.findall(document.lines(row, row + 1)):  # the old value is compared with the present one
            continue
        node = _node(syntax, *place.span())
        is_declared_again = any(map(names.declares, names.within((declared.end(), place.start()))))
        if not node or node.type != value.type or _is_callee(node) or (is_declared_again and binding.span):
            continue
        if not is_constant and (
            function_of(syntax, node) != function_of(syntax, value) or _may_change(workspace, value, node)
        ):
            return
        edit = NextEdit(
            *_with_brackets(node, document.text), name, f"extraction {name}", True, why=f"`{name}` now holds this."
        )
        if _sees(workspace, edit, own.start) and not breaks(workspace, edit):
            yield edit


def _swaps(change: Change, declared: re.Match[str]) -> bool:
    """Returns whether a change put the declared name where its value stood, in a line other than the declaration."""
    uses = IDENTIFIER.findall(change.after.replace(declared[0], ""))
    return declared["value"] in change.before and declared["name"] in uses


def _node(syntax: Syntax, start: int, end: int) -> "Node | None":
    node = syntax.tree.root_node.named_descendant_for_byte_range(start, end) if syntax.tree else None
    return node if node and node.byte_range == (start, end) and not node.has_error else None


def _with_brackets(node: "Node", text: str) -> tuple[int, int]:
    """Returns a value's span, with the brackets that only hold it together, as in `(a / b).exists()`."""
    holder = node.parent or node
    is_operand = holder.parent is not None and not re.search(r"statement|switch|clause", holder.parent.type)
    is_bare = holder.type == "parenthesized_expression" and holder.named_child_count == 1 and is_operand
    return (holder if is_bare and not text[holder.start_byte - 1].isalnum() else node).byte_range


def _is_callee(node: "Node") -> bool:
    """Returns whether a name in its place would mean something else: a method's call, a key or a pattern."""
    holder = node.parent or node
    return "pattern" in holder.type or node in map(holder.child_by_field_name, ("function", "key"))


def _may_change(workspace: Workspace, value: "Node", place: "Node") -> bool:
    """Returns whether an operand of the value is set or handed to a statement before the place, or in its loop."""
    document = workspace.document
    holders = [each for each in ancestors(place) if each.start_byte > value.end_byte]
    loops = [each for each in holders if re.match(r"(?:for|while|do|loop|enhanced_for)_", each.type)]
    end = loops[-1].end_byte if loops else place.end_byte
    for word in set(FREE_WORD.findall(document.text, *value.byte_range)):
        names = workspace.names(document, word)
        for each in names.within((value.end_byte, end)):
            is_set = any(re.search(r"(?:assignment\w*\.left|^update_|^(?:inc|dec|delete)_)", n) for _, n in each.path)
            statement = next((node for node, _ in each.path if node.type == "expression_statement"), None)
            is_earlier = statement and statement not in holders and "call" in parts(statement)[0].type
            is_read = document.text.startswith(document.text[value.start_byte : value.end_byte], each.start)
            if names.declares(each) or is_set or (is_earlier and not is_read):
                return True
    return False


def _sees(workspace: Workspace, edit: NextEdit, declared_at: int) -> bool:
    """Returns whether the name would mean its new declaration in the edit's place."""
    names = workspace.names(edited(workspace.document, edit), edit.text)
    use, own = names.at(edit.start), names.at(declared_at)
    return bool(use and own and use.role == "uses" and names.binding(use) == names.binding(own))
