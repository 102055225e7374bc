"""The rule that changes a quote's or a bracket's partner after the user changed one of the two."""

import re
from collections.abc import Iterator

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit, text_before
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.syntax import Syntax
from copilot_server.analysis.text import changed_span

_RECENT_CHANGES = 2
_MARKS = re.compile(r"""[rRbBfFu]{0,2}#*["'`]{0,3}#*|[()\[\]{}]""")
_QUOTE = r"""(\"\"\"|'''|["'`])"""
_OPENER, _CLOSER = re.compile(rf"([A-Za-z]{{0,2}})(#*){_QUOTE}"), re.compile(rf"{_QUOTE}(#*)\Z")
_ESCAPE = re.compile(r"""\\[nrt0xu\\"']""")  # which a raw string would read otherwise
_PARTNERS = dict(zip("()[]{}", ")(][}{", strict=True))
_STRINGS = re.compile(r"(?:template_)?string$|(?!concatenated)\w*(?:string|char|character|rune)_literal$")


def pair_edits(workspace: Workspace) -> Iterator[NextEdit]:
    document = workspace.document
    for change in reversed(workspace.changes[-_RECENT_CHANGES:]) if document.language.grammar else ():
        if change.path == document.path and not change.is_accepted and (edit := _partner(workspace, change)):
            why = "The other end of this pair has changed."
            yield NextEdit(edit.start, edit.end, edit.text, "partner", why=why, keeps_cursor=True)


def _partner(workspace: Workspace, change: Change) -> NextEdit | None:
    document = workspace.document
    head, old_end, new_end = changed_span(change.before, change.after)
    old, new = change.before[head:old_end], change.after[head:new_end]
    if not (new.strip("rRbBfFu") and _MARKS.fullmatch(old) and _MARKS.fullmatch(new)):
        return None
    tree = workspace.syntax(document).tree
    if document.lines(change.row, change.end_row) != change.after or not (tree and tree.root_node.has_error):
        return None
    at, shift = document.offset(change.row) + head, len(new) - len(old)
    before = workspace.syntax(Document(document.path, text_before(change, document), document.language_id))
    if new in _PARTNERS:
        return _bracket(before, at, old, new) if old in _PARTNERS and (old in "([{") == (new in "([{") else None
    return _quote(before, document, at, shift)


def _bracket(before: Syntax, at: int, old: str, new: str) -> NextEdit | None:
    path = before.path(at)
    if len(path) < 2 or path[0].node.type != old or path[1].node.has_error:
        return None
    partners = [each.start_byte for each in path[1].node.children if each.type == _PARTNERS[old]]
    start = min((p for p in partners if (p > at) == (old in "([{")), key=lambda p: abs(p - at), default=None)
    if start is None:
        return None
    holder = path[1].node
    if holder.type in ("list", "set") and new in "()" and holder.child_count == 3:  # a tuple of one needs its comma
        inside = before.document.text[start + 1 : at]
        return NextEdit(start, start + 1, ",)") if new == "(" else NextEdit(start, at, f"({inside},")
    return NextEdit(start, start + 1, _PARTNERS[new])


def _quote(before: Syntax, document: Document, at: int, shift: int) -> NextEdit | None:
    """Returns the edit that makes a string's other quote match the changed one.

    `before` has the string as it was. In `document` it is longer by `shift`, at the end near `at`.
    """
    paths = (before.path(offset) for offset in (at, at - 1))
    node = next((step.node for path in paths for step in path[:3] if _STRINGS.match(step.node.type)), None)
    if not node or node.has_error:
        return None
    start, end = node.start_byte, node.end_byte
    opener = _OPENER.match(before.document.text, start, end)
    if not opener or (body := opener.end()) > (body_end := end - len(opener[2] + opener[3])):
        return None
    allowed = document.grammar.quotes
    has_escapes = _ESCAPE.search(before.document.text, body, body_end)

    def keeps_meaning(prefix: str, quote: str) -> bool:
        return not has_escapes or _is_raw(document, prefix, quote) == _is_raw(document, opener[1], opener[3])

    if at <= body and (new := _OPENER.fullmatch(document.text, start, body + shift)):
        if new[3] in allowed and keeps_meaning(new[1], new[3]) and new.group(2, 3) != opener.group(2, 3):
            inside = document.text[new.end() : body_end + shift]
            escaped = _escaped(inside, new[3], bool(new[2]) or "r" in new[1].lower() or new[3] == "`")
            first = new.end() if escaped != inside else body_end + shift
            return NextEdit(first, end + shift, escaped * (escaped != inside) + new[3] + new[2])
    elif at >= body_end and (new := _CLOSER.match(document.text, body_end, end + shift)):
        is_whole = new[1] not in document.text[body:body_end] and (not new[2] or "#" in allowed)
        prefix = opener[1] or "r" * bool(new[2])
        if new[1] in allowed and is_whole and keeps_meaning(prefix, new[1]) and new.group(2, 1) != opener.group(2, 3):
            return NextEdit(start, body, prefix + new[2] + new[1])
    return None


def _is_raw(document: Document, prefix: str, quote: str) -> bool:
    return "r" in prefix.lower() or quote == document.grammar.raw_quote


def _escaped(inside: str, quote: str, is_raw: bool) -> str:
    if is_raw or len(quote) > 1:
        return inside
    return re.sub(rf"\\.|({quote})", lambda found: f"\\{quote}" if found[1] else found[0], inside)
