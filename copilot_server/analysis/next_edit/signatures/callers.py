"""The calls that a changed signature has left behind, and their edits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.history import MAX_CHANGES
from copilot_server.analysis.next_edit.signatures.arguments import Values, rearranged, with_effects_kept
from copilot_server.analysis.next_edit.signatures.changed import SignatureChange, earlier_lines, origins
from copilot_server.analysis.next_edit.signatures.lists import Item, relisted
from copilot_server.analysis.next_edit.signatures.overrides import overrides
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.assignable import refuses_literal
from copilot_server.analysis.symbols.classes import Type
from copilot_server.analysis.symbols.functions import Call, Function, calls_of, function_named, functions_named
from copilot_server.analysis.symbols.imports import imports_of
from copilot_server.analysis.symbols.nodes import field, last_name, parts, receiver_of
from copilot_server.analysis.symbols.parameters import Argument, Parameter, arguments_in, bound, source_of
from copilot_server.analysis.text import IDENTIFIER

_OWN_CLASS = ("super", "this", "cls", "__init__")  # names by which a constructor is called from within
# Decorators that leave a function's parameters as they are.
_TRANSPARENT = re.compile(r"(?:static|class|abstract)method|override|final|(?:lru_)?cache|(?:async)?contextmanager")
_OPEN_HOLE = re.compile(r"[(,]\s*,|,[ \t]+\)$|\n[ \t]+\r?\n\s*\)$")
_MAX_CALLS = 500
_MAX_FILES_READ = 20  # for the subclasses of a class


def call_edits(workspace: Workspace, signature: SignatureChange) -> Iterator[NextEdit]:
    """Yields the edits to the calls in the workspace's document, from the cursor's line down, then from the top."""
    document, function = workspace.document, signature.function
    words = [word for word in _spellings(workspace, function) if word in document.text]
    calls = [call for word in words for call in calls_of(workspace.syntax(document), word)][:_MAX_CALLS]
    line = document.offset(document.row(workspace.cursor))
    for call in sorted(calls, key=lambda call: (call.list_node.end_byte < line, call.list_node.start_byte)):
        if edit := _edit(workspace, signature, call):
            if edit.start == edit.end == workspace.cursor and not edit.text:
                return  # the user has been taken to `f()`, and is about to write its argument
            yield edit


def heirs(workspace: Workspace, function: Function) -> set[str]:
    """Returns the names of the classes that may inherit a constructor."""
    if not function.is_constructor or function.syntax.grammar.overloads:  # overloaded ones are not inherited
        return set()
    names, paths = [function.called_as], islice(workspace.sources.mentioning(function.called_as), _MAX_FILES_READ)
    texts = [each.text for each in map(workspace.sources.read, paths) if each]
    for name in names:
        header = re.compile(rf"class (\w+)[^\n{{]*\b{re.escape(name)}\b")
        names += {each for text in texts if name in text for each in header.findall(text)} - {*names}
    return {*names[1:]}


def is_meant(workspace: Workspace, function: Function, call: Call) -> bool | None:
    """Returns whether a call in the workspace's document runs this function, or None if that is not certain."""
    program, syntax = workspace.program, workspace.syntax(workspace.document)
    word = source_of(call.name_node, syntax.document)
    if function.is_constructor and word != "__init__":
        is_own = word in _OWN_CLASS or (call.list_node.parent and call.list_node.parent.type == "enum_constant")
        made = program.enclosing_class(syntax, call.name_node) if is_own else None
        if not is_own and (symbol := program.definition(syntax, call.name_node)):
            made = program.as_class(symbol.syntax, symbol.node) if symbol.module is None else None
            if not made or not symbol.is_certain:
                return None if made else False
        owners = list(program.lineage(made))[word == "super" :] if made else []
        found = next(filter(None, (_constructor(each, function) for each in owners)), None)
        if function.syntax.grammar.overloads:
            return _is_declared_by(owners[0], function) if owners and owners[0].node else None
        return found.is_same(function) if found else None
    symbol = program.definition(syntax, call.name_node)
    if not symbol or not symbol.is_certain:
        return None
    found = function_named(symbol.syntax, symbol.name)
    if not found or found.name != function.name:
        return False
    is_override = len(found.parameters) == len(function.parameters) and not found.is_same(function)
    if is_override and not function.is_constructor and overrides(workspace, found, function):
        return None if any(found.overloads()) else True
    return any(found.is_same(each) for each in (function, *function.overloads()))


