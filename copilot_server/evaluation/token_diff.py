"""How next edits are judged: by tokens, without white space, and with none of the predictor's own reasoning."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

from copilot_server.analysis.next_edit import Change, NextEdit

_TOKEN = re.compile(r"\w+|\S")
_WORD = re.compile(r"\w")


class Substitution(NamedTuple):
    """A replacement of the tokens `old` by `new`.

    `left` and `right` are its neighbours, and are empty if `old` has a word.
    """

    left: tuple[str, ...]
    old: tuple[str, ...]
    new: tuple[str, ...]
    right: tuple[str, ...]


def leads_to(text: str, edit: NextEdit, goal: str) -> bool:
    """Returns whether a shortest way from `text` to `goal` removes and adds every token that the edit does.

    For added lines, a shortest way by lines counts too. By tokens, it would rewrite a like line that goes nearby.
    """
    texts = text, edit.applied(text), goal
    # The lines that all three start or end with change no distance.
    head = text.rfind("\n", 0, min(Prefix.similarity(text, each) for each in texts[1:])) + 1
    shared = min(Postfix.similarity(text[head:], each[head:]) for each in texts[1:])
    tail = len(text[len(text) - shared :].partition("\n")[2])
    middles = [each[head : len(each) - tail] for each in texts]
    now, edited, wanted = ([*filter(None, map(_tokens, each.split("\n")))] for each in middles)
    only_adds_lines = len(edited) - len(now) == Indel.distance(now, edited)
    return _is_on_the_way(*map(_tokens, middles)) or (only_adds_lines and _is_on_the_way(now, edited, wanted))


def _tokens(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text))


def _is_on_the_way(now: Sequence[Hashable], edited: Sequence[Hashable], wanted: Sequence[Hashable]) -> bool:
    size = Indel.distance(now, edited)
    return size > 0 and Indel.distance(edited, wanted) + size == Indel.distance(now, wanted)


def substitutions(hunk: Change) -> set[Substitution]:
    above, below = _TOKEN.findall(hunk.above)[-1:], _TOKEN.findall(hunk.below)[:1]
    old, new = ((*above, *_TOKEN.findall(side), *below) for side in (hunk.before, hunk.after))
    found, i, j = set(), 0, 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if (i, j) != (block.a, block.b):
            removed = old[i : block.a]
            context = 0 if any(map(_WORD.match, removed)) else 1
            left, right = old[max(i - context, 0) : i], old[block.a : block.a + context]
            found.add(Substitution(left, removed, new[j : block.b], right))
        i, j = block.a + block.size, block.b + block.size
    return found


def at_next_match(substitution: Substitution, text: str, start: int) -> NextEdit | None:
    """Returns the baseline's edit: the same substitution, at the first place after `start` that has its tokens."""
    left, old, right = (
        r"\s*".join(rf"\b{token}\b" if _WORD.match(token) else re.escape(token) for token in tokens)
        for tokens in (substitution.left, substitution.old, substitution.right)
    )
    match = re.compile(rf"{left}\s*+({old})\s*{right}").search(text, start) if left or old or right else None
    return NextEdit(*match.span(1), f" {' '.join(substitution.new)} ") if match else None
