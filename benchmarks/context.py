"""python -m benchmarks.context --model M PACKAGE...: how often the needed definition is in the context.

The model lends only its tokenizer. The cursor's own file is hidden from every method.
"""

import argparse
import posixpath
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.context_holes import Postprocessor, choose_holes
from benchmarks.report import gguf_of, print_table
from copilot_server.analysis.retrieval.index import chunks_of
from copilot_server.analysis.text import IDENTIFIER, terms
from copilot_server.prompt.snippets import fitting_snippets
from copilot_server.request import Snippet
from copilot_server.vocabulary import Vocabulary, load_vocabulary

OPEN_FILES = 8


def plain_bm25(hole: Postprocessor) -> Sequence[Snippet]:
    return [Snippet(source.path, text) for _, source, text in hole.project.index.similar(hole.nearby(), 20, hole.path)]


def open_files_only(hole: Postprocessor) -> Sequence[Snippet]:
    """The chunks most like the cursor's lines, by Jaccard, of random files from the nearest folders."""
    paths = sorted(hole.project.index.sources.keys() - {hole.path})
    random.Random(hole.path).shuffle(paths)
    paths.sort(key=lambda path: -len(posixpath.commonpath([path, hole.path])))
    texts = {path: hole.project.folder.read(path) or "" for path in paths[:OPEN_FILES]}
    chunks = [Snippet(path, chunk) for path, text in texts.items() for chunk in chunks_of(text)]
    wanted = hole.nearby()
    return sorted(chunks, key=lambda c: -len(wanted & terms(c.text)) / (len(wanted | terms(c.text)) or 1))[:20]


# Name: how to get snippets, and the tokens that they are cut to.
METHODS: dict[str, tuple[Callable[[Postprocessor], Sequence[Snippet]], int]] = {
    "context": (Postprocessor.gathered, 512),
    "plain BM25": (plain_bm25, 512),
    "open files only": (open_files_only, 512),
    "context, 256 tokens": (Postprocessor.gathered, 256),
    "context, from the line's start": (lambda hole: hole.gathered(hole.indent), 512),
}


def has_definition(hole: Postprocessor, snippets: Sequence[Snippet]) -> bool:
    """Its signature up to the name, or its line of the source, under its file's path. A mere use does not count."""
    definition = hole.use.definition
    head = definition.signature[: definition.signature.find(hole.name) + len(hole.name) + 1]
    lines = (hole.project.folder.read(hole.use.path) or "").split("\n")[definition.row :][:5]
    source_line = next((line.strip() for line in lines if hole.name in IDENTIFIER.findall(line)), head)
    shown = (line.strip() for snippet in snippets if snippet.path == hole.use.path for line in snippet.text.split("\n"))
    return any(line == source_line or (line.startswith(head) and hole.name in terms(line)) for line in shown)


def judge(hole: Postprocessor, vocabulary: Vocabulary) -> dict[str, bool]:
    return {
        name: has_definition(hole, fitting_snippets(vocabulary, method(hole), budget))
        for name, (method, budget) in METHODS.items()
    }


def row(verdicts: list[dict[str, bool]]) -> dict[str, float]:
    return {"holes": len(verdicts)} | {f"{name}, %": 100 * fmean(each[name] for each in verdicts) for name in METHODS}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.context", description=__doc__)
    parser.add_argument("packages", type=Path, nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--holes", type=int, default=100, help="in each package")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    vocabulary = load_vocabulary(gguf_of(options.model))
    rows, judged = {}, []
    for package in options.packages:
        verdicts = [(hole, judge(hole, vocabulary)) for hole in choose_holes(package, options.holes, options.seed)]
        rows["/".join(package.parts[-2:])] = row([verdict for _, verdict in verdicts])
        judged += [(hole.name in terms(hole.prefix + hole.suffix), verdict) for hole, verdict in verdicts]
    rows["all"] = row([verdict for _, verdict in judged])
    if unseen := [verdict for seen, verdict in judged if not seen]:
        rows["name nowhere else in the file"] = row(unseen)
    print_table(rows)


if __name__ == "__main__":
    main()
