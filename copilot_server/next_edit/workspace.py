"""What one prediction knows. Each part is worked out once, when a rule first asks for it."""

from collections.abc import Iterable, Sequence
from functools import cache

from copilot_server.next_edit.changes import Change, Document
from copilot_server.next_edit.grammars import GRAMMARS
from copilot_server.next_edit.renames import Replacement, renamed, replacements
from copilot_server.next_edit.scopes import Binding, Names
from copilot_server.next_edit.syntax import Trees
from copilot_server.next_edit.tags import renamed_tags


class Workspace:
    def __init__(
        self, trees: Trees, document: Document, cursor: int, changes: Sequence[Change], others: Iterable[Document]
    ) -> None:
        self.document, self.cursor, self.changes = document, cursor, changes
        changed = {change.path for change in changes}
        self.documents = {other.path: other for other in others if other.path in changed} | {document.path: document}
        self.syntax = cache(trees.read)
        self.names = cache(self._names)
        self.tags = cache(self._tags)
        self.replacements = cache(self._replacements)
        self.renamed = cache(self._renamed)

    def _names(self, document: Document, *words: str) -> Names:
        return Names(self.syntax(document), words)

    def _tags(self, document: Document) -> list[Replacement]:
        return renamed_tags(document, self.changes)

    def _replacements(self, document: Document) -> list[Replacement]:
        """Of names, not of tags."""
        grammar = GRAMMARS.get(document.language.name)
        tags = {start for tag in self.tags(document) for start in tag.starts}
        found = replacements(document, self.changes, grammar.word) if grammar else []
        return [each for each in found if not tags.issuperset(each.starts)]

    def _renamed(self, document: Document, replacement: Replacement) -> list[Binding]:
        names = self.names(document, replacement.old, replacement.new)
        return list(renamed(names, replacement, document, self.cursor if document is self.document else -1))
