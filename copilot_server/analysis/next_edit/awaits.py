"""The rule that makes a function async once it has an `await`, and then awaits the calls of that function."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.grammars.base import NEVER
from copilot_server.analysis.next_edit.changes import Change, NextEdit
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.definitions import Symbol
from copilot_server.analysis.symbols.functions import Function, as_function
from copilot_server.analysis.symbols.nodes import (
    ancestors,
    call_of,
    callee_of,
    field,
    has_alias,
    is_import,
    parts,
    receiver_of,
)
from copilot_server.analysis.symbols.occurrences import entries
from copilot_server.analysis.symbols.overrides import identity
from copilot_server.analysis.symbols.parameters import source_of
from copilot_server.analysis.symbols.syntax import Syntax, text_of
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

_FOLLOWS_ASYNC = ("def", "function", "fn", "*", "function_modifiers")
_NEVER_ASYNC = ("lambda", "closure_expression", "async_block", "class_static_block", "class_definition", "class_body")
_CALLED_BY_THE_LANGUAGE = re.compile(r"constructor$|__(?!a(?:enter|exit|next)__|call__)\w+__$")
# Before a callback whose promise would be dropped, or taken for its result.
_DOES_NOT_WAIT = re.compile(
    r"(?:\.(?:filter|some|every|find(?:Last)?(?:Index)?|sort|toSorted|forEach|flatMap|reduce)|use(?:Layout)?Effect)\(\s*$"
)
_ASYNC = re.compile(r"\basync\b")
_RUNS = re.compile(
    r"run|run_until_complete|gather|create_task|ensure_future|wait_for|all|allSettled|race|spawn|block_on"
)
# Before a function that is handed to something which needs no result.
_HANDLER = re.compile(
    r"(?:\bon[A-Z]\w*=\{|(?:Listener|\.on|\.once)\([^(),]*, |set(?:Timeout|Interval)\(|exports[^(]*)[\w.]*$"
)
_MODULE = re.compile(r"^(?:export |import .*['\"])", re.MULTILINE)  # only JavaScript's may wait at their top level
_MAX_CALLERS = 4  # in a chain, each of which has to become async
_PROMISED = re.compile(r"(?:Promise|Async)\w*\b|any$|\w+ is |asserts ")


def async_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """Yields `async` for a function whose callers can all wait for it, and `await` for the calls of one that has it."""
    document = workspace.document
    for syntax, node in _marked(workspace, document):
        if (edit := _made_async(document, node)) and (_is_async(node) or _can_be_awaited(workspace, syntax, node, ())):
            yield edit
        elif edit:
            workspace.refusals.append("No `async`: a use of the function could not wait for it.")
    for function, since in _newly_async(workspace):
        if function.name in document.text and function.syntax.document.language.family == document.language.family:
            syntax = workspace.syntax(document)
            for name, is_certain in _uses(workspace, function, syntax):
                is_rewritten = any(each.covers(document.path, document.row(name.start_byte)) for each in since)
                call = _call_at(syntax, name) if is_certain and not is_rewritten else None
                if call and not _is_waited_for(syntax, call) and _can_wait(workspace, syntax, call, (function,)):
                    yield _awaited(syntax, call, function.name)


def async_words(workspace: Workspace) -> Iterator[str]:
    return (function.name for function, _ in _newly_async(workspace))


def _marked(workspace: Workspace, document: Document) -> Iterator[tuple[Syntax, "Node"]]:
    """Yields the functions into which a change brought `await` or `async`, the latest first."""
    pattern = re.compile(document.grammar.awaits)
    for change in reversed(workspace.own_changes()):
        if _brings(change, pattern):
            syntax = workspace.syntax(document)
            for found in pattern.finditer(document.text, document.offset(change.row), document.offset(change.end_row)):
                if syntax.kind(found.start() + 1) == "code" and (node := _around(syntax, found.start())):
                    yield syntax, node


def _brings(change: Change, pattern: re.Pattern[str]) -> bool:
    return len(pattern.findall(change.after)) > len(pattern.findall(change.before))


def _around(syntax: Syntax, offset: int) -> "Node | None":
    scopes = (*entries(syntax.grammar, "functions"), *_NEVER_ASYNC)
    return next((node for node, _ in syntax.path(offset) if node.type in scopes), None)


def _is_async(node: "Node") -> bool:
    return "async" in _modifiers(node)


def _modifiers(node: "Node") -> set[str]:
    grouped = (word for child in node.children if child.type == "function_modifiers" for word in child.children)
    return {word.type for word in (*node.children, *grouped)}


def _newly_async(workspace: Workspace) -> Iterator[tuple[Function, list[Change]]]:
    """Yields the functions that were there and have become async, each with the user's own changes since."""
    for index, change in reversed(list(enumerate(workspace.changes))):
        document = workspace.documents.get(change.path)
        if document and _brings(change, _ASYNC) and document.grammar.awaits != NEVER:
            syntax = workspace.syntax(document)
            for found in _ASYNC.finditer(document.text, document.offset(change.row), document.offset(change.end_row)):
                function = (node := _around(syntax, found.start())) and _is_async(node) and as_function(syntax, node)
                if function and function.name in IDENTIFIER.findall(change.before) and "Promise" not in change.before:
                    yield function, [each for each in workspace.changes[index + 1 :] if not each.is_accepted]


