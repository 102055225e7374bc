"""The arguments that a call needs once its function's parameters have changed."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.expressions import SELF
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.faults import edited, reach
from copilot_server.analysis.next_edit.signatures.changed import origins
from copilot_server.analysis.next_edit.signatures.lists import HOLE, Item
from copilot_server.analysis.next_edit.tokens import LITERAL
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols import standard
from copilot_server.analysis.symbols.assignable import may_take
from copilot_server.analysis.symbols.effects import Effect, depend_on_order, effect_of
from copilot_server.analysis.symbols.functions import Call, Function, calls_of
from copilot_server.analysis.symbols.modules import modules_of
from copilot_server.analysis.symbols.nodes import field, parts
from copilot_server.analysis.symbols.parameters import Argument, Parameter, arguments_in, bound
from copilot_server.analysis.text import IDENTIFIER

_MANY = ("rest", "options")
_MAX_EARLIER_CALLS = 3


def rearranged(
    document: Document,
    arguments: Sequence[Argument],
    old: Sequence[Parameter],
    new: Sequence[Parameter],
    value_of: Callable[[Parameter], str],
) -> list[Item] | None:
    """Returns the arguments of a call that fits `old`, made to fit `new`. It is None if that is unclear."""
    sources, taken = origins(old, new), bound(arguments, old)
    if sources is None or taken is None:
        return None
    if {each.keyword for each in arguments} & {each.name for each, at in zip(new, sources, strict=True) if at is None}:
        return None  # it passes the new parameter already, which `**` took until now
    given = {place: [at for at, index in enumerate(taken) if index == origin] for place, origin in enumerate(sources)}
    kinds = [{each.kind for each in side}.intersection(_MANY) for side in (old, new)]
    if kinds[0] - kinds[1] or (kinds[1] - kinds[0] and any(each.name not in {one.name for one in new} for each in old)):
        return None  # `*rest` stands in for other parameters
    keywords = [
        Item(document.text[each.start : each.end], at)
        for at, each in enumerate(arguments)
        if each.keyword == "**" or (each.keyword and taken[at] in sources)
    ]
    is_spread = any(each.keyword == "**" for each in arguments)

    def value(place: int) -> str:
        origin = sources[place]
        default = new[place].default or (None if origin is None else old[origin].default)
        return default if default and re.fullmatch(LITERAL, default) else value_of(new[place])

    # Up to the last argument that goes by position, all must.
    by_position = [place for place, each in enumerate(new) if each.kind in ("plain", "rest")]
    last = max((place for place in by_position for at in given[place] if not arguments[at].keyword), default=-1)
    items, previous = list[Item](), None
    for place, each in enumerate(new):
        if place <= last and place in by_position:
            items += [Item(arguments[at].value, at) for at in given[place]]
            items += [Item(value(place))] if not given[place] and each.kind == "plain" else []
            keywords = [item for item in keywords if item.origin not in given[place]]
        elif given[place] and arguments[given[place][0]].keyword:
            previous = next(item for item in keywords if item.origin == given[place][-1])
        elif given[place] or (each.is_required and not (is_spread and sources[place] is not None)):
            item = Item(arguments[given[place][0]].value, given[place][0]) if given[place] else Item(value(place))
            is_next = each.kind == "plain" and len(items) == by_position.index(place)
            if not document.grammar.keywords:
                items += [*(Item(value(gap)) for gap in by_position[len(items) : by_position.index(place)]), item]
            elif is_next and (items or not keywords) and "**" not in (one.keyword for one in arguments):
                items.append(item)
            else:
                item = item._replace(text=f"{each.name}={item.text}")
                keywords.insert(keywords.index(previous) + 1 if previous else 0, item)
                previous = item
    return items + keywords


def with_effects_kept(
    workspace: Workspace, call: Call, new: Sequence[Parameter], items: list[Item]
) -> list[Item] | None:
    """Returns the arguments in a form that has the call's side effects in their order, or None if there is none."""
    program, syntax, nodes = workspace.program, workspace.syntax(workspace.document), parts(call.list_node)
    kept = [each.origin for each in items if each.origin is not None]
    if any(effect_of(program, syntax, each) == Effect.EVIDENT for at, each in enumerate(nodes) if at not in kept):
        return None
    values = [field(each, "value") or each if each.type == "keyword_argument" else each for each in nodes]
    swapped = ((a, b) for a, b in combinations(kept, 2) if a > b)
    clash = next((a for a, b in swapped if depend_on_order(program, syntax, values[a], values[b])), None)
    if clash is None:
        return items
    if not syntax.grammar.keywords or any(each.kind in ("rest", "mark") for each in new):
        return None
    # Keywords may stand in any order, so they can keep the old one.
    first = next((at for at, each in enumerate(items) if each.origin != at), 0)
    named = [
        each if re.match(r"\w+ ?=(?!=)|\*", each.text) else each._replace(text=f"{new[at].name}={each.text}")
        for at, each in enumerate(items)
    ]
    return items[:first] + sorted(named[first:], key=lambda each: len(nodes) if each.origin is None else each.origin)


