"""From two examples of one rewrite to the other places that it fits."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, takewhile

from copilot_server.languages.lexer import margin
from copilot_server.next_edit.changes import Change, Document, NextEdit, count_lines, paired_lines, split_lines
from copilot_server.next_edit.generalise import Rule, generalise
from copilot_server.next_edit.patterns import CASES, INDENT, Hole, Match, Matcher, Piece, Tokens
from copilot_server.next_edit.tokens import TOKEN, compare, extent, is_word

_MAX_EXAMPLE_CHARS = 1500
_MAX_EXAMPLES_IN_A_CHANGE = 12
_MAX_PAIRS = 40  # that are generalised for one offer
_MAX_CANDIDATES = 200  # lines that a rule is tried on
_MAX_EXTRA_LINES = 12  # of a call that goes on below
_MAX_WINDOW_CHARS = 3000
_IN_CLOSING_TAG = re.compile(r"</[\w.:-]*$")  # which only follows its opening tag


@dataclass(frozen=True)
class Example:
    path: str
    row: int
    before: str
    after: str
    column: int  # in `after`, where the two start to differ
    moved: frozenset[str]  # the tokens and word parts that it adds or takes away, each after + or -


@dataclass(frozen=True)
class Rewrite:
    rule: Rule
    examples: list[Example]  # latest first
    age: int  # the number of changes since the latest


def rewrites(changes: Sequence[Change], recent: int) -> Iterator[Rewrite]:
    """The rules that one of the `recent` latest changes shares with earlier ones, latest first."""
    lines = [
        (age, [Example(change.path, change.row + form[0], *form[1:]) for form in forms])
        for age, change in enumerate(reversed(changes))
        for forms in reversed(_examples(change.before, change.after, change.above, change.below))
    ]
    budget = _MAX_PAIRS
    for index, (age, forms) in enumerate(takewhile(lambda line: line[0] < recent, lines)):
        found: dict[Rule, list[Example]] = {}
        for _, earlier in lines[index:]:
            pairs = [(a, b) for a in forms for b in earlier if _are_akin(a, b)]
            if earlier is forms:  # the same edit twice in one line
                pairs = [(a, b) for a, b in pairs if a.moved == b.moved and a.row == b.row]
            for latest, other in pairs[: max(budget, 0)]:
                budget -= 1
                if rule := generalise((latest.before, latest.after), (other.before, other.after)):
                    found.setdefault(rule, [latest]).append(other)
                    break
        yield from (Rewrite(rule, examples, age) for rule, examples in found.items())
        if not found and forms and (rule := generalise(*[(forms[0].before, forms[0].after)] * 2)):
            yield Rewrite(rule, forms[:1], age)


def _are_akin(first: Example, second: Example) -> bool:
    same_place = (first.path, first.row, first.column) == (second.path, second.row, second.column)
    if same_place or bool(first.after) != bool(second.after):
        return False
    return bool(first.moved & second.moved) or not (first.moved or second.moved)


Form = tuple[int, str, str, int, frozenset[str]]  # an example, with its line in the change for its row


@lru_cache(maxsize=256)
def _examples(before: str, after: str, above: str, below: str) -> list[list[Form]]:
    """What a change may be an example of. Each is in one or more forms, of which the first that fits is meant."""
    if max(len(before), len(after)) > _MAX_EXAMPLE_CHARS or before.split() == after.split():
        return []
    if not before:
        top, bottom = "".join(split_lines(above)[-1:]), "".join(split_lines(below)[:1])
        forms = [_form(-1, top, top + after), _form(0, bottom, after + bottom)]
        return [[form for form in forms if any(map(is_word, form[1]))]]
    pairs = [(line, a, b) for line, a, b in paired_lines(before, after) if a.split() != b.split()]
    by_line = [[_form(*pair), *_parts(*pair)] for pair in pairs[-_MAX_EXAMPLES_IN_A_CHANGE:]]
    by_line = [[form for form in forms if not _IN_CLOSING_TAG.search(form[2], 0, form[3])] for forms in by_line]
    return (
        by_line if pairs and count_lines(before) == count_lines(after) == 1 else [*by_line, [_form(0, before, after)]]
    )


def _parts(line: int, before: str, after: str) -> Iterator[Form]:
    """Each word that a line's change replaces on its own, if the change does more."""
    old, new = TOKEN.findall(before), TOKEN.findall(after)
    parts = compare(old, new)
    for start, end, new_start, new_end in parts if 1 < len(parts) <= 4 else ():
        removed, added = old[start:end], new[new_start:new_end]
        if any(map(is_word, removed)) and added and not set(removed + added) & set("()[]{}\"'"):
            yield _form(line, "".join(new[:new_start] + removed + new[new_end:]), after)


def _form(line: int, before: str, after: str) -> Form:
    old, new = TOKEN.findall(before), TOKEN.findall(after)
    column = len("".join(new[: extent(old, new).start]))
    was, now = (Counter(Tokens(text, 0, word_parts=True).items) for text in (before, after))
    moved = {sign + token for sign, more in (("-", was - now), ("+", now - was)) for token in more}
    return line, before, after, column, frozenset(each for each in moved if each[1:].strip() and each[1] != INDENT)


