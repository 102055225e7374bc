"""A mark such as `@Override` is repeated only where the method can be seen to override one."""

import re

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.faults import edited
from copilot_server.analysis.next_edit.signatures.overrides import overrides
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.functions import Function, as_function, function_named, functions_named
from copilot_server.analysis.symbols.nodes import field
from copilot_server.analysis.symbols.occurrences import entries

_MARK = re.compile(r"@(?:\w+\.)*[Oo]verride\b|\boverride(?= (?:\w|\{|$))")


def marks_a_doubtful_override(workspace: Workspace, edit: NextEdit) -> bool:
    """Returns whether an edit brings that mark to a method that may have nothing to override."""
    document, mark = workspace.document, _MARK.search(edit.text)
    if not mark or _MARK.search(document.text, edit.start, edit.end):
        return False
    syntax, offset = workspace.syntax(edited(document, edit)), edit.start + mark.end() - 1
    if syntax.kind(offset) != "code":
        return False
    nodes = (field(node, "definition") or node for node, _ in syntax.path(offset)[:5])
    method = next(filter(None, (as_function(syntax, node) for node in nodes)), None)
    return not (method and _overrides(workspace, method))


def _overrides(workspace: Workspace, method: Function) -> bool:
    """Returns whether a base has the method. For a library's base, a marked namesake in the file vouches."""
    program, grammar = workspace.program, method.syntax.grammar
    if not (owner := program.enclosing_class(method.syntax, method.node)):
        return False
    namesakes = (function_named(each.syntax, each.name) for _, each in program.members(owner, method.name))
    others = [each for each in namesakes if each and overrides(workspace, method, each)]
    if not program.is_closed(owner):
        others += [each for each in functions_named(method.syntax, method.name) if _is_marked(each)]
    return method.name in entries(grammar, "in_every_class") or any(
        not each.is_same(method) and len(each.parameters) == len(method.parameters) for each in others
    )


def _is_marked(method: Function) -> bool:
    head = method.syntax.document.text[method.node.start_byte : method.name_node.end_byte]
    return "override" in method.decorators or _MARK.search(head) is not None