def _is_declared_by(owner: Type, function: Function) -> bool:
    return owner.syntax is function.syntax and owner.node == function.owner


def _constructor(owner: Type, like: Function) -> Function | None:
    found = functions_named(owner.syntax, like.name, owner.node) if owner.syntax else ()
    return next((each for each in found if each.owner == owner.node), None)


def _spellings(workspace: Workspace, function: Function) -> set[str]:
    """Returns the names under which the workspace's document may call a function."""
    document, name = workspace.document, function.called_as
    words = {name}
    if function.is_constructor:
        words |= heirs(workspace, function)
        words |= {*_OWN_CLASS} if name in document.text else set()
        if function.owner and function.owner.type == "enum_declaration" and function.syntax.document is document:
            words |= {source_of(field(each, "name"), document) for each in parts(field(function.owner, "body"))}
    if f"{name} as " in document.text or re.search(r"export default", function.syntax.document.text):
        bindings = (each for statement in imports_of(document.text, document.path) for each in statement.bindings)
        words |= {each.name for each in bindings if each.member in (name, "default")}
    return words - {""}


def _edit(workspace: Workspace, signature: SignatureChange, call: Call) -> NextEdit | None:
    document, function = workspace.document, signature.function
    arguments = arguments_in(call.list_node, document)
    if arguments is None:
        return None
    spans = [(each.start, each.end) for each in arguments]
    lead = int(call.is_indirect or _is_method_expression(workspace, call))
    if lead > len(arguments):
        return None
    arguments = arguments[lead:]
    skipped = int(function.has_receiver and not _passes_receiver(workspace, function, call))
    new = function.parameters[skipped:]
    old = _outdated(workspace, signature, call, arguments, skipped)
    if old is None:
        return None
    is_certain = is_meant(workspace, function, call)
    rivals = function.overloads() if document.grammar.overloads or document.grammar.is_dynamic else ()
    if any(_may_take(each.parameters[skipped:], arguments) for each in rivals):
        is_certain = is_certain and None
    elif is_certain is None and workspace.findings.refers(
        document.path, call.name_node.start_byte, function.syntax.document.path
    ):
        is_certain = True
    if not is_certain and (is_certain is False or not _is_flagged(workspace, call)):
        return None
    taken = bound(arguments, old) or ()
    values = Values(
        workspace,
        function,
        call,
        {old[at].name: each.value for at, each in zip(taken, arguments, strict=True) if at >= 0},
    )
    items = rearranged(document, arguments, old, new, values.of)
    if items is not None and lead:
        others = (each if each.origin is None else each._replace(origin=each.origin + 1) for each in items)
        items = [Item(document.text[slice(*spans[0])], 0), *others]
    if items is not None and (items := with_effects_kept(workspace, call, new, items)) is None:
        workspace.refusals.append(f"A call of `{function.called_as}` is left: its arguments have side effects.")
    edit = None if items is None else relisted(document, call.list_node.byte_range, spans, items)
    is_guess = values.is_guess or not all(map(_TRANSPARENT.fullmatch, function.decorators))
    return edit and replace(edit, why=signature.why(old, new), is_guess=is_guess)