@dataclass(frozen=True)
class Site:
    edit: NextEdit
    is_alike: bool  # it has all that the examples share around the change


def sites(rule: Rule, document: Document, first_row: int, end_row: int) -> Iterator[Site]:
    """Where the rule matches in these rows, from the top."""
    pieces = (*rule.left, *rule.old, *rule.right)
    anchor, lines_above = _anchor(pieces)
    at, end = document.offset(first_row + lines_above), document.offset(end_row + lines_above)
    for _ in range(_MAX_CANDIDATES if anchor else 0):
        if (at := document.text.find(anchor, at, end)) < 0:
            return
        row = document.row(at)
        yield from _sites_from(rule, document, row - lines_above)
        at = document.offset(row + 1)


def _anchor(pieces: Sequence[Piece]) -> tuple[str, int]:
    """The longest text that every match has within one line, and the number of lines above that."""
    best, line = ("", 0), 0
    for is_fixed, run in groupby(pieces, lambda piece: isinstance(piece, str) and piece[0] not in (INDENT, "\n")):
        tokens = list(run)
        line += tokens.count("\n")
        if is_fixed and len(text := "".join(map(str, tokens))) > len(best[0]):
            best = text, line
    return best


def _sites_from(rule: Rule, document: Document, row: int) -> Iterator[Site]:
    """The matches that start in one row."""
    pieces = (*rule.left, *rule.old, *rule.right)
    window = _window(document, row, max(pieces[:-1].count("\n"), rule.new.count("\n")) + 1)
    tokens, base = Tokens(window, len(margin(window)), rule.word_parts), document.offset(row)
    items, taken = tokens.items, 0
    for match in Matcher(pieces, tokens).matches(items.index("\n") if items else 0):
        start, end = match.bounds[len(rule.left)], match.bounds[len(rule.left) + len(rule.old)]
        if match.bounds[0] < taken or not _stands_alone(rule, items, match, start):
            continue
        taken = max(end, match.bounds[0] + 1)
        if not _is_done(rule, tokens, start, end):
            text = "".join(_rendered(piece, match, tokens, window, document) for piece in rule.new)
            edit = NextEdit(base + tokens.offsets[start], base + tokens.offsets[end], text)
            left, right = items[max(0, start - len(rule.wide_left)) : start], items[end : end + len(rule.wide_right)]
            if not _is_there(edit, document):
                yield Site(edit, (tuple(left), tuple(right)) == (rule.wide_left, rule.wide_right))


def _window(document: Document, row: int, lines: int) -> str:
    """So many lines, and more while round or square brackets are open."""
    text = document.lines(row, row + lines)
    for extra in range(_MAX_EXTRA_LINES):
        if len(text) > _MAX_WINDOW_CHARS or text.count("(") + text.count("[") <= text.count(")") + text.count("]"):
            break
        text = document.lines(row, row + lines + extra + 1)
    return text if len(text) <= _MAX_WINDOW_CHARS else ""


def _stands_alone(rule: Rule, items: list[str], match: Match, start: int) -> bool:
    """Not a part of a longer word, nor a member where the examples had none."""
    edges = (match.bounds[0], match.bounds[-1])
    if any(0 < edge < len(items) and is_word(items[edge - 1]) and is_word(items[edge]) for edge in edges):
        return False
    return rule.after_dot or items[start - 1] not in (".", "->", "::")


def _is_done(rule: Rule, tokens: Tokens, start: int, end: int) -> bool:
    """Whether the match lies in text that has the rule's result already, as `f(x)` does in `g(f(x))`."""
    if sum(isinstance(piece, str) for piece in rule.new) <= sum(isinstance(piece, str) for piece in rule.old):
        return False
    pieces = [Hole(-i, None, True, True) if isinstance(p, Hole) and p.case else p for i, p in enumerate(rule.new, 1)]
    return any(match.bounds[-1] >= end for match in Matcher(pieces, tokens).matches(start + 1))


def _is_there(edit: NextEdit, document: Document) -> bool:
    """Whether it changes nothing, or inserts what stands beside it already."""
    text, reach = document.text, 2 * len(edit.text) + 100
    if edit.start < edit.end:
        return edit.text == text[edit.start : edit.end]
    inserted = "".join(edit.text.split())
    before, after = (
        "".join(part.split())
        for part in (text[max(0, edit.start - reach) : edit.start], text[edit.end : edit.end + reach])
    )
    return before.endswith(inserted) or after.startswith(inserted)


def _rendered(piece: Piece, match: Match, tokens: Tokens, window: str, document: Document) -> str:
    if isinstance(piece, Hole):
        start, end = match.values[piece.number]
        return CASES[piece.case](window[tokens.offsets[start] : tokens.offsets[end]])
    if piece == "\n":
        return "\r\n" if "\r\n" in document.text else "\n"
    if piece[0] == INDENT:
        indent, deeper = margin(window), int(piece[1:])
        unit = indent[:1] or ("\t" if "\n\t" in document.text else " ")
        return indent + unit * deeper if deeper >= 0 else indent[:deeper]
    return piece
