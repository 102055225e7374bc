"""The names that a language has by itself: its keywords, its built-ins and its standard library's.

Most are in `standard_names.txt`, which `scripts/standard_names.py` derives from the toolchains. So none needs to be
installed, and no module is ever imported to look into it.
"""

from collections import defaultdict
from functools import cache
from pathlib import Path

from copilot_server.analysis.languages.table import Language
from copilot_server.analysis.languages.trial import load_grammar

BUILT_IN = "-"  # in place of a module


@cache
def _table() -> dict[str, dict[str, list[str]]]:
    """Returns for each family its names, each with its modules."""
    table: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for line in Path(__file__).with_name("standard_names.txt").read_text("utf-8").splitlines():
        family, module, *names = line.split()
        for name in names:
            table[family].setdefault(name, []).append(module)
    return table


def standard_names(family: str) -> dict[str, list[str]]:
    """Returns a family's names, each with its modules."""
    return _table()[family]


@cache
def standard_modules(family: str) -> frozenset[str]:
    return frozenset(module for modules in standard_names(family).values() for module in modules)


@cache
def keywords(language: Language) -> frozenset[str]:
    """Returns the words of a language's grammar, some of which may be names too."""
    if not language.grammar:
        return frozenset()
    grammar = load_grammar(language.grammar)
    kinds = (each for each in range(grammar.node_kind_count) if not grammar.node_kind_is_named(each))
    words = (grammar.node_kind_for_id(each) or "" for each in kinds if grammar.node_kind_is_visible(each))
    return frozenset((*filter(str.isalpha, words), *(language.scopes.constants.split() if language.scopes else ())))
