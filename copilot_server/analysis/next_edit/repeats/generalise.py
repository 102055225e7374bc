"""A rule is made from two examples of a rewrite: what they share stays, and what differs becomes a hole."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import takewhile
from typing import NamedTuple

from rapidfuzz.distance import Indel

from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.next_edit.repeats.patterns import CASES, INDENT, QUOTES, Hole, Piece, Tokens, pair_brackets
from copilot_server.analysis.next_edit.tokens import Difference, extent, is_value, is_word

MAX_TOKENS = 250  # of an example
_MAX_HOLES = 6
_MAX_OUTERMOST_HOLES = 2

Run = tuple[str, ...]


@dataclass(frozen=True)
class RewriteRule:
    """A rewrite in which `old` becomes `new` between `left` and `right`."""

    left: Run
    old: tuple[Piece, ...]
    new: tuple[Piece, ...]
    right: Run
    word_parts: bool  # its tokens are the parts of words
    after_dot: bool  # it may follow a dot

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return *self.left, *self.old, *self.right


class _Cut(NamedTuple):
    """An example's tokens, and the stretch that is taken for its change."""

    old: Run
    new: Run
    at: Difference

    @property
    def sides(self) -> tuple[Run, Run]:
        return self.old[self.at.start : self.at.end], self.new[self.at.new_start : self.at.new_end]

    def widened(self, left: int, right: int) -> "_Cut":
        start, end, new_start, new_end = self.at
        return self._replace(at=Difference(start - left, end + right, new_start - left, new_end + right))


@lru_cache(maxsize=2048)
def generalise(first: tuple[str, str], second: tuple[str, str]) -> RewriteRule | None:
    """Returns the rule that makes both changes. Each is some whole lines, before and after."""
    for word_parts in (False, True):
        one, two = _cut(*first, word_parts), _cut(*second, word_parts)
        if not one or not two:
            return None
        core = _rule(one, two, word_parts)
        if core and _names_in(core.old):
            return core
        calls = _call_around(one), _call_around(two)
        if (
            calls[0]
            and calls[1]
            and calls[0].sides[0][0] == calls[1].sides[0][0]
            and (rule := _rule(calls[0], calls[1], word_parts))
        ):
            return rule
        if core and _is_anchored(core):
            return core
        if not word_parts and (rule := _rule(_lines_around(one), _lines_around(two), False)) and _names_in(rule.old):
            return rule
    return None


def loosened(before: str, after: str) -> RewriteRule | None:
    """Returns the rule of one change, with holes for the operands that it only carries over.

    So `f(a).trim()` to `trim(f(a))` also fits `f(b).trim()`.
    """
    if not (cut := _cut(before, after, False)):
        return None
    old, new = cut.sides
    fixed = {
        word for left, word, right in zip(("", *old), old, (*old[1:], ""), strict=False) if left == "." or right == "("
    }
    if not (carried := {*filter(is_word, old)}.intersection(new) - fixed):
        return None
    first, second = (
        re.sub(r"\w+", lambda word: word[0] + "_" * (word[0] in carried), each) for each in (before, after)
    )
    return generalise((before, after), (first, second))


@lru_cache(maxsize=512)
def _cut(before: str, after: str, word_parts: bool) -> _Cut | None:
    depth = len(margin(before))
    old, new = (tuple(Tokens(text, depth, word_parts).items) for text in (before, after))
    if old == new or max(len(old), len(new)) > MAX_TOKENS:
        return None
    if old and new[-len(old) :] == old:  # new lines above, which may start as the old one does
        return _Cut(old, new, Difference(0, 0, 0, len(new) - len(old)))
    cut = _Cut(old, new, extent(old, new))
    sides = (pair_brackets(old), 0), (pair_brackets(new), 2)
    while True:  # until it holds whole brackets, and whole words
        left = right = 0
        for partners, field in sides:
            start, end = cut.at[field : field + 2]
            reached = [partners[index] for index in range(start, end) if index in partners]
            left, right = max(left, start - min(reached, default=start)), max(right, max(reached, default=0) + 1 - end)
        if word_parts:
            left = left or int(is_word(old[cut.at.start - 1]))
            right = right or int(cut.at.end < len(old) and is_word(old[cut.at.end]))
        left, right = min(left, cut.at.start), min(right, len(old) - cut.at.end)
        if left <= 0 and right <= 0:
            return cut
        cut = cut.widened(left, max(right, 0))


