"""The rule that follows a changed signature: into its body and its documentation, to its overrides and its calls."""

import re
from collections.abc import Iterator
from dataclasses import replace

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.signatures.callers import call_edits, heirs
from copilot_server.analysis.next_edit.signatures.changed import SignatureChange
from copilot_server.analysis.next_edit.signatures.overrides import override_edits, overrides
from copilot_server.analysis.next_edit.signatures.parameter_docs import documentation_edits
from copilot_server.analysis.next_edit.signatures.stores import store_edits
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.functions import Function
from copilot_server.analysis.symbols.parameters import arguments_in, bound


def signature_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """Yields what the changed signatures call for in the workspace's document."""
    for signature in workspace.signatures():
        if signature.function.syntax.document.language.family == workspace.document.language.family:
            for part, edit in _edits(workspace, signature):
                yield replace(edit, rule=f"{part} {signature.function.called_as}", needs_pause=workspace.is_typing)


def signature_words(workspace: Workspace) -> Iterator[str]:
    """Yields the names by which other files may call or override the changed functions."""
    for function in (each.function for each in workspace.signatures()):
        yield function.called_as
        yield from heirs(workspace, function)


def _edits(workspace: Workspace, signature: SignatureChange) -> Iterator[tuple[str, NextEdit]]:
    """Yields each edit after the name of its part, which is dismissed apart from the others."""
    function = signature.function
    if workspace.is_typing and not _may_be_done_typing(workspace, function):
        return
    if function.syntax.document is workspace.document and signature.is_recent:
        yield from (("store", edit) for edit in store_edits(workspace, signature))
        yield from (("document", edit) for edit in documentation_edits(signature))
    namesakes = [each.function for each in workspace.signatures() if each.function.name == function.name]
    if signature.is_accepted and any(overrides(workspace, function, each) for each in reversed(namesakes)):
        return  # the method that it overrides leads to the same places
    yield from (("override", edit) for edit in override_edits(workspace, signature))
    yield from (("call", edit) for edit in call_edits(workspace, signature))


def _may_be_done_typing(workspace: Workspace, function: Function) -> bool:
    """Returns whether the keys went into the function's parameters, or into arguments that are now enough for it."""
    document = workspace.document
    for node, _ in workspace.syntax(document).path(workspace.cursor):
        if node == function.list_node:
            return True
        arguments = arguments_in(node, document) if node.type in ("arguments", "argument_list") else None
        if arguments and bound(arguments, function.parameters[function.has_receiver :]) is not None:
            return (
                re.search(
                    rf"\b(?:{re.escape(function.called_as)}|super|__init__)$", document.text[: node.start_byte][-99:]
                )
                is not None
            )
    return False
