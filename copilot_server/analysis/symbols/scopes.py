"""This module says which declaration each occurrence of a name means."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

from copilot_server.analysis.languages.expressions import SELF
from copilot_server.analysis.symbols.nodes import field
from copilot_server.analysis.symbols.occurrences import DECLARING, Occurrence, Scope, entries, occurrence_at
from copilot_server.analysis.symbols.overloads import Signature, chosen, signature
from copilot_server.analysis.symbols.syntax import Syntax, text_of

_MAX_OCCURRENCES = 1000  # that are looked up in the tree
_KEYWORD = re.compile(r"[(,]\s*$")


class Binding(NamedTuple):
    """What a name means. It is a name of the file as a whole, unless it has an `owner` or a `span`."""

    apart: bool = False
    owner: str = ""  # the class that it is a member of
    span: tuple[int, int] | None = None  # where it is seen, if it is local
    overload: tuple[str, ...] | None = None  # its parameters' types, if other functions have the name too


def _holder(declaration: Occurrence) -> int:
    return declaration.path[declaration.level].node.id


class Names:
    """The occurrences of some words in one file. All count as one name, as the old and the new do in a rename."""

    def __init__(self, syntax: Syntax, words: Collection[str]) -> None:
        self._syntax, self._document, self._words = syntax, syntax.document, words
        self._grammar = syntax.grammar
        self._occurrences: dict[int, Occurrence | None] = {}
        self._declared: dict[int, list[Occurrence]] = {}
        self._signatures: dict[Binding, set[Signature]] = {}
        text, letter = syntax.document.text, self._grammar.word.partition("+")[0]
        patterns = (rf"{re.escape(word)}(?<!{letter}{re.escape(word)})(?!{letter})" for word in words)
        self.ends = dict(sorted(match.span() for pattern in patterns for match in re.finditer(pattern, text)))
        self._starts = list(self.ends)

    @property
    def syntax(self) -> Syntax:
        return self._syntax

    def only(self, starts: Collection[int]) -> Self:
        """Returns the names as they would be bound if the words stood only in these places."""
        if len(starts) == len(self._starts):
            return self
        view = copy(self)
        vars(view).pop("_at_top", None)
        view._starts, view._declared, view._signatures = sorted(starts), {}, {}
        return view

    def spelled(self, word: str) -> list[int]:
        """Returns the places where one of the words stands."""
        return [start for start in self._starts if self._document.text[start : self.ends[start]] == word]

    def may_be_keyword(self, start: int) -> bool:
        """Returns whether a word looks like `a` in `f(a=1)`, which may be a parameter from afar."""
        text, end = self._document.text, self.ends[start]
        return text[end : end + 2].lstrip()[:1] in ("=", ":") and bool(_KEYWORD.search(text, max(0, start - 80), start))

    def keeps_bindings(self, renamed: Collection[int], new: str) -> bool:
        """Returns whether every name is bound as before once `new` stands in all of the places in `renamed`.

        These are the places of one rename, both those that are done and those that are still to do.
        """
        namesakes = set(self.spelled(new)).difference(renamed)
        if not namesakes:
            return True
        old, others = self.only(set(self._starts) - namesakes), self.only(namesakes)
        after = self.only(namesakes.union(renamed))
        moved = {old.binding(each) for each in filter(None, map(self.at, renamed))} - {None}
        spans = [each.span for each in moved if each and each.span]
        if len(spans) == len(moved):  # only keywords and the names in their sight can change
            keywords = {start for start in namesakes if self.may_be_keyword(start)}
            namesakes = keywords | {start for start in namesakes if any(first <= start < end for first, end in spans)}
        macros = (each.macro for each in filter(None, map(self.at, namesakes)))
        if any(call.start_byte <= start < call.end_byte for call in macros if call for start in renamed):
            return False
        if self._grammar.pasted and any(each.path[1].name == "preproc_def.name" for each in others.within(None)):
            return False  # a macro takes its name everywhere
        for before, starts in ((others, namesakes), (old, renamed)):
            for each in filter(None, map(self.at, starts)):
                now = after._meanings(each)
                if before.binding(each) != now[0] or (before is others and moved.intersection(now)):
                    return False
        return len(self._occurrences) < _MAX_OCCURRENCES

    def _meanings(self, occurrence: Occurrence) -> list[Binding | None]:
        return [self.binding(occurrence), self.member_binding(occurrence) if occurrence.is_shorthand else None]

    def at(self, start: int) -> Occurrence | None:
        if start not in self._occurrences and start in self.ends and len(self._occurrences) < _MAX_OCCURRENCES:
            self._occurrences[start] = occurrence_at(self._syntax, start, self.ends[start])
        return self._occurrences.get(start)

    def within(self, span: tuple[int, int] | None) -> Iterator[Occurrence]:
        starts = self._starts[slice(*(bisect_left(self._starts, at) for at in span))] if span else self._starts
        return filter(None, map(self.at, starts))

    def declares(self, occurrence: Occurrence) -> bool:
        return occurrence.role in DECLARING

    def declarations(self, binding: Binding) -> Iterator[Occurrence]:
        return (each for each in self.within(binding.span) if self.declares(each) and self.binding(each) == binding)

    def is_declared(self, binding: Binding) -> bool:
        return any(self.declarations(binding))

    def binding(self, occurrence: Occurrence) -> Binding | None:
        """Returns what an occurrence means, or None if that is unknown or no name of this file's."""
        binding = self._named(occurrence)
        if not binding or binding.span:
            return binding
        if self._grammar.two_faced and not binding.owner:
            return binding._replace(apart=self._is_other_kind(occurrence))
        return self._overload(occurrence, binding) if self._grammar.overloads else binding

    def _is_other_kind(self, occurrence: Occurrence) -> bool:
        """Returns whether it names a type where the file's name is a value, or a value where that is only a type."""
        both = entries(self._grammar, "two_faced")
        declared = [each for each in self._at_top if each.role in DECLARING]
        if not declared or any(each.role == "imports" or each.path[1].name in both for each in (*declared, occurrence)):
            return False
        return occurrence.no_variable != all(each.no_variable for each in declared)

    @cached_property
    def _at_top(self) -> list[Occurrence]:
        return [each for each in self.within(None) if not each.scopes]

    def signatures(self, binding: Binding) -> set[Signature]:
        """Returns the parameters of each function that this file declares by a name."""
        binding = binding._replace(overload=None)
        if binding not in self._signatures:
            own = [each for each in self.within(None) if self._named(each) == binding]
            found = (signature(each, self._document) for each in own)
            is_class = any(each.role == "definitions" and not signature(each, self._document) for each in own)
            self._signatures[binding] = set() if is_class else set(filter(None, found))
        return self._signatures[binding]

    def _overload(self, occurrence: Occurrence, binding: Binding) -> Binding | None:
        if len({each.types for each in self.signatures(binding)}) < 2:
            return binding
        types = chosen(occurrence, self._signatures[binding], self._document)
        return None if types is None else binding._replace(overload=types)

    def _named(self, occurrence: Occurrence) -> Binding | None:
        if occurrence.role == "slots":
            return self._slot(occurrence)
        is_member = occurrence.role == "accesses" and not self._is_qualified(occurrence)
        is_method = occurrence.role == "definitions" and field(occurrence.path[1].node, "receiver")
        if is_member or is_method or occurrence.role in ("labels", "keywords", "keys"):
            return None
        return self._in_sight(occurrence)

    def member_binding(self, occurrence: Occurrence) -> Binding | None:
        """Returns the member that a shorthand means, which takes types to tell: see `References`."""
        return None

    def _slot(self, string: Occurrence) -> Binding | None:
        """Returns the member that a string names, which is the one that its class declares or reads from `self`."""
        owner = next((scope for scope in string.scopes if scope.is_class), None)
        for each in self.within((owner.node.start_byte, owner.node.end_byte)) if owner else ():
            is_own = each.receiver in SELF or (each.role in DECLARING and each.scopes[0] == owner)
            if is_own and next(scope for scope in each.scopes if scope.is_class) == owner:
                return self._named(each)
        return None

    def _is_qualified(self, occurrence: Occurrence) -> bool:
        """Returns whether an access is only a longer way to write the plain name, as `super::f` and `A::A` are."""
        through_path = self._document.text[occurrence.start - 2 : occurrence.start] == "::"
        return through_path and (occurrence.receiver in ("super", "crate") or occurrence.receiver in self._words)

    def _declarations(self, scope: Scope, apart: bool) -> list[Occurrence]:
        node = scope.node
        if node.id not in self._declared:
            self._declared[node.id] = [
                each
                for each in self.within((node.start_byte, node.end_byte))
                if each.role in (*DECLARING, "links") and each.role != "globals"
                if each.scopes and each.scopes[0].node == node
            ]
        return [each for each in self._declared[node.id] if each.apart == apart]

    def _in_sight(self, occurrence: Occurrence) -> Binding | None:
        grammar, assigned = self._grammar, None
        sees_variables = not occurrence.no_variable
        for depth, scope in enumerate(occurrence.scopes):
            span = scope.node.start_byte, scope.node.end_byte
            if scope.is_class:
                if assigned:
                    break
                if any(each.role == "generics" for each in self._declarations(scope, occurrence.apart)):
                    return Binding(occurrence.apart, span=span)
                is_in_body = all(each.horizon is not None for each in occurrence.scopes[:depth])
                is_inside = scope.kind == "open_classes" or (is_in_body and self._is_set_above(occurrence, scope))
                if is_inside and (member := self._own_member(scope, occurrence)):
                    return member
            else:
                found = self._declarations(scope, occurrence.apart)
                if link := next((each for each in found if each.role == "links"), None):
                    if grammar.has_prototypes or any(step.name.startswith("global") for step in link.path[1:3]):
                        return Binding(occurrence.apart)
                    continue
                found = [each for each in found if self._is_seen(each, occurrence, scope, sees_variables)]
                if any(each.role != "assignments" for each in found):
                    first = span[0]
                    if grammar.rebinds and found[-1].role == "variables":  # `A(x) | B(x)` declares one variable
                        first = next(each.start for each in found if _holder(each) == _holder(found[-1]))
                    return Binding(occurrence.apart, span=(first, span[1]))
                if found:
                    assigned = Binding(occurrence.apart, span=span)
            if scope.node.type in entries(grammar, "opaque"):
                if assigned or (occurrence.apart and grammar.assignments):  # a variable needs no declaration
                    return Binding(occurrence.apart, span=assigned.span if assigned and assigned.span else span)
                sees_variables = False
        return self._of_file(occurrence, assigned, sees_variables)

    def _is_set_above(self, occurrence: Occurrence, scope: Scope) -> bool:
        """Returns whether a class's body has set the name by now. Until then, it means what it does outside."""
        statements = (each.path[each.level].node for each in self._declarations(scope, occurrence.apart))
        return occurrence.role in DECLARING or any(each.end_byte <= occurrence.start for each in statements)

    def _of_file(self, occurrence: Occurrence, assigned: Binding | None, sees_variables: bool) -> Binding | None:
        grammar = self._grammar
        if assigned or grammar.rebinds or grammar.assignments:
            at_top = [each for each in self._at_top if each.apart == occurrence.apart]
            variables = [each for each in at_top if each.role in ("variables", "assignments")]
            above = [each for each in variables if each.start <= occurrence.start]
            if assigned and not above:
                return assigned
            if variables and not sees_variables and not any(each.role == "definitions" for each in at_top):
                return None
        return Binding(occurrence.apart)

    def _own_member(self, scope: Scope, occurrence: Occurrence) -> Binding | None:
        """Returns the member that a class itself declares by this name. A constructor has the class's own name."""
        found = self._declarations(scope, occurrence.apart)
        is_seen = any(each.role != "variables" or not occurrence.no_variable for each in found)
        is_constructor = text_of(field(scope.node, "name"), self._document) in self._words
        return Binding(occurrence.apart, str(scope.node.start_byte)) if is_seen and not is_constructor else None

    def _is_seen(self, declaration: Occurrence, occurrence: Occurrence, scope: Scope, sees_variables: bool) -> bool:
        if declaration is occurrence or declaration.role in ("definitions", "generics", "imports"):
            return True
        if not sees_variables or (scope.horizon is not None and declaration.start >= scope.horizon):
            return False
        if declaration.until is not None and occurrence.start >= declaration.until:
            return False
        return not self._grammar.ordered or declaration.start < occurrence.start
