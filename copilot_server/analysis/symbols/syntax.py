"""A document's syntax tree is kept here, and is parsed again only where the text changed."""

import re
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.grammars.base import Step
from copilot_server.analysis.languages.lexer import LexerState, lexer_for
from copilot_server.analysis.languages.parser import parse
from copilot_server.analysis.languages.trial import note_edit

if TYPE_CHECKING:
    from tree_sitter import Node, Tree

_MAX_TREES = 24
_MAX_DEPTH = 200
_NOT_ASCII = re.compile(r"[^\x01-\x7f]")
_QUOTED = re.compile("string|escape_seq|heredoc|regex|char.*_literal|attribute_value|quote_scalar|^(?:jsx_|raw_)?text$")
_PROBE = "\ue000"


class Syntax:
    def __init__(self, document: Document, tree: "Tree | None") -> None:
        self.document, self.tree = document, tree
        self.grammar = document.grammar

    def path(self, offset: int) -> list[Step]:
        """Returns the steps from the leaf at an offset up to the root. Code that is nested too deep has none."""
        if not self.tree:
            return []
        cursor, steps = self.tree.walk(), list[Step]()
        while (node := cursor.node) and len(steps) < _MAX_DEPTH:
            if cursor.goto_first_child_for_byte(offset) is None or not cursor.node or cursor.node.start_byte > offset:
                return [Step(node, node.type), *reversed(steps)]
            field = cursor.field_name
            steps.append(Step(node, f"{node.type}.{field}" if field else node.type))
        return []

    def kind(self, offset: int) -> str:
        """Returns whether an offset lies in "code", a "comment" or a "string". Their ends lie in code."""
        if not self.tree:
            return self._kind_by_lexer(offset)
        kind = self._kind_of_character(offset)
        return kind if kind == "code" or (offset and kind == self._kind_of_character(offset - 1)) else "code"

    def _kind_of_character(self, offset: int) -> str:
        path = self.path(offset)
        if any("comment" in step.name for step in path[:3]):
            return "comment"
        named = next((step.node.type for step in path if step.node.is_named), "")
        return "string" if _QUOTED.search(named) else "code"

    def _kind_by_lexer(self, offset: int) -> str:
        text, lexer = self.document.text, lexer_for(self.document.language)
        start = text.rfind("\n", 0, offset) + 1
        state = lexer.advance(LexerState(inside=lexer.skim(text[:start])), text[start:offset] + _PROBE)
        if state.code.endswith(_PROBE):
            return "code"
        return "string" if state.faults or (state.inside and not state.inside.literal.comment) else "comment"


class Trees:
    """A cache that holds the trees of the latest few files."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], tuple[bytes, Tree | None]] = {}

    def read(self, document: Document) -> Syntax:
        grammar = document.language.grammar
        if not grammar:
            return Syntax(document, None)
        # One byte for each character, so that the tree's offsets are the text's.
        text = document.text
        if not text.isascii() or "\0" in text:
            text = _NOT_ASCII.sub(lambda match: "z" if match[0].isalnum() else " ", text)
        source = document.grammar.parsable(text).encode() + b"\n"
        old_source, tree = self._latest.pop((document.path, grammar), (b"", None))
        if source != old_source:
            if tree:
                tree = tree.copy()  # edits that are still being taken read the old one
                note_edit(tree, old_source, source)
            tree = parse(source, grammar, tree)
        self._latest[document.path, grammar] = source, tree
        if len(self._latest) > _MAX_TREES:
            del self._latest[next(iter(self._latest))]
        return Syntax(document, tree)


def text_of(node: "Node | None", document: Document) -> str:
    return document.text[node.start_byte : min(node.end_byte, node.start_byte + 200)] if node else ""
