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
class Findings:
    """All that is known from a language server. It is empty for an editor that has none."""

    diagnostics: tuple[Diagnostic, ...] = ()

    def flags(self, path: str, start: int, end: int) -> bool:
        """Returns whether a new error touches this span."""
        return any(e.is_new and e.path == path and e.start <= end and start <= e.end for e in self.diagnostics)
