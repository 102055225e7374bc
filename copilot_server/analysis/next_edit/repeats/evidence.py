"""The logistic regression that says how likely it is that a rewrite is wanted in a place."""

import re
from functools import cached_property, lru_cache
from itertools import islice
from math import exp, log1p
from typing import NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

from copilot_server.analysis.next_edit.changes import CONTEXT_LINES, NextEdit, count_lines
from copilot_server.analysis.next_edit.repeats.patterns import INDENT
from copilot_server.analysis.next_edit.repeats.rewrites import Form, Rewrite
from copilot_server.analysis.next_edit.repeats.sites import anchor, sites
from copilot_server.analysis.next_edit.tokens import is_word
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.text import IDENTIFIER, changed_span

Features = dict[str, float]

# From the repositories that docs/next-edit.md names. `python -m benchmarks.next_edit_fit` fits them anew.
WEIGHTS: Features = {
    "bias": -2.2,
    "several examples": 0.23,
    "changes that made it": 0.37,
    "made twice in a row": 0.43,
    "changes since": -0.3,
    "size of the change": -0.33,
    "among added or removed lines": -0.45,
    "share of the line kept": 0.85,
    "length of the match": 0.4,
    "length of the new names": -0.16,
    "adds lines": -1.48,
    "only inserts": -0.65,
    "matches in the file": -0.3,
    "matches passed over": -0.38,
    "a match above the examples": -0.91,
    "distance": -0.09,
    "in a comment": -0.58,
    "words shared around it": 0.44,
    "like the line": 1.48,
    "like the line above": 0.27,
    "like the line below": 0.42,
    "several, like the nearest": 0.65,
    "several, like the farthest": -0.99,
    "several, same start of line": 0.51,
    "several, new names nearby": 0.27,
    "one, of a name for a name": 1.02,
    "one, with new names": -0.64,
    "one, among repeated changes": 1.09,
    "matches left in its own file": -0.41,
    "a name that is new to these files": 0.45,
    "in changed lines": -2.83,
    "like the lines around": 1.1,
}
_TOKEN = re.compile(r"\w+|\S")
_COMMENT = re.compile(r"\s*(?:#\s|//|\*\s|/\*)")
_MAX_COMPARED_EXAMPLES = 6
_MAX_COMPARED_CHARS = 2000
_MAX_PASSED = 4
_NEARBY_LINES = 25
_RUN_LINES = 4
_LEAST_WORDS = 4  # of a line whose twin is offered after one example


def probability(features: Features) -> float:
    return 1 / (1 + exp(-sum(weight * features[name] for name, weight in WEIGHTS.items())))


class _Likeness(NamedTuple):
    """How like a place is to an example."""

    line: float
    above: float
    below: float
    shared_words: int  # in the unbroken run of tokens on either side of the change
    same_start: bool


