"""The places that list a new member's siblings: literals, statements, arms of a switch, chains and column lists."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.next_edit.members.added import AddedMember
from copilot_server.analysis.next_edit.members.analogy import Mention
from copilot_server.analysis.symbols.syntax import Syntax, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_LEAST_SHARE = 0.7  # of the siblings, that a list must have
_MAX_SPREAD = 2  # items from its first sibling to its last, for each of them
_MAX_STARTS, _MAX_DEPTH, _MAX_ITEM_CHARS = 120, 9, 600
_CHAINS = re.compile(r"binary_expression|boolean_operator|binary_operator|union_type|or_pattern")
_METHOD = re.compile(r"method_de|function_|decorated_")
_FLAT = ("argument_list", "arguments", "token_tree")
_BRANCHES = ("if_statement", "if_expression", "elif_clause")
_CALLS = ("call", "call_expression", "method_invocation")
_JOINS = ("&&", "||", "and", "or", "|", "^", "+")
# An item of a list inside a string: a column, a column that is set, or a label with an inserted value.
_IN_STRING = re.compile(r"""(?:\w+\.)?["`]?\w+["`]?(?:(?: ?= ?|: )(?:\?|%s|:\w+|\w+\.\w+|\$?\{[\w.!]+\}))?""")


class MemberEntry(NamedTuple):
    start: int
    end: int
    type: str  # of its node
    mentions: list[Mention]  # of the one member that it is about


class MemberList(NamedTuple):
    items: list[MemberEntry]  # those that mention a member
    path: list["Node"]  # the node that holds them, and those above it
    joiner: str | None = None  # the operator of a chain, "else" for branches, or "" for one of calls


def member_lists(syntax: Syntax, added: AddedMember) -> Iterator[MemberList]:
    """Yields the lists in a file that have most of the siblings, and not the new member."""
    text = syntax.document.text
    mentions = added.spellings.mentions(text)
    starts = [each.start for each in mentions]

    def within(start: int, end: int) -> list[Mention]:
        return mentions[bisect_left(starts, start) : bisect_left(starts, end)]

    if not has_most(added, {each.name for each in mentions}):
        return
    nearest, seen = list(added.siblings)[:2], set[int]()
    for mention in [each for each in mentions if each.name in nearest][:_MAX_STARTS]:
        path = [step.node for step in syntax.path(mention.start)]
        links = sum(node.type in _CALLS for node in path)  # each call of a chain lies two levels below the next
        for depth, node in enumerate(path[: _MAX_DEPTH + 2 * links]):
            if node.id in seen or "comment" in node.type:
                break
            seen.add(node.id)
            if not has_most(added, {each.name for each in within(node.start_byte, node.end_byte)}):
                continue
            for spans, joiner in _spans(node, path[depth + 1 :], syntax):
                found = (MemberEntry(start, end, kind, within(start, end)) for start, end, kind in spans)
                listed = [_about_its_first(each) for each in found if each.mentions]
                is_flat = joiner == "+" or node.type in _FLAT
                by_type = defaultdict(list)
                for item in (is_flat and _labelled(listed)) or listed:
                    if item.end - item.start <= _MAX_ITEM_CHARS:
                        by_type[item.type].append(item)
                has_it = {kind for kind, items in by_type.items() if added.member.name in map(name_of, items)}
                for kind, items in by_type.items():
                    if has_it - {kind} and not _METHOD.search(kind):  # in another form, such as with a default
                        continue
                    among = sum(items[0].start <= start < items[-1].end for start, _, _ in spans) * (kind != "labelled")
                    if among <= _MAX_SPREAD * len(items) and has_most(added, set(map(name_of, items))):
                        yield MemberList(items, path[depth:], joiner)


def name_of(item: MemberEntry) -> str:
    return item.mentions[0].name


def _about_its_first(item: MemberEntry) -> MemberEntry:
    return item._replace(mentions=[each for each in item.mentions if each.name == name_of(item)])


def _labelled(items: list[MemberEntry]) -> list[MemberEntry]:
    """Returns the pairs of a list such as `"a", a, "b", b`, or nothing if it is no such list."""
    labels, values = items[::2], items[1::2]
    if [*map(name_of, labels)] != [*map(name_of, values)] or not all(
        "string" in each.type or each.type == "operand" for each in labels
    ):
        return []
    return [
        MemberEntry(a.start, b.end, "labelled", a.mentions + b.mentions) for a, b in zip(labels, values, strict=True)
    ]


def has_most(added: AddedMember, names: set[str]) -> bool:
    return len(names - {added.member.name}) >= max(2, _LEAST_SHARE * len(added.siblings))


def _spans(
    node: "Node", above: list["Node"], syntax: Syntax
) -> Iterator[tuple[list[tuple[int, int, str]], str | None]]:
    """Yields each way in which a node is a list: its items' spans and types, and the joiner if it is a chain."""
    text = syntax.document.text
    if "string" in node.type:
        if not (above and "string" in above[0].type):
            runs: list[list[tuple[int, int, str]]] = []
            for each in _IN_STRING.finditer(text, node.start_byte + 1, node.end_byte - 1):
                if not runs or not re.fullmatch(r",\s*", text[runs[-1][-1][1] : each.start()]):
                    runs.append([])
                runs[-1].append((*each.span(), "column"))
            yield from ((run, None) for run in runs)
    elif _CHAINS.match(node.type):
        operator = _operator(node, syntax)
        if operator in _JOINS and not (
            above and above[0].type == node.type and _operator(above[0], syntax) == operator
        ):
            yield [(each.start_byte, each.end_byte, "operand") for each in _operands(node, operator, syntax)], operator
    elif node.type in _BRANCHES:
        if not (above and above[0].type in (*_BRANCHES, "else_clause")):
            yield list(_branches(node)), "else"
    elif node.type in _CALLS:
        if not any(_called_on(each) == node for each in above[:2]):
            links = []
            while inner := _called_on(node):
                links.append((text.index(".", inner.end_byte), node.end_byte, "link"))
                node = inner
            yield links[::-1], ""
    else:
        ends = ((each, len(text[each.start_byte : each.end_byte].rstrip(", \t\r\n"))) for each in node.named_children)
        yield (
            [(each.start_byte, each.start_byte + size, each.type) for each, size in ends if "comment" not in each.type],
            None,
        )


def _branches(node: "Node") -> Iterator[tuple[int, int, str]]:
    """Yields each condition of an `if` and its `else if`s, together with its block."""
    condition, block = node.child_by_field_name("condition"), node.child_by_field_name("consequence")
    if condition and block:
        yield condition.start_byte, block.end_byte, "elif"
    for other in node.children_by_field_name("alternative"):
        inner = other.named_children[-1] if other.type == "else_clause" and other.named_children else other
        if inner.type in _BRANCHES:
            yield from _branches(inner)


def _operator(node: "Node", syntax: Syntax) -> str:
    return text_of(next((each for each in node.children if not each.is_named), None), syntax.document)


def _operands(node: "Node", operator: str, syntax: Syntax) -> list["Node"]:
    found, kind = [], node.type
    while node.type == kind and _operator(node, syntax) == operator and node.named_child_count > 1:
        found.append(node.named_children[-1])
        node = node.named_children[0]
    return [node, *reversed(found)]


def _called_on(call: "Node") -> "Node | None":
    """Returns what stands before the dot of a method's call."""
    if call.type not in _CALLS:
        return None
    access = call.child_by_field_name("function") or call
    return next(filter(None, map(access.child_by_field_name, ("object", "value", "operand"))), None)
