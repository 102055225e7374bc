"""A rename's uses in another file, where that file's imports show that it means the same name."""

import posixpath
import re
from collections.abc import Iterator

from copilot_server.analysis.document import Document
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.renames import remaining, rename_edits
from copilot_server.analysis.next_edit.replacements import Replacement
from copilot_server.analysis.symbols.imports import Import, imports_of
from copilot_server.analysis.symbols.resolve import resolve
from copilot_server.analysis.symbols.scopes import Binding, Names
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import Syntax


def importer_edits(
    sources: Sources, syntax: Syntax, source: Document, replacement: Replacement, binding: Binding, cursor: int
) -> Iterator[NextEdit]:
    """`binding` is what was renamed in `source`."""
    document, words = syntax.document, (replacement.old, replacement.new)
    grammar = syntax.grammar
    imports = [each for each in imports_of(document.text, document.path) if _leads_to(sources, each, document, source)]
    is_neighbour = grammar.shares_folder and posixpath.dirname(document.path) == posixpath.dirname(source.path)
    if not imports and not is_neighbour:
        return
    names = Names(syntax, words, binding.owner)
    if binding.owner:
        yield from rename_edits(names, replacement, binding, document, cursor)
        return
    modules = {name for each in imports for name in (*each.aliases, *each.names)}
    by_name = any(_brings(each, words) for each in imports)
    has_own = any(each.role == "definitions" and names.binding(each) == binding for each in names.within(None))
    is_c = document.language.name in ("c", "cpp")  # where a name is declared in both files
    is_visible = (by_name or is_neighbour or grammar.includes) and (is_c or not has_own)
    statements = [(at, at + len(each.statement)) for each in imports if (at := document.text.find(each.statement)) >= 0]
    for occurrence in filter(None, map(names.at, remaining(names, replacement, document, cursor))):
        text = replacement.new
        if any(start <= occurrence.start < end for start, end in statements):
            is_meant = occurrence.role != "labels" or not re.match(
                r"[\w.]* import", document.text[occurrence.end :][:99]
            )
        elif occurrence.role == "accesses":
            is_meant = occurrence.receiver in modules
        else:
            is_meant = is_visible and names.binding(occurrence) == binding
            text = f"{replacement.old}: {text}" if occurrence.is_shorthand else text
        if is_meant:
            yield replacement.edit(occurrence.start, text)


def _brings(statement: Import, words: tuple[str, ...]) -> bool:
    """Whether it makes one of the words a name of the importer's."""
    names = "|".join(map(re.escape, words))
    return re.search(rf"(?:\*|\b(?:{names})\b)(?!\s+as\b)", statement.statement) is not None and bool(
        "*" in statement.statement or {*words} & {*statement.names}
    )


def _leads_to(sources: Sources, statement: Import, importer: Document, source: Document) -> bool:
    """Returns whether it is certain to import the source, as a module or as a name from one."""
    modules = (statement.module, *(posixpath.join(statement.module, name) for name in statement.names))
    found = (resolve(sources, module, importer.path) for module in modules)
    return any(is_certain and source.path in paths for paths, is_certain in found)