def _call_around(cut: _Cut) -> _Cut | None:
    """Returns the cut widened to the innermost brackets around the change, with the word before them."""
    partners = pair_brackets(cut.old)
    for index in range(cut.at.start - 1, 0, -1):
        if partners.get(index, -1) >= cut.at.end and cut.old[index] not in QUOTES:
            is_call = is_word(cut.old[index - 1])
            return cut.widened(cut.at.start - index + 1, partners[index] + 1 - cut.at.end) if is_call else None
    return None


def _lines_around(cut: _Cut) -> _Cut:
    return cut.widened(cut.at.start, len(cut.old) - cut.at.end)


def _names_in(pieces: Sequence[Piece]) -> set[str]:
    words = (piece for piece in pieces if isinstance(piece, str) and is_word(piece))
    return {word for word in words if not is_value(word)}


def _is_anchored(rule: RewriteRule) -> bool:
    """Returns whether enough of a rule is fixed that it does not match all over a file."""
    marks = [piece for piece in rule.old if isinstance(piece, str) and piece.strip() and piece[0] != INDENT]
    return any(map(is_word, rule.left + rule.right)) or any(not is_word(mark) and mark not in ",.()" for mark in marks)


def _rule(one: _Cut, two: _Cut, word_parts: bool) -> RewriteRule | None:
    for by_argument in (True, False):
        unifier = _Unifier(by_argument)
        old = tuple(unifier.unify(one.sides[0], two.sides[0], ""))
        new = _express(one.sides[1], two.sides[1], unifier.holes) if len(unifier.holes) <= _MAX_HOLES else None
        if new is None or new == old or _is_loose(old, new, unifier.holes, by_argument):
            continue
        left = _shared(one.old[: one.at.start][::-1], two.old[: two.at.start][::-1])
        right = _shared(one.old[one.at.end :], two.old[two.at.end :])
        after_dot = any(cut.old[cut.at.start - 1] in (".", "->", "::") for cut in (one, two))
        near_left, near_right = (_needed(side, old, word_parts) for side in (left, right))
        return RewriteRule(near_left[::-1], old, new, near_right, word_parts, after_dot)
    return None


def _is_loose(
    old: Sequence[Piece], new: Sequence[Piece], holes: dict[tuple[Run, Run], Hole], by_argument: bool
) -> bool:
    """Returns whether most of the pattern is holes, or it throws away what it knows nothing of."""
    kept = {piece.number for piece in new if isinstance(piece, Hole)}
    dropped = [values for values, hole in holes.items() if hole.number not in kept]
    outermost = [group[0] for group in _groups(tuple("\1" if isinstance(piece, Hole) else piece for piece in old))]
    if dropped and "\1" in outermost:
        return True
    if by_argument and any(_names_in(a) & _names_in(b) for a, b in dropped) and "\n" not in old:
        return True  # a name that both arguments have may be the point
    return outermost.count("\1") > _MAX_OUTERMOST_HOLES


def _shared(first: Run, second: Run) -> Run:
    return tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


def _needed(shared: Run, old: Sequence[Piece], word_parts: bool) -> Run:
    """Returns the shared tokens on one side that a place must have. They are given from the change outwards."""
    if _names_in(old):
        return shared[:1] if shared[:1] in ((".",), ("(",), ("<",), ("->",), ("::",)) else ()
    for index, token in enumerate(shared):
        if is_word(token) and not (word_parts and is_word("".join(shared[index + 1 : index + 2]))):
            return shared[: index + 1]
    has_marks = any(isinstance(piece, str) and piece.strip() for piece in old)
    return shared[:1] if has_marks and shared[:1] in ((" ",), ("\n",)) else () if has_marks else shared


