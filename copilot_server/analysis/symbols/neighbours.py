"""The other files that have a name, and what each imports and exports. All is read by pattern, with no parse."""

import posixpath
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import islice

from rapidfuzz.distance import Prefix

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.table import family_of
from copilot_server.analysis.symbols.imports import Import
from copilot_server.analysis.symbols.modules import modules_of, place_of_file
from copilot_server.analysis.symbols.modules.base import is_entry
from copilot_server.analysis.symbols.sources import Sources

_MAX_READ_FILES = 16
_MAX_NEIGHBOURS = 200  # of a folder, where a name is too short for the index
# Words that the index has in the files that use such a name.
_SHORT_FOR = {"np": "numpy", "pd": "pandas", "pl": "polars", "tf": "tensorflow", "nn": "torch", "F": "torch",
              "z": "zod", "sa": "sqlalchemy", "st": "streamlit", "_": "gettext lodash", "t": "typing"}  # fmt: skip


@lru_cache(maxsize=128)
def imports_in(document: Document) -> list[Import]:
    """Returns a document's imports, without the strings and the documentation that look like one."""
    return modules_of(document).imports(document)


@lru_cache(maxsize=128)
def export_of(document: Document, name: str) -> re.Match[str] | None:
    """Returns the top-level definition by which other files can have this name."""
    before = modules_of(document).exported
    return re.search(rf"^(?:{before}){re.escape(name)}(?![\w$])", document.text, re.MULTILINE)


def files_beside(sources: Sources, document: Document) -> Iterator[Document]:
    """Yields a few other files of its language and its folder, each read as it is taken."""
    folder = posixpath.dirname(document.path)
    paths = (posixpath.join(folder, each) for each in sorted(sources.listing.entries(folder)))
    own = (path for path in paths if path != document.path and family_of(path) == document.language.family)
    return filter(None, map(sources.read, islice(own, _MAX_READ_FILES)))


def files_near(
    sources: Sources, document: Document, name: str, first: Collection[str] = (), places: Collection[str] = ()
) -> list[Document]:
    """Returns the nearest few other files of its language that have a name. Those of `first`, and at `places`, lead."""
    folder = posixpath.dirname(document.path)
    paths = {*sources.mentioning(name)}
    if len(name) < 3:
        paths.update(path for word in _SHORT_FOR.get(name, "").split() for path in sources.mentioning(word))
        paths.update(posixpath.join(folder, each) for each in sorted(sources.listing.entries(folder))[:_MAX_NEIGHBOURS])
    at_places = (path for place in places if place[0] == "/" for path in sources.listing.called(place.rsplit("/")[-1]))
    leading = {*first, *(path for path in at_places if path in paths and place_of_file(path) in places)}
    called = sources.listing.called(name)
    leading.update(
        sorted(path for path in called if f"/{name}." in f"/{path}" or is_entry(path))[: _MAX_READ_FILES // 2]
    )
    ranked = sorted(
        (path not in leading, -Prefix.similarity(path, f"{folder}/"), path) for path in {*paths, *called, *leading}
    )
    own = (path for _, _, path in ranked if path != document.path and family_of(path) == document.language.family)
    nearest = islice(own, _MAX_READ_FILES)
    return [each for each in map(sources.read, nearest) if each and (name in each.text or name in each.path)]
