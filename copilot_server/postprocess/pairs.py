"""Finds the pairs around the cursor that the editor closed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from copilot_server.analysis.languages.lexer import LexerState, lexer_for
from copilot_server.analysis.languages.table import Language

_OPENERS = dict(zip(")]}>”’）】」』》»", "([{<“‘（【「『《«", strict=True))
_QUOTE = re.compile(r"\"\"\"|'''|[\"']|`+")
_OPENS_STRING = re.compile(r"[\"']\w", re.ASCII)
_EMPHASIS = re.compile(r"\*{1,3}|_{1,2}|~~|\$\$?")
_ESCAPE_OR_APOSTROPHE = r"\\.|(?<=\w\w)['’](?=\w)|(?<=\bI)['’](?=\w)"
# A command in a shell's string has quotes of its own, and SQL doubles an apostrophe.
_INSIDE_QUOTES = {'"': r"|\$\((?:[^()]|\([^()]{0,200}\)){0,400}\)", "'": r"|(?<=\w)''(?=\w)"}
# A `>` in an arrow, a comparison or an attribute's value closes nothing.
_NOT_AN_ANGLE = r"[=-]>| [<>]=? |<!--|\"[^\"\n]{0,200}\"|'[^'\n]{0,200}'|\{(?:[^{}]|\{[^{}]{0,200}\}){0,400}\}"
_CLOSERS = re.compile(r"[)\]}\"'`](?: ?[)\]}]){0,40}")
_AUTO_CLOSERS = re.compile(r"([ \t]{0,8}[)\]}\"'`][)\]}\"'`;:, \t]{0,80}+)([^\r\n]{0,1000})")


def auto_closers(suffix: str, language: Language) -> str:
    """Returns the rest of the line up to any comment, if it is only the editor's closers: `"})` of `"})  # note`."""
    match = _AUTO_CLOSERS.match(suffix)
    return match[1].rstrip() if match and not lexer_for(language).advance(LexerState(), match[2]).has_code else ""


def leading_closers(rest: str) -> str:
    """Returns the closers that start the rest of a line, whatever follows them."""
    return match[0] if (match := _CLOSERS.match(rest)) else ""


def writes_over(text: str, closers: str) -> bool:
    """Returns whether the text has all of these closers, in order."""
    characters = iter(text)
    return all(closer in characters for closer in closers if not closer.isspace())


class Pair(NamedTuple):
    """Stands for an opener and a closer that the lexer does not follow: `<▮>`, `"${▮}"`, `**▮**`, `“▮”`."""

    opener: str
    closer: str

    def depths(self, text: str, depth: int = 1) -> Iterator[tuple[int, int]]:
        """Yields where each opener or closer is in `text`, and the depth after it."""
        skipped = _NOT_AN_ANGLE if self.closer == ">" else _ESCAPE_OR_APOSTROPHE
        skipped += _INSIDE_QUOTES.get(self.closer, "")
        inner_underscore = r"|(?<=[^\W_])_+(?=[^\W_])" * self.closer.startswith("_")
        marks = f"({re.escape(self.opener)}|{re.escape(self.closer)})"
        pattern = f"{marks}|{skipped}" if self.closer.startswith("\\") else f"{skipped}{inner_underscore}|{marks}"
        for match in re.finditer(pattern, text):
            if match[1]:
                is_toggle = self.opener == self.closer
                depth = 1 - depth if is_toggle else max(0, depth + (1 if match[1] == self.opener else -1))
                yield match.start(), depth

    def depth_after(self, text: str, depth: int = 1) -> int:
        return next((last for _, last in reversed([*self.depths(text, depth)])), depth)

    def is_closed_by(self, rest: str, text: str) -> bool:
        """Returns whether `rest` closes just as many brackets as `text` leaves open, as `>>` does for `A<B<C`."""
        closes = len(rest) - min((depth for _, depth in self.depths(rest, len(rest))), default=0)
        return self.opener != self.closer and self.depth_after(text, 0) == closes


def pair_at(head: str, rest: str, prose: bool) -> Pair | None:
    """Returns the pair that `head` leaves open and `rest` starts by closing."""
    wanted = rest.lstrip()
    if _OPENS_STRING.match(wanted):
        return None
    if mark := _QUOTE.match(wanted) or (_EMPHASIS.match(rest) if prose else None):
        pair = Pair(mark[0], mark[0])
        if wanted != rest and not pair.depth_after(rest, 0):
            return None  # it starts a string of its own
    elif wanted[:2] in ("\\)", "\\]"):
        pair = Pair("\\" + _OPENERS[wanted[1]], wanted[:2])
    elif wanted[:1] in _OPENERS:
        pair = Pair(_OPENERS[wanted[0]], wanted[0])
    else:
        return None
    return pair if pair.depth_after(head, 0) else None
