"""The fields, enum members and keys that the user has lately added to a declaration."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, count_lines
from copilot_server.analysis.next_edit.members.analogy import Spellings
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.syntax import text_of
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

FIELD, CHOICE, KEY = "field", "enum member", "key"
_RECENT_CHANGES = 12
_MAX_CHANGE_LINES, _MAX_NAMES, _MAX_SIBLINGS = 12, 24, 150
# By the type of the node that holds a list: what its items are, and their types.
_DECLARATIONS = {
    "block": (FIELD, "expression_statement assignment"),
    "class_body": (FIELD, "public_field_definition field_definition field_declaration"),
    "interface_body": (FIELD, "property_signature"),
    "object_type": (FIELD, "property_signature"),
    "field_declaration_list": (FIELD, "field_declaration"),
    "declaration_list": (FIELD, "property_declaration"),
    "formal_parameters": (FIELD, "formal_parameter"),
    "enum_body": (CHOICE, "property_identifier enum_assignment enum_constant"),
    "enum_variant_list": (CHOICE, "enum_variant"),
    "enumerator_list": (CHOICE, "enumerator"),
    "enum_member_declaration_list": (CHOICE, "enum_member_declaration"),
    "const_declaration": (CHOICE, "const_spec"),
    "union_type": (CHOICE, "literal_type"),
    "dictionary": (KEY, "pair"),
    "object": (KEY, "pair"),
}
_ON_THE_WAY_TO_A_NAME = ("name", "declarator", "left", "attribute", "property", "key")
_NAME = re.compile(r"""["']?#?([^\W\d][\w-]*)["']?""")
_HAS_DEFAULT = re.compile(r"[^=]*\s=\s|[^:]*\?:")
_NUMBER = re.compile(r"(?i:u?int(?:eger)?\d*|[iuf]\d+|[iu]size|float\d*|double|long|short|byte|number|-?\d[\w.]*)")
_LOOK = re.compile(r"""[\w.-]+(?=\()|-?\d[\w.]*|["'\[{]""")


@dataclass(frozen=True)
class Member:
    name: str
    type: str  # as it is written, or empty
    has_default: bool
    sort: str  # "number", its type, or else the look of its first value; empty if unknown


@dataclass(frozen=True)
class AddedMember:
    """A new item of a declaration, with those around it."""

    kind: str
    member: Member
    before: tuple[Member, ...]
    after: tuple[Member, ...]
    document: Document
    list_span: tuple[int, int]
    owner: str  # the name of the type or the constant, or empty
    is_being_typed: bool

    @cached_property
    def siblings(self) -> dict[str, Member]:
        """Returns the other members by name, the nearest above first."""
        return {each.name: each for each in (*reversed(self.before), *self.after)}

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings([*self.siblings, self.member.name], is_prefixed=self.kind == CHOICE)


def added_members(workspace: Workspace) -> list[AddedMember]:
    """Returns the members that recent changes added, those of the latest change first."""
    found: list[AddedMember] = []
    age = 0
    for change in reversed(workspace.changes):
        age += not change.is_accepted
        if age > _RECENT_CHANGES:
            break
        if document := workspace.documents.get(change.path):
            for added in added_by(workspace, change, document):
                found = [*(each for each in found if not _follows(each, added)), added]
    return found


def _follows(later: AddedMember, earlier: AddedMember) -> bool:
    """Returns whether a member is no cause of its own, as a key that follows a field. Another type's field is one."""
    is_namesake = later.member.name.replace("_", "").lower() == earlier.member.name.replace("_", "").lower()
    return is_namesake and (later.kind != FIELD or later.owner in ("", earlier.owner))


def added_by(workspace: Workspace, change: Change, document: Document) -> Iterator[AddedMember]:
    """Yields the members that one change of a document added."""
    lines = count_lines(change.after)
    old, written = IDENTIFIER.findall(change.before), IDENTIFIER.findall(change.after)
    only_adds = Counter(old) < Counter(written)  # a renamed member's old name may still stand in a comment
    if not (document.language.scopes and lines <= _MAX_CHANGE_LINES and only_adds):
        return
    start, end = document.offset(change.row), document.offset(change.end_row)
    words = [
        each for each in IDENTIFIER.finditer(document.text, start, end) if each[0] in written and each[0] not in old
    ]
    seen = set()
    for word in words[:_MAX_NAMES]:
        path = [step.node for step in workspace.syntax(document).path(word.start())]
        depth = next((n for n, node in enumerate(path[:6]) if n and node.type in _DECLARATIONS), 0)
        if not depth or path[depth - 1].has_error or path[depth - 1].id in seen:
            continue
        item, (kind, _) = path[depth - 1], _DECLARATIONS[path[depth].type]
        while path[depth + 1 :] and path[depth].type == path[depth + 1].type == "union_type":
            depth += 1
        holder, above = path[depth], path[depth + 1 :]
        name = _name_of(item)
        if not (name and name.start_byte <= word.start() < name.end_byte and _is_declaring(holder, above, document)):
            continue
        seen.add(item.id)
        members = {each.id: member for each in _items(holder) if (member := _member(each, holder, above, document))}
        if not (new := members.get(item.id)) or new.type.startswith("sync."):  # Go's locks are never copied or set
            continue
        if kind == FIELD:  # a private field is not listed with the public ones
            members = {key: each for key, each in members.items() if (each.name[0] == "_") == (new.name[0] == "_")}
        if not 2 < len(members) <= _MAX_SIBLINGS:
            continue
        at, listed = list(members).index(item.id), tuple(members.values())
        later = tuple(each for each in listed[at + 1 :] if each.name not in written or each.name in old)
        owner = _owner(holder, above, document)
        is_enum = holder.type == "block" and re.match(r"class .*(?:Enum|Flag|Choices)\b", text_of(above[0], document))
        is_typed = workspace.is_typing and change is workspace.changes[-1]
        span = holder.start_byte, holder.end_byte
        yield AddedMember(CHOICE if is_enum else kind, new, listed[:at], later, document, span, owner, is_typed)


def _items(holder: "Node") -> Iterator["Node"]:
    for child in holder.named_children:
        if child.type == holder.type == "union_type":
            yield from _items(child)
        elif child.type in _DECLARATIONS[holder.type][1].split():
            yield child


def _is_declaring(holder: "Node", above: list["Node"], document: Document) -> bool:
    """Returns False for a block or parameters that are not a type's own."""
    if holder.type == "formal_parameters":
        return above[0].type == "record_declaration"
    return holder.type != "block" or bool(re.match(r"class\b|def __init__\b", text_of(above[0], document)))


def _name_of(item: "Node") -> "Node | None":
    node = item.named_children[0] if item.type == "expression_statement" and item.named_children else item
    if item.type == "expression_statement" and node.type != "assignment":
        return None
    while inner := next(filter(None, map(node.child_by_field_name, _ON_THE_WAY_TO_A_NAME)), None):
        node = inner
    return node


def _member(item: "Node", holder: "Node", above: list["Node"], document: Document) -> Member | None:
    text, name = text_of(item, document), _NAME.fullmatch(text_of(_name_of(item), document))
    is_stored = holder.type == "block" and above[0].type == "function_definition"
    if not name or is_stored != text.startswith("self.") or re.match(r"(?:\w+ )*static\b|__\w+__|.*\bClassVar\b", text):
        return None
    typed = item.named_children[0] if item.type == "expression_statement" else item
    written = text_of(typed.child_by_field_name("type"), document).lstrip(": ")
    is_given = is_stored and text.endswith(f"= {name[1].lstrip('_')}")
    look = _LOOK.match(text.partition(" = ")[2])
    sort = written or (look[0].replace("'", '"') if look else "")
    has_default = not is_given and bool(_HAS_DEFAULT.match(text))
    return Member(name[1], written, has_default, "number" if _NUMBER.fullmatch(sort) else sort)


def _owner(holder: "Node", above: list["Node"], document: Document) -> str:
    if holder.type == "const_declaration":
        return text_of(next(_items(holder)).child_by_field_name("type"), document)
    names = (
        text_of(each.child_by_field_name("name") or each.child_by_field_name("left"), document) for each in above[:4]
    )
    return next((name for name in names if name.isidentifier() and name != "__init__"), "")
