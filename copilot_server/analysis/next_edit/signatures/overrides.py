"""A changed signature is carried to the methods that override it, and to those that it overrides or implements."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.signatures.changed import SignatureChange, earlier_lines, origins
from copilot_server.analysis.next_edit.signatures.lists import Item, relisted
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.classes import Type
from copilot_server.analysis.symbols.functions import Function, functions_named
from copilot_server.analysis.symbols.nodes import field, parts
from copilot_server.analysis.symbols.parameters import Parameter, source_of


def override_edits(workspace: Workspace, signature: SignatureChange) -> Iterator[NextEdit]:
    """Yields the edits to the parameter lists in the workspace's document."""
    document, function = workspace.document, signature.function
    if function.is_constructor or function.name not in document.text or not _is_method(function):
        return
    new = function.parameters
    for other in functions_named(workspace.syntax(document), function.name):
        old = None if other.is_same(function) else _outdated(workspace, signature, other)
        if old is None or not (overrides(workspace, other, function) or overrides(workspace, function, other)):
            continue
        is_base = overrides(workspace, function, other)
        if any(_is_alike(each.parameters, new) for each in other.overloads()) or (is_base and _still_serves(old, new)):
            continue
        start = other.list_node.start_byte
        spans = [(start + each.start, start + each.end) for each in other.parameters]
        if edit := relisted(document, other.list_node.byte_range, spans, _items(function, other, old)):
            is_guess = is_base and (document.grammar.overriding == "shape" or not document.grammar.is_typed)
            yield replace(edit, why=signature.why(old, new), is_guess=is_guess)


def _outdated(workspace: Workspace, signature: SignatureChange, other: Function) -> Sequence[Parameter] | None:
    """Returns the earlier parameters that another method still has."""
    own, new, document = other.parameters, signature.function.parameters, other.syntax.document
    old = next((each for each in reversed(signature.versions) if _is_alike(own, each.parameters)), None)
    if old is None or not _is_alike(own, new):
        return old and old.parameters
    # They were only moved, so it is up to date if it has changed since, or has the new order of names.
    rows = document.row(other.list_node.start_byte), document.row(other.list_node.end_byte) + 1
    is_changed = any(earlier_lines(document, *rows, workspace.changes))
    kept = [sum(a.name == b.name for a, b in zip(own, side, strict=True)) for side in (old.parameters, new)]
    return None if is_changed or kept[0] < kept[1] else old.parameters


def _is_alike(first: Sequence[Parameter], second: Sequence[Parameter]) -> bool:
    """Returns whether two lists have the same kinds of parameters, and no two plainly different types."""
    if len(first) != len(second):
        return False
    for a, b in zip(first, second, strict=True):
        types = {re.sub(r"\w+(?:\.|::)", "", each.type) for each in (a, b)}
        is_generic = any(re.search(r"\b(?:[A-Z]\d?|Self|Any|any|object|unknown)\b|^$", each) for each in types)
        if a.kind != b.kind or (len(types) > 1 and not is_generic and a.name != b.name):
            return False
    return True


def _still_serves(old: Sequence[Parameter], new: Sequence[Parameter]) -> bool:
    """Returns whether only optional parameters were added at the end, which a base need not have."""
    return (origins(old, new) or [])[: len(old)] == [*range(len(old))] and not any(
        e.is_required for e in new[len(old) :]
    )


def _class_of(workspace: Workspace, function: Function) -> Type | None:
    return workspace.program.enclosing_class(function.syntax, function.name_node) if _is_method(function) else None


def _is_method(function: Function) -> bool:
    return bool(function.owner or field(function.node, "receiver"))


def overrides(workspace: Workspace, method: Function, base: Function) -> bool:
    """Returns whether a method overrides or implements another of its name."""
    program, own, wanted = workspace.program, _class_of(workspace, method), _class_of(workspace, base)
    if not own or not wanted or not wanted.node or own == wanted or _is_hidden(base):
        return False
    match method.syntax.grammar.overriding:
        case "traits":
            return program.type_of(method.syntax, field(method.owner, "trait")) == wanted
        case "shape":
            names = [source_of(field(each, "name"), base.syntax.document) for each in parts(base.owner)]
            return base.node.type == "method_elem" and all(program.member(own, name) for name in names if name)
        case _:
            return any(each == wanted and each.is_certain for each in program.lineage(own))


def _is_hidden(function: Function) -> bool:
    """Returns whether a method is private or static, so that a subclass's namesake is another."""
    head = function.syntax.document.text[function.declaration.start_byte : function.name_node.start_byte + 2]
    return re.search(r"\b(?:private|static) ", head) is not None


def _items(function: Function, other: Function, old: Sequence[Parameter]) -> list[Item]:
    """Returns the other method's parameters, with its own names, in the order of the changed one's."""
    texts = [source_of(each.list_node, each.syntax.document) for each in (function, other)]
    pairs = list(zip(function.parameters, origins(old, function.parameters) or (), strict=False))
    wanted = [new if at is None else other.parameters[at] for new, at in pairs]
    items = []
    for place, (each, (_, at)) in enumerate(zip(wanted, pairs, strict=True)):
        text = texts[at is not None][each.start : each.end]
        if other.list_node.type == "parameter_list":  # whose names may be left out, or share a type
            is_grouped = text == each.name and [one.type for one in wanted[place + 1 : place + 2]] == [each.type]
            has_names = all(one.name != one.type for one in other.parameters)
            named = f"{'_' if each.name == each.type else each.name} {'...' * (each.kind == 'rest')}{each.type}"
            text = "..." * (each.kind == "rest") + each.type if not has_names else text if is_grouped else named
        elif at is None and not field(other.node, "body") and each.default not in (None, "undefined"):
            text = f"{each.name}?: {each.type}" if each.type else f"{each.name}?"  # a declaration has no defaults
        elif at is None and not field(other.node, "body"):
            text = text.removeprefix("mut ")
        items.append(Item(text, at))
    return items
