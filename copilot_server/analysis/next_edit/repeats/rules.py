"""The rule that offers a rewrite again, in those of its places where it is likely to be wanted."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.faults import breaks, class_meant, edited, reach, receiver_kind
from copilot_server.analysis.next_edit.repeats.evidence import Evidence, Features, probability
from copilot_server.analysis.next_edit.repeats.overriding import marks_a_doubtful_override
from copilot_server.analysis.next_edit.repeats.patterns import Piece
from copilot_server.analysis.next_edit.repeats.pitfalls import is_special_case
from copilot_server.analysis.next_edit.repeats.rewrites import Example, Rewrite
from copilot_server.analysis.next_edit.repeats.sites import anchor, sites
from copilot_server.analysis.next_edit.signatures.callers import is_meant
from copilot_server.analysis.next_edit.tokens import differences, is_word
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.functions import calls_of
from copilot_server.analysis.symbols.occurrences import DECLARING
from copilot_server.analysis.symbols.scopes import Binding
from copilot_server.analysis.text import IDENTIFIER, terms

_MAX_REWRITES = 20
_MAX_SITES = 5  # of one rule, that are weighed
_LEAST_PROBABILITY = 0.72
_LEAST_IN_A_RUN = 0.15
_LINES_BEHIND = 2
_MAX_NAME_CHARS = 80
_RECEIVER = re.compile(r"\b(?:self|this)\.")
# Where a name is declared at a place, and where at all the examples.
_OUT_OF_SCOPE = (("none", {"local"}), ("none", {"member"}), ("local", {"file"}), ("local", {"variable"}))


class RepeatCandidate(NamedTuple):
    edit: NextEdit
    features: Features
    repeat: "Repeat"


def repeat_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """Yields the likely places from the cursor's line down, then those in the few lines above the examples."""
    for places in (Repeat.ahead, Repeat.behind):
        scored = [(probability(each.features), each) for each in candidates(workspace, places)]
        likely = {each.repeat.line(each.edit) for chance, each in scored if chance >= _LEAST_PROBABILITY}
        scored.sort(key=lambda pair: (pair[1].edit.start, pair[1].repeat.is_part, -pair[0]))
        for chance, (edit, _, repeat) in scored:
            goes_on = chance >= _LEAST_IN_A_RUN and repeat.evidence.is_next_in_a_run(edit)
            if (repeat.line(edit) in likely or goes_on) and repeat.fits(edit):
                yield replace(edit, needs_pause=_copies_a_typed_name(workspace, edit))


def _copies_a_typed_name(workspace: Workspace, edit: NextEdit) -> bool:
    """Returns whether the edit brings the word that the latest key may have left unfinished, as several cursors do."""
    text, cursor = workspace.document.text, workspace.cursor
    word = re.search(r"\w+\Z", text[max(cursor - _MAX_NAME_CHARS, 0) : cursor]) if workspace.is_typing else None
    return bool(word and word[0] in edit.text and len(re.findall(rf"\b{word[0]}\b", text)) <= edit.examples)


def repeated_words(workspace: Workspace) -> Iterator[str]:
    """Yields a word that each place must have, for each rewrite that has just been made again."""
    for rule, examples in ((each.rule, each.examples) for each in workspace.rewrites()):
        if len(examples) > 1 and examples[0].age <= 1 and not rule.word_parts:
            yield from sorted(terms(anchor(rule)[0]), key=lambda word: (-len(word), word))[:1]


def candidates(workspace: Workspace, places: Callable[["Repeat"], Iterable[NextEdit]]) -> Iterator[RepeatCandidate]:
    text = workspace.document.text
    present = (each for each in workspace.rewrites() if anchor(each.rule)[0] in text)
    for repeat in (Repeat(workspace, each) for each in islice(present, _MAX_REWRITES)):
        yield from (RepeatCandidate(edit, repeat.evidence.features(edit), repeat) for edit in places(repeat))


class _Place(NamedTuple):
    """What a place must have in common with an example: code is no string, and a name is not its namesake."""

    kind: str
    declares: bool = False
    local: Binding | None = None


