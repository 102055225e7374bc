"""The rewrites that the recent changes are examples of."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, takewhile

from copilot_server.analysis.next_edit.changes import Change, count_lines, paired_lines, split_lines
from copilot_server.analysis.next_edit.repeats.generalise import RewriteRule, generalise, loosened
from copilot_server.analysis.next_edit.repeats.patterns import INDENT, QUOTES, Tokens
from copilot_server.analysis.next_edit.tokens import TOKEN, Difference, compare, extent, is_value, is_word
from copilot_server.analysis.text import terms

_MAX_EXAMPLE_CHARS = 2500
_LEAST_LIKENESS = 0.55  # of a line to the one that it became
_MAX_DELETED_LINES = 4  # of which each is an example by itself
_MAX_EXAMPLES_IN_A_CHANGE = 12
_MAX_PAIRS = 40  # that are generalised for one offer
_LEAST_SHARED = 0.25  # of the tokens that two examples move
_GENERALISED_CHANGES = 3  # older ones are repeated only to the letter
_LITERAL_CHANGES = 24
_ACCEPTED_CHANGES = 4
_IN_CLOSING_TAG = re.compile(r"</[\w.:-]*$")  # which only follows its opening tag


@dataclass(frozen=True)
class Form:
    """One reading of a change, or of a part of it."""

    line: int  # in the change
    before: str
    after: str
    above: str  # the lines next to it
    below: str
    is_part: bool = False  # the change did more to this line

    @cached_property
    def column(self) -> int:
        """Returns the offset in `after` where the two sides start to differ."""
        old, new = TOKEN.findall(self.before), TOKEN.findall(self.after)
        return len("".join(new[: extent(old, new).start]))

    @cached_property
    def moved(self) -> frozenset[str]:
        """Returns the tokens and word parts that the change adds or takes away, each after + or -."""
        was, now = (Counter(Tokens(text, 0, word_parts=True).items) for text in (self.before, self.after))
        moved = {sign + token for sign, more in (("-", was - now), ("+", now - was)) for token in more}
        return frozenset(each for each in moved if each[1:].strip() and each[1] != INDENT)

    @cached_property
    def rules(self) -> list[RewriteRule]:
        """Returns the rules that it gives alone, the literal one first."""
        change = self.before, self.after
        return list(dict.fromkeys(filter(None, (generalise(change, change), loosened(*change)))))


@dataclass(frozen=True)
class Example:
    form: Form
    change: Change
    age: int  # the number of changes since, of which only the latest few accepted ones count
    index: int  # of its change

    @property
    def path(self) -> str:
        return self.change.path

    @property
    def row(self) -> int:
        return self.change.row + self.form.line


@dataclass(frozen=True)
class Rewrite:
    rule: RewriteRule
    examples: list[Example]  # latest first


def rewrites(changes: Sequence[Change], still_stands: Callable[[Example], bool]) -> Iterator[Rewrite]:
    """Yields the rules that the latest changes share with earlier ones, then each recent change to the letter.

    An accepted offer may be another rule's. It is an example only beside two of the user's own, or one that it equals.
    """
    old_offers = {*[index for index, change in enumerate(changes) if change.is_accepted][:-_ACCEPTED_CHANGES]}
    counted = [(index, change) for index, change in enumerate(changes) if index not in old_offers]
    lines = [
        [Example(form, change, age, index) for form in forms]
        for age, (index, change) in enumerate(reversed(counted))
        for forms in reversed(_forms(change.before, change.after, change.above, change.below))
        if forms
    ]
    found: dict[RewriteRule, list[Example]] = {}
    for rule, example in (*_shared(lines), *_literal(lines)):
        examples = found.setdefault(rule, [])
        if not any(_are_one(example, each) for each in examples) and still_stands(example):
            examples.append(example)
    for rule, examples in found.items():
        own = [each.form for each in examples if not each.change.is_accepted]
        if len(own) == 1 and rule in own[0].rules:
            examples = [each for each in examples if each.form.before.strip() == own[0].before.strip()]
        elif len(own) < min(len(examples), 2) or not own:
            continue
        yield Rewrite(rule, sorted(examples, key=lambda each: each.age))


def _shared(lines: list[list[Example]]) -> Iterator[tuple[RewriteRule, Example]]:
    budget = _MAX_PAIRS
    for index, own in enumerate(takewhile(lambda line: line[0].age < _GENERALISED_CHANGES, lines)):
        for earlier in lines[index:]:
            pairs = [(a, b) for a in own for b in earlier if _are_akin(a, b)]
            if earlier is own:  # the same edit twice in one line
                pairs = [(a, b) for a, b in pairs if a.form.moved == b.form.moved and a.row == b.row]
            for latest, other in pairs[:budget]:
                budget -= 1
                if rule := generalise((latest.form.before, latest.form.after), (other.form.before, other.form.after)):
                    yield from ((rule, latest), (rule, other))
                    break
            if not budget:
                return


def _literal(lines: list[list[Example]]) -> Iterator[tuple[RewriteRule, Example]]:
    for line in takewhile(lambda line: line[0].age < _LITERAL_CHANGES, lines):
        yield from ((rule, each) for each in line for rule in each.form.rules)


def _are_one(first: Example, second: Example) -> bool:
    return (first.row, first.form.column, first.path) == (second.row, second.form.column, second.path)


def _are_akin(first: Example, second: Example) -> bool:
    a, b = first.form, second.form
    is_related = len(a.moved & b.moved) >= _LEAST_SHARED * len(a.moved | b.moved)
    return is_related and bool(a.after) == bool(b.after) and not _are_one(first, second)


@lru_cache(maxsize=256)
def _forms(before: str, after: str, above: str, below: str) -> list[list[Form]]:
    """Returns what a change may be an example of. Each is in one or more forms; the first that fits is meant."""
    if before.split() == after.split() or (
        (is_long := len(before + after) > _MAX_EXAMPLE_CHARS) and not (before and after)
    ):
        return []
    over, top = ["", "", *split_lines(above)][-2:]
    bottom, under = [*split_lines(below), "", ""][:2]
    if not before:
        forms = [Form(-1, top, top + after, over, bottom), Form(0, bottom, after + bottom, top, under)]
        return [[form for form in forms if any(map(is_word, form.before))]]
    lines, by_line = [top, *split_lines(after), bottom], []
    for line, old, new in paired_lines(before, after, _LEAST_LIKENESS)[-_MAX_EXAMPLES_IN_A_CHANGE:]:
        if old.split() != new.split() and len(old + new) <= _MAX_EXAMPLE_CHARS:
            forms = [Form(line, was, new, lines[line], lines[line + 2], was != old) for was in (old, *_parts(old, new))]
            by_line.append([form for form in forms if not _IN_CLOSING_TAG.search(new, 0, form.column)])
    if not after and 1 < count_lines(before) <= _MAX_DELETED_LINES:
        by_line = [[Form(0, line, "", top, bottom, is_part=True)] for line in split_lines(before) if terms(line)]
    is_one_line = by_line and count_lines(before) == count_lines(after) == 1
    return by_line if is_one_line or is_long else [*by_line, [Form(0, before, after, top, bottom)]]


def _parts(before: str, after: str) -> Iterator[str]:
    """Yields the line without each word's replacement in turn, if its change does more than one."""
    old, new = TOKEN.findall(before), TOKEN.findall(after)
    parts = _joined(compare(old, new), old)
    if not 1 < len(parts) <= 4:
        return
    bound = {each for part in parts for each in _reshaped_call(old, part, parts)}
    for start, end, new_start, new_end in (each for each in parts if each not in bound):
        removed, added = old[start:end], new[new_start:new_end]
        has_name = any(is_word(token) and not is_value(token) for token in removed)
        if (has_name or any(map(is_word, added))) and _brackets(removed) == _brackets(added):
            yield "".join(new[:new_start] + removed + new[new_end:])


