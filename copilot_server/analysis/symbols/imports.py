"""A file's import statements. Found by pattern, since the file that is being typed in seldom parses."""

import re
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from copilot_server.analysis.languages.table import LANGUAGES, Imports, row_for
from copilot_server.analysis.text import IDENTIFIER


class Import(NamedTuple):
    statement: str
    module: str  # with slashes; relative ones start with a dot
    names: tuple[str, ...]  # what it takes from the module, each of which may be a module itself
    aliases: tuple[str, ...]  # what the module is called in this file


_PATTERNS = {row: [re.compile(rf"\n[ \t]*({each})") for each in row.imports.patterns] for row in LANGUAGES}
# No import reaches past one of these, so that unfinished ones are not read over and over.
_STATEMENT_START = re.compile(r"\n(?=[ \t]*+(?:import|export|const|let|var|use|pub)\s)")
_KEYWORDS = ("as", "type", "self", "default")
_MAX_IMPORTS = 200
_MAX_SEARCHED_CHARS = 40_000  # characters


def imports_of(text: str, path: str) -> list[Import]:
    language = row_for(None, path)
    patterns, pieces = _PATTERNS.get(language, ()), _STATEMENT_START.split(f"\n{text[:_MAX_SEARCHED_CHARS]}")
    found = (sorted((m for p in patterns for m in p.finditer(f"\n{piece}\n")), key=re.Match.start) for piece in pieces)
    parts = ((match[1], match.groupdict("")) for match in islice(chain.from_iterable(found), _MAX_IMPORTS))
    return [_read(language.imports, whole, p["module"], p.get("names", ""), p.get("alias", "")) for whole, p in parts]


@lru_cache(maxsize=1024)
def _read(style: Imports, statement: str, module: str, names: str, alias: str) -> Import:
    if not style.as_paths:
        dots = len(module) - len(module.lstrip("."))
        module = "./" * bool(dots) + "../" * (dots - 1) + re.sub(r"\.|::|\\", "/", module[dots:])
    words = _names_in(re.sub(r"(?:#|//).*", "", names))
    aliases = _names_in(names.partition("{")[0]) if style.aliases else ()
    if not names or re.search(r"\bself\b", names):
        aliases = (alias or module.rpartition("/")[2],)
    return Import(statement, module, words, aliases)


def _names_in(text: str) -> tuple[str, ...]:
    return tuple(word for word in IDENTIFIER.findall(text) if word not in _KEYWORDS)
