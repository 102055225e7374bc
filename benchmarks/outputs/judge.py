"""python -m benchmarks.outputs.judge FILE.jsonl.gz... [--unseen | --all] [--confidence C...] [--ablate] [--failures N]

Replays a recorded corpus through the server's trimming. Keys saved are counted as in `make bench`, for a typist who
waits. A suggestion adds a syntax error if the whole file has more after it than before, although in a
half-typed line the parser's count can grow by chance. Right text is the start that the model's output shares with
the file, and what is lost of it is counted with no confidence threshold.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from benchmarks.outputs.corpus import CLOSERS, Hole, Place, editors_closers, read
from benchmarks.report import print_table
from copilot_server.completion.trimming import Trimmer
from copilot_server.evaluation.typist import characters_entered, first_line
from copilot_server.postprocess import count_errors, stop_rules
from copilot_server.request import Chunk, CompletionRequest, Edit
from copilot_server.settings import Settings
from copilot_server.tokens import common_length
from tests.postprocess.cases import CASES, passes


class _Written:
    """A recorded output as far as it has been replayed."""

    def __init__(self) -> None:
        self.index, self.text, self.tokens = 0, "", []


def replay(place: Place, hole: Hole, confidence: float, closers: str = "", can_replace: bool = False) -> Edit:
    prefix, suffix = place.text[: hole.start], closers + place.text[hole.end :]
    request = CompletionRequest(prefix, suffix, place.path, place.language, can_replace=can_replace)
    trimmer, written = Trimmer(request, (), confidence), _Written()
    for token in hole.tokens:
        written.text += token.text
        written.tokens.append(token)
        if finish := trimmer.enough(written):
            return trimmer.fit(Chunk(0, written.text, finish, tuple(written.tokens)))
    return trimmer.fit(Chunk(0, written.text, hole.finish, tuple(written.tokens)))


def type_lines(place: Place, confidence: float, tally: Counter[str]) -> list[tuple[Hole, Edit]]:
    """The suggestions that a typist is shown. While typing follows one, its rest stands, as the cache has it."""
    shown, text, at = [], "", 0
    for hole in (hole for hole in place.holes if hole.kind == "key"):
        rest = first_line(place.text[hole.start :])
        tally["characters"] += bool(rest)
        if hole.start < at:
            continue
        if not text and (edit := replay(place, hole, confidence)).text:
            shown.append((hole, edit))
            text = first_line(edit.text)
            tally["wrong"] += not rest.startswith(text)
        entered = characters_entered(text, rest)
        tally.update(keys=bool(rest), accepted=entered > 1)
        at, text = hole.start + entered, text[1:] if entered == 1 and rest and text.startswith(rest[0]) else ""
    return shown


def _documents(place: Place, confidence: float, tally: Counter[str]) -> Iterator[tuple[str, str, Edit]]:
    """The text on both sides of each shown suggestion; just after an opener, also as an editor closes it."""
    text = place.text
    others = [(hole, replay(place, hole, confidence)) for hole in place.holes if hole.kind != "key"]
    for hole, edit in type_lines(place, confidence, tally) + others:
        yield text[: hole.start], text[hole.end :], edit
    for hole in (hole for hole in place.holes if hole.kind == "key" and text[hole.start - 1] in CLOSERS):
        if closers := editors_closers(text[: hole.start].rpartition("\n")[2]):
            for can_replace in (False, True):
                yield (
                    text[: hole.start],
                    closers + text[hole.end :],
                    replay(place, hole, confidence, closers, can_replace),
                )


def _right_text(place: Place, hole: Hole) -> str:
    """Leaving out a line in which the recording ended."""
    raw, truth = "".join(token.text for token in hole.tokens), place.text[hole.start : hole.end]
    whole_lines = raw if hole.finish == "stop" else raw.rpartition("\n")[0]
    return raw[: common_length(whole_lines, first_line(truth) if hole.kind == "key" else truth)].rstrip()


def judge(place: Place, confidence: float, failures: list[str]) -> Counter[str]:
    tally = Counter(holes=len(place.holes))
    for prefix, suffix, edit in _documents(place, confidence, tally):
        if edit.text:
            after = count_errors(prefix + edit.text + suffix[edit.end :], place.language)
            before = count_errors(prefix + suffix, place.language) if after else 0
            breaks = after > before
            is_wrong = not place.text.startswith(prefix + edit.text)
            tally.update(shown=1, errors=breaks, wrong_errors=breaks and is_wrong, first_errors=breaks and not before)
            failures += [f"error: {place.language} {prefix[-60:]!r} {edit.text!r} {suffix[:40]!r}"] * breaks
    for hole in place.holes:
        if right := _right_text(place, hole):
            edit = replay(place, hole, 0)
            lost = len(right) - common_length(right, edit.text)
            tally.update(right=len(right), lost=lost)
            head = place.text[hole.start - 30 : hole.start]
            failures += [f"lost {lost}: {place.language} {head!r} {edit.untrimmed!r} {edit.text!r}"] * bool(lost)
    return tally


def _figures(tally: Counter[str]) -> dict[str, float]:
    def share(part: str, whole: str) -> float:
        return tally[part] / max(1, tally[whole])

    return {
        "holes": tally["holes"],
        "keys_saved_%": 100 * (1 - share("keys", "characters")),
        "accepted": tally["accepted"],
        "wrong_per_accepted": share("wrong", "accepted"),
        "shown": tally["shown"],
        "syntax_errors_%": 100 * share("errors", "shown"),
        "and_are_not_the_true_text_%": 100 * share("wrong_errors", "shown"),
        "in_a_file_that_parsed_%": 100 * share("first_errors", "shown"),
        "right_text_lost_%": 100 * share("lost", "right"),
    }


def _ablations(places: list[Place]) -> Iterator[tuple[str, dict[str, float]]]:
    """What changes with each stop rule off in turn, and no threshold. One key in eight is tried."""
    holes = [(place, hole) for place in places for hole in place.holes if hole.kind != "key" or hole.start % 8 == 0]

    def outcome() -> tuple[list[Edit], int]:
        return [replay(place, hole, 0) for place, hole in holes], sum(map(passes, CASES))

    edits, passed = outcome()
    for rules in (stop_rules.BEFORE_A_LINE, stop_rules.AFTER_A_LINE):
        for rule in list(rules):
            with patch.dict(rules, {other: why for other, why in rules.items() if other != rule}, clear=True):
                without, still = outcome()
            changed = sum(old.text != new.text for old, new in zip(edits, without, strict=True))
            tokens = sum(len(new.tokens) - len(old.tokens) for old, new in zip(edits, without, strict=True))
            yield rule.__name__, {"holes_changed": changed, "more_tokens": tokens, "cases_failed": passed - still}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--unseen", action="store_true", help="use the third that no rule was tuned on")
    parser.add_argument("--all", action="store_true", help="use both parts, as for sources that are new as a whole")
    parser.add_argument("--confidence", nargs="+", type=float, default=[Settings().confidence])
    parser.add_argument("--ablate", action="store_true")
    parser.add_argument("--failures", type=int, default=0, help="print this many")
    options = parser.parse_args()
    places = [place for place in read(options.files) if options.all or place.is_unseen == options.unseen]
    if options.ablate:
        print_table(dict(_ablations(places)))
        return
    for confidence in options.confidence:
        tallies, failures = defaultdict(Counter), []
        for place in places:
            tallies[place.language] += judge(place, confidence, failures)
        tallies["all"] = sum(tallies.values(), Counter())
        print(*failures[: options.failures], f"\nConfidence {confidence}:", sep="\n")
        print_table({name: _figures(tally) for name, tally in tallies.items()})


if __name__ == "__main__":
    main()
