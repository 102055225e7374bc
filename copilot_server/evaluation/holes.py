"""Chooses spans to hide, each one a state that an editor is in while its line is being typed."""

import random
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import accumulate

from copilot_server.analysis.languages.lexer import LexerState, indent_of, lexer_for
from copilot_server.analysis.languages.table import row_for
from copilot_server.evaluation.task import Task

KINDS = ("line", "mid-line", "mid-word", "block")

_LINE_LENGTHS = range(6, 161)  # a shorter line is a closer or a keyword, a longer one is data
_BLOCK_LINES = range(2, 9)
_BLOCK_SHARE = 0.25  # of lines, those picked for starting a block; chance alone gives too few
_WORD = re.compile(r"[^\W\d]\w{2,}")
_TOKEN = re.compile(r"\w+|[^\w\s]+")

Span = tuple[int, int]


def cut_holes(files: Iterable[tuple[str, str]], seed: int) -> Iterator[Task]:
    """Holes in (path, text) pairs, a line from each file in turn, so that no file dominates a sample.

    A line's holes come together: they share most of their prompt, which the backend then computes once.
    """
    started: deque[Iterator[list[Task]]] = deque()
    unread = (_File(path, text, seed).lines() for path, text in files)
    while lines := next(unread, None) or (started and started.popleft()):
        if tasks := next(lines, None):
            yield from tasks
            started.append(lines)


def typed_up_to(text: str, start: int, end: int) -> int:
    """Returns the line's end, or the closer of the bracket around the cursor, which an editor has already inserted."""
    depth = 0
    for at in range(start, end):
        depth += (text[at] in "([{") - (text[at] in ")]}")
        if depth < 0:
            return at
    return end


class _File:
    def __init__(self, path: str, text: str, seed: int) -> None:
        self._path, self._text = path, text
        self._lines = text.split("\n")
        self._offsets = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._random = random.Random(f"{seed} {path}".encode(errors="replace"))

    def lines(self) -> Iterator[list[Task]]:
        """Yields each line of code's holes, with the lines in a random order."""
        rows = list(self._rows_of_code())
        self._random.shuffle(rows)
        blocks = {row: block for row in rows if (block := self._block(row))}
        heads, others = list(blocks), [row for row in rows if row not in blocks]
        while heads or others:
            row = (heads if heads and (not others or self._random.random() < _BLOCK_SHARE) else others).pop()
            line = self._code(row)
            spans = line, self._mid_line(*line), self._mid_word(*line), blocks.get(row)
            yield [Task(kind, self._path, self._text, *span) for kind, span in zip(KINDS, spans, strict=True) if span]

    def _rows_of_code(self) -> Iterator[int]:
        """Yields the rows that could be guessed.

        A comment, a lone string or a first line with nothing above it could not.
        """
        lexer, state = lexer_for(row_for(None, self._path)), LexerState()
        for row, line in enumerate(self._lines):
            before, state = state, lexer.advance(state, line.removesuffix("\r"))
            is_code = state.has_code and not before.inside and not state.inside
            if row and is_code and len(line.strip()) in _LINE_LENGTHS and _WORD.search(state.code):
                yield row

    def _code(self, row: int) -> Span:
        """Returns a line without its indentation and its line break."""
        line, start = self._lines[row], self._offsets[row]
        return start + len(line) - len(line.lstrip()), start + len(line.rstrip())

    def _mid_line(self, start: int, end: int) -> Span | None:
        starts = [token.start() for token in _TOKEN.finditer(self._text, start, end)][1:]
        spans = [(at, typed_up_to(self._text, at, end)) for at in starts]
        spans = [span for span in spans if re.search(r"\w", self._text[slice(*span)])]
        return self._random.choice(spans) if spans else None

    def _mid_word(self, start: int, end: int) -> Span | None:
        words = list(_WORD.finditer(self._text, start, end))
        if not words:
            return None
        word = self._random.choice(words)
        at = self._random.randrange(word.start() + 1, word.end())
        return at, typed_up_to(self._text, at, end)

    def _block(self, row: int) -> Span | None:
        """Returns the indented body that starts at this line, if it has a few lines."""
        lines, indent = self._lines, indent_of(self._lines[row])
        if not lines[row - 1].strip() or indent_of(lines[row - 1]) >= indent:
            return None
        last = row
        for below in range(row + 1, len(lines)):
            if not lines[below].strip():
                continue
            if indent_of(lines[below]) < indent or last - row + 1 > _BLOCK_LINES[-1]:
                break
            last = below
        return (self._code(row)[0], self._code(last)[1]) if last - row + 1 in _BLOCK_LINES else None