class _Unifier:
    def __init__(self, by_argument: bool) -> None:
        self._by_argument = by_argument  # arguments that differ at all are holes as a whole
        self.holes: dict[tuple[Run, Run], Hole] = {}

    def unify(self, first: Run, second: Run, opener: str) -> Iterator[Piece]:
        """Yields the pattern that matches both runs. `opener` is the bracket or quote that they stand in."""
        if first == second:
            yield from first
        elif opener in QUOTES and self._by_argument:
            yield self._hole(first, second, opener)
        elif opener and self._by_argument:
            yield from self._arguments(first, second, opener)
        else:
            yield from self._aligned(_groups(first), _groups(second), opener)

    def _arguments(self, first: Run, second: Run, opener: str) -> Iterator[Piece]:
        lists = _split_at_commas(first), _split_at_commas(second)
        for a, b in zip(*lists, strict=True) if len(lists[0]) == len(lists[1]) else [(first, second)]:
            if a == b:
                yield from a
            else:
                lead = tuple(takewhile(lambda token: token in (",", " "), _shared(a, b)))
                yield from lead
                yield self._hole(a[len(lead) :], b[len(lead) :], opener)

    def _aligned(self, first: list[Run], second: list[Run], opener: str) -> Iterator[Piece]:
        i = j = 0
        for block in Indel.opcodes([g[0] for g in first], [g[0] for g in second]).as_matching_blocks():
            if (i, j) != (block.a, block.b):
                yield self._hole(sum(first[i : block.a], ()), sum(second[j : block.b], ()), opener)
            i, j = block.a + block.size, block.b + block.size
            for a, b in zip(first[block.a : i], second[block.b : j], strict=True):
                if len(a) > 1 and len(b) > 1:
                    yield from (a[0], *self.unify(a[1:-1], b[1:-1], a[0]), a[-1])
                else:
                    yield a[0] if a == b else self._hole(a, b, opener)

    def _hole(self, first: Run, second: Run, opener: str) -> Hole:
        marks = frozenset(group[0] for run in (first, second) for group in _groups(run) if not is_word(group[0]))
        is_free = opener in QUOTES or (opener and self._by_argument)
        commas = opener in QUOTES or "," in marks
        hole = Hole(len(self.holes), None if is_free else marks, commas, optional=not (first and second))
        return self.holes.setdefault((first, second), hole)


@lru_cache(maxsize=512)
def _groups(run: Run) -> list[Run]:
    """Returns the run as single tokens, and whole brackets and strings."""
    partners, groups, index = pair_brackets(run), [], 0
    while index < len(run):
        groups.append(run[index : max(index, partners.get(index, index)) + 1])
        index += len(groups[-1])
    return groups


def _split_at_commas(run: Run) -> list[Run]:
    parts: list[Run] = [()]
    for group in _groups(run):
        if group == (",",):
            parts.append(())
        parts[-1] += group
    return parts


def _express(first: Run, second: Run, holes: dict[tuple[Run, Run], Hole]) -> tuple[Piece, ...] | None:
    """Returns one sequence of fixed tokens and holes that gives both results."""
    choices: dict[tuple[Run, Run], Piece] = {}
    for case in CASES:
        for (a, b), hole in sorted(holes.items(), key=lambda item: -len(item[0][0])):
            if (values := (_in_case(a, case), _in_case(b, case))) not in choices:
                choices[values] = replace(hole, case=case)

    @cache
    def rest(i: int, j: int) -> tuple[Piece, ...] | None:
        if i == len(first) and j == len(second):
            return ()
        fixed = [((first[i : i + 1],) * 2, first[i])] if i < len(first) else []
        for (a, b), piece in (*choices.items(), *fixed):
            if (
                first[i : i + len(a)] == a
                and second[j : j + len(b)] == b
                and (tail := rest(i + len(a), j + len(b))) is not None
            ):
                return piece, *tail
        return None

    return rest(0, 0)


def _in_case(run: Run, case: str) -> Run:
    changed = 1 if case.endswith("first") else len(run)
    return (*map(CASES[case], run[:changed]), *run[changed:])
