"""What the editor's own language server has found. Offsets count in the documents as they are now."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """An error that a language server reports."""

    path: str
    start: int
    end: int
    message: str
    is_new: bool = True  # it was not there before the user's recent changes


@dataclass(frozen=True)
class Reference:
    """A use of a definition that the user has changed."""

    path: str
    start: int  # of the name
    defined_in: str  # the changed file's path


@dataclass(frozen=True)
class Findings:
    """Holds all that is known from a language server. It is empty for an editor that has none."""

    diagnostics: tuple[Diagnostic, ...] = ()
    references: tuple[Reference, ...] = ()

    @property
    def paths(self) -> set[str]:
        """Returns the files that have a new error or a reference."""
        return {each.path for each in self.diagnostics if each.is_new} | {each.path for each in self.references}

    def within(self, path: str) -> "Findings":
        """Returns the part that is about one file."""
        diagnostics = tuple(each for each in self.diagnostics if each.path == path)
        return Findings(diagnostics, tuple(each for each in self.references if each.path == path))

    def flags(self, path: str, start: int, end: int) -> bool:
        """Returns whether a new error touches this span."""
        return any(e.is_new and e.path == path and e.start <= end and start <= e.end for e in self.diagnostics)

    def refers(self, path: str, start: int, defined_in: str) -> bool:
        """Returns whether the name at this offset is known to mean a changed definition of the file `defined_in`."""
        return Reference(path, start, defined_in) in self.references


NO_FINDINGS = Findings()
