"""Go's packages."""

import posixpath
import re
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.imports import Import, imports_of
from copilot_server.analysis.symbols.modules.base import ModuleSystem, Vote, joined, package_in
from copilot_server.analysis.symbols.sources import Sources, folders_above

if TYPE_CHECKING:
    from copilot_server.analysis.symbols.origins import Search

_MODULE = re.compile(r'^module[ \t]+"?([^\s"]+)', re.MULTILINE)
_CODE = re.compile(r"\n(?:func|type|var|const)\b")


class Go(ModuleSystem):
    family = "go"
    edited = ("go",)
    exported = r"(?:var|const|type|func) |(?:var|const) \((?:\r?\n(?:\t.*)?)*?\n\t"

    def files(self, sources: Sources, module: str, importer: str) -> list[str]:
        top, name = module_above(sources, importer) or ("", _module_by_folder(sources, module))
        if not name or not f"{module}/".startswith(f"{name}/"):
            return []
        folder = joined(top, "." + module.removeprefix(name))
        paths = [joined(folder, each) for each in sources.entries(folder) if each.endswith(".go")]
        sees_tests = importer.endswith("_test.go")
        return [path for path in paths if path != importer and (sees_tests or not path.endswith("_test.go"))]

    def imports(self, document: Document) -> list[Import]:
        code = _CODE.search(document.text)
        return imports_of(document.text[: code.start() + 1] if code else document.text, document.path)

    def is_standard(self, module: str) -> bool:
        return "." not in module.partition("/")[0]

    def standard_origin(self, name: str, member: str) -> tuple[str, str | None] | None:
        return (found := super().standard_origin(name, member)) and (found[0], None)

    def vote_of_file(self, search: "Search", file: Document, weight: float) -> Vote | None:
        folder, importer = posixpath.dirname(file.path), search.document.path
        top, name = module_above(search.sources, importer) or ("", "")
        is_named = package_in(file) == search.wanted.name and folder != posixpath.dirname(importer)
        if not (name and is_named and search.exports(file, search.wanted.member)):
            return None
        module = joined(name, posixpath.relpath(f"/{folder}", f"/{top}"))
        return Vote(module, None, weight) if self.files(search.sources, module, importer) else None

    def fits(self, search: "Search", vote: Vote) -> bool:
        name, member = search.wanted.name, search.wanted.member
        if member and search.standard and self.is_standard(vote.place) and vote.place != search.standard[0]:
            return any(f"{name}.{member}" in each.text and f'"{vote.place}"' in each.text for each in search.files)
        return member[:1].isupper()

    def is_in_sight(self, search: "Search", votes: list[Vote]) -> bool:
        folders = {posixpath.dirname(each.path) for each in search.definers}
        return posixpath.dirname(search.document.path) in folders or search.may_come_from_a_library


def module_above(sources: Sources, path: str) -> tuple[str, str] | None:
    """Returns the folder of the nearest go.mod, and the name of its module."""
    for top in folders_above(path):
        if (text := sources.build_file(joined(top, "go.mod"))) is not None:
            return top, name[1] if (name := _MODULE.search(text)) else ""
    return None


def _module_by_folder(sources: Sources, imported: str) -> str:
    """Returns the name of a module that has no go.mod: the start of an import, if it ends in the project's folder."""
    name = sources.root and re.match(rf"[\w-]+\.[\w.-]+/[\w.-]+/{re.escape(sources.root.name)}(?=/|$)", imported)
    return name[0] if name else ""
