"""Rust's crates and modules."""

import posixpath
import re
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.modules.base import ModuleSystem, Vote, beside, holds, joined
from copilot_server.analysis.symbols.modules.build_files import crate_folder, library_of
from copilot_server.analysis.symbols.sources import Sources, folders_above

if TYPE_CHECKING:
    from copilot_server.analysis.symbols.origins import Search

_CRATE_ROOTS = ("lib.rs", "main.rs")
_STEPS = {"self": ".", "super": ".."}
_ALL_OF_AN_ANCESTOR = re.compile(r"^use (?:\{[^;]{0,2000}?)?\b(?:super|crate)::\*", re.MULTILINE)


class Rust(ModuleSystem):
    family = "rust"
    edited = ("rust",)
    entries = "mod", "lib", "main"
    exported = r"pub(?:\(\w+\))? (?:(?:async|unsafe|const|fn|struct|enum|(?P<trait>trait)|type|static|mod|union) )+"
    standard = "std", "core", "alloc"

    def files(self, sources: Sources, module: str, importer: str) -> list[str]:
        crate, place, steps = _crate(sources, importer), self.place_of_file(importer)[1:], module.split("/")
        is_outside = steps[0] not in ("crate", *_STEPS, *self.standard)
        if is_outside and (folder := crate_folder(sources, steps[0], importer)) is not None:
            crate, steps[0] = joined(folder, "src"), "crate"
            if len(steps) == 1:
                return [path for path in [joined(crate, "lib.rs")] if sources.has(path)]
        for step in steps:
            if step == "crate" and crate is None:
                return []
            place = crate or "" if step == "crate" else joined(place, _STEPS.get(step, step))
        files = [joined(place, root) for root in _CRATE_ROOTS] if place == crate else [f"{place}.rs", f"{place}/mod.rs"]
        found = [path for path in files if sources.has(path)]
        return found if len(found) == 1 else []

    def guess(self, sources: Sources, module: str, importer: str) -> list[str]:
        return super().guess(sources, re.sub(r"^crate\b/?", "", re.sub(r"^(?:self|super)\b", ".", module)), importer)

    def place_of(self, sources: Sources, module: str, importer: str) -> str:
        (top, _, rest), own = module.partition("/"), self.place_of_file(importer)
        if top == "crate":
            return f"/{joined(_root(sources, importer), rest)}"
        if top in _STEPS or (not self.is_standard(module) and holds(sources, own[1:], top, ".rs")):
            return posixpath.normpath(posixpath.join(own, *(_STEPS.get(step, step) for step in module.split("/"))))
        return module

    def spelled(self, sources: Sources, place: str, importer: str, models: list[str]) -> str | None:
        crate, own = f"/{_root(sources, importer)}".rstrip("/"), self.place_of_file(importer).rstrip("/")
        tops = {module.partition("/")[0] for module in models}
        bases = [("self", own), *[("super", posixpath.dirname(own).rstrip("/"))] * ("crate" not in tops)]
        for word, base in (*(each for each in bases if each[0] in tops), ("crate", crate)):
            if f"{place}/".startswith(f"{base}/"):
                return (word + place.removeprefix(base)).rstrip("/")
        return None

    def undeclared(self, sources: Sources, name: str, document: Document) -> str | None:
        if not self.files(sources, module := f"self/{name}", document.path):
            return None
        is_root = posixpath.basename(document.path) in _CRATE_ROOTS  # two may share a folder
        roots = [sources.read(beside(document.path, root)) for root in _CRATE_ROOTS * is_root]
        is_declared = any(each and re.search(rf"\bmod {name}\b", each.text) for each in (document, *roots))
        return None if is_declared else module

    def vote_of_import(self, search: "Search", file: Document, vote: Vote) -> Vote | None:
        is_own = vote.model and vote.model.indent and vote.module.startswith("super")
        if is_own or not self._is_dependency(search, vote.place):
            return None
        sources, path, (top, _, rest) = search.sources, search.document.path, vote.place.partition("/")
        if top == library_of(sources, path):
            vote = vote._replace(place=self.place_of(sources, f"crate/{rest}", path))  # a library cannot name itself
        if vote.member is None and "/" in vote.module:  # `a::{self}` is `a`
            parent, last = posixpath.split(vote.place)
            return vote._replace(place=parent, member=last, module=posixpath.dirname(vote.module))
        return vote

    def fits(self, search: "Search", vote: Vote) -> bool:
        name, member = search.wanted.name, search.wanted.member
        if name.islower() and not member and vote.member and vote[:2] == search.standard:
            return "_" in name  # a module, which only a path can use
        if vote[:2] == ("std/error", "Error") and not vote.model:
            return re.search(r"\b(?:dyn|impl) Error\b", search.document.text) is not None
        return super().fits(search, vote)

    def is_in_sight(self, search: "Search", votes: list[Vote]) -> bool:
        """Returns whether the file has a wildcard of an ancestor, which brings all that this has imported, too."""
        return _ALL_OF_AN_ANCESTOR.search(search.document.text) is not None

    def _is_dependency(self, search: "Search", place: str) -> bool:
        if place.startswith("/") or self.is_standard(place):
            return True
        paths = (joined(folder, "Cargo.toml") for folder in folders_above(search.document.path))
        manifest = next(filter(None, map(search.sources.build_file, paths)), None)
        return manifest is None or place.partition("/")[0] in manifest.replace("-", "_")


def _crate(sources: Sources, path: str) -> str | None:
    """Returns the folder of the root of a file's crate, if the files show one."""
    folders = folders_above(path)
    roots = (each for each in folders if any(sources.has(joined(each, root)) for root in _CRATE_ROOTS))
    return next(roots, next((each for each in folders if posixpath.basename(each) == "src"), None))


def _root(sources: Sources, path: str) -> str:
    return posixpath.dirname(path) if (crate := _crate(sources, path)) is None else crate