def _uses(workspace: Workspace, function: Function, syntax: Syntax) -> Iterator[tuple["Node", bool]]:
    """Yields the names in a file that may mean a function, each with whether it is certain to."""
    program, own = workspace.program, Symbol(function.syntax, function.name_node)
    owner = program.owner_of(own)
    for each in program.names(syntax, function.name).within(None):
        name = each.path[0].node
        if (syntax, name) == (own.syntax, own.name) or (
            any(is_import(n) for n, _ in each.path[1:4]) and not has_alias(name)
        ):
            continue
        if symbol := program.meaning(syntax, each):
            if symbol.module is None and (
                symbol == own or (owner and identity(program, symbol) == identity(program, own))
            ):
                yield name, symbol.is_certain
        elif owner and each.role == "accesses" and owner.name in syntax.document.text:
            yield from [] if program.type_of(syntax, receiver_of(name)) else [(name, False)]


def _can_be_awaited(workspace: Workspace, syntax: Syntax, node: "Node", waiting: tuple[Function, ...]) -> bool:
    """Returns whether every use of a function would still work once it is async. Those of `waiting` will be too."""
    function, program = as_function(syntax, node), workspace.program
    if not function:
        return not waiting  # what a callback's caller does with a promise is not known
    if any(map(function.is_same, waiting)) or _PROMISED.match(
        source_of(field(node, "return_type"), syntax.document)[2:]
    ):
        return True
    files = [
        each
        for each in program.files(program.mentioning(function.name, ""))
        if each.grammar.awaits == syntax.grammar.awaits
    ]
    is_generator = re.search(r"\byield\b", source_of(node, syntax.document))
    for file in dict.fromkeys((syntax, *files)):
        for name, is_certain in _uses(workspace, function, file):
            if not (call := _call_at(file, name)):
                if not _HANDLER.search(file.document.text, max(name.start_byte - 80, 0), name.start_byte):
                    return False
            elif not _is_waited_for(file, call) and (
                is_generator or not is_certain or not _can_wait(workspace, file, call, (*waiting, function))
            ):
                return False
    return True


def _can_wait(workspace: Workspace, syntax: Syntax, call: "Node", waiting: tuple[Function, ...]) -> bool:
    """Returns whether `await` may stand at a call, if need be once the function around it is async too."""
    if not (node := _around(syntax, call.start_byte)):
        return _MODULE.search(syntax.document.text) is not None
    if _is_async(node):
        return True
    is_possible = len(waiting) < _MAX_CALLERS and _made_async(syntax.document, node)
    return bool(is_possible) and _can_be_awaited(workspace, syntax, node, waiting)


