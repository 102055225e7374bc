"""Checks that the text below the cursor closes exactly what is open above it."""

import re
from typing import NamedTuple

from copilot_server.analysis.languages.lexer import Lexer, LexerState, Opener, OpenLiteral, find_closer, indent_of
from copilot_server.postprocess import line_patterns

_NO_LINE = 10**6
# A key, an argument or an arrow; or the tag of a template, as in "page = html`" and "test.each`".
_LEADS_TO_A_VALUE = re.compile(r"(?:[:,?>] |(?:= |\(|return )[a-z][\w.]*|\n\s*\w+\.\w+)\Z")


class UnmatchedCloser(NamedTuple):
    """Describes a closer below the cursor whose opener must be above."""

    closer: str
    floor: int  # the least indentation from the cursor down to it
    before: int  # the same, without its own line
    leads: bool  # it starts its line


class SuffixBrackets(NamedTuple):
    """Lists the closers that the text below the cursor has no openers for."""

    needs: tuple[UnmatchedCloser, ...]
    floor: int  # the least indentation of all


class Imbalance(NamedTuple):
    """Says what is wrong where a suggestion meets the rest of the file."""

    unclosed: tuple[Opener, ...]  # innermost first
    stray: int  # closers left without an opener
    open_literal: bool
    faults: int

    @property
    def cost(self) -> int:
        return len(self.unclosed) + self.stray + self.open_literal + self.faults


def read_below(lexer: Lexer, lines: list[str], inside: OpenLiteral | None) -> SuffixBrackets:
    state, floor = LexerState(inside=inside), _NO_LINE
    needs: list[UnmatchedCloser] = []
    for line in lines:
        before, start = floor, state
        state = lexer.advance(state, line)
        if state.has_code and not start.inside and not start.stack and not line_patterns.OUTDENTED.match(state.code):
            floor = min(floor, indent_of(line))
        for closer in state.unmatched:
            needs.append(UnmatchedCloser(closer.text, floor, before, not line[: closer.column].strip()))
        if floor == 0 and state.has_code and not state.unmatched and not line[0].isspace() and len(needs) > 0:
            break  # the next top-level item: its mistakes are not ours
    return SuffixBrackets(tuple(needs), floor)


def align(stack: tuple[Opener, ...], below: SuffixBrackets) -> tuple[tuple[Opener, ...], int]:
    """Pairs openers with closers, innermost first, and returns the openers and the number of closers left over.

    Counting alone goes wrong in a window or in a file that is broken elsewhere, so indentation has a say.
    """
    needs = below.needs
    same = [opener.closer for opener in reversed(stack)] == [need.closer for need in needs]
    if same and (not stack or _outermost_agree(stack, needs)):
        return (), 0
    unclosed: list[Opener] = []
    stray = at = 0
    for opener in reversed(stack):
        skip = _skip_to_match(opener, needs[at : at + 4])
        if skip is not None:
            stray += skip
            at += skip + 1
        elif at < len(needs) or not opener.indent < below.floor < _NO_LINE:  # else it closes beyond the window
            unclosed.append(opener)
    return tuple(unclosed), stray + len(needs) - at


def _outermost_agree(stack: tuple[Opener, ...], needs: tuple[UnmatchedCloser, ...]) -> bool:
    """Returns whether the last closer is the outermost opener's, and not that of a namespace from above the window."""
    level = needs[-1].floor
    closing_lines = sum(need.leads and need.floor == level for need in needs)
    return stack[0].indent == level and closing_lines <= sum(opener.indent == level for opener in stack)


def _skip_to_match(opener: Opener, needs: tuple[UnmatchedCloser, ...]) -> int | None:
    """Returns how many of the next closers belong to something deeper than `opener`, or None if none is its own."""
    found = None
    for skip, need in enumerate(needs):
        if need.floor < opener.indent:
            break
        if need.closer == opener.closer:
            if need.leads and need.floor == opener.indent:
                return skip
            if found is None:
                found = skip
            if not need.leads and opener.closer != "}":
                break
        if need.floor == opener.indent:
            break
    return found


def closes_literal(inside: OpenLiteral, text: str) -> bool:
    """Returns whether the first closer in `text` ends `inside`, and not some literal that starts in `text` itself."""
    span = find_closer(inside, text)
    if not span:
        return False
    before, after = text[: span[0]], text[span[1] :].partition("\n")[0]
    if inside.opener != inside.closer:
        return inside.literal.heredoc or inside.opener not in before
    if after[:1].isalnum() or after[:1] in ("$", "<", "\\"):
        return False
    if not after and _LEADS_TO_A_VALUE.search(before[-200:]):
        return False
    return not re.search(r"(?:[=(\[]\s*[rbfu]{0,2}|\breturn |[\w)\]]:\n\s*|\s[rbfu])$", before[-200:])
