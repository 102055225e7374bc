"""python -m benchmarks.outputs.record --model M --out FILE.jsonl.gz DIRECTORY...

Records the model's untrimmed tokens and their probabilities at holes in the directories' files. The corpus quotes
those files, so keep it out of the repository.
"""

import argparse
import asyncio
import math
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.corpus import find_sources
from benchmarks.outputs.corpus import Hole, Place, choose_places, write
from copilot_server.cli.console import TerminalProgress
from copilot_server.request import Chunk, CompletionRequest, Mode, Sampling
from copilot_server.serving.loader import load_service
from copilot_server.serving.service import Service
from copilot_server.settings import Settings

LANGUAGES = ["python", "typescript", "cpp", "go", "rust", "lua", "bash", "vue", "yaml", "markdown"]
_ABOVE_CHARS, _BELOW_CHARS = 1800, 450
_SIDE_BY_SIDE = 4
_HOPELESS = 0.01
_SAMPLING = Sampling(max_tokens=64, logprobs=4)


class _EnoughError(Exception):
    pass


def _is_enough(hole: Hole, starts_line: bool) -> bool:
    """In the middle of a line, keys are many, and no rule reads past a hopeless start or a finished statement."""
    if hole.kind != "key" or starts_line:
        return False
    first, newline, later = "".join(token.text for token in hole.tokens).partition("\n")
    if not newline:
        return math.exp(sum(token.logprob for token in hole.tokens)) < _HOPELESS and len(hole.tokens) > 2
    return len(later.split()) > (12 if first.endswith(("{", "(", "[", ":", ",")) or not first else 1)


async def _record(service: Service, place: Place, hole: Hole, session: str) -> None:
    text = place.text
    first = text.rfind("\n", 0, max(0, place.holes[0].start - _ABOVE_CHARS)) + 1
    prefix, suffix = text[first : hole.start], text[hole.end : text.find("\n", hole.end + _BELOW_CHARS) + 1 or None]
    starts_line = not prefix.rpartition("\n")[2].strip()

    async def take(chunk: Chunk) -> None:
        hole.tokens += chunk.tokens
        if _is_enough(hole, starts_line):
            raise _EnoughError

    request = CompletionRequest(
        prefix, suffix, place.path, place.language, sampling=_SAMPLING, session=session, mode=Mode.RAW
    )
    with suppress(_EnoughError):
        (edit,) = (await service.complete(request, take)).edits
        hole.tokens, hole.finish = list(edit.tokens), edit.finish


async def _record_all(service: Service, places: Iterator[Place], out: Path) -> None:
    async def work(session: str) -> None:
        for place in places:
            for hole in place.holes:
                await _record(service, place, hole, session)
            write(out, place)
            print(place.path, len(place.holes), flush=True)

    await asyncio.gather(*(work(str(number)) for number in range(_SIDE_BY_SIDE)))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True, help="places are added to it")
    parser.add_argument("--places", type=int, default=120)
    parser.add_argument("--languages", nargs="+", default=LANGUAGES)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    places = choose_places(find_sources(options.directories, options.languages), options.places, options.seed)
    settings = Settings(
        model=options.model, threads=options.threads, prefetch=False, sequences=_SIDE_BY_SIDE, speculation="off"
    )
    with closing(load_service(settings, TerminalProgress())) as service:
        asyncio.run(_record_all(service, places, options.out))


if __name__ == "__main__":
    main()
