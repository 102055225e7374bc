"""The language of a text that comes with neither an id nor a path, by a vote among its lines."""

import re
from collections import Counter

from copilot_server.analysis.languages.table import LANGUAGES

_ABOVE_CHARS, _BELOW_CHARS = 2_000, 1_000  # characters
_MAX_LINE_CHARS = 160

_TELLING = {row.name: row for row in LANGUAGES if row.telltale}
_LINE = re.compile("|".join(f"(?P<{name}>{row.telltale})" for name, row in _TELLING.items()))


def guess_language(prefix: str, suffix: str) -> str | None:
    """Returns the language that the lines suggest, or None where no line tells or two languages tie."""
    lines = (prefix[-_ABOVE_CHARS:] + suffix[:_BELOW_CHARS]).split("\n")
    found = (_LINE.match(line.strip()) for line in lines if len(line) <= _MAX_LINE_CHARS)
    votes = Counter(match.lastgroup for match in found if match and match.lastgroup)
    ranked = sorted(
        ((count * (1 if _TELLING[name].embedded else 8), name) for name, count in votes.items()), reverse=True
    )
    if not ranked or (len(ranked) > 1 and ranked[0][0] == ranked[1][0]):
        return None
    return ranked[0][1]
