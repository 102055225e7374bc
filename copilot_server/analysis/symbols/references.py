"""This module binds the occurrences of a name where that takes types and other files."""

import posixpath
import re
from itertools import chain

from copilot_server.analysis.symbols.definitions import Symbol
from copilot_server.analysis.symbols.nodes import ancestors, call_of, callee_of, decorators_of, field, last_name, parts
from copilot_server.analysis.symbols.occurrences import Occurrence, entries
from copilot_server.analysis.symbols.overloads import Signature, fits, signature
from copilot_server.analysis.symbols.overrides import identity
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.scopes import Binding, Names
from copilot_server.analysis.symbols.sources import folders_above
from copilot_server.analysis.symbols.syntax import Syntax, text_of

_PATCHED_PATH = re.compile(r"\b(?:patch(?:\.\w+)?|setattr|delattr)\(\s*['\"]([\w.]+\.)$")
_PARAMETRIZED = re.compile(r"""\.parametrize\(\s*(?:['"][\w, ]*|[(\[][\w,'"\s]*)$""")
_FIXTURE = re.compile(r"@(?:\w+\.)?fixture\b(?![^@]*\bname=)")
_NAMING_CALLS = ("object", "getattr", "setattr", "hasattr", "delattr", "spyOn", "spy")  # `f(owner, "member")`
_MAX_PATH_CHARS = 200


