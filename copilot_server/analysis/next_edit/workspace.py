"""What one prediction knows. Each part is worked out once, when a rule first asks for it."""

from collections.abc import Sequence
from functools import cache

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import Change, count_lines
from copilot_server.analysis.next_edit.findings import Findings
from copilot_server.analysis.next_edit.renames.replacements import Replacement, replacements
from copilot_server.analysis.next_edit.renames.tags import renamed_tags
from copilot_server.analysis.next_edit.renames.uses import is_safe, renamed, rivals
from copilot_server.analysis.next_edit.repeats.rewrites import Example, Rewrite, rewrites
from copilot_server.analysis.next_edit.signatures.changed import SignatureChange, changed_signatures
from copilot_server.analysis.next_edit.undefined import Undefined, undefined_names
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.references import References
from copilot_server.analysis.symbols.scopes import Binding
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import Trees


class Workspace:
    def __init__(
        self,
        trees: Trees,
        document: Document,
        cursor: int,
        changes: Sequence[Change],
        sources: Sources,
        findings: Findings,
        dismissed: Sequence[str] = (),
    ) -> None:
        self.document, self.cursor, self.changes, self.sources = document, cursor, changes, sources
        self.findings = findings
        self.dismissed = dismissed  # the rules of the edits that the user has dismissed in this document
        self.refusals: list[str] = []  # a sentence for each edit that is called for, but that a rule withholds
        changed = map(sources.read, dict.fromkeys(each.path for each in changes if each.path != document.path))
        self.documents = {each.path: each for each in (*changed, document) if each}  # this one and the changed ones
        self.is_typing = bool(changes) and changes[-1].path == document.path and changes[-1].is_typed_at(cursor)
        self.syntax = cache(trees.read)
        self.program = Program(sources, self.syntax, self.documents.values())
        self._programs: dict[tuple[str, ...], Program] = {(): self.program}  # by the words that each takes for one name
        self.names = cache(self._names)
        self.tags = cache(self._tags)
        self.replacements = cache(self._replacements)
        self.renamed = cache(self._renamed)
        self.rewrites = cache(self._rewrites)
        self.signatures = cache(self._signatures)
        self.undefined = cache(self._undefined)

    def close(self) -> None:
        """Frees the trees now.

        The caches refer back to this object, so the trees would otherwise wait for a full collection, which stops every
        thread.
        """
        for program in self._programs.values():
            program.close()
        del self.syntax, self.names, self.tags, self.replacements, self.renamed, self.rewrites, self.signatures
        del self.undefined

    def own_changes(self) -> list[Change]:
        """Returns the changes of this document."""
        return [each for each in self.changes if each.path == self.document.path]

    def added_by(self, example: Example) -> Change | None:
        """Returns the earlier change that brought the example's line into the file."""
        earlier = (each for each in self.changes[: example.index] if each.covers(example.path, example.row))
        return next((each for each in earlier if count_lines(each.after) > count_lines(each.before)), None)

    def is_safe(self, document: Document, replacement: Replacement, binding: Binding) -> bool:
        """Returns whether a rename that was begun in a document gives no name a second meaning, there or beside it."""
        names = self.names(document, replacement.old, replacement.new)
        if not is_safe(names, replacement, binding):
            return False
        return all(
            each.name.start_byte in replacement.continued_by(self.replacements(each.syntax.document)).written
            for each in rivals(names, replacement, binding)
        )

    def _names(self, document: Document, *words: str) -> References:
        if words not in self._programs:
            self._programs[words] = Program(self.sources, self.syntax, self.documents.values(), words)
        return References(self.syntax(document), self._programs[words], words)

    def _undefined(self) -> list[Undefined]:
        return undefined_names(self.document, self.syntax, self.own_changes(), self.findings, self.is_typing)

    def _rewrites(self) -> list[Rewrite]:
        """Returns the rewrites that may be repeated.

        One example is too few in the middle of typing, and where it only changes what was just written.
        """
        found = rewrites(self.changes, self._still_stands)
        return [
            each for each in found if len(each.examples) > 1 or not (self.is_typing or self._is_new(each.examples[0]))
        ]

    def _signatures(self) -> list[SignatureChange]:
        return changed_signatures(self.documents, self.changes, self.syntax)

    def _still_stands(self, example: Example) -> bool:
        document, after = self.documents.get(example.path), example.form.after
        return not document or after.strip() in document.lines(example.row, example.row + count_lines(after))

    def _is_new(self, example: Example) -> bool:
        before = example.change.before.strip()
        earlier = (each for each in self.changes[: example.index] if each.path == example.path)
        return bool(before) and any(each.after.count(before) > each.before.count(before) for each in earlier)

    def _tags(self, document: Document) -> list[Replacement]:
        return renamed_tags(document, self.changes)

    def _replacements(self, document: Document) -> list[Replacement]:
        """Returns the replacements of one name by another in the document, apart from those of tags."""
        grammar = document.language.scopes
        tags = {start for tag in self.tags(document) for start in tag.starts}
        found = replacements(document, self.changes, grammar.word) if grammar else []
        return [each for each in found if each.old and not tags.issuperset(each.starts)]

    def _renamed(self, document: Document, replacement: Replacement) -> list[Binding]:
        names = self.names(document, replacement.old, replacement.new)
        cursor = self.cursor if document is self.document else -1
        return list(renamed(names, replacement, document, cursor, self.sources))