def _call_at(syntax: Syntax, name: "Node") -> "Node | None":
    call = call_of(name)
    return call if call and callee_of(call) == name else None


def _is_waited_for(syntax: Syntax, call: "Node") -> bool:
    """Returns whether a call's result is treated as a promise already, or nothing comes after it."""
    text, statement = syntax.document.text, call.parent or call
    holder = next(each for each in ancestors(call) if each.type not in ("parenthesized_expression", "array"))
    runner = text_of(callee_of(holder.parent), syntax.document) if holder.parent else ""
    is_last = statement.type == "expression_statement" and parts(statement.parent)[-1:] == [statement]
    return (
        holder.type.startswith("await")
        or text.startswith((".then(", ".catch(", ".finally("), call.end_byte)
        or text.endswith("void ", 0, call.start_byte)
        or _RUNS.fullmatch(runner) is not None
        or (is_last and (statement.parent or statement).type == "program")
    )


def _awaited(syntax: Syntax, call: "Node", name: str) -> NextEdit:
    start, end = call.byte_range
    why = f"`{name}` is async now."
    if (word := syntax.grammar.awaited).startswith("."):
        return NextEdit(end, end, word, f"await {name}", why=why)
    if re.match(r"\s*(?:\??\.|!(?!=))|[(\[]| ?\*\*", syntax.document.text[end : end + 80]):
        return NextEdit(start, end, f"({word}{syntax.document.text[start:end]})", f"await {name}", why=why)
    return NextEdit(start, start, word, f"await {name}", why=why)


def _made_async(document: Document, node: "Node") -> NextEdit | None:
    text, types = document.text, _modifiers(node)
    name = node.child_by_field_name("name")
    head = [child for child in node.children if not name or child.start_byte < name.start_byte]
    body = node.child_by_field_name("body")
    if any(child.has_error for child in node.children if child != body) or (node.parent and node.parent.is_error):
        return None
    if node.type in _NEVER_ASYNC or types & {"get", "set", "const"}:
        return None
    if name and _CALLED_BY_THE_LANGUAGE.match(text[name.start_byte : name.end_byte]):
        return None
    if node.type == "function_item" and "#[test]" in text_of(node.prev_sibling, document):
        return None
    if node.type == "function_item" and text_of(name, document) == "main":
        return None
    holder = node.parent and node.parent.parent
    if "async" not in types and (
        _DOES_NOT_WAIT.search(text, max(node.start_byte - 80, 0), node.start_byte)
        or (holder and holder.child_by_field_name("trait"))  # which has settled the method's type
    ):
        return None
    pieces = []
    if "async" not in types:
        first = next((child for child in head if child.type in _FOLLOWS_ASYNC), name or node)
        gap = " " * text[first.start_byte - 1 : first.start_byte].isalnum()
        pieces.append(NextEdit(first.start_byte, first.start_byte, f"{gap}async "))
    if result := _plain_result(document, node, bool(pieces)):
        written = text[result.start_byte : result.end_byte]
        pieces.append(NextEdit(result.start_byte, result.end_byte, f"Promise<{written}>"))
    if not pieces:
        return None
    new = pieces[0].text + (text[pieces[0].end : pieces[1].start] + pieces[1].text if len(pieces) > 1 else "")
    why = "A function that awaits must be async." if "async" not in types else "An async function returns a promise."
    return NextEdit(pieces[0].start, pieces[-1].end, new, "async", why=why, keeps_cursor=True)


def _plain_result(document: Document, function: "Node", is_new: bool) -> "Node | None":
    """Returns a function's return type, unless it is a promise or, in one that was async, may be an alias of one."""
    annotation = function.child_by_field_name("return_type")
    if not annotation or annotation.type != "type_annotation" or "*" in _modifiers(function):
        return None
    result = annotation.named_children[-1]
    written = document.text[result.start_byte : result.end_byte]
    if _PROMISED.match(written) or "Promise" in written or function.has_error:
        return None
    return result if is_new or result.type != "generic_type" else None
