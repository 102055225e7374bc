"""tree-sitter, with a bound on each parse; and the count of a text's syntax errors."""

from typing import TYPE_CHECKING

from copilot_server.analysis.languages.lexer import LexerState, lexer_for
from copilot_server.analysis.languages.table import row_for
from copilot_server.analysis.languages.trial import load_grammar, survives

if TYPE_CHECKING:
    from tree_sitter import Tree

_MAX_SOURCE_BYTES = 2**20
_PIECE_BYTES = 4096


def parse(source: bytes, grammar: str, old: "Tree | None" = None) -> "Tree | None":
    """Returns the syntax tree, or None for a text that would cost too much or crash. Every parse goes through here.

    With `old`, an earlier text's tree that `note_edit` has prepared, only what changed is parsed.
    """
    from tree_sitter import Parser

    parser = Parser(load_grammar(grammar))
    if len(source) > _MAX_SOURCE_BYTES or not survives(source, grammar, edited=old is not None):
        return None
    if old:
        return parser.parse(source, old)
    # In pieces, because other threads can run only while the parser calls back.
    return parser.parse(lambda offset, _: source[offset : offset + _PIECE_BYTES])


def parse_errors(text: str, grammar: str) -> int | None:
    """Returns the number of places where the parser had to skip or invent something; None if it gave up."""
    tree = parse(text.replace("\0", " ").encode("utf-8", "replace") + b"\n", grammar)
    return None if tree is None else errors_in(tree)


def errors_in(tree: "Tree") -> int:
    count, pending = 0, [tree.root_node]
    while pending:
        node = pending.pop()
        if not node.has_error:
            continue
        inner = [child for child in node.children if child.has_error]
        count += node.is_error or not inner
        pending += inner
    return count


def count_errors(text: str, language: str | None) -> int:
    """Returns the number of a document's syntax errors, or where no parser can say, of its unmatched brackets and
    quotes.
    """
    row = row_for(language)
    if row.grammar and (count := parse_errors(text, row.grammar)) is not None:
        return count
    lexer, state = lexer_for(row), LexerState()
    for line in text.split("\n"):
        state = lexer.advance(state, line)
    return state.faults + state.extra + len(state.stack) + (state.inside is not None)