class Repeat:
    def __init__(self, workspace: Workspace, rewrite: Rewrite) -> None:
        self._workspace, self._document = workspace, workspace.document
        self._rule, self._examples = rewrite.rule, rewrite.examples
        self.is_part = all(each.form.is_part for each in rewrite.examples)  # the user did more in each place
        self.evidence = Evidence(rewrite, workspace)

    def ahead(self) -> list[NextEdit]:
        """Returns the next few places, and the next that is the latest example over again."""
        document, form = self._document, self._examples[0].form
        row, end_row = document.row(self._workspace.cursor), document.row(len(document.text)) + 1
        found = list(islice(self._edits(row, end_row), _MAX_SITES))
        if len(found) == _MAX_SITES:
            at = document.text.find(form.before.strip(), document.offset(document.row(found[-1].end) + 1))
            found += self._edits(document.row(at), document.row(at) + 1) if at >= 0 else ()
        return found

    def behind(self) -> list[NextEdit]:
        """Returns the places just above several examples. One between them was passed over on purpose.

        Once an offer was accepted, the lines that equal an example are wanted however far above they are.
        """
        rows = [each.row for each in self._examples if each.path == self._document.path]
        if len(rows) < 2:
            return []
        near = max(min(rows) - _LINES_BEHIND, 0)
        far = self._edits(0, near) if self._examples[0].change.is_accepted else ()
        return [*islice(filter(self._is_twin, far), _MAX_SITES), *self._edits(near, min(rows))]

    def fits(self, edit: NextEdit) -> bool:
        """Returns whether an edit is meant here and breaks nothing. This parses the file, so it is asked last."""
        if self._leaves_new_lines(edit) or not self._is_like_an_example(edit) or self._is_special_case(edit):
            return False
        if self._is_rename and not self._starts_a_rename(edit):
            return False
        if self._is_for_a_signature(edit) or not self._sees_the_same_names(edit):
            return False
        if not self._suits_its_receivers(edit) or marks_a_doubtful_override(self._workspace, edit):
            return False
        return not breaks(self._workspace, edit)

    def line(self, edit: NextEdit) -> tuple["Repeat", str]:
        """Returns what is equal for two places of which neither may be skipped for the other."""
        row = self._document.row(edit.start)
        return self, self._document.lines(row, row + 1).strip()

    def _is_special_case(self, edit: NextEdit) -> bool:
        document = self._document
        start, end = document.offset(document.row(edit.start) - 1), document.offset(document.row(edit.end) + 1)
        after = document.text[start : edit.start] + edit.text + document.text[edit.end : end]
        examples = [f"{each.form.above.rstrip()}\n{each.form.after}" for each in self._examples]
        return is_special_case(document.text[start:end], after, examples) or self._hides_a_local(edit)

    def _hides_a_local(self, edit: NextEdit) -> bool:
        """Returns whether it puts a receiver before a local name that no example can see."""
        document, old = self._document, self._document.text[edit.start : edit.end]
        added = (m for m in _RECEIVER.finditer(edit.text) if old == edit.text[: m.start()] + edit.text[m.end() :])
        word = next((IDENTIFIER.match(document.text, edit.start + each.start()) for each in added), None)
        if not (word and document.language.scopes):
            return False
        names = self._workspace.names(document, word[0])
        binding = (use := names.at(word.start())) and names.binding(use)
        rows = [each.row for each in self._examples if each.path == document.path]
        if not (binding and binding.span) or binding.owner:
            return False
        return not any(document.row(binding.span[0]) <= row <= document.row(binding.span[1]) for row in rows)

    def _is_for_a_signature(self, edit: NextEdit) -> bool:
        """Returns whether it changes a list that follows the name of a changed function, whose own rule knows better.

        Two examples by the user's own hand still reach the calls of which that rule cannot be sure.
        """
        workspace, is_taught = self._workspace, sum(not each.change.is_accepted for each in self._examples) > 1
        for function in (each.function for each in workspace.signatures()):
            syntax, line = workspace.syntax(self._document), self.line(edit)[1]
            for call in calls_of(syntax, function.called_as):
                if call.name_node.start_byte < edit.end and edit.start < call.list_node.end_byte:
                    return not is_taught or is_meant(workspace, function, call) is False
            if not is_taught and re.search(rf"\b{re.escape(function.name)}\(", line):
                return True
        return False

    def _sees_the_same_names(self, edit: NextEdit) -> bool:
        """Returns whether each name that the edit brings is in scope, and means what it does at the examples."""
        if any(there <= {*self._rule.old} and here not in there for here, there in self._compared(edit, class_meant)):
            return False  # `Self` stands for the examples' class only inside that class
        return not any(answers in _OUT_OF_SCOPE for answers in self._compared(edit, reach))

    def _suits_its_receivers(self, edit: NextEdit) -> bool:
        """Returns False if it asks a member of a number, say, where every example asked it of a text."""
        return not any(all(there) and here not in there for here, there in self._compared(edit, receiver_kind))

    def _compared(
        self, edit: NextEdit, question: Callable[[Workspace, Document, str, int, int], str]
    ) -> Iterator[tuple[str, set[str]]]:
        """Yields for each name that the edit brings the answer to a question here, and its answers at the examples."""
        workspace, document, after = self._workspace, self._document, edited(self._document, edit)
        brought = set(IDENTIFIER.findall(edit.text)) - set(IDENTIFIER.findall(document.text, edit.start, edit.end))
        places = [
            (source, source.offset(each.row), len(each.form.after))
            for each in self._examples[:_MAX_SITES]
            if (source := workspace.documents.get(each.path))
        ]
        for word in brought if document.language.scopes and places else ():
            if here := question(workspace, after, word, edit.start, edit.start + len(edit.text)):
                yield here, {question(workspace, source, word, at, at + length) for source, at, length in places}

    def _edits(self, first_row: int, end_row: int) -> Iterator[NextEdit]:
        """Yields the rule's edits in these rows, one for each line."""
        document, latest = self._document, self._examples[0]
        rule = f"repeat {latest.form.above} {latest.form.before} {latest.form.after}"  # no row, since rows move
        count = len(self._examples)
        why = f"You made this change in {'a similar place' if count == 1 else f'{count} similar places'}."
        found = (edit for edit in sites(self._rule, document, first_row, end_row) if not self._is_passed(edit))
        for _, (first, *rest) in groupby(found, lambda edit: document.row(edit.start)):
            end, text = first.end, first.text
            for edit in filter(self._is_like_an_example, rest):
                end, text = edit.end, text + document.text[end : edit.start] + edit.text
            yield NextEdit(first.start, end, text, rule, is_guess=True, examples=count, why=why)

    def _is_passed(self, edit: NextEdit) -> bool:
        """Returns whether the user has been through its line. Several examples still reach what follows the cursor."""
        path, row = self._document.path, self._document.row(edit.start)
        is_reached = len(self._examples) > 1 and edit.start > self._workspace.cursor
        return not is_reached and any(each.covers(path, row) for each in self._workspace.changes)

    def _leaves_new_lines(self, edit: NextEdit) -> bool:
        """Returns whether the examples adapt lines that were just pasted, and the edit lies outside those."""
        origins = [self._workspace.added_by(each) for each in self._examples]
        path, row = self._document.path, self._document.row(edit.start)
        return all(origins) and not any(each and each.covers(path, row) for each in origins)

    @cached_property
    def _is_rename(self) -> bool:
        """Returns whether the examples are steps of a rename, which knows better where it ends."""
        workspace, steps = self._workspace, set[Example]()
        for document in workspace.documents.values():
            for tag in workspace.tags(document) if len(self._examples) == 1 else ():
                if tag.is_made_by(self._examples[0].form.before, self._examples[0].form.after):
                    return True
            for each in workspace.replacements(document):
                own = {e for e in self._examples if each.is_made_by(e.form.before, e.form.after)}
                steps |= own if own - steps and workspace.renamed(document, each) else set()
        return len(self._examples) - len(steps) < min(len(self._examples), 2)

    def _starts_a_rename(self, edit: NextEdit) -> bool:
        """Returns whether two names were renamed alike, as by a prefix, and the edit does so to a third declaration."""
        document, row = self._document, self._document.row(edit.start)
        words = {differences(each.form.before, each.form.after) for each in self._examples}
        if not self._rule.word_parts or len(words) < 2 or not document.language.scopes:
            return False
        found = IDENTIFIER.finditer(document.text, document.offset(row), document.offset(row + 1))
        name = next((each for each in found if each.start() <= edit.start and edit.end <= each.end()), None)
        occurrence = self._workspace.names(document, name[0]).at(name.start()) if name else None
        return occurrence is not None and occurrence.role == "definitions"

    def _is_like_an_example(self, edit: NextEdit) -> bool:
        document = self._document
        differs_at = edit.start + Prefix.similarity(document.text[edit.start : edit.end], edit.text)
        place = self._place(document, differs_at, self._rule.old)
        if self._is_twin(edit):
            # An example is read as it is now, and its change may have moved the end of a string.
            return bool(place.local) in (bool(each.local) for each in self._example_places)
        return place in self._example_places

    def _is_twin(self, edit: NextEdit) -> bool:
        """Returns whether the edit's line is what an example's was."""
        return self.line(edit)[1] in (each.form.before.strip() for each in self._examples)

    @cached_property
    def _example_places(self) -> set[_Place]:
        return {self._example_place(each) for each in self._examples}

    def _example_place(self, example: Example) -> _Place:
        if document := self._workspace.documents.get(example.path):
            return self._place(document, document.offset(example.row) + example.form.column, self._rule.new)
        return self._place(Document(example.path, example.form.after), example.form.column, self._rule.new)

    def _place(self, document: Document, offset: int, side: Sequence[Piece]) -> _Place:
        """Returns the kind of place that an offset is. `side` is the side of the rule that stands there."""
        rule, grammar = self._rule, document.language.scopes
        if "\n" in rule.old or "\n" in rule.new:  # whole lines
            first = document.offset(document.row(offset) - (not rule.old and rule.left[-1:] == ("\n",)))
            inside = first + len(margin(document.text[first : first + 200])) + 1
            return _Place(self._workspace.syntax(document).kind(inside) if rule.new else "code")
        kind = self._workspace.syntax(document).kind(offset)
        if document.language.name == "yaml":  # where a value is the same with or without quotes
            return _Place(kind.replace("string", "code"))
        if kind == "code" and grammar and not rule.old and not rule.word_parts and is_word("".join(rule.right[:1])):
            following = self._workspace.names(document, rule.right[0]).within(
                (offset, document.offset(document.row(offset) + 1))
            )
            is_modifier = rule.new[-1] == " " and len(rule.new) == 2  # whose meaning depends on what it precedes
            steps = [name for _, name in self._workspace.syntax(document).path(offset)] if is_modifier else []
            in_body = any(name.endswith(("block", "compound_statement")) for name in steps)
            in_field = any("field_de" in name for name in steps[:3])
            declares = any(each.role in DECLARING for each in islice(following, 1))
            return _Place("body" if in_body else "field" if in_field else kind, declares)
        leads = [piece for pieces in (rule.old, rule.new) for piece in pieces[:1] if isinstance(piece, str)]
        if kind != "code" or not grammar or rule.word_parts or len(leads) < 2 or not all(map(is_word, leads)):
            return _Place(kind)
        names = self._workspace.names(document, *leads)
        lead, line_start = str(side[0]), document.offset(document.row(offset))
        occurrence = names.at(document.text.rfind(lead, line_start, offset + len(lead)))
        binding = names.binding(occurrence) if occurrence and len(rule.old) == 1 else None
        declares = bool(occurrence and occurrence.role in DECLARING and (len(rule.old) == 1 or leads[0] == leads[1]))
        return _Place(kind, declares, binding if binding and binding.span else None)
