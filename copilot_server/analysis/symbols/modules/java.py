"""Java's packages, in which each class has a file of its name."""

import posixpath
import re
from typing import TYPE_CHECKING

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.modules.base import ModuleSystem, Vote, beside, package_in
from copilot_server.analysis.symbols.sources import without_ending

if TYPE_CHECKING:
    from copilot_server.analysis.symbols.origins import Search


class Java(ModuleSystem):
    family = "java"
    edited = ("java",)
    standard = "java", "javax"

    def vote_of_file(self, search: "Search", file: Document, weight: float) -> Vote | None:
        name, package = search.wanted.name, package_in(file)
        return Vote(package, name, weight) if package and _class_of(file) == name else None

    def fits(self, search: "Search", vote: Vote) -> bool:
        return super().fits(search, vote) and not vote.place.endswith(f"/{_class_of(search.document)}")

    def is_in_sight(self, search: "Search", votes: list[Vote]) -> bool:
        """Returns whether the name may be of the file's own package, or of a base class."""
        document, name = search.document, search.wanted.name
        is_beside = search.sources.has(beside(document.path, f"{name}.java"))
        if is_beside or any(vote.place == package_in(document) for vote in votes):
            return True
        bases = " ".join(re.findall(r"\b(?:extends|implements)\s[^{]{1,200}", document.text))
        declares = re.compile(
            rf"\n[ \t].*(?:(?:class|interface|enum|record) {name}\b|(?:protected|public) [^=(]*\w\S* {name} *[(=;])"
        )
        return any(_class_of(each) in bases and declares.search(each.text) for each in search.files)


def _class_of(file: Document) -> str:
    return posixpath.basename(without_ending(file.path))
