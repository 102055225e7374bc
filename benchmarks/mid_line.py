"""Cuts real lines of code in the middle, and checks that their true text is fitted in front of what is left.

    python -m benchmarks.mid_line DIRECTORY... [--languages L...] [--lines N] [--seed N] [--failures]

"closers" leaves only the closers that an editor types, "span" leaves the end of the line, and in both the model writes
the true rest of the line, and at times the next lines. In "gap" it writes only what the span lacks. In "cut short" the
span's text is ended at a random token, by the token limit or by doubt. Each line is tried with and without a trailing
comment. A result is whole if it gives back the file, byte for byte. One that was cut short may also be a start of the
missing text. Any other text is wrong.
"""

import argparse
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from benchmarks.corpus import find_sources, read_source
from benchmarks.holes import any_span, mid_line, pieces
from benchmarks.keystrokes.script import editors_closers
from benchmarks.report import print_table
from copilot_server.analysis.languages.lexer import LexerState, lexer_for
from copilot_server.analysis.languages.table import row_for
from copilot_server.postprocess import Postprocessor, auto_closers, writes_over
from copilot_server.postprocess.selector import Finish

_OUTCOMES = ("whole", "start", "empty", "wrong")
_LINES_A_FILE = 4


@dataclass(frozen=True)
class Trial:
    kind: str
    language: str
    prefix: str
    suffix: str
    raw: str
    document: str
    finish: Finish = "stop"
    sure: int | None = None  # the offset from which the model is doubted

    def outcome(self) -> tuple[str, str]:
        """How the suggestion comes out when it is fed in tokens, as the server does; and its text."""
        hole = Postprocessor(self.prefix, self.suffix, language=self.language, can_replace=True)
        raw, sure = next((so_far for so_far in pieces(self.raw) if hole.is_whole(so_far)), self.raw), self.sure
        fit = hole.fit(raw, self.finish, None if sure is None else lambda offset: offset * (offset <= sure))
        if self.prefix + fit.text + self.suffix[fit.replaces :] == self.document:
            return "whole", fit.text
        missing = self.document[len(self.prefix) : len(self.document) - len(self.suffix) + fit.replaces]
        written = fit.text.rstrip(",;:") if fit.replaces else fit.text  # the user's own mark is put back
        if written and self.kind.startswith("cut short") and missing.startswith(written):
            return "start", fit.text
        return "wrong" if fit.text else "empty", fit.text


def _lines_of_code(text: str, language: str) -> Iterator[tuple[int, int]]:
    """The spans of the lines that a comment could follow, and that have none."""
    lexer, state = lexer_for(row_for(language)), LexerState()
    for line in re.finditer(r"(?m)^[ \t]*(.*)$", text):
        before, state = state, lexer.advance(state, line[0])
        is_code = state.has_code and state.comment is None and not (before.inside or state.inside)
        if is_code and 8 < len(line[1]) < 200 and not line[1].endswith(("\\", " ", "\t")):
            yield line.span(1)


def _cuts(text: str, start: int, end: int, rng: random.Random) -> Iterator[tuple[str, int, str, str]]:
    """Each kind of cut in a line: where the cursor is, what is left after it, and what the model writes."""
    is_closed = {at: editors_closers(text[start:at]) for at in range(start + 1, end)}
    inside = [at for at, closers in is_closed.items() if closers and writes_over(text[at:end], closers)]
    if inside and not editors_closers(text[start:end]):
        at = rng.choice(rng.choice([inside, [at for at in inside if text[at - 1] in "([{\"'"] or inside]))
        yield "closers", at, is_closed[at], text[at:end]
    first, last = rng.choice([mid_line, mid_line, any_span])(text, start, end, rng) or (end, end)
    if last < end and text[first:last].strip():
        yield "span", first, text[last:end], text[first:end]
        if auto_closers(text[last:end], row_for(None)) != text[last:end]:  # which the model is not shown
            yield "gap", first, text[last:end], text[first:last]


def _trials(text: str, language: str, start: int, end: int, rng: random.Random) -> Iterator[Trial]:
    next_lines = "\n".join(text[end:].split("\n", 4)[:4])
    for kind, at, left, raw in _cuts(text, start, end, rng):
        for comment in ("", "  " + row_for(language).comment.format("note")):
            more = "" if kind == "gap" else rng.choice(["", comment, "\n", next_lines, comment + next_lines])
            name, below = kind + " with a comment" * bool(comment), comment + text[end:]
            trial = Trial(name, language, text[:at], left + below, raw + more, text[:end] + below)
            yield trial
            if kind == "span":
                yield _cut_short(trial, raw, rng)


def _cut_short(trial: Trial, line: str, rng: random.Random) -> Trial:
    start, trial = rng.choice(list(pieces(line))), replace(trial, kind=trial.kind.replace("span", "cut short"))
    ended = [replace(trial, raw=start, finish=finish) for finish in ("length", "unsure")]
    return rng.choice([*ended, replace(trial, sure=len(start))])


def lines(paths: list[Path], language: str, rng: random.Random) -> Iterator[list[Trial]]:
    """The trials of one random line after another."""
    for path in rng.choices(paths, k=10_000):
        if (text := read_source(path)) and "\r" not in text:
            spans = list(_lines_of_code(text, language))
            chosen = rng.sample(spans, min(len(spans), _LINES_A_FILE))
            yield from filter(None, (list(_trials(text, language, *span, rng)) for span in chosen))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--languages", nargs="+", default=["python", "typescript", "go", "rust"])
    parser.add_argument("--lines", type=int, default=500, help="for each language")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--failures", action="store_true", help="print them")
    options = parser.parse_args()
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for language, paths in find_sources(options.directories, options.languages).items():
        for trials in islice(lines(paths, language, random.Random(options.seed)), options.lines):
            for trial in trials:
                outcome, text = trial.outcome()
                for group in (trial.kind, language, "all"):
                    tallies[group][outcome] += 1
                if options.failures and outcome != "whole":
                    place = trial.prefix.rpartition("\n")[2].lstrip() + "▮" + trial.suffix.partition("\n")[0]
                    print(outcome, language, trial.kind, repr(place), repr(trial.raw[:100]), trial.finish, repr(text))
    print_table({group: {name: tally[name] for name in _OUTCOMES} for group, tally in sorted(tallies.items())})


if __name__ == "__main__":
    main()