class Evidence:
    """The features of one rewrite's places in a document. Counts are given as logarithms."""

    def __init__(self, rewrite: Rewrite, workspace: Workspace) -> None:
        self._rule, self._examples = rewrite.rule, rewrite.examples
        self._workspace, self._document = workspace, workspace.document
        self._cursor_row = self._document.row(workspace.cursor)
        old, new = (
            {piece for piece in side if isinstance(piece, str) and piece.strip() and piece[0] != INDENT}
            for side in (self._rule.old, self._rule.new)
        )
        self._only_inserts = old <= new
        self._new_names = list(filter(IDENTIFIER.fullmatch, new - old))
        self._old_names = list(filter(IDENTIFIER.fullmatch, old - new))
        self._changes_a_number = not self._new_names and any(piece[0].isdigit() for piece in old - new)

    def features(self, edit: NextEdit) -> Features:
        document, several = self._document, len(self._examples) > 1
        row = document.row(edit.start)
        each = [self._likeness(example.form, edit) for example in self._examples[:_MAX_COMPARED_EXAMPLES]]
        best, nearby = _Likeness(*map(max, zip(*each, strict=True))), document.lines(row - _NEARBY_LINES, row + 1)
        return self._of_rewrite | {
            "distance": log1p(abs(row - self._cursor_row)),
            "in a comment": _COMMENT.match(document.lines(row, row + 1)) is not None,
            "words shared around it": log1p(best.shared_words),
            "like the line": best.line,
            "like the line above": best.above,
            "like the line below": best.below,
            "like the lines around": self._likeness_around(edit),
            "in changed lines": any(change.covers(document.path, row) for change in self._workspace.changes),
            "several, like the nearest": several * best.line,
            "several, like the farthest": several * min(one.line for one in each),
            "several, same start of line": several and best.same_start,
            "several, new names nearby": several and min((name in nearby for name in self._new_names), default=False),
        }

    def is_next_in_a_run(self, edit: NextEdit) -> bool:
        """Returns whether a place is the next of lines that were just changed alike: near two, or the same as one."""
        plain = [
            each
            for each in self._examples
            if each.path == self._document.path and not each.form.is_part
            if count_lines(each.change.before) == count_lines(each.change.after) == 1
        ]
        if not plain or plain[0].age > 1 or self._changes_a_number or self._of_rewrite["matches passed over"]:
            return False
        row = self._document.row(edit.start)
        line = self._document.lines(row, row + 1).strip()
        same = sum(each.form.before.strip() == line for each in plain)
        if len(plain) == 1:
            is_telling = len(IDENTIFIER.findall(line)) >= _LEAST_WORDS and not plain[0].age
            return bool(same) and is_telling and not self._of_rewrite["a match above the examples"]
        return same > 1 or min(abs(row - at) for at in (self._cursor_row, *(each.row for each in plain))) <= _RUN_LINES

    @cached_property
    def _of_rewrite(self) -> Features:
        rule, examples, document = self._rule, self._examples, self._document
        latest, form, text = examples[0], examples[0].form, anchor(rule)[0]
        rows = [each.row for each in examples if each.path == document.path]
        sizes = {each.age: (count_lines(each.change.before), count_lines(each.change.after)) for each in examples}
        matches = document.text.count(text) - len(rows) * (text in form.after)
        passed = islice(sites(rule, document, min(rows, default=0) + 1, self._cursor_row), _MAX_PASSED)
        source, is_one = None if rows else self._workspace.documents.get(latest.path), len(examples) == 1
        left = source.text.count(text) - len(examples) * (text in form.after) if source else 0
        swaps_a_name = len(self._old_names) == len(self._new_names) == 1 and rule.right[:1] != ("(",)  # and no callee
        return {
            "bias": 1,
            "several examples": len(examples) > 1,
            "changes that made it": log1p(len(sizes) - 1),
            "made twice in a row": len(examples) > 1 and examples[1].age <= 1,
            "changes since": log1p(latest.age),
            "size of the change": log1p(min(map(sum, sizes.values()))),
            "among added or removed lines": all(0 != old != new != 0 for old, new in sizes.values()),
            "share of the line kept": Indel.normalized_similarity(form.before.strip(), form.after.strip()),
            "length of the match": log1p(min(len(text), 40)),
            "length of the new names": log1p(min(sum(map(len, self._new_names)), 30)),
            "adds lines": not rule.old and "\n" in rule.new,
            "only inserts": self._only_inserts and "\n" not in rule.new,
            "matches in the file": log1p(max(matches, 0)),
            "matches passed over": log1p(len(list(passed))),
            "a match above the examples": any(sites(rule, document, 0, min(rows, default=0))),
            "matches left in its own file": log1p(max(left, 0)),
            "a name that is new to these files": any(map(self._is_fresh, self._new_names)),
            "one, of a name for a name": is_one and swaps_a_name,
            "one, with new names": is_one and bool(self._new_names),
            "one, among repeated changes": is_one and self._share_repeated(),
        }

    def _is_fresh(self, name: str) -> bool:
        """Returns whether the changed files have a name only where the changes wrote it."""
        written = sum(each.after.count(name) - each.before.count(name) for each in self._workspace.changes)
        return sum(each.text.count(name) for each in self._workspace.documents.values()) <= written

    def _share_repeated(self) -> float:
        """Returns the share of all changes that did what another did, which is high in mechanical work."""
        groups = ({example.index for example in each.examples} for each in self._workspace.rewrites())
        return len({index for group in groups if len(group) > 1 for index in group}) / len(self._workspace.changes)

    def _likeness_around(self, edit: NextEdit) -> float:
        """Returns how like the examples' the few lines above are, or those below if they are less so."""
        document, changes = self._document, [each.change for each in self._examples[:_MAX_COMPARED_EXAMPLES]]
        row, adds_lines = document.row(edit.start), edit.start == edit.end and "\n" in edit.text
        end_row = document.row(max(edit.end - 1, edit.start)) + (not adds_lines)
        above, below = (_tokens(document.lines(at, at + CONTEXT_LINES)) for at in (row - CONTEXT_LINES, end_row))
        return min(
            max(Indel.normalized_similarity(above, _tokens(each.above)) for each in changes),
            max(Indel.normalized_similarity(below, _tokens(each.below)) for each in changes),
        )

    def _likeness(self, form: Form, edit: NextEdit) -> _Likeness:
        document, text = self._document, self._document.text
        row = document.row(edit.start) - (form.line < 0)
        end_row = max(row + count_lines(form.before), document.row(edit.end - 1) + 1)
        start, end = document.offset(row), document.offset(end_row)
        was, now = _tokens(form.before), _tokens(form.after)
        head, was_end, _ = changed_span(was, now)
        left, right = _tokens(text[start : edit.start]), _tokens(text[edit.end : end])
        on_left, on_right = Postfix.similarity(left, was[:head]), Prefix.similarity(right, was[was_end:])
        return _Likeness(
            line=Indel.normalized_similarity(_tokens(text[start:end]), was),
            above=Indel.normalized_similarity(_tokens(document.lines(row - 1, row)), _tokens(form.above)),
            below=Indel.normalized_similarity(_tokens(document.lines(end_row, end_row + 1)), _tokens(form.below)),
            shared_words=sum(map(is_word, left[len(left) - on_left :] + right[:on_right])),
            same_start=on_left == len(left) == head,
        )


@lru_cache(maxsize=1024)
def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text, 0, _MAX_COMPARED_CHARS)
