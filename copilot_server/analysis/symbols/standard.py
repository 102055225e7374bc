"""The names that a language has by itself: its keywords, its built-ins and its standard library's.

Most are in `standard_names.txt`, which `scripts/standard_names.py` derives from the toolchains. So none needs to be
installed, and no module is ever imported to look into it.
"""

import builtins
import re
import sys
import sysconfig
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path

from copilot_server.analysis.languages.table import Language
from copilot_server.analysis.languages.trial import load_grammar

_BUILT_IN = "-"
_CONSTANTS = ("true", "false", "null", "this", "super", "self", "Self")  # which grammars have as nodes, not as words
# Of Node's exports, those that a program is unlikely to define itself.
_DISTINCT = re.compile(r"(?!is[A-Z]|get[A-Z]|parse|format)[a-z]+[A-Z]|EventEmitter|(?:Read|Writ)able$|promisify|mkdir")


@cache
def _table() -> dict[str, dict[str, list[str]]]:
    """Returns for each family its names, each with its modules."""
    table: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for line in Path(__file__).with_name("standard_names.txt").read_text("utf-8").splitlines():
        family, module, *names = line.split()
        for name in names:
            table[family].setdefault(name, []).append(module)
    return table


@cache
def builtins_of(family: str) -> frozenset[str]:
    """Returns the names that need no import."""
    if family == "python":
        return frozenset((*dir(builtins), "__file__", "__path__", "__class__", "reveal_type", "WindowsError"))
    return frozenset(name for name, modules in _table()[family].items() if _BUILT_IN in modules)


def is_builtin(family: str, name: str) -> bool:
    return name in builtins_of(family)


@cache
def keywords(language: Language) -> frozenset[str]:
    """Returns the words of a language's grammar, some of which may be names too."""
    if not language.grammar:
        return frozenset()
    grammar = load_grammar(language.grammar)
    kinds = (each for each in range(grammar.node_kind_count) if not grammar.node_kind_is_named(each))
    words = (grammar.node_kind_for_id(each) or "" for each in kinds if grammar.node_kind_is_visible(each))
    return frozenset((*filter(str.isalpha, words), *(_CONSTANTS if language.name != "python" else ())))


def is_standard(family: str, module: str) -> bool:
    """Returns whether a module, written as in `Import`, belongs to the standard library."""
    top = module.partition("/")[0]
    if family == "javascript":
        return module.startswith("node:") or module in _modules(family)
    if family == "go":
        return "." not in top
    return top in {"python": sys.stdlib_module_names, "rust": ("std", "core", "alloc")}.get(family, ("java", "javax"))


def is_standard_trait(name: str) -> bool | None:
    """Returns whether a name of Rust's library is a trait's, or None for one that is not known."""
    names = _table()["rust"]
    return True if f"{name}!" in names else False if name in names or name == "Ordering" else None


def standard_origin(family: str, name: str, member: str) -> tuple[str, str | None] | None:
    """Returns the module and the member of it that a name means, where `member` is what follows it after a dot."""
    names = _table()[family]
    hinted = names.get(f"{name}.{member}")
    if family == "python" and member and not hinted and name in sys.stdlib_module_names:
        return (module, None) if (module := _python_module(name, member)) else None
    if family == "javascript" and member and name in names.get(member, ()):
        return name, "default"
    modules = [each for each in hinted or names.get(f"{name}!") or names.get(name, []) if each != _BUILT_IN]
    if not modules or (family == "javascript" and not _DISTINCT.match(name)):
        return None
    return modules[0].replace(".", "/"), None if family == "go" else name


@cache
def _modules(family: str) -> frozenset[str]:
    return frozenset(module for modules in _table()[family].values() for module in modules)


@lru_cache(maxsize=256)
def _python_module(name: str, member: str) -> str | None:
    """Returns what to import for `name.member`, by the text of this interpreter's own library."""
    stem = Path(sysconfig.get_path("stdlib"), name)
    source = next((each for each in (stem.with_suffix(".py"), stem / "__init__.py") if each.is_file()), None)
    text = source.read_text("utf-8", "replace") if source else ""
    if (stem / f"{member}.py").is_file() or (stem / member / "__init__.py").is_file():
        return name if re.search(rf"^from \.{member} import", text, re.MULTILINE) else f"{name}/{member}"
    is_open = not source or re.search(r"^\s*from [\w.]+ import \*|^def __getattr__|global_enum", text, re.MULTILINE)
    defines = rf"^(?:(?:async )?def |class | {{0,8}}){member}\b(?:\(| *[=:,])|['\"]{member}['\"]|import .*\b{member}\b"
    return name if is_open or re.search(defines, text, re.MULTILINE) else None