class References(Names):
    """Finds what a rename's two words mean in one file.

    A member, or another file's name, is bound alike in every file.
    """

    def __init__(self, syntax: Syntax, program: Program, words: tuple[str, ...]) -> None:
        super().__init__(syntax, words)
        self.program, self._word = program, words[0]

    def declares(self, occurrence: Occurrence) -> bool:
        if occurrence.role == "imports":  # Rust's `use super::name` declares nothing new
            return not (occurrence.scopes and self._own_declaration(self.program.meaning(self._syntax, occurrence)))
        return super().declares(occurrence) or self.program.owner(self._syntax, occurrence) is not None

    def member_binding(self, occurrence: Occurrence) -> Binding | None:
        return self._bound(self.program.key(self._syntax, occurrence.path[0].node))

    def signatures(self, binding: Binding) -> set[Signature]:
        """Returns the parameters of each function of this name, with those that other files declare in the classes."""
        binding, program = binding._replace(overload=None), self.program
        if binding not in self._signatures and binding.owner:
            found = super().signatures(binding)
            symbols = {
                program.meaning(self._syntax, each) for each in self.within(None) if self._named(each) == binding
            }
            owners = {program.owner_of(each) for each in symbols if each and program.is_function(each)}
            for _, each in (pair for owner in owners if owner for pair in program.members(owner, self._word, True)):
                if (declaration := program.occurrence(each)) and (own := signature(declaration, each.syntax.document)):
                    found.add(own)
        return super().signatures(binding)

    def _overload(self, occurrence: Occurrence, binding: Binding) -> Binding | None:
        signatures = self.signatures(binding)
        if binding.owner and signatures and not fits(occurrence, signatures, self._document):
            owner = (symbol := self.program.meaning(self._syntax, occurrence)) and self.program.owner_of(symbol)
            is_common = not entries(self._grammar, "in_every_class").keys().isdisjoint(self._words)
            if is_common or not (owner and self.program.is_closed(owner)):
                return None  # it may be an overload that a library's base has
        return super()._overload(occurrence, binding)

    def _named(self, occurrence: Occurrence) -> Binding | None:
        lexical = None if _is_passed_on(occurrence) else super()._named(occurrence)
        if occurrence.role == "slots" or not (lexical or occurrence.role != "uses" or _is_passed_on(occurrence)):
            return lexical
        if lexical and lexical.span:  # a constructor's parameter, or a namespace's name, is a member too
            if not (first := self._member_behind(occurrence, lexical.span)):
                return lexical
            occurrence = first
        elif lexical and not lexical.owner and not (self._grammar.open_classes and occurrence.scopes):
            return lexical
        symbol = self.program.meaning(self._syntax, occurrence)
        if lexical and not (symbol and (self.program.owner_of(symbol) or lexical.owner)):
            return lexical
        return None if symbol and not symbol.is_certain else self._bound(symbol) or lexical

    def _member_behind(self, local: Occurrence, span: tuple[int, int]) -> Occurrence | None:
        """Returns the declaration of a local name, which is seen in `span`, if that declares a member as well."""
        scopes = (scope for scope in local.scopes if scope.node.byte_range == span)
        found = (each for scope in scopes for each in self._declarations(scope, local.apart))
        may_be_members = (each for each in found if each.role == "parameters" or each.namespace)
        return next((each for each in may_be_members if self.program.owner(self._syntax, each)), None)

    def _bound(self, symbol: Symbol | None) -> Binding | None:
        if not symbol or not symbol.is_certain or symbol.is_aliased or symbol.module is not None:
            return None
        if (own := self._own_declaration(symbol)) and not self.program.owner_of(symbol):
            return super()._named(own)
        return Binding(owner=identity(self.program, symbol))

    def _own_declaration(self, symbol: Symbol | None) -> Occurrence | None:
        found = symbol and symbol.syntax is self._syntax and symbol.module is None and self.program.occurrence(symbol)
        return self.at(found.start) if found else None

    def fixture(self, parameter: Occurrence) -> Symbol | None:
        """Returns the pytest fixture that a parameter of a test or of another fixture asks for."""
        syntax, program, function = self._syntax, self.program, parameter.scopes[0].node
        word, decorators = self._document.text[parameter.start : parameter.end], decorators_of(syntax, function)
        is_test = text_of(field(function, "name"), self._document).startswith("test")
        if not (is_test or _FIXTURE.search(decorators)) or word in decorators:  # which may give it values
            return None
        shared = (posixpath.join(folder, "conftest.py") for folder in folders_above(self._document.path))
        members = (program.member(program.enclosing_class(syntax, function), word),)
        for found in chain(members, (program.in_file(each, None, word) for each in (syntax, *program.files(shared)))):
            if found and found.node != function:
                return found if _FIXTURE.search(decorators_of(found.syntax, found.node)) else None
        return None

    def quoted(self, start: int) -> Symbol | None:
        """Returns what a word in a string means, as in `patch("a.b.word")`, `getattr(a, "word")` and `A["word"]`."""
        syntax, program, text = self._syntax, self.program, self._document.text
        word, path = text[start : self.ends[start]], syntax.path(start)
        if len(path) < 4 or path[1].node.type != "string":
            return None
        if dotted := _PATCHED_PATH.search(text, max(0, start - _MAX_PATH_CHARS), start):
            first, *steps = (dotted[1] + word).split(".")
            symbol: Symbol | None = Symbol(syntax, path[0].node, first)
            for step in steps:
                symbol = symbol and program.inside(symbol, step)
            return symbol
        string = path[1].node
        if _PARAMETRIZED.search(text, max(0, start - _MAX_PATH_CHARS), start):
            test = next(filter(None, (field(each, "definition") for each in ancestors(string))), None)
            return next((Symbol(syntax, each.path[0].node) for each in program.declared_in(syntax, test, word)), None)
        if (string.start_byte + 1, string.end_byte - 1) != (start, self.ends[start]):
            return None
        holder = next(each for each in ancestors(string) if each.type not in ("literal_type", "union_type"))
        if holder.type == "type_arguments":
            is_named = text_of(field(holder.parent, "name"), self._document) in ("Pick", "Omit")
        elif callee := holder.type in ("argument_list", "arguments") and (call := call_of(string)) and callee_of(call):
            is_named = text_of(callee, self._document) in _NAMING_CALLS and parts(holder)[1:2] == [string]
        elif holder.type == "subscript":
            keyed = program.type_of(syntax, parts(holder)[0])
            is_named = any(each.name.endswith("TypedDict") for each in program.lineage(keyed)) if keyed else False
        else:
            is_named = holder.type in ("lookup_type", "subscript_expression")
        owner = parts(holder)[0]
        module = is_named and (name := last_name(owner)) and program.definition(syntax, name)
        if module and module.module is not None:
            return program.inside(module, word)
        return program.member(program.type_of(syntax, owner), word) if is_named else None


def _is_passed_on(occurrence: Occurrence) -> bool:
    """Returns whether it is as in `export { name } from "module"`, which is no name of this file's."""
    return occurrence.path[1].name.startswith("export_specifier") and bool(field(occurrence.path[3].node, "source"))
