"""The rule that follows a removed field or enum member to the entries, assignments and arms that were about it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import NextEdit, text_before
from copilot_server.analysis.next_edit.members.added import CHOICE, KEY, AddedMember, added_by
from copilot_server.analysis.next_edit.members.rules import ARM, ENTRY, falls_through
from copilot_server.analysis.next_edit.signatures.stores import without_item
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.effects import Effect, effect_of
from copilot_server.analysis.symbols.nodes import callee_of, field, parts, receiver_of
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.syntax import text_of
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

_RECENT_CHANGES = 8
_MAX_DEPTH = 7  # from a name up to its item
_MAX_USES = 40
_STATEMENT = re.compile(r"(?:expression|assignment)_statement")
_BARE = ("go", "java")  # where an arm names a member without its enum


def removal_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """Yields the removal of each item in the workspace's document, from the cursor down."""
    document = workspace.document
    for gone in _removed_members(workspace, document.text):
        if gone.document.language.family != document.language.family:
            continue
        name = gone.member.name
        uses = [*workspace.names(document, name).within(None)][:_MAX_USES]
        for use in sorted(uses, key=lambda each: each.start < workspace.cursor):
            item = _arm(gone, use, document) if gone.kind == CHOICE else _setter(workspace, gone, use)
            if item and not item.has_error and (edit := without_item(document, item)):
                yield replace(
                    edit, rule=f"removed {name}", is_guess=True, why=f"`{gone.owner}` no longer has `{name}`."
                )


def removal_words(workspace: Workspace) -> list[str]:
    return [each.member.name for each in _removed_members(workspace)]


def _removed_members(workspace: Workspace, text: str | None = None) -> Iterator[AddedMember]:
    """Yields what undoing each recent deletion would add. With a `text`, only those that it mentions matter."""
    own = [each for each in workspace.changes[: -1 if workspace.is_typing else None] if not each.is_accepted]
    for change in reversed(own[-_RECENT_CHANGES:]):
        was, now = (Counter(IDENTIFIER.findall(each)) for each in (change.before, change.after))
        source = workspace.documents.get(change.path)
        if not (source and now < was and source.lines(change.row, change.end_row) == change.after):
            continue
        if text is None or any(word in text for word in was.keys() - now.keys()):
            old = Document(source.path, text_before(change, source), source.language_id)
            for gone in added_by(workspace, replace(change, before=change.after, after=change.before), old):
                if gone.owner and gone.kind != KEY and not _is_back(workspace, gone):
                    yield gone


def _is_back(workspace: Workspace, gone: AddedMember) -> bool:
    """Returns whether the member was only moved, so that another change of its file declares it again."""
    name, document = gone.member.name, workspace.documents[gone.document.path]
    changes = (each for each in workspace.changes if each.path == document.path and name in each.after)
    return any(added.member.name == name for each in changes for added in added_by(workspace, each, document))


def _arm(gone: AddedMember, use: Occurrence, document: Document) -> "Node | None":
    """Returns the arm or the entry whose only label is an enum's member."""
    item = next((node for node, _ in use.path[:_MAX_DEPTH] if ARM.match(node.type) or ENTRY.match(node.type)), None)
    if not item or item.type == "elif_clause":
        return None
    above = item.prev_named_sibling
    if above and falls_through(above.type, document.text[above.start_byte : above.end_byte]):
        return None
    in_impl = any(re.match(rf"impl\b[^{{]*\b{gone.owner} \{{", text_of(node, document)) for node, _ in use.path)
    owners = rf"(?:\w+(?:\.|::))*{gone.owner}(?:\.|::)" + "|Self::" * in_impl
    is_bare = document.language.name in _BARE and gone.owner in document.text
    label = rf"(?:case |\[)?(?:{owners}){'?' * is_bare}{re.escape(gone.member.name)}\]?(?: ?[({{][^|\n]*[)}}])?"
    return item if re.match(rf"{label}(?::(?!\s*(?:case|default)\b)| [-=]>)", text_of(item, document)) else None


def _setter(workspace: Workspace, gone: AddedMember, use: Occurrence) -> "Node | None":
    """Returns the entry or the statement that does nothing but set a field, or copy it under its own name."""
    syntax, program, name = workspace.syntax(workspace.document), workspace.program, use.path[0].node
    nodes = [node for node, _ in use.path[:_MAX_DEPTH]]
    item = next((e for e in nodes if ENTRY.match(e.type) or "shorthand" in e.type or _STATEMENT.match(e.type)), None)
    if not (item and (holder := item.parent)):
        return None
    if _STATEMENT.match(item.type):
        is_set = re.match(rf"[\w.]+\.{re.escape(gone.member.name)} [-+|]?= ", text_of(item, syntax.document))
        owner = (
            program.type_of(syntax, receiver_of(name)) if is_set and use.end < item.start_byte + is_set.end() else None
        )
    elif _copies(item, use, syntax.document):
        owner = program.type_of(syntax, receiver_of(name))
    elif item.start_byte != use.start or item.type.endswith("pattern") or holder.type.endswith("pattern"):
        return None
    elif item.type == "keyword_argument":  # which a dataclass takes from its fields
        owner = program.type_of(syntax, callee_of(holder.parent or holder))
        owner = None if program.member(owner, "__init__") else owner
    else:
        owner = program.literal_type(syntax, holder)
    if not (owner and owner.syntax and (owner.name, owner.syntax.document.path) == (gone.owner, gone.document.path)):
        return None
    setting = parts(item)[0] if item.type == "expression_statement" else item
    value = field(setting, "right", "value") or setting
    is_gone = not program.member(owner, gone.member.name)
    return item if is_gone and effect_of(program, syntax, value) != Effect.EVIDENT else None


def _copies(entry: "Node", use: Occurrence, document: Document) -> bool:
    """Returns whether an entry is as `"name": a.name`, and the use is its value."""
    name = re.escape(document.text[use.start : use.end])
    is_copy = re.fullmatch(rf"""(["']){name}\1: [\w.]+\.{name}""", text_of(entry, document))
    return use.end == entry.end_byte and is_copy is not None
