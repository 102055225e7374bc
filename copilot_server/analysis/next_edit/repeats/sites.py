"""The places in a document where a rule matches, and the edit that it makes there."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.repeats.generalise import RewriteRule
from copilot_server.analysis.next_edit.repeats.patterns import CASES, INDENT, Hole, Match, Matcher, Piece, Tokens
from copilot_server.analysis.next_edit.tokens import is_word

_MAX_CANDIDATES = 100  # lines that a rule is tried on
_MAX_EXTRA_LINES = 12  # of a call that goes on below
_MAX_WINDOW_CHARS = 3000


def sites(rule: RewriteRule, document: Document, first_row: int, end_row: int) -> Iterator[NextEdit]:
    """Yields the rule's edit at each match in these rows, from the top."""
    text, lines_above = anchor(rule)
    height = max(rule.pieces[:-1].count("\n"), rule.new.count("\n")) + 1
    at, end = document.offset(first_row + lines_above), document.offset(end_row + lines_above)
    for _ in range(_MAX_CANDIDATES if text else 0):
        if (at := document.text.find(text, at, end)) < 0:
            return
        row = document.row(at) - lines_above
        base, window = document.offset(row), _window(document, row, height)
        for each in _edits_in(window, rule, document.line_end, document.indent_unit):
            if not _is_there(edit := NextEdit(base + each.start, base + each.end, each.text), document):
                yield edit
        at = document.offset(row + lines_above + 1)


@lru_cache(maxsize=512)
def anchor(rule: RewriteRule) -> tuple[str, int]:
    """Returns the longest text that every match has within one line, and the number of lines above that."""
    best, line = ("", 0), 0
    for is_fixed, run in groupby(rule.pieces, lambda piece: isinstance(piece, str) and piece[0] not in (INDENT, "\n")):
        tokens = list(run)
        line += tokens.count("\n")
        if is_fixed and len(text := "".join(map(str, tokens))) > len(best[0]):
            best = text, line
    return best


@lru_cache(maxsize=2048)  # a key leaves nearly all lines and rules as they were
def _edits_in(window: str, rule: RewriteRule, line_end: str, indent_unit: str) -> list[NextEdit]:
    """Returns the edits of the matches that start in the window's first line."""
    tokens = Tokens(window, len(margin(window)), rule.word_parts)
    items, taken, edits = tokens.items, 0, []
    for match in Matcher(rule.pieces, tokens).matches(items.index("\n") if items else 0):
        start, end = match.bounds[len(rule.left)], match.bounds[len(rule.left) + len(rule.old)]
        if match.bounds[0] < taken or not _stands_alone(rule, items, match, start):
            continue
        taken = max(end, match.bounds[0] + 1)
        if not _is_done(rule, tokens, start, end):
            text = "".join(_rendered(piece, match, tokens, window, line_end, indent_unit) for piece in rule.new)
            edits.append(NextEdit(tokens.offsets[start], tokens.offsets[end], text))
    return edits


def _window(document: Document, row: int, lines: int) -> str:
    """Returns so many lines, and more while round or square brackets are open."""
    text = document.lines(row, row + lines)
    for extra in range(_MAX_EXTRA_LINES):
        if len(text) > _MAX_WINDOW_CHARS or text.count("(") + text.count("[") <= text.count(")") + text.count("]"):
            break
        text = document.lines(row, row + lines + extra + 1)
    return text if len(text) <= _MAX_WINDOW_CHARS else ""


def _stands_alone(rule: RewriteRule, items: list[str], match: Match, start: int) -> bool:
    """Returns whether a match is no part of a longer word, nor a member where the examples had none."""
    edges = (match.bounds[0], match.bounds[-1])
    if any(0 < edge < len(items) and is_word(items[edge - 1]) and is_word(items[edge]) for edge in edges):
        return False
    return rule.after_dot or items[start - 1] not in (".", "->", "::")


def _is_done(rule: RewriteRule, tokens: Tokens, start: int, end: int) -> bool:
    """Returns whether the match lies in text that has the rule's result already, as `f(x)` does in `g(f(x))`."""
    if sum(isinstance(piece, str) for piece in rule.new) <= sum(isinstance(piece, str) for piece in rule.old):
        return False
    pieces = [Hole(-i, None, True, True) if isinstance(p, Hole) and p.case else p for i, p in enumerate(rule.new, 1)]
    return any(match.bounds[-1] >= end for match in Matcher(pieces, tokens).matches(start + 1))


def _is_there(edit: NextEdit, document: Document) -> bool:
    """Returns whether an edit changes nothing, or inserts what stands beside it already."""
    text, reach = document.text, 2 * len(edit.text) + 100
    if edit.start < edit.end:
        return edit.text == text[edit.start : edit.end]
    inserted = "".join(edit.text.split())
    before, after = (
        "".join(part.split())
        for part in (text[max(0, edit.start - reach) : edit.start], text[edit.end : edit.end + reach])
    )
    return before.endswith(inserted) or after.startswith(inserted)


def _rendered(piece: Piece, match: Match, tokens: Tokens, window: str, line_end: str, indent_unit: str) -> str:
    if isinstance(piece, Hole):
        start, end = match.values[piece.number]
        return CASES[piece.case](window[tokens.offsets[start] : tokens.offsets[end]])
    if piece == "\n":
        return line_end
    if piece[0] == INDENT:
        indent, deeper = margin(window), int(piece[1:])
        unit = indent[:1] or indent_unit
        return indent + unit * deeper if deeper >= 0 else indent[:deeper]
    return piece
