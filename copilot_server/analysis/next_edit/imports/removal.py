"""Takes a name out of a file's imports, with its statement and its group if it is their last."""

import re
from collections.abc import Sequence

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.imports.lists import Span, is_whole, items_in, spans_in
from copilot_server.analysis.next_edit.imports.writers import writer_for
from copilot_server.analysis.symbols.imports import Import
from copilot_server.analysis.symbols.neighbours import imports_in
from copilot_server.analysis.symbols.syntax import Syntax


def removal_edit(syntax: Syntax, module: str, word: str) -> NextEdit | None:
    """Returns the edit after which the file no longer imports a name from a module."""
    document, text = syntax.document, syntax.document.text
    pairs = ((each, name) for each in imports_in(document) for name in each.bindings)
    statement, unused = next(((s, n) for s, n in pairs if (n.module, n.name) == (module, word)), (None, None))
    if not statement or not unused or not is_whole(syntax, statement):
        return None
    gone = statement.start + unused.start, statement.start + unused.end
    if len(statement.bindings) == 1:
        return _without_statement(syntax, statement)
    opener = text.find("{", statement.start, statement.end)
    if writer_for(document).style.brackets != "{}":
        return _without_item(document, spans_in(statement), gone)
    if gone[0] < opener or opener < 0:  # JavaScript's default, or a namespace beside it
        spans = spans_in(statement)
        return NextEdit(gone[0], opener, "") if opener >= 0 else _without_item(document, spans, gone)
    if sum(start > opener for start, _ in spans_in(statement)) == 1:
        return NextEdit(spans_in(statement)[0][1], text.index("}", opener) + 1, "")
    return _out_of_braces(document, opener, gone)


def _out_of_braces(document: Document, opener: int, gone: Span) -> NextEdit:
    text, items = document.text, items_in(document.text, opener)
    item = next(item for item in items if gone[0] < item[1])
    if (inner := text.find("{", *item)) >= 0 and "," in text[inner : item[1]].rstrip("}, \r\n"):
        return _out_of_braces(document, inner, gone)
    kept = [text[slice(*each)] for each in items if each != item]
    if writer_for(document).style.is_packed and len(kept) == 1:
        end = text.index("}", items[-1][1]) + 1
        return NextEdit(opener - len("::"), end, "") if kept == ["self"] else NextEdit(opener, end, kept[0])
    return _without_item(document, items, item)


def _without_item(document: Document, spans: Sequence[Span], gone: Span) -> NextEdit:
    text, (start, end), index = document.text, gone, spans.index(gone)
    row = document.row(start)
    if re.fullmatch(
        rf"\s*{re.escape(text[start:end])},\s*(?:(?:#|//).*\s*)?", document.lines(row, document.row(end) + 1)
    ):
        return NextEdit(document.offset(row), document.offset(document.row(end) + 1), "")
    if index + 1 < len(spans) and not (index and "\n" in text[end : spans[index + 1][0]]):
        return NextEdit(start, spans[index + 1][0], "")
    return NextEdit(spans[index - 1][1], end, "")


def _without_statement(syntax: Syntax, statement: Import) -> NextEdit | None:
    document = syntax.document
    first, end = document.row(statement.start), document.row(statement.end) + 1
    if not re.fullmatch(r";?\s*(?:(?:#|//).*\s*)?", document.text[statement.end : document.offset(end)]):
        return None
    while document.lines(first - 1, first).lstrip().startswith("#[") and document.grammar.has_paths:
        first -= 1
    above, below = document.lines(first - 1, first).strip(), document.lines(end, end + 1).strip()
    if document.language.needs_body and statement.start > document.offset(first):
        path = syntax.path(statement.start)
        block = next((step.node for step in path if step.node.type == "block"), None)
        if not block or sum(child.type != "comment" for child in block.named_children) < 2 or above == "try:":
            return None
    if (above, below) == ("import (", ")"):
        first, end = first - 1, end + 1
        above, below = document.lines(first - 1, first).strip(), document.lines(end, end + 1).strip()
    if not above and (not below or below == ")") and first:
        first -= 1
    elif above.endswith(("import (", ":", "{")) and not below:
        end += 1
    while not first and document.offset(end) < len(document.text) and not document.lines(end, end + 1).strip():
        end += 1
    return NextEdit(document.offset(first), document.offset(end), "")
