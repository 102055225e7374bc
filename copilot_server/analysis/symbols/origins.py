"""Where a name can be imported from: by what other files import, what they define, and the standard library."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.imports import Import, ImportedName
from copilot_server.analysis.symbols.modules import modules_of, place_of, place_of_file
from copilot_server.analysis.symbols.modules.base import Vote, is_entry
from copilot_server.analysis.symbols.neighbours import export_of, files_beside, files_near, imports_in
from copilot_server.analysis.symbols.sources import Sources, folders_above

_STANDARD = 0.4  # the weight of the standard library's name, and the least of a definition in the project
_LEAST_LEAD = 1.5  # of the best origin over the next
_TEST = re.compile(r"(?:^|/)(?:tests?|__tests__|examples?|benchmarks?|docs)/|(?:^|/)test_|[._](?:test|spec)\.")


class Wanted(NamedTuple):
    """A name, and what the code does with it."""

    name: str
    member: str = ""  # what follows it after a dot or two colons
    is_called: bool = False
    is_flagged: bool = False  # the editor's language server says that it is not defined


class Origin(NamedTuple):
    """What to import."""

    module: str  # as in `Import`, for the file that wants it
    member: str | None  # as in `ImportedName`
    is_certain: bool
    is_defined: bool  # by just one of the project's files that were read
    model: Import | None  # a statement by which another file imports it
    others: Sequence[Import]  # all the imports of a file that has it, as a sample of the project's style


def origin_of(sources: Sources, document: Document, wanted: Wanted, changed: Collection[str] = ()) -> Origin | None:
    """Returns what a file should import for a name that it lacks. `changed` are the files that were just edited."""
    if len(wanted.name) < 3 and not wanted.name[0].isupper() and not (wanted.member or wanted.is_called):
        return None
    if wanted.member and (child := modules_of(document).undeclared(sources, wanted.name, document)):
        return Origin(child, None, True, True, None, ())
    search = Search(sources, document, wanted, changed)
    votes, own = [vote for vote in search.votes() if search.fits(vote)], search.imported
    scores = defaultdict[tuple[str, str | None], float](float)
    for vote in votes:
        scores[vote.place, vote.member] += vote.weight * (3 if vote.place in own else 1)
    if not scores or (not wanted.is_flagged and search.is_in_sight(votes)):
        return None
    ((place, member), score), *rest = sorted(scores.items(), key=lambda each: -each[1])
    if rest and score < rest[0][1] * _LEAST_LEAD and not (place[0] == rest[0][0][0][0] == "/" and search.has_one_home):
        return None
    best = max((vote for vote in votes if vote[:2] == (place, member)), key=lambda v: (bool(v.model), v.weight))
    module: str | None = best.module or place
    if place in own and own[place].name != "*" and (own[place].member or not document.grammar.has_paths):
        module = own[place].module
    elif place.startswith("/"):
        models = [each for each in imports_in(document) if each.module != "super" or not each.indent]
        if not any(place_of(sources, each.module, document.path)[0] == "/" for each in models):
            models += () if document.grammar.has_paths else best.others
        module = modules_of(document).spelled(sources, place, document.path, [each.module for each in models])
    others = best.others or next(
        filter(None, map(imports_in, chain(search.files, files_beside(sources, document)))), []
    )
    is_plain = not best.model and place.startswith("/") and wanted.name.isalpha() and wanted.name.islower()
    is_certain = not rest and not (is_plain and not wanted.is_called)  # such a word may be a local still to be written
    return Origin(module, member, is_certain, search.has_one_home, best.model, others) if module else None


class Search:
    """Gathers the votes on where one name comes from. The language's module system corrects them."""

    def __init__(self, sources: Sources, document: Document, wanted: Wanted, changed: Collection[str]) -> None:
        self.sources, self.document, self.wanted = sources, document, wanted
        self._path, self._changed, self._system = document.path, changed, modules_of(document)
        names = [n for each in imports_in(document) for n in each.bindings if not _is_own(each, n)]
        self.imported = {place_of(sources, name.module, document.path): name for name in names}
        self.files = files_near(sources, document, wanted.name, changed, self.imported)
        # Other files may still import it from one that has just lost it.
        self._lacking = {place_of_file(p) for p in {*changed} - {f.path for f in self.files} if not is_entry(p)}
        self.definers = {each: found for each in self.files if (found := export_of(each, wanted.name))}
        self.standard = self._system.standard_origin(wanted.name, wanted.member)
        self.has_one_home = len(self.definers) == 1

    def votes(self) -> Iterator[Vote]:
        name, is_used = self.wanted.name, self.wanted.member or self.wanted.is_called
        for file in self.files:
            for statement in imports_in(file):
                for binding in (each for each in statement.bindings if each.name == name):
                    yield from filter(None, [self._imported(file, statement, binding)])
                    yield from self._through(file, statement)
        for file, found in self.definers.items() if self.document.language.imports.package != "folder" else ():
            is_variable = found.groupdict().get("value") is not None and name.islower()
            if self._may_import(file) and (not is_variable or is_used):
                member = "default" if found.groupdict().get("default") else name
                yield Vote(place_of_file(file.path), member, self._home_weight(file), others=imports_in(file))
        for file in (each for each in self.files if each.path in self.sources.listing.called(name)):
            if self._may_import(file) and (vote := self._system.vote_of_file(self, file, self._home_weight(file))):
                yield vote
        if self.standard:
            yield Vote(*self.standard, _STANDARD)

    def fits(self, vote: Vote) -> bool:
        """Returns whether the code uses the name as this can be used, and the file may import it."""
        is_own = place_of_file(self._path) in (vote.place, posixpath.join(vote.place, vote.member or ""))
        is_barred = is_own or (vote.member and vote.place in self._lacking)
        return not is_barred and self._system.fits(self, vote)

    def is_in_sight(self, votes: list[Vote]) -> bool:
        """Returns whether the file may have the name already: from its package, its base class or a wildcard."""
        places = {vote.place + rest for vote in votes for rest in ("", "/prelude")}
        places.update(place_of_file(each.path) for each in self.files)
        return not places.isdisjoint(self._wildcards) or self._system.is_in_sight(self, votes)

    @property
    def may_come_from_a_library(self) -> bool:
        """Returns whether a wildcard of a library, whose names are not known, may bring the name."""
        return not self.wanted.member and any(place[0] != "/" for place in self._wildcards)

    def exports(self, file: Document, name: str) -> bool:
        return export_of(file, name) is not None

    def closeness(self, file: Document) -> int:
        """Returns how many folders another file shares with this one, and one more if they lie in the same."""
        first, second = file.path.split("/")[:-1], self._path.split("/")[:-1]
        return len(posixpath.commonprefix([first, second])) + (first == second)

    @cached_property
    def _wildcards(self) -> list[str]:
        """Returns the places from which the file takes all names."""
        statements = (each for each in imports_in(self.document) if not each.statement.startswith("export"))
        names = (n for each in statements for n in each.bindings if not _is_own(each, n))
        return [place_of(self.sources, each.module, self._path) for each in names if each.name == "*"]

    def _imported(self, file: Document, statement: Import, binding: ImportedName) -> Vote | None:
        if re.match(r"export|(?:pub\S* )?mod ", statement.statement):
            return None
        place, member = place_of(self.sources, binding.module, file.path), self.wanted.member
        weight = self._weight(file) * (2 if member and f"{binding.name}.{member}" in file.text else 1)
        vote = Vote(place, binding.member, weight, binding.module, statement, imports_in(file))
        return self._system.vote_of_import(self, file, vote)

    def _through(self, file: Document, statement: Import) -> Iterator[Vote]:
        """Yields an entry that passes the name on, if this file lies outside its folder and uses it already."""
        place, is_passed = place_of_file(file.path), statement.is_export or self._system.exports_imports
        is_outside = not f"/{self._path}".startswith(f"{place.rstrip('/')}/")
        if is_entry(file.path) and is_passed and not statement.indent and place in self.imported and is_outside:
            yield Vote(place, self.wanted.name, 2 * self._weight(file), model=statement)

    def _may_import(self, file: Document) -> bool:
        return not _TEST.search(file.path) or (bool(_TEST.search(self._path)) and "conftest" not in file.path)

    def _home_weight(self, file: Document) -> float:
        return max(self._weight(file) / 2, _STANDARD)

    def _weight(self, file: Document) -> float:
        far = len(folders_above(self._path)) - self.closeness(file)
        is_tested = _TEST.search(self._path) and _stem(file.path) == _stem(self._path) and not _TEST.search(file.path)
        return (8 if is_tested else 4 if file.path in self._changed else 1) * max(0.5**far, 0.1) * 2


def _is_own(statement: Import, name: ImportedName) -> bool:
    """Returns whether one of Rust's inner modules takes the name from the file around it."""
    return bool(statement.indent) and name.module == "super"


def _stem(path: str) -> str:
    return re.sub(r"^test_|(?:_test)?\..*", "", posixpath.basename(path))
