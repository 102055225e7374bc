"""Cuts holes in real code and checks that the right answer survives fitting.

    python -m benchmarks.holes DIRECTORY... [--seed N] [--holes N] [--failures N] [--kinds KIND...]

"whole" gives the hole's true text as the model's output. "run-on" adds the start of the suffix, from the rest of the
line to eight lines more. Either passes only if accepting the suggestion gives back the file, byte for byte. "fit" hands
over all the text at once; "live" asks `extent`, then feeds token-sized pieces until `is_whole`, as the server does.
"""

import argparse
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchmarks.corpus import find_sources, read_source
from copilot_server.analysis.languages.lexer import indent_of
from copilot_server.postprocess import Postprocessor

Span = tuple[int, int]
COLUMNS = ("whole fit", "whole live", "run-on fit", "run-on live")
_PIECE = re.compile(r" ?\w{1,6}|[^\w\s]{1,2}\n?|\s+")
_TOKEN = re.compile(r"\w+|\S")
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_MAX_BLOCK = 30  # lines; about what a few hundred tokens hold


@dataclass(frozen=True)
class Sample:
    language: str
    kind: str
    prefix: str
    truth: str
    suffix: str
    run_on: str


def line(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    return start, end


def with_break(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    """A line with its indentation and its line break, as infilling data sets cut it."""
    return text.rfind("\n", 0, start) + 1, text.find("\n", end) + 1 or len(text)


def rest_of_line(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    starts = [match.start() for match in _TOKEN.finditer(text, start, end)][1:]
    return (rng.choice(starts), end) if starts else None


def mid_line(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    starts = [match.start() for match in _TOKEN.finditer(text, start, end)]
    if len(starts) < 2:
        return None
    first, last = sorted(rng.sample(starts, 2))
    return first, last


def mid_word(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    words = list(re.compile(r"\w{2,}").finditer(text, start, end))
    if not words:
        return None
    word = rng.choice(words)
    return rng.randrange(word.start() + 1, word.end()), end


def in_brackets(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    """What stands between a bracket on this line and its partner, which may be lines away."""
    openers = [at for at in range(start, end) if text[at] in "([{"]
    if not openers:
        return None
    first, depth = rng.choice(openers), 0
    for at in range(first, min(len(text), first + 1500)):
        depth += (text[at] in "([{") - (text[at] in ")]}")
        if not depth:
            return (first + 1, at) if text[first + 1 : at].strip() else None
    return None


def block(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    """The whole body under this line."""
    level, first, last = indent_of(text[text.rfind("\n", 0, start) + 1 : end]), None, None
    for count, match in enumerate(re.compile(r"\n([ \t]*)(\S(?:[^\n]*\S)?)").finditer(text, end)):
        if indent_of(match[1]) <= level:
            break
        if count == _MAX_BLOCK:
            return None
        first, last = first or match.start(2), match.end(2)
    return (first, last) if first and last else None


def any_lines(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    """Two to five lines, with no regard to where blocks end."""
    return start, [match.end() for match in islice(_LINE.finditer(text, start), rng.randint(2, 5))][-1]


def any_span(text: str, start: int, end: int, rng: random.Random) -> Span | None:
    """Part of a line, with no regard to where words end."""
    first = rng.randrange(start, end)
    return first, rng.randint(first + 1, end)


CUTTERS: dict[str, Callable[[str, int, int, random.Random], Span | None]] = {
    cutter.__name__.replace("_", "-"): cutter
    for cutter in (line, with_break, rest_of_line, mid_line, mid_word, in_brackets, block, any_lines, any_span)
}
KINDS = [kind for kind in CUTTERS if not kind.startswith("any-")]


def cut(text: str, language: str, kind: str, rng: random.Random) -> Sample | None:
    lines = [match.span() for match in _LINE.finditer(text)]
    for start, end in rng.sample(lines, min(len(lines), 20)):
        if span := CUTTERS[kind](text, start, end, rng):
            suffix = text[span[1] :]
            ends = [match.end() for match in islice(_LINE.finditer(suffix), 8)]
            run_on = suffix[: rng.choice(ends or [0])]
            if rng.random() < 0.3:  # it need not end where a line does
                run_on = run_on[: rng.choice([match.end() for match in _TOKEN.finditer(run_on)] or [0])]
            return Sample(language, kind, text[: span[0]], text[span[0] : span[1]], suffix, run_on)
    return None


def samples(sources: dict[str, list[Path]], kinds: list[str], seed: int, each: int) -> Iterator[Sample]:
    for language, paths in sources.items():
        for kind in kinds:
            rng = random.Random(f"{seed} {language} {kind}")
            made = 0
            for _ in range(each * 20):
                text = read_source(rng.choice(paths))
                if text and (sample := cut(text, language, kind, rng)):
                    yield sample
                    made += 1
                    if made == each:
                        break


def pieces(raw: str) -> Iterator[str]:
    """The text so far after each token, for tokens of about the usual size."""
    return (raw[: piece.end()] for piece in _PIECE.finditer(raw))


def fit_at_once(sample: Sample, raw: str) -> str:
    return Postprocessor(sample.prefix, sample.suffix, language=sample.language).fit(raw, "stop").text


def fit_live(sample: Sample, raw: str) -> str:
    postprocessor = Postprocessor(sample.prefix, sample.suffix, language=sample.language)
    if postprocessor.hole.extent == "nothing":
        return ""
    written = next((so_far for so_far in pieces(raw) if postprocessor.is_whole(so_far)), raw)
    return postprocessor.fit(written, "stop").text


def results(sample: Sample) -> dict[str, str]:
    raws = [raw.replace("\r\n", "\n") for raw in (sample.truth, sample.truth + sample.run_on)]
    return dict(zip(COLUMNS, (fit(sample, raw) for raw in raws for fit in (fit_at_once, fit_live)), strict=True))


def show_failure(sample: Sample, column: str, got: str) -> None:
    print(f"--- {sample.language} {sample.kind}, {column}")
    print(f"{sample.prefix[-100:]!r} ▮ {sample.suffix[:80]!r}\n  true {sample.truth[:300]!r}\n  got  {got[:300]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--holes", type=int, default=50, help="for each language and kind")
    parser.add_argument("--kinds", nargs="+", choices=CUTTERS, default=KINDS)
    parser.add_argument("--failures", type=int, default=0, help="print this many")
    arguments = parser.parse_args()
    sources = find_sources(arguments.directories)
    tally: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples(sources, arguments.kinds, arguments.seed, arguments.holes):
        got = results(sample)
        passed = [column for column in COLUMNS if got[column] == sample.truth]
        for group in (sample.language, sample.kind, "all"):
            tally[group].update(["holes", *passed])
        if len(passed) < len(COLUMNS) and arguments.failures > 0:
            arguments.failures -= 1
            column = next(column for column in COLUMNS if column not in passed)
            show_failure(sample, column, got[column])
    print(f"{'':14}{'holes':>6}", *(f"{column:>12}" for column in COLUMNS))
    for group in (*sources, *arguments.kinds, "all"):
        if count := tally[group]["holes"]:
            print(f"{group:14}{count:6}", *(f"{tally[group][column] / count:12.2%}" for column in COLUMNS))


if __name__ == "__main__":
    main()
