"""This module finds the partner of a renamed tag."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, NextEdit
from copilot_server.analysis.next_edit.renames.replacements import Replacement, replacements
from copilot_server.analysis.symbols.syntax import Syntax, text_of

_NAME = r"\w[\w.:-]*"
_ATTRIBUTES = r"""(?:"[^"<]{0,2000}+"|'[^'<]{0,2000}+'|\{[^{}<]{0,2000}+\}|[^<>]){0,2000}+"""
# A tag, or what may hold text that only looks like one. An unclosed comment runs to the end.
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<(script|style)\b.*?(?:</\1>|\Z)"
    rf"|<(?P<closes>/?)(?P<name>{_NAME})(?P<attributes>{_ATTRIBUTES})",
    re.DOTALL,
)


def renamed_tags(document: Document, changes: Sequence[Change]) -> list[Replacement]:
    language = document.language
    if not (language.tags or language.elements or language.name == "markdown"):
        return []
    found = replacements(document, changes, _NAME)
    for each in found:
        each.starts = [start for start in each.starts if document.text.endswith(("<", "</"), 0, start)]
    return [each for each in found if each.starts]


def partner_edits(syntax: Syntax, replacement: Replacement) -> Iterator[NextEdit]:
    is_jsx = syntax.document.language.name in ("javascript", "tsx")
    start, old = replacement.starts[-1], replacement.old
    partner = _partner_in_tree(syntax, start, old) if is_jsx else _partner_in_text(syntax.document.text, replacement)
    if partner is not None:
        yield replace(replacement.edit(partner), why=f"You renamed its partner to `{replacement.new}`.")


def _partner_in_tree(syntax: Syntax, start: int, old: str) -> int | None:
    """Returns where the partner's name starts. The grammar pairs tags whatever their names."""
    for node, name in syntax.path(start)[1:5]:
        if name in ("jsx_element.open_tag", "jsx_element.close_tag"):
            tag = node.child_by_field_name("close_tag" if name.endswith("open_tag") else "open_tag")
            partner = tag.child_by_field_name("name") if tag else None
            if tag and not partner and not old:  # a fragment
                return tag.end_byte - 1
            return partner.start_byte if partner and text_of(partner, syntax.document) == old else None
        if node.type == "jsx_self_closing_element":
            break
    return None


def _partner_in_text(text: str, replacement: Replacement) -> int | None:
    """Returns where the partner's name starts. Both names count as one, so that pairs renamed earlier stay pairs."""
    unclosed: list[re.Match[str]] = []
    for tag in _TAG.finditer(text):
        if tag["name"] not in (replacement.old, replacement.new) or tag["attributes"].endswith("/"):
            continue
        if not tag["closes"]:
            unclosed.append(tag)
        elif unclosed:
            pair = {each.start("name"): each["name"] for each in (unclosed.pop(), tag)}
            if pair.pop(replacement.starts[-1], None):
                start, name = pair.popitem()
                return start if name == replacement.old else None
    return None
