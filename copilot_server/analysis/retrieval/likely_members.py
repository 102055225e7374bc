"""This module says which of a library's members are likeliest after the cursor's dot, by how the project uses them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from copilot_server.analysis.retrieval.cursor import Query
from copilot_server.analysis.retrieval.library_outline import Offer
from copilot_server.analysis.text import parts, terms

_SHORTLIST, _MIN_SHARE_OF_BEST = 4, 0.25
_MIN_ODDS, _MIN_CHANCE = 5, 0.1  # a name needs evidence of its own, or else few rivals
_ROOM_CHARS, _WHOLE_SIGNATURES, _NAMES_IN_A_LINE = 640, 2, 10
_LEAD = re.compile(r"(?:\w+\W{0,3}|\W)$")


def uses_of(place: Query, text: str) -> list[re.Match[str]]:
    """Returns the places where a member follows the same word as stands before the cursor's dot."""
    word = re.escape(place.receiver or ")")
    start = rf"(?<![\w$]{word})" * bool(place.receiver)  # after the word, which is quicker to search for
    return list(re.finditer(rf"{word}{start}(?:\.|::)([^\W\d]\w*)", text))


def log_odds(place: Query, names: Iterable[str], similar: Sequence[str]) -> dict[str, float]:
    """Returns each name's score, the best first. `similar` is code from other files that is like the cursor's.

    What has been typed of a name does not count, so that the order stays.
    """
    line = place.above[-1].removesuffix(place.typed)
    text, lead = place.text.replace(f"{place.above[-1]} ", f"{line} ", 1), line.rpartition(place.receiver or ")")[0]
    uses, last = uses_of(place, text), _LEAD.search(lead.strip())
    here = Counter(use[1] for use in uses)
    alike = Counter(use[1] for use in uses if last and text[: use.start()][-40:].rstrip().endswith(last[0]))
    elsewhere = Counter(name for chunk in similar for name in {use[1] for use in uses_of(place, chunk)})
    echo, theme = (_parts_in(each, place) for each in ([lead], [*place.above[-7:-1], *place.below[1:3]]))

    def score(name: str) -> float:
        own = parts(name)
        often = 0.3 * math.log1p(here[name]) + 2.2 * math.log1p(alike[name]) + 0.9 * math.log1p(elsewhere[name])
        named = (3.6 * len(own & echo) + 1.4 * len(own & theme)) / (len(own) or 1) - 2.5 * name.isupper()
        return 2.2 * bool(often) + often + named

    return dict(sorted(((name, score(name)) for name in names), key=lambda each: -each[1]))


def _parts_in(lines: list[str], place: Query) -> set[str]:
    return {part for word in terms("\n".join(lines)) - {place.receiver} for part in parts(word)}


def shortlist(scores: dict[str, float], typed: str) -> tuple[str, ...]:
    """Returns the few names that stand out. They stay while one of them is being typed, and so does the prompt."""
    for start in ("", typed):
        odds = {name: math.exp(score) for name, score in scores.items() if name.startswith(start)}
        least = min(_MIN_ODDS, _MIN_CHANCE * sum(odds.values()))
        least = max(least, _MIN_SHARE_OF_BEST * max(odds.values(), default=0))
        best = [name for name, each in odds.items() if each >= least][:_SHORTLIST]
        if any(name.startswith(typed) for name in best):
            return tuple(best)
    return ()


def listing(offer: Offer, scores: dict[str, float], typed: str) -> str:
    """Returns the likeliest members' signatures, and then as many of the others' names as fit."""
    known = sorted(offer.signatures, key=lambda name: not offer.signatures[name])
    names, indent = sorted(known, key=lambda n: (not n.startswith(typed), -scores[n])), "    " * bool(offer.header)
    lines = [offer.header, *(indent + offer.signatures[name] for name in names[:_WHOLE_SIGNATURES])]
    lines += (indent + ", ".join(names[at : at + _NAMES_IN_A_LINE]) for at in range(0, len(names), _NAMES_IN_A_LINE))
    text = "".join(f"{line}\n" for line in lines if line.strip())
    return text if len(text) <= _ROOM_CHARS else text[: text.rfind(", ", 0, _ROOM_CHARS)] + "\n"
