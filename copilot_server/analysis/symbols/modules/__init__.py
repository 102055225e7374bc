"""This is the one place where an import is resolved to files, by the module system of its language.

Each language's own rule gives a certain answer. Where it gives none, the paths that end alike give a guess, which is
good enough to rank snippets by, but not to rename or to reject by.
"""

from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.symbols.modules import go, java, python, rust, script
from copilot_server.analysis.symbols.modules.base import ModuleSystem
from copilot_server.analysis.symbols.sources import Sources

_SYSTEMS = {each.family: each for each in (python.Python(), script.Script(), go.Go(), rust.Rust(), java.Java())}
_BY_PATH = ModuleSystem()


class Resolution(NamedTuple):
    """Lists the files that an import means: a module's own file, or all of a package that is a folder."""

    paths: tuple[str, ...]
    is_certain: bool


def modules_of(file: Document | str) -> ModuleSystem:
    """Returns the module system of a document, or of the file at a path."""
    return _SYSTEMS.get(family_of(file) if isinstance(file, str) else file.language.family, _BY_PATH)


def has_import_edits(document: Document) -> bool:
    return document.language.name in modules_of(document).edited


def resolve(sources: Sources, module: str, importer: str) -> Resolution:
    """Returns what `module`, written as in `Import`, means in the file `importer`."""
    certain = modules_of(importer).files(sources, module, importer)
    return Resolution(tuple(certain or modules_of(importer).guess(sources, module, importer)), bool(certain))


def place_of(sources: Sources, module: str, importer: str) -> str:
    """Returns a name for a module that is the same in all files. In the project, it starts with a slash."""
    return modules_of(importer).place_of(sources, module, importer)


def place_of_file(path: str) -> str:
    return modules_of(path).place_of_file(path)