def _is_given(document: Document, word: str) -> bool:
    return word in standard.keywords(document.language) or word in SELF or modules_of(document).is_builtin(word)


class Values:
    """What a call can pass for a new parameter."""

    def __init__(self, workspace: Workspace, function: Function, call: Call, passed: dict[str, str]) -> None:
        """Prepares for one call. `passed` has what the call passes already, by the parameter's name."""
        self._workspace, self._function, self._call, self._passed = workspace, function, call, passed
        self.is_guess = False

    def of(self, parameter: Parameter) -> str:
        """Returns a variable of its name, or a member like the other arguments, or what the user passed, or a hole."""
        name = parameter.name
        where = self._reach(name, name) if IDENTIFIER.fullmatch(name) and name != "_" else "none"
        if where in ("local", "member", "variable") and self._fits(parameter, name):
            self.is_guess |= where != "local"
            return (self._by_analogy(name) if where == "member" else "") or self._borrow(parameter) + name
        value = next((each for each in self._like_others(name) if self._fits(parameter, each)), "")
        value = value or self._as_elsewhere(parameter)
        self.is_guess |= bool(value)
        return value or HOLE

    def _reach(self, word: str, value: str) -> str:
        """Returns where a word of a value would be declared, if the call had that value."""
        document, at = self._workspace.document, self._call.list_node.start_byte + 1
        if word not in document.text:
            return "none"
        return reach(self._workspace, edited(document, NextEdit(at, at, f"{value},")), word, at, at + len(value))

    def _fits(self, parameter: Parameter, value: str) -> bool:
        """Returns False for a value that is known to be of another type than the parameter."""
        workspace, function, at = self._workspace, self._function, self._call.list_node.start_byte + 1
        syntax = workspace.syntax(edited(workspace.document, NextEdit(at, at, f"{value},")))
        given = next((node for node, _ in syntax.path(at) if node.byte_range == (at, at + len(value))), None)
        listed = function.list_node
        declared = listed.first_named_child_for_byte(listed.start_byte + parameter.start)
        return not (given and declared) or may_take(workspace.program, (function.syntax, declared), (syntax, given))

    def _borrow(self, parameter: Parameter) -> str:
        """Returns the `&` or `&mut ` that Rust wants before a variable that is no reference yet."""
        if not (wanted := re.match(r"&(?:'\w+ )?(mut )?", parameter.type)):
            return ""
        above = self._workspace.document.text[: self._call.list_node.start_byte]
        declared = re.findall(rf"\b{parameter.name}(?::| =) (.)", above)
        return "&" + (wanted[1] or "") if declared and declared[-1] not in '&"' else ""

    def _by_analogy(self, name: str) -> str:
        """Returns `z + other.z` for a call that passes `x + other.x` as `x` and `y + other.y` as `y`."""
        values = {re.sub(rf"\b{re.escape(other)}\b", name, value) for other, value in self._passed.items()}
        return values.pop() if len(values) == 1 < len({*self._passed.values()}) else ""

    def _like_others(self, name: str) -> Iterator[str]:
        """Yields `self.size` for a call that passes `self.width` as `width`, if the file has such a member."""
        for other, value in self._passed.items():
            for case in (str, lambda word: word[0].upper() + word[1:]):
                found = re.fullmatch(rf"([\w.]+\.[_#]?){re.escape(case(other))}", value)
                if found and re.search(rf"{re.escape(found[1] + case(name))}\b(?!\()", self._workspace.document.text):
                    yield found[1] + case(name)

    def _as_elsewhere(self, parameter: Parameter) -> str:
        """Returns what the user passed in the latest calls, if that is one value and means the same here."""
        found = list(self._written(parameter))
        if len({value for _, _, value in found[:_MAX_EARLIER_CALLS]}) != 1:
            return ""
        document, argument, value = found[0]
        for word in set(IDENTIFIER.findall(value)):
            if word in ("this", "self") and document is not self._workspace.document:
                return ""
            there = reach(self._workspace, document, word, argument.end - len(value), argument.end)
            is_variable = word == value and word[0].islower() and not _is_given(document, word)
            if (is_variable or there not in ("", "none")) and self._reach(word, value) == "none":
                return ""
        return value if "\n" not in value and self._fits(parameter, value) else ""

    def _written(self, parameter: Parameter) -> Iterator[tuple[Document, Argument, str]]:
        """Yields the arguments that the user wrote for a parameter, the latest first."""
        workspace, function = self._workspace, self._function
        parameters, word = function.parameters[function.has_receiver :], function.called_as
        for change in (each for each in reversed(workspace.changes) if not each.is_accepted):
            document = workspace.documents.get(change.path)
            for call in calls_of(workspace.syntax(document), word) if document and word in document.text else ():
                assert document
                if not (
                    document.row(call.list_node.start_byte) < change.end_row
                    and change.row <= document.row(call.list_node.end_byte)
                ):
                    continue
                arguments = (arguments_in(call.list_node, document) or [])[call.is_indirect :]
                for argument, index in zip(arguments, bound(arguments, parameters) or (), strict=False):
                    if parameters[index] == parameter and change.covers(document.path, document.row(argument.start)):
                        yield document, argument, argument.value
