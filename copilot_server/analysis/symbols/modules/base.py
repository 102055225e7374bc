"""What the languages' module systems share, and the questions that each one answers."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.grammars.base import NEVER
from copilot_server.analysis.languages.table import family_of, row_for
from copilot_server.analysis.symbols.imports import Import, imports_of
from copilot_server.analysis.symbols.sources import Sources, folders_above, without_ending
from copilot_server.analysis.symbols.standard import BUILT_IN, standard_names

if TYPE_CHECKING:
    from copilot_server.analysis.symbols.origins import Search

ENDING = re.compile(r"(?:\.d)?\.(?:[cm]?[jt]sx?|pyi?|rs)$")  # which imports leave out
_ENTRIES = ("__init__", "index", "mod", "lib")
_PACKAGE = re.compile(r"^package\s+([\w.]+)", re.MULTILINE)


class Vote(NamedTuple):
    """A reason to think that a name comes from a place."""

    place: str
    member: str | None
    weight: float
    module: str = ""  # as it was written
    model: Import | None = None
    others: Sequence[Import] = ()


class ModuleSystem:
    """One family's rules for finding modules. By default a module is a path, and no import is ever written.

    A module is written as in `Import`. A place names it in the same way for all files: one in the project starts with a
    slash and has no ending, and any other module is its own place.
    """

    family = ""  # as in `standard_names.txt`
    edited: tuple[str, ...] = ()  # the languages whose imports and undefined names get next edits
    entries: tuple[str, ...] = ()  # the files that stand for their folders
    exported = NEVER  # a pattern for what stands before a name at the top of a file that lets others import it
    standard: Collection[str] = ()  # the first steps of the standard library's modules
    exports_imports = False  # any file can take from another what that one has only imported

    def files(self, sources: Sources, module: str, importer: str) -> list[str]:
        """Returns the files that a module is certain to mean. By default they are at its path, or one that ends so."""
        wanted, groups = _places(sources, module, importer)
        above = [wanted] if module.startswith(".") else [joined(folder, wanted) for folder in folders_above(importer)]
        places = [place for place in above if place in groups][:1]
        if not places and "/" in wanted and not module.startswith("."):
            places = [place for place in groups if place.endswith(f"/{wanted}")]
        return sorted(groups[places[0]]) if len(places) == 1 else []

    def guess(self, sources: Sources, module: str, importer: str) -> list[str]:
        """Returns the files at the longest match of the path's end, and of several such matches the nearest."""
        wanted, groups = _places(sources, module, importer)

        def fit(place: str) -> tuple[int, int, int, str]:
            steps = place.split("/")
            same_end = len(posixpath.commonprefix([steps[::-1], wanted.split("/")[::-1]]))
            return same_end, len(posixpath.commonprefix([steps, importer.split("/")[:-1]])), -len(steps), place

        best = wanted if module.startswith(".") or wanted in groups else max(groups, key=fit, default="")
        return sorted(groups.get(best, ()), key=lambda path: (not is_entry(path), path))

    def place_of(self, sources: Sources, module: str, importer: str) -> str:
        return f"/{beside(importer, module)}" if module.startswith(".") else module

    def place_of_file(self, path: str) -> str:
        folder, name = posixpath.split(stem := ENDING.sub("", path))
        return "/" + (folder if name in self.entries else stem)

    def spelled(self, sources: Sources, place: str, importer: str, models: list[str]) -> str | None:
        """Returns the module that reaches a place in the project, in the manner of `models`. None if none can."""
        return None

    def imports(self, document: Document) -> list[Import]:
        """Returns a document's imports, without the strings and the documentation that look like one."""
        return imports_of(document.text, document.path)

    def is_builtin(self, name: str) -> bool:
        return name in self.builtins

    @cached_property
    def builtins(self) -> frozenset[str]:
        """Returns the names that need no import."""
        return frozenset(name for name, modules in standard_names(self.family).items() if BUILT_IN in modules)

    def is_standard(self, module: str) -> bool:
        return module.partition("/")[0] in self.standard

    def undeclared(self, sources: Sources, name: str, document: Document) -> str | None:
        """Returns the module of this name that lies below a file, and that only this file can declare."""
        return None

    def standard_origin(self, name: str, member: str) -> tuple[str, str | None] | None:
        """Returns the standard module and the member of it that a name means. `member` follows the name after a dot."""
        names = standard_names(self.family)
        listed = names.get(f"{name}.{member}") or names.get(f"{name}!") or names.get(name, [])
        return next(((each.replace(".", "/"), name) for each in listed if each != BUILT_IN), None)

    def vote_of_import(self, search: "Search", file: Document, vote: Vote) -> Vote | None:
        """Returns the vote of another file's import, as it counts for the file that wants the name."""
        return vote

    def vote_of_file(self, search: "Search", file: Document, weight: float) -> Vote | None:
        """Returns the vote of a file that has the wanted name, or whose folder has. By default it is a submodule."""
        name, member = search.wanted.name, search.wanted.member
        is_named = posixpath.basename(file.path).startswith(f"{name}.") != is_entry(file.path)
        if not (file.language.imports.submodules and is_named and member and member in file.text):
            return None
        return Vote(posixpath.dirname(self.place_of_file(file.path)), name, weight, others=self.imports(file))

    def fits(self, search: "Search", vote: Vote) -> bool:
        """Returns whether the code uses the wanted name as the one that is voted for can be used."""
        return vote.member is not None or bool(search.wanted.member)

    def is_in_sight(self, search: "Search", votes: list[Vote]) -> bool:
        """Returns whether the file may have the wanted name already, although no wildcard is seen to bring it."""
        return False


def is_entry(path: str) -> bool:
    """Returns whether this file stands for its folder."""
    return posixpath.basename(without_ending(path)) in _ENTRIES


def holds(sources: Sources, folder: str, name: str, ending: str) -> bool:
    entries = sources.listing.entries(folder.rstrip("/"))
    return name in entries or name + ending in entries


def package_in(document: Document) -> str:
    """Returns the name in a file's `package` line, with slashes."""
    found = _PACKAGE.search(document.text)
    return found[1].replace(".", "/") if found else ""


def beside(file: str, relative: str) -> str:
    return joined(posixpath.dirname(file), relative)


def joined(folder: str, relative: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, relative))
    return "" if path == "." else path


def _places(sources: Sources, module: str, importer: str) -> tuple[str, dict[str, list[str]]]:
    """Returns the module as a path with no ending, and the files at each place that has its last step as its name."""
    family = family_of(importer)
    wanted = beside(importer, module) if module.startswith(".") else module
    wanted = without_ending(wanted) if family_of(wanted) == family else wanted
    name, by_file = posixpath.basename(wanted), row_for(family).imports.package != "folder"
    groups: dict[str, list[str]] = defaultdict(list)
    for path in sources.listing.called(name):
        if family_of(path) == family and path != importer:
            stem = without_ending(path)
            groups[stem if by_file and posixpath.basename(stem) == name else posixpath.dirname(path)].append(path)
    return wanted, groups