def _reshaped_call(old: list[str], callee: Difference, parts: list[Difference]) -> list[Difference]:
    """Returns a change of what is called, with the changes that add to its arguments or take from them, if any do.

    Neither holds without the other, as when `equals(null)` becomes `isNull()`.
    """
    opener = callee.end + 2 * (old[callee.end : callee.end + 1] == ["."])
    if callee.start == callee.end or old[opener : opener + 1] != ["("]:
        return []
    depths = accumulate((token == "(") - (token == ")") for token in old[opener:])
    closer = next((at for at, depth in enumerate(depths, opener) if not depth), len(old))
    inside = (each for each in parts if opener < each.start <= closer)
    reshaping = [each for each in inside if each.end - each.start != each.new_end - each.new_start]
    return [callee, *reshaping] if reshaping else []


def _joined(parts: list[Difference], old: Sequence[str]) -> list[Difference]:
    """Returns the differences, with those as one that only a space or a dot sets apart."""
    joined = parts[:1]
    for part in parts[1:]:
        if "".join(old[joined[-1].end : part.start]).strip() in ("", "."):
            joined[-1] = joined[-1]._replace(end=part.end, new_end=part.new_end)
        else:
            joined.append(part)
    return joined


def _brackets(tokens: list[str]) -> list[int]:
    """Returns how many brackets of each kind are left open, and whether each kind of quote is."""
    count = tokens.count
    return [count(opener) - count(closer) for opener, closer in ("()", "[]", "{}")] + [
        count(each) % 2 for each in QUOTES
    ]
