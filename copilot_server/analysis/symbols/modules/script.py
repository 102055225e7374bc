"""The modules of JavaScript and TypeScript."""

import posixpath
import re
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.imports import Import
from copilot_server.analysis.symbols.modules.base import ENDING, ModuleSystem, Vote, beside, joined
from copilot_server.analysis.symbols.modules.build_files import script_places
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.standard import standard_modules, standard_names

if TYPE_CHECKING:
    from copilot_server.analysis.symbols.origins import Search

_SCRIPT_ENDING = re.compile(r"\.[cm]?[jt]sx?$")
_NO_SCRIPT_MODULE = re.compile(r"\.(?:test|spec|stories)\.|\.(?:s?css|md)$")
_COMPILED = {".ts": ".js", ".tsx": ".js", ".mts": ".mjs", ".cts": ".cjs"}
_ALIAS = re.compile(r"(?:@|[~#$]\w*|src)/")
# Of Node's exports, those that a program is unlikely to define itself.
_DISTINCT = re.compile(r"(?!is[A-Z]|get[A-Z]|parse|format)[a-z]+[A-Z]|EventEmitter|(?:Read|Writ)able$|promisify|mkdir")
# A file that has tests, and imports none of these, gets their names as globals.
_TEST_GLOBALS, _TEST_CALL = ("vitest", "@jest/globals"), re.compile(r"^(?:describe|it|test)\b", re.MULTILINE)


class Script(ModuleSystem):
    family = "javascript"
    edited = "javascript", "typescript", "tsx"
    entries = ("index",)
    exported = (
        r"export (?P<default>default )?(?:(?:declare|abstract|async|const|let|var|function\*?|class|enum|namespace) "
        r"|(?P<type>type|interface) )*|"
        r"export (?:type )?\{[^}]*?\b(?=\w+\s*(?:,[^}]*)?\}(?! from))|(?:module\.)?exports\."
        r"|module\.exports = \{[^}]*?\b(?=\w+\s*[,}])"
    )

    def files(self, sources: Sources, module: str, importer: str) -> list[str]:
        places = [beside(importer, module)] if module.startswith(".") else script_places(sources, module, importer)
        return next(filter(None, (_files_at(sources, joined("", place)) for place in places)), [])

    def place_of(self, sources: Sources, module: str, importer: str) -> str:
        place = super().place_of(sources, module.removeprefix("node:"), importer)
        return ENDING.sub("", place).removesuffix("/index") or "/" if module.startswith(".") else place

    def spelled(self, sources: Sources, place: str, importer: str, models: list[str]) -> str:
        relative = [
            module for module in models if module.startswith(".") and not re.search(r"\.(?:s?css|json)$", module)
        ]
        for module in () if relative else filter(_ALIAS.match, models):
            alias, _, rest = module.partition("/")
            found = self.files(sources, module, importer) or self.guess(sources, module, importer)
            for target in map(self.place_of_file, found[:1]):
                if target.endswith(f"/{rest}") and place.startswith(root := target.removesuffix(rest)):
                    return f"{alias}/{place.removeprefix(root)}"
        folder, name = posixpath.split(place[1:])
        files = [each for each in sources.entries(folder, name) if ENDING.sub("", each) == name != each]
        if not files and not (files := sources.entries(place[1:], "index")):  # such as a style sheet
            relative = []
        path = posixpath.relpath(place, posixpath.join("/", posixpath.dirname(importer)))
        if ending := next((match[0] for module in relative if (match := ENDING.search(module))), ""):
            own = posixpath.splitext(files[0])[1]
            path += "/index" * (ENDING.sub("", files[0]) != name) + (own if "t" in ending else _COMPILED.get(own, own))
        return path if path.partition("/")[0] in (".", "..") else f"./{path}"

    def imports(self, document: Document) -> list[Import]:
        def is_an_example(start: int) -> bool:
            opener = max(document.text.rfind(f"/**{blank}", 0, start) for blank in " \r\n")
            return opener > document.text.rfind("*/", 0, start)

        return [each for each in super().imports(document) if not is_an_example(each.start)]

    def is_standard(self, module: str) -> bool:
        return module.startswith("node:") or module in standard_modules(self.family)

    def standard_origin(self, name: str, member: str) -> tuple[str, str | None] | None:
        if member and name in standard_names(self.family).get(member, ()):
            return name, "default"
        return super().standard_origin(name, member) if _DISTINCT.match(name) else None

    def fits(self, search: "Search", vote: Vote) -> bool:
        is_global = vote.place in _TEST_GLOBALS and vote.place not in search.imported
        return not (is_global and _TEST_CALL.search(search.document.text))


def _files_at(sources: Sources, place: str) -> list[str]:
    folder, name = posixpath.split(_SCRIPT_ENDING.sub("", place))
    files = sources.entries(folder, name)
    if not name or (files == [name] and not sources.entries(joined(folder, name), "package")):
        folder, name = joined(folder, name), "index"
        files = sources.entries(folder, name)
    files = [each for each in files if not _NO_SCRIPT_MODULE.search(each)]
    if f"{name}.d.ts" in files and "node_modules" in (sources.root.parts if sources.root else ()):  # a library's types
        return [joined(folder, f"{name}.d.ts")]
    return (
        [joined(folder, files[0])] if len(files) == 1 and _SCRIPT_ENDING.sub("", files[0]) == name != files[0] else []
    )
