"""Holes at which a file uses a name that one other file defines."""

import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest

from copilot_server.analysis.languages.lexer import LexerState, lexer_for
from copilot_server.analysis.languages.table import family_of, row_for
from copilot_server.analysis.retrieval.index import Index
from copilot_server.analysis.symbols.outline import Definition
from copilot_server.analysis.text import parts
from copilot_server.evaluation.holes import typed_up_to
from copilot_server.evaluation.task import Task

# A call, or a type or constant. A name of one plain word, such as `get`, may as well belong to a library.
_USE = re.compile(r"(?<![\w$#@])(?:[A-Z]\w{3,}\b(?!\s*[=:](?![=:]))|[a-z_]\w{3,}(?=\())")
_IMPORT = re.compile(r"\s*(?:import|from|export \{|(?:pub(?:\(\w+\))? )?use|#\s*include|package)\b|.*\brequire\(")
_LISTED = re.compile(r"[\w\s,:]*$")  # a line of a long import

_KIND = "cross-file"


@dataclass(frozen=True)
class Use:
    start: int
    path: str  # of the file that defines it
    definition: Definition


def foreign_uses(index: Index, path: str, text: str) -> Iterator[Use]:
    """Yields the uses of other files' names, in order.

    They are judged by the name alone, so as not to lean on how context is chosen.
    """
    lexer, state, offset, family = lexer_for(row_for(None, path)), LexerState(), 0, family_of(path)
    for line in text.split("\n"):
        before, state = state, lexer.advance(state, line.removesuffix("\r"))
        if state.has_code and not before.inside and not (_IMPORT.match(line) or _LISTED.match(line)):
            for match in _USE.finditer(line[:200]):
                name = match[0]
                is_distinct = name[0].isupper() or len(parts(name)) > 1
                sources = index.defining(name) if is_distinct and index.definer_count(name) == 1 else []
                if not sources or sources[0].path == path or sources[0].family != family:
                    continue
                if name in state.code and line.count(name) == state.code.count(name):  # not in a string or comment
                    yield Use(offset + match.start(), sources[0].path, sources[0].outline.named(name)[0])
        offset += len(line) + 1


def cut_crossing_holes(index: Index, files: Iterable[tuple[str, str]], seed: int) -> Iterator[Task]:
    """Yields holes from such a name to the end of its line.

    There is one for each name in a file, and one from each file in turn.
    """
    later = []
    for path, text in files:
        chooser = random.Random(f"{seed} {path}".encode(errors="replace"))
        uses = list(foreign_uses(index, path, text))
        chooser.shuffle(uses)
        starts = {use.definition.name: use.start for use in uses}.values()
        tasks = [Task(_KIND, path, text, start, typed_up_to(text, start, _line_end(text, start))) for start in starts]
        yield from tasks[:1]
        later.append(tasks[1:])
    yield from filter(None, chain.from_iterable(zip_longest(*later)))


def _line_end(text: str, start: int) -> int:
    return start + len(text[start:].partition("\n")[0].rstrip())
