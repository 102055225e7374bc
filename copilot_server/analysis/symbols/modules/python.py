"""Python's modules and packages."""

import builtins
import posixpath
import re
import sys
import sysconfig
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.imports import Import
from copilot_server.analysis.symbols.modules.base import ModuleSystem, Vote, beside, holds, joined
from copilot_server.analysis.symbols.sources import Sources, folders_above
from copilot_server.analysis.symbols.standard import standard_names

if TYPE_CHECKING:
    from copilot_server.analysis.symbols.origins import Search

_ENDINGS = (".py", ".pyi", ".pyx", ".pyc", ".so", ".pyd")


class Python(ModuleSystem):
    family = "python"
    edited = ("python",)
    entries = ("__init__",)
    exported = r"(?:async )?def |class |type |(?P<value>(?=\w+(?::.*)? = (?!.*(?:__name__|[Ll]ogger|parse_args))))"
    standard = sys.stdlib_module_names
    exports_imports = True
    builtins = frozenset((*dir(builtins), "__file__", "__path__", "__class__", "reveal_type", "WindowsError"))

    def files(self, sources: Sources, module: str, importer: str) -> list[str]:
        def modules(folder: str, name: str) -> list[str]:
            return [each for each in sources.entries(folder, name) if each == name or each.endswith(_ENDINGS)]

        if module.startswith("."):
            stem = beside(importer, module)
        else:
            roots = (root for root in _roots(importer) if not _has_init(sources, root))
            holders = [root for root in roots if all(starmap(modules, _first_steps(sources, root, module)))]
            if len(holders) != 1 or self.is_standard(module):
                return []
            stem = joined(holders[0], module)
        folder, name = (stem, "__init__") if _has_init(sources, stem) else posixpath.split(stem)
        if sources.root and sources.root.name == "site-packages":  # a library's stub says the most
            found = [each for each in (f"{name}.pyi", f"{name}.py") if each in modules(folder, name)]
            return [joined(folder, each) for each in found[:1]]
        is_alone = modules(folder, name) == [f"{name}.py"]  # with no stub or compiled module beside it
        return [joined(folder, f"{name}.py")] if is_alone else []

    def place_of(self, sources: Sources, module: str, importer: str) -> str:
        if module.startswith(".") or self.is_standard(module):
            return super().place_of(sources, module, importer)
        roots = (root for root in _roots(importer) if not (root and _has_init(sources, root)))
        for root in roots:
            if all(holds(sources, folder, step, ".py") for folder, step in _first_steps(sources, root, module)):
                return posixpath.join("/", root, module)
        return module

    def spelled(self, sources: Sources, place: str, importer: str, models: list[str]) -> str | None:
        steps, own = place[1:].split("/"), importer.split("/")[:-1]
        tops = [module.partition("/")[0] for module in models]
        packages = [depth for depth in range(len(steps)) if _has_init(sources, "/".join(steps[: depth + 1]))]
        shared = len(posixpath.commonprefix([steps, own]))
        named = (depth for depth, step in enumerate(steps) if step in tops and not self.is_standard(step))
        top = packages[0] if packages else min(shared, len(steps) - 1)
        root = next(named, steps.index("src") + 1 if packages and "src" in steps[:top] else top)  # a namespace package
        root += steps[root] == "src" and not packages and "src" not in tops and root + 1 < len(steps)
        if tops.count(".") > tops.count(steps[root]) and (shared > root or not packages):
            return "./" + "../" * (len(own) - shared) + "/".join(steps[shared:])
        return "/".join(steps[root:]) if all(map(str.isidentifier, steps[root:])) else None

    def imports(self, document: Document) -> list[Import]:
        return [each for each in super().imports(document) if document.text.count('"""', 0, each.start) % 2 == 0]

    def standard_origin(self, name: str, member: str) -> tuple[str, str | None] | None:
        if member and name in self.standard and f"{name}.{member}" not in standard_names(self.family):
            return (module, None) if (module := _standard_module(name, member)) else None
        return super().standard_origin(name, member)

    def vote_of_import(self, search: "Search", file: Document, vote: Vote) -> Vote | None:
        # A package's entry imports its own modules, which would go round in a circle to import it.
        is_own_package = f"/{search.document.path}".startswith(f"{vote.place}/") and vote.member
        is_from_outside = is_own_package and search.closeness(file) < vote.place.count("/")
        return vote._replace(weight=vote.weight / 20) if is_from_outside else vote

    def vote_of_file(self, search: "Search", file: Document, weight: float) -> Vote | None:
        vote = super().vote_of_file(search, file, weight)
        is_at_top = vote and not search.sources.has(f"{vote.place[1:]}/__init__.py")
        return Vote(self.place_of_file(file.path), None, weight) if is_at_top else vote

    def fits(self, search: "Search", vote: Vote) -> bool:
        name, member = search.wanted.name, search.wanted.member
        if member and vote.place.partition("/")[0] == name and self.is_standard(name):
            return vote[:2] == search.standard  # the module datetime, or its class
        if vote.member is None and vote.module.startswith(f"{name}/"):
            return vote.module.split("/")[1] == member
        return super().fits(search, vote)

    def is_in_sight(self, search: "Search", votes: list[Vote]) -> bool:
        return search.may_come_from_a_library


def _roots(importer: str) -> list[str]:
    """Returns the folders from which a file's absolute imports may start, nearest first."""
    return list(dict.fromkeys(joined(folder, inner) for folder in folders_above(importer) for inner in ("", "src")))


def _first_steps(sources: Sources, root: str, module: str) -> list[tuple[str, str]]:
    """Returns the steps of a module that a root must hold, each after its folder.

    A namespace package needs two, since it may share its name with one of its modules, or have installed parts.
    """
    top, *rest = module.split("/")
    folder = joined(root, top)
    return [(root, top), (folder, rest[0])] if rest and not _has_init(sources, folder) else [(root, top)]


def _has_init(sources: Sources, folder: str) -> bool:
    return any(sources.has(joined(folder, entry)) for entry in ("__init__.py", "__init__.pyi"))


@lru_cache(maxsize=256)
def _standard_module(name: str, member: str) -> str | None:
    """Returns what to import for `name.member`, by the text of this interpreter's own library."""
    stem = Path(sysconfig.get_path("stdlib"), name)
    source = next((each for each in (stem.with_suffix(".py"), stem / "__init__.py") if each.is_file()), None)
    text = source.read_text("utf-8", "replace") if source else ""
    if (stem / f"{member}.py").is_file() or (stem / member / "__init__.py").is_file():
        return name if re.search(rf"^from \.{member} import", text, re.MULTILINE) else f"{name}/{member}"
    is_open = not source or re.search(r"^\s*from [\w.]+ import \*|^def __getattr__|global_enum", text, re.MULTILINE)
    defines = rf"^(?:(?:async )?def |class | {{0,8}}){member}\b(?:\(| *[=:,])|['\"]{member}['\"]|import .*\b{member}\b"
    return name if is_open or re.search(defines, text, re.MULTILINE) else None
