"""Where a name can be imported from: by what other files import, what they define, and the standard library."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.imports import Import, ImportedName
from copilot_server.analysis.symbols.neighbours import export_of, files_near, imports_in
from copilot_server.analysis.symbols.places import place_of, place_of_file, spelled
from copilot_server.analysis.symbols.resolve import is_entry, resolve
from copilot_server.analysis.symbols.sources import Sources, folders_above
from copilot_server.analysis.symbols.standard import is_standard, standard_origin

_STANDARD = 0.4  # the weight of the standard library's name, and the least of a definition in the project
_LEAST_LEAD = 1.5  # of the best origin over the next
_TEST = re.compile(r"(?:^|/)(?:tests?|__tests__|examples?|benchmarks?|docs)/|(?:^|/)test_|[._](?:test|spec)\.")
# A file that has tests, and imports none of these, gets their names as globals.
_TEST_GLOBALS, _TEST_CALL = ("vitest", "@jest/globals"), re.compile(r"^(?:describe|it|test)\b", re.MULTILINE)
_PACKAGE = re.compile(r"^package\s+([\w.]+)", re.MULTILINE)


class Wanted(NamedTuple):
    """A name, and what the code does with it."""

    name: str
    member: str = ""  # what follows it after a dot or two colons
    is_called: bool = False


class Origin(NamedTuple):
    """What to import."""

    module: str  # as in `Import`, for the file that wants it
    member: str | None  # as in `ImportedName`
    is_certain: bool
    is_defined: bool  # by just one of the project's files that were read
    model: Import | None  # a statement by which another file imports it
    others: Sequence[Import]  # all the imports of a file that has it, as a sample of the project's style


class _Vote(NamedTuple):
    place: str
    member: str | None
    weight: float
    module: str = ""  # as it was written
    model: Import | None = None
    others: Sequence[Import] = ()


def origin_of(sources: Sources, document: Document, wanted: Wanted, changed: Collection[str] = ()) -> Origin | None:
    """Returns what a file should import for a name that it lacks. `changed` are the files that were just edited."""
    if len(wanted.name) < 3 and wanted.name.islower() and not (wanted.member or wanted.is_called):
        return None
    own = {place_of(sources, n.module, document.path): n for each in imports_in(document) for n in each.bindings}
    search = _Search(sources, document, wanted, changed, own)
    votes = [vote for vote in search.votes() if search.fits(vote)]
    scores = defaultdict[tuple[str, str | None], float](float)
    for vote in votes:
        scores[vote.place, vote.member] += vote.weight * (3 if vote.place in own else 1)
    if not scores or search.is_in_sight(votes):
        return None
    ((place, member), score), *rest = sorted(scores.items(), key=lambda each: -each[1])
    if rest and score < rest[0][1] * _LEAST_LEAD and not (place[0] == rest[0][0][0][0] == "/" and search.has_one_home):
        return None
    best = max((vote for vote in votes if vote[:2] == (place, member)), key=lambda v: (bool(v.model), v.weight))
    module: str | None = best.module or place
    if place in own and own[place].name != "*" and (own[place].member or document.language.name != "rust"):
        module = own[place].module
    elif place.startswith("/"):
        models = [each for each in imports_in(document) if each.module != "super" or not each.indent]
        if not any(place_of(sources, each.module, document.path)[0] == "/" for each in models):
            models += best.others if document.language.name != "rust" else ()
        module = spelled(sources, place, document.path, models)
    others = best.others or next(filter(None, map(imports_in, search.files)), [])
    is_plain = not best.model and place.startswith("/") and wanted.name.isalpha() and wanted.name.islower()
    is_certain = not rest and not (is_plain and not wanted.is_called)  # such a word may be a local still to be written
    return Origin(module, member, is_certain, search.has_one_home, best.model, others) if module else None


class _Search:
    def __init__(
        self, sources: Sources, document: Document, wanted: Wanted, changed: Collection[str], places: Collection[str]
    ) -> None:
        self._sources, self._document, self._wanted, self._changed = sources, document, wanted, changed
        self._path, self._family, self._places = document.path, document.language.family, places
        self.files = files_near(sources, document, wanted.name, changed, places)
        # Other files may still import it from one that has just lost it.
        self._lacking = {
            place_of_file(path) for path in {*changed} - {f.path for f in self.files} if not is_entry(path)
        }
        self._definers = [(each, found) for each in self.files if (found := export_of(each, wanted.name))]
        self._standard = standard_origin(self._family, wanted.name, wanted.member)
        self.has_one_home = len(self._definers) == 1

    def votes(self) -> Iterator[_Vote]:
        name = self._wanted.name
        for file in self.files:
            for statement in imports_in(file):
                for binding in statement.bindings:
                    if binding.name == name and (vote := self._imported(file, statement, binding)):
                        yield vote
                    is_passed = is_entry(file.path) and (statement.is_export or self._family == "python")
                    if binding.name == name and is_passed and not statement.indent:
                        yield from self._through(file, statement)
        for file, found in self._definers if self._family != "go" else ():
            is_variable = found.groupdict().get("value") is not None and name.islower()
            if self._may_import(file) and (not is_variable or self._wanted.member or self._wanted.is_called):
                member = "default" if found.groupdict().get("default") else name
                yield _Vote(
                    place_of_file(file.path), member, max(self._weight(file) / 2, _STANDARD), others=imports_in(file)
                )
        yield from self._by_file_name()
        if self._standard:
            yield _Vote(*self._standard, _STANDARD)

    def fits(self, vote: _Vote) -> bool:
        """Returns whether the code uses the name as this can be used, and the file may import it."""
        name, member, _ = self._wanted
        if vote.place == place_of_file(self._path) or (vote.member is None and not member and self._needs_member):
            return False
        if self._family == "rust" and name.islower() and not member and vote[:2] == self._standard:
            return "_" in name  # a module, which only a path can use
        if vote[:2] == ("std/error", "Error") and not vote.model:
            return re.search(r"\b(?:dyn|impl) Error\b", self._document.text) is not None
        if vote.member and vote.place in self._lacking:
            return False
        if vote.place in _TEST_GLOBALS and vote.place not in self._places and _TEST_CALL.search(self._document.text):
            return False
        if self._family == "java" and vote.place.endswith("/" + posixpath.basename(self._path).removesuffix(".java")):
            return False
        if self._family == "python" and vote.place.partition("/")[0] == name and is_standard("python", name) and member:
            return vote[:2] == self._standard  # the module datetime, or its class
        if self._family == "python" and vote.member is None and vote.module.startswith(f"{name}/"):
            return vote.module.split("/")[1] == member
        if (
            self._family == "go"
            and self._standard
            and is_standard("go", vote.place)
            and vote.place != self._standard[0]
        ):
            return any(f"{name}.{member}" in each.text and f'"{vote.place}"' in each.text for each in self.files)
        return self._family != "go" or member[:1].isupper()

    def is_in_sight(self, votes: list[_Vote]) -> bool:
        """Returns whether the file may have the name already: from its package, its base class or a wildcard."""
        sources, document, name = self._sources, self._document, self._wanted.name
        folder = posixpath.dirname(self._path)
        if self._family == "go" and any(posixpath.dirname(each.path) == folder for each, _ in self._definers):
            return True
        if self._family == "java":
            if sources.has(posixpath.join(folder, f"{name}.java")) or any(v.place == _package(document) for v in votes):
                return True
            bases = " ".join(re.findall(r"\b(?:extends|implements)\s[^{]{1,200}", document.text))
            declares = re.compile(
                rf"\n[ \t].*(?:(?:class|interface|enum|record) {name}\b|(?:protected|public) [^=(]*\w\S* {name} *[(=;])"
            )
            if any(place_of_file(f.path).rsplit("/")[-1][:-5] in bases and declares.search(f.text) for f in self.files):
                return True
        for statement in imports_in(document):
            for binding in statement.bindings if not statement.statement.startswith("export") else ():
                if binding.name == "*" and not (statement.indent and binding.module == "super"):
                    place = place_of(sources, binding.module, self._path)
                    if any(vote.place == place or f"{vote.place}/prelude" == place for vote in votes):
                        return True
                    if self._family != "java" and any(place_of_file(each.path) == place for each in self.files):
                        return True
                    if self._family in ("python", "go") and place[0] != "/" and not self._wanted.member:
                        return True
        return False

    @property
    def _needs_member(self) -> bool:
        return self._family != "javascript"

    def _imported(self, file: Document, statement: Import, binding: ImportedName) -> _Vote | None:
        if statement.statement.startswith(("export", "mod ")) or re.match(r"pub\S* mod ", statement.statement):
            return None
        place, weight = place_of(self._sources, binding.module, file.path), self._weight(file)
        is_own = statement.indent and binding.module.startswith("super")
        if self._family == "rust" and (is_own or not self._is_dependency(place)):
            return None
        if self._family == "python" and f"/{self._path}".startswith(f"{place}/") and binding.member:
            # A package's entry imports its own modules, which would go round in a circle to import it.
            weight /= 1 if _closeness(file.path, self._path) >= place.count("/") else 20
        if self._wanted.member and f"{binding.name}.{self._wanted.member}" in file.text:
            weight *= 2
        if self._family == "rust" and binding.member is None and "/" in binding.module:  # `a::{self}` is `a`
            (parent, last), module = posixpath.split(place), posixpath.dirname(binding.module)
            return _Vote(parent, last, weight, module, statement, imports_in(file))
        return _Vote(place, binding.member, weight, binding.module, statement, imports_in(file))

    def _through(self, file: Document, statement: Import) -> Iterator[_Vote]:
        """Yields an entry that passes the name on, if this file lies outside its folder and uses it already."""
        place = place_of_file(file.path)
        if place in self._places and not f"/{self._path}".startswith(f"{place.rstrip('/')}/"):
            yield _Vote(place, self._wanted.name, 2 * self._weight(file), model=statement)

    def _by_file_name(self) -> Iterator[_Vote]:
        """Yields the modules, packages and classes whose files are called so."""
        name, member, _ = self._wanted
        for path in self._sources.listing.called(name):
            folder, is_own = posixpath.dirname(path), posixpath.basename(path).startswith(f"{name}.")
            file = next((each for each in self.files if each.path == path), None)
            if not file or not self._may_import(file):
                continue
            weight = max(self._weight(file) / 2, _STANDARD)
            if self._family == "java" and is_own and (package := _package(file)):
                yield _Vote(package, name, weight)
            elif self._family == "go" and _package(file) == name and export_of(file, member):
                if module := _go_module(self._sources, folder, self._path):
                    yield _Vote(module, None, weight)
            elif self._family in ("python", "rust") and is_own != is_entry(path) and member and member in file.text:
                parent = posixpath.dirname(place_of_file(path))
                if self._family == "python" and not self._sources.has(f"{parent[1:]}/__init__.py"):
                    yield _Vote(place_of_file(path), None, weight)
                else:
                    yield _Vote(parent, name, weight, others=imports_in(file))

    def _may_import(self, file: Document) -> bool:
        return not _TEST.search(file.path) or (bool(_TEST.search(self._path)) and "conftest" not in file.path)

    def _is_dependency(self, place: str) -> bool:
        if place.startswith("/") or is_standard("rust", place):
            return True
        texts = (self._sources.build_file(posixpath.join(each, "Cargo.toml")) for each in folders_above(self._path))
        manifest = next(filter(None, texts), None)
        return manifest is None or place.partition("/")[0] in manifest.replace("-", "_")

    def _weight(self, file: Document) -> float:
        far = len(folders_above(self._path)) - _closeness(file.path, self._path)
        is_under_test = (
            _TEST.search(self._path) and _stem(file.path) == _stem(self._path) and not _TEST.search(file.path)
        )
        return (8 if is_under_test else 4 if file.path in self._changed else 1) * max(0.5**far, 0.1) * 2


def _stem(path: str) -> str:
    return re.sub(r"^test_|(?:_test)?\..*", "", posixpath.basename(path))


def _closeness(path: str, other: str) -> int:
    """Returns how many folders two files share, and one more if they lie in the same."""
    first, second = path.split("/")[:-1], other.split("/")[:-1]
    return len(posixpath.commonprefix([first, second])) + (first == second)


def _package(document: Document) -> str:
    found = _PACKAGE.search(document.text)
    return found[1].replace(".", "/") if found else ""


def _go_module(sources: Sources, folder: str, importer: str) -> str | None:
    for top in folders_above(importer):
        if found := re.search(
            r"^module\s+(\S+)", sources.build_file(posixpath.join(top, "go.mod")) or "", re.MULTILINE
        ):
            module = posixpath.normpath(posixpath.join(found[1], posixpath.relpath(f"/{folder}", f"/{top}")))
            is_other = folder != posixpath.dirname(importer)
            return module if is_other and resolve(sources, module, importer).is_certain else None
    return None
