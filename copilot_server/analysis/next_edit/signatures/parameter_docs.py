"""A new parameter is documented as its neighbours are, and a removed one no longer is."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.signatures.changed import SignatureChange
from copilot_server.analysis.next_edit.signatures.lists import HOLE, replacing
from copilot_server.analysis.symbols.functions import Function
from copilot_server.analysis.symbols.nodes import parts
from copilot_server.analysis.symbols.parameters import Parameter

# The line that starts an entry, up to its words: Javadoc, JSDoc and Sphinx; NumPy; Google's style and Markdown lists.
_STYLES = (
    r"[ \t]*(?:\* |//+ )?[@:]param (?:\{(?P<type>.*?)\} )?(?P<name>\[?NAME(?:=.*?)?\]?)(?::| +-)?(?: +|(?=\r?\n))",
    r"([ \t]*)(?P<name>NAME)(?: : (?P<type>[^\r\n]+))?\r?\n\1[ \t]+",
    r"[ \t]*(?:\*|//+)?(?: ?[*-] )?[`*]*(?P<name>NAME)[`*]*(?: \((?P<type>.*?)\))?(?::| -)(?: +|(?=\r?\n))",
)
_MARGIN = re.compile(r"[ \t]*(?:\*(?!/)|//+)?[ \t]*")
_NEXT_ENTRY = re.compile(r"""\s*$|[@:]|[*-] |\*/|\"\"\"|'''""")
_COMMENT = ("/", "*", "@", "#[")


class _DocEntry(NamedTuple):
    """The lines that document one parameter."""

    start: int
    end: int
    head: re.Match[str]


def documentation_edits(signature: SignatureChange) -> Iterator[NextEdit]:
    """Yields the edits to the docstring of the changed function, or to the comment above it."""
    function, document = signature.function, signature.function.syntax.document
    start, end = _documentation(function)
    if start == end:
        return
    for gone in signature.removed():
        if (entry := _entry(function, gone, start, end)) and entry.end <= end:
            yield NextEdit(entry.start, entry.end, "", why=f"`{gone.name}` is no longer a parameter.")
    own = function.parameters
    entries = {at: entry for at, each in enumerate(own) if (entry := _entry(function, each, start, end))}
    for index in signature.added():
        new = own[index]
        if entries and index not in entries and new.kind in ("plain", "named") and new.name.isidentifier():
            at = min(entries, key=lambda at: (at > index, abs(at - index)))
            offset = entries[at].end if at < index else entries[at].start
            text = _written(entries[at].head, new) + HOLE + document.line_end
            if offset <= end and (edit := replacing(document, offset, offset, text)):
                yield replace(edit, why=f"`{own[at].name}` is documented, and `{new.name}` is new.", is_guess=True)


def _documentation(function: Function) -> tuple[int, int]:
    """Returns the span of a function's docstring, or of the comment and the annotations above it."""
    document, body = function.syntax.document, function.node.child_by_field_name("body")
    if document.language.offside:
        first = next(iter(parts(body)), None) if body else None
        return first.byte_range if first and re.match(r"r?[\"']{3}", document.text[first.start_byte :][:4]) else (0, 0)
    row = last = document.row(function.declaration.start_byte)
    while document.lines(row - 1, row).lstrip().startswith(_COMMENT):
        row -= 1
    return document.offset(row), document.offset(last)


def _entry(function: Function, parameter: Parameter, start: int, end: int) -> _DocEntry | None:
    document, name = function.syntax.document, re.escape(parameter.name)
    heads = (re.compile(f"^{style}".replace("NAME", name), re.MULTILINE) for style in _STYLES)
    if not (head := next(filter(None, (each.search(document.text, start, end) for each in heads)), None)):
        return None
    row = document.row(head.end()) + 1
    depth = len(_MARGIN.findall(head[0])[0])
    while document.offset(row) < end:
        line = document.lines(row, row + 1)
        indent = len(_MARGIN.findall(line)[0])
        is_deeper = indent > depth or ("@param" in head[0] and not _NEXT_ENTRY.match(line, indent))
        if not (is_deeper and line[indent:].strip()) and not line.lstrip().startswith(f":type {parameter.name}:"):
            break
        row += 1
    return _DocEntry(head.start(), document.offset(row), head)


def _written(like: re.Match[str], new: Parameter) -> str:
    """Returns the start of an entry in the style of another."""
    text = like[0] if like[0][-1] in " \t" else like[0] + " "
    name = f"[{new.name}]" if like["type"] and "@" in text and not new.is_required else new.name
    form = {"name": name, "type": new.type or HOLE} if like["type"] else {"name": name}
    for part in sorted(form, key=like.start, reverse=True):
        text = text[: like.start(part) - like.start()] + form[part] + text[like.end(part) - like.start() :]
    return re.sub(rf" \({HOLE}\)| : {HOLE}|\{{{HOLE}\}} |(?<=\S ) +$", "", text)