def _may_take(parameters: Sequence[Parameter], arguments: Sequence[Argument]) -> bool:
    """Returns False if an overload takes another number of arguments, or cannot take one that is a literal."""
    places = bound(arguments, parameters)
    pairs = ((each.value, parameters[at]) for each, at in zip(arguments, places or (), strict=False) if at >= 0)
    return places is not None and not any(refuses_literal(each.type, value) for value, each in pairs)


def _is_method_expression(workspace: Workspace, call: Call) -> bool:
    """Returns whether Go calls a method through its type, as in `Shape.Area(square)` or `(*Shape).Area(&square)`."""
    operand = field(call.callee, "operand") if call.callee.type == "selector_expression" else None
    named = operand and re.fullmatch(r"(?:\(\*?)?(?:\w+\.)?(\w+)\)?", source_of(operand, workspace.document))
    if not (operand and named):
        return False
    syntax = workspace.syntax(workspace.document)
    symbol = workspace.program.definition(syntax, syntax.path(operand.start_byte + named.start(1))[0].node)
    return symbol is not None and symbol.node.type == "type_spec"


def _is_flagged(workspace: Workspace, call: Call) -> bool:
    """Returns whether the editor's language server has a new error at a call."""
    return workspace.findings.flags(workspace.document.path, call.name_node.start_byte, call.list_node.end_byte)


def _passes_receiver(workspace: Workspace, function: Function, call: Call) -> bool:
    """Returns whether a method is called through its class, as in `Shape.area(self)`."""
    if workspace.document.grammar.receiver:
        return call.callee.type.startswith("scoped_")
    is_by_class = function.is_constructor and source_of(call.name_node, workspace.document) != "__init__"
    before = (receiver := receiver_of(call.name_node)) and last_name(receiver)
    if is_by_class or not before or "classmethod" in function.decorators:
        return False
    symbol = workspace.program.definition(workspace.syntax(workspace.document), before)
    return symbol is not None and symbol.node.type == "class_definition"


def _outdated(
    workspace: Workspace, signature: SignatureChange, call: Call, arguments: list[Argument], skipped: int
) -> Sequence[Parameter] | None:
    """Returns the earlier parameters for which a call was written, unless it is up to date."""
    document, changes, new = workspace.document, workspace.changes, signature.function.parameters
    versions = [each for each in signature.versions if bound(arguments, each.parameters[skipped:]) is not None]
    if signature.function.has_receiver:  # a function that has only now become a method is called in another way
        versions = [each for each in versions if (origins(each.parameters, new) or [None])[0] == 0]
    if not versions:
        return None
    text = document.text[call.name_node.start_byte : call.list_node.end_byte]
    rows = document.row(call.name_node.start_byte), document.row(call.list_node.end_byte) + 1
    lines = document.lines(*rows)
    history = earlier_lines(document, *rows, changes)
    written, was = next(((at, was) for at, was in history if was.count(text) < lines.count(text)), (-1, ""))
    since = [each for each in versions if each.until > written]
    if bound(arguments, new[skipped:]) is None:
        return None if _OPEN_HOLE.search(text) else (since[0] if since else versions[-1]).parameters[skipped:]
    # It fits either way, so only the history can tell which it is for.
    if (
        not since
        or not signature.is_recent
        or sum(each.is_accepted for each in changes[since[0].until :]) >= MAX_CHANGES
    ):
        return None
    old = since[0].parameters[skipped:]
    is_moved_already = (
        sorted(IDENTIFIER.findall(was)) == sorted(IDENTIFIER.findall(lines)) and not changes[written].is_accepted
    )
    return None if is_moved_already or _named_alike(arguments, new[skipped:]) > _named_alike(arguments, old) else old


def _named_alike(arguments: Sequence[Argument], parameters: Sequence[Parameter]) -> int:
    """Returns how many arguments end in the name of the parameter that takes them."""
    pairs = zip(arguments, bound(arguments, parameters) or (), strict=False)
    return sum(at >= 0 and IDENTIFIER.findall(each.value)[-1:] == [parameters[at].name] for each, at in pairs)
