"""The rule that makes a function async once it has an `await`."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.occurrences import entries
from copilot_server.analysis.symbols.syntax import Step

if TYPE_CHECKING:
    from tree_sitter import Node

_AWAITS = {
    "python": re.compile(r"(?<![\w.])(?:await(?=[ (]+[\w(\[])|async(?= +(?:with|for) ))"),
    "javascript": re.compile(r"(?<![\w$.])(?:await|async)(?=[ (]+[\w$(\[])"),
    "rust": re.compile(r"(?<=\.)await\b"),
}
_FOLLOWS_ASYNC = ("def", "function", "fn", "*", "function_modifiers")
_NEVER_ASYNC = ("lambda", "closure_expression", "async_block", "class_static_block", "class_definition", "class_body")
_CALLED_BY_THE_LANGUAGE = re.compile(r"constructor$|__(?!a(?:enter|exit|next)__|call__)\w+__$")
# Before a callback whose promise would be dropped, or taken for its result.
_DOES_NOT_WAIT = re.compile(
    r"(?:\.(?:filter|some|every|find(?:Last)?(?:Index)?|sort|toSorted|forEach|flatMap|reduce)|use(?:Layout)?Effect)\(\s*$"
)
_PROMISED = re.compile(r"(?:Promise|Async)\w*\b|any$|\w+ is |asserts ")


def async_edits(workspace: Workspace) -> Iterator[NextEdit]:
    document = workspace.document
    pattern = _AWAITS.get(document.language.family)
    for change in reversed(workspace.own_changes()) if pattern and document.language.scopes else ():
        if pattern and len(pattern.findall(change.after)) > len(pattern.findall(change.before)):
            syntax = workspace.syntax(document)
            for found in pattern.finditer(document.text, document.offset(change.row), document.offset(change.end_row)):
                path = syntax.path(found.start())
                scopes = (*entries(syntax.grammar, "functions"), *_NEVER_ASYNC)
                function = next((step for step in path if step.node.type in scopes), None)
                if function and syntax.kind(found.start() + 1) == "code" and (edit := _made_async(document, function)):
                    yield edit


def _made_async(document: Document, function: Step) -> NextEdit | None:
    node, text = function.node, document.text
    name = node.child_by_field_name("name")
    head = [child for child in node.children if not name or child.start_byte < name.start_byte]
    modifiers = (word for child in head if child.type == "function_modifiers" for word in child.children)
    types = {word.type for word in (*head, *modifiers)}
    body = node.child_by_field_name("body")
    if any(child.has_error for child in node.children if child != body) or (node.parent and node.parent.is_error):
        return None
    if node.type in _NEVER_ASYNC or types & {"get", "set", "const"}:
        return None
    if name and _CALLED_BY_THE_LANGUAGE.match(text[name.start_byte : name.end_byte]):
        return None
    if document.language.name == "rust" and name and text[name.start_byte : name.end_byte] == "main":
        return None
    holder = node.parent and node.parent.parent
    if "async" not in types and (
        _DOES_NOT_WAIT.search(text, max(node.start_byte - 80, 0), node.start_byte)
        or (holder and holder.child_by_field_name("trait"))  # which has settled the method's type
    ):
        return None
    parts = []
    if "async" not in types:
        first = next((child for child in head if child.type in _FOLLOWS_ASYNC), name or node)
        gap = " " * text[first.start_byte - 1 : first.start_byte].isalnum()
        parts.append(NextEdit(first.start_byte, first.start_byte, f"{gap}async "))
    if document.language.family == "javascript" and (result := _plain_result(document, node, bool(parts))):
        written = text[result.start_byte : result.end_byte]
        parts.append(NextEdit(result.start_byte, result.end_byte, f"Promise<{written}>"))
    if not parts:
        return None
    new = parts[0].text + (text[parts[0].end : parts[1].start] + parts[1].text if len(parts) > 1 else "")
    why = "A function that awaits must be async." if "async" not in types else "An async function returns a promise."
    return NextEdit(parts[0].start, parts[-1].end, new, "async", why=why, keeps_cursor=True)


def _plain_result(document: Document, function: "Node", is_new: bool) -> "Node | None":
    """Returns a function's return type, unless it is a promise or, in one that was async, may be an alias of one."""
    annotation = function.child_by_field_name("return_type")
    if not annotation or not annotation.named_children or any(child.type == "*" for child in function.children):
        return None
    result = annotation.named_children[-1]
    written = document.text[result.start_byte : result.end_byte]
    if _PROMISED.match(written) or "Promise" in written or function.has_error:
        return None
    return result if is_new or result.type != "generic_type" else None
