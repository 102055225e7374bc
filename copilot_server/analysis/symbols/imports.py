"""A file's import statements. Found by pattern, since the file that is being typed in seldom parses."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from copilot_server.analysis.languages.table import LANGUAGES, Language, row_for
from copilot_server.analysis.text import IDENTIFIER


class ImportedName(NamedTuple):
    """One name that an import binds. Its offsets count in the statement, and take in `type` and `as`."""

    name: str  # what this file calls it; "*" for a wildcard
    module: str  # as in `Import`, but deeper in Rust's nested lists. Python's `import a.b` has the name a, and a/b
    member: str | None  # what the module calls it, which may be "default" or "*"; None for the module itself
    start: int
    end: int
    is_type: bool = False  # TypeScript's `import type`, or `type` before the name


class Import(NamedTuple):
    """One statement, or one line of Go's block."""

    statement: str
    module: str  # with slashes; relative ones start with a dot
    names: tuple[str, ...]  # what it takes from the module, each of which may be a module itself
    aliases: tuple[str, ...]  # what the module is called in this file
    bindings: tuple[ImportedName, ...] = ()
    start: int = 0  # of the statement, in the text
    indent: str = ""
    follows_a_gap: bool = False  # a blank line lies between it and the last one of its indent

    @property
    def end(self) -> int:
        return self.start + len(self.statement)

    @property
    def is_export(self) -> bool:
        """Returns whether the import passes its names on. JavaScript's `export … from` binds none of them here."""
        return self.statement.startswith(("export", "pub"))


_PATTERNS = {row: [re.compile(rf"\n[ \t]*({each})") for each in row.imports.patterns] for row in LANGUAGES}
# No import reaches past one of these, so that unfinished ones are not read over and over.
_STATEMENT_START = re.compile(r"\n(?=[ \t]*+(?:import|export|const|let|var|use|pub)\s)")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_COMMENT = re.compile(r"(?:#|//).*|/\*.*?\*/")
_ITEM = re.compile(
    r"(?P<type>type\s+(?!as\b)(?=[\w$*]))?(?P<path>(?:[\w$*]|::|\.)+)(?:(?:\s+as\s|\s*:(?!:))\s*(?P<alias>[\w$]+))?"
    r"(?P<opens>(?<=::)\s*\{)?|[{}]"
)
_GO_PACKAGE = re.compile(r"(?:go-)?([^/]*?)(?:[-.]go|\.v\d+)?(?:/v\d+)?$")
_KEYWORDS = ("as", "type", "self", "default")
_MAX_IMPORTS = 200
_MAX_SEARCHED_CHARS = 40_000  # characters


def imports_of(text: str, path: str) -> list[Import]:
    return list(islice(_found(text[:_MAX_SEARCHED_CHARS], row_for(None, path)), _MAX_IMPORTS))


def slashed(module: str) -> str:
    """Returns a module that is written with dots or colons in the form that `Import` has."""
    dots = len(module) - len(module.lstrip("."))
    return "./" * bool(dots) + "../" * (dots - 1) + re.sub(r"\.|::|\\", "/", module[dots:])


def go_package(module: str) -> str:
    """Returns the name that a Go package has by convention."""
    found = _GO_PACKAGE.search(module)
    return found[1] if found else module


def _found(text: str, language: Language) -> Iterator[Import]:
    patterns, offset = _PATTERNS.get(language, ()), -2
    ends: dict[str, int] = {}  # by indent
    for piece in _STATEMENT_START.split(f"\n{text}") if patterns else ():
        for match in sorted((m for p in patterns for m in p.finditer(f"\n{piece}\n")), key=re.Match.start):
            parts = match.groupdict("")
            names_at = match.start("names") - match.start(1) if parts.get("names") else 0
            read = _read(language, match[1], parts["module"], parts.get("names", ""), parts.get("alias", ""), names_at)
            start, indent = offset + match.start(1), match[0][1 : -len(match[1])]
            gap = _BLANK_LINE.search(text, ends.get(indent, start), start)
            ends[indent] = start + len(match[1])
            yield read._replace(start=start, indent=indent, follows_a_gap=gap is not None)
        offset += len(piece) + 1


@lru_cache(maxsize=4096)
def _read(language: Language, statement: str, module: str, names: str, alias: str, names_at: int) -> Import:
    module = module if language.imports.as_paths else slashed(module)
    names = _COMMENT.sub(lambda comment: " " * len(comment[0]), names)
    aliases = _names_in(names.partition("{")[0]) if language.imports.aliases else ()
    if not names or re.search(r"\bself\b", names):
        aliases = (alias or module.rpartition("/")[2],)
    if names:
        bindings = tuple(_listed(language, statement, module, names, names_at))
    elif statement.startswith("import") and not language.imports.as_paths:  # as in `import a.b, c`
        items = ((each, slashed(each["path"])) for each in _ITEM.finditer(statement, len("import")))
        bindings = tuple(ImportedName(m["alias"] or path.split("/")[0], path, None, *m.span()) for m, path in items)
    elif language.imports.exports:  # only for its effects
        aliases, bindings = (), ()
    else:
        name = alias or (go_package(module) if language.imports.package == "folder" else aliases[0])
        bindings = (ImportedName("*" if name == "." else name, module, None, 0, len(statement)),)
    return Import(statement, module, _names_in(names), aliases, bindings)


def _listed(language: Language, statement: str, module: str, names: str, at: int) -> Iterator[ImportedName]:
    all_types = language.imports.exports and re.match(r"\s*type\s+[\w${*]|\s*type[{*]", names)
    places = [module]  # the module of each list that is open
    for item in _ITEM.finditer(names.partition(";")[0], names.index("type") + len("type") if all_types else 0):
        *steps, last = (item["path"] or "").split("::")
        place = "/".join((places[-1], *steps))
        if item[0] == "}":
            places = places[:-1] or places
        elif item[0] == "{" or item["opens"]:
            places.append(place)
        else:
            name, member = item["alias"] or last, last or None
            if last == "self" and not language.imports.exports:
                name, member = item["alias"] or place.rpartition("/")[2], None
            elif language.imports.aliases and len(places) == 1 and name != "*":  # outside braces
                member = "default" if last != "*" and statement.startswith("import") else None
            yield ImportedName(name, place, member, at + item.start(), at + item.end(), bool(all_types or item["type"]))


def _names_in(text: str) -> tuple[str, ...]:
    return tuple(word for word in IDENTIFIER.findall(text) if word not in _KEYWORDS)
