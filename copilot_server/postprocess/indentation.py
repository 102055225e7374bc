"""Makes the white space at the start of the model's lines suit the file."""

import re
from dataclasses import dataclass

from copilot_server.analysis.languages.lexer import indent_of, margin
from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.candidate import CandidateText
from copilot_server.postprocess.cursor_context import CursorContext
from copilot_server.postprocess.hole import FimHole

_RULE_OR_RECIPE = re.compile(r"\t|[^#=:]+::?(?![=:])")


@dataclass
class Indenter:
    """Remembers how one output is indented."""

    surplus: str = ""  # what was taken off the first line, which later lines may have too
    width: int = 0  # spaces to a level in output that should have had tabs

    def reindent(self, above: CandidateText, line: str) -> str:
        """Returns the line in the file's indentation: in Go, four spaces become a tab."""
        cursor, state = above.cursor, above.state
        lead = fixed = margin(line)
        if not lead or not line.strip() or (state.inside and not state.inside.literal.comment):
            return line
        if cursor.unit == "\t" and lead.startswith("  ") and not _aligns(above):
            self.width = self.width or _guess_width(above, lead)
            fixed = lead.replace(" " * self.width, "\t")
        elif cursor.unit.startswith(" ") and "\t" in lead and not cursor.uses("\n\t"):
            fixed = lead.replace("\t", cursor.unit)
        # The second line shows whether the model shifted the whole block or only its first line.
        shifted = cursor.head + self.surplus + (cursor.unit or "    ") * cursor.opens_block(state)
        if len(above.filled) == 1 and fixed != shifted:
            self.surplus = ""
        return fixed.removeprefix(self.surplus) + line[len(lead) :]


def _aligns(above: CandidateText) -> bool:
    """Returns whether the line is lined up with spaces, as comments and continued lines may be in a file of tabs."""
    cursor = above.cursor
    if cursor.language.tabs and cursor.language.offside:  # a Makefile, in which only a recipe has a tab
        line = above.stripped.line if above.filled else cursor.head.strip() or cursor.previous
        return line.endswith("\\") or not _RULE_OR_RECIPE.match(line)
    return cursor.uses("\n  ") and not cursor.language.offside


def _guess_width(above: CandidateText, lead: str) -> int:
    line = above.stripped.line if above.filled or above.hole.is_begun else above.cursor.previous
    level = max(1, margin(line).count("\t") + above.cursor.opens_block(above.state)) - lead.count("\t")
    width = lead.count(" ")
    if level > 0 and width / level in (2, 3, 4, 8):
        return width // level
    return 4 if width % 4 == 0 else 2


def stray_space(hole: FimHole, line: str) -> int:
    """Returns how much of the first line's leading white space the file does not want, as in ` 1` for `x = ▮`."""
    cursor, at_cursor, lead, head = hole.cursor, hole.typed, margin(line), hole.cursor.head
    if not lead or at_cursor.inside or at_cursor.faults > cursor.start.faults or not line.strip():
        return 0
    if not head.strip():
        return _stray_indent(cursor, lead, line)
    if head.endswith("  ") or not cursor.lexer.advance(cursor.start, line).has_code:
        return 0  # columns that are being lined up, or the gap before a comment
    if head.endswith(" "):
        in_columns = any(re.search(r"\S  +[^\s#/]", text) for text in (head, *cursor.above[-2:], *cursor.below[:2]))
        return 0 if in_columns else len(lead)
    if (
        lead == " "
        and head.endswith(("(", "[", ".", "->", "::"))
        and not cursor.language.prose
        and at_cursor.code.endswith(head[-1])
    ):
        language = cursor.language
        is_member = re.search(r"(?:[^\W\d]\w*|[)\]?])\.$", head[-80:]) and not (language.tags or language.config)
        if head[-1] == "." and not is_member:
            return 0  # a full stop, a number or a relative import
        spaced = head[-1] == ">" and head[-3:-2] in ("", " ")  # an arrow with room on its left wants it on its right
        return int(
            not spaced
            and not cursor.uses(head[-1] + " ")
            and not cursor.rest.startswith(" ")
            and not cursor.language.lone_parens
        )
    return 0


def _stray_indent(cursor: CursorContext, lead: str, line: str) -> int:
    have, total = indent_of(cursor.head), indent_of(cursor.head + lead)
    nearby = {indent_of(text) for text in (*cursor.above[-30:], *cursor.following[:10]) if text.strip()}
    code = cursor.start.code
    if lead == " " and total not in nearby and (have == indent_of(cursor.previous) or not code.endswith(",")):
        return 1
    if not cursor.head and lead[0] == " " and total not in nearby and indent_of(lead[1:]) in nearby:
        return int(not code.endswith((",", "(", "[")) and not line_patterns.ends_in_operator(code))
    if lead.startswith(" \t") and not cursor.head:
        return 1
    if not cursor.head:
        return _unexpected_indent(cursor, lead, line)
    if cursor.language.prose:
        return 0
    if cursor.opens_block(cursor.start):
        return len(lead) if have > cursor.start.indent and total != cursor.next_indent else 0
    carries_on = line_patterns.ends_in_operator(code) or line_patterns.CONTINUES.match(line) or code.endswith(",")
    if total in (indent_of(cursor.previous), cursor.next_indent) or have < cursor.start.indent:
        return 0
    return len(lead) if not carries_on or lead == cursor.head else 0


def _unexpected_indent(cursor: CursorContext, lead: str, line: str) -> int:
    """Returns how far a line is wrongly deeper than the statement above: `  c = 3` under Python's `b = 2`."""
    above = cursor.start
    goes_on = above.stack or above.code.endswith((":", ",")) or line_patterns.ends_in_operator(above.code)
    if not (cursor.language.needs_body and above.code) or goes_on or cursor.is_comment(line):
        return 0
    if cursor.next_indent > above.indent or cursor.rest.strip():
        return 0  # the header of those lines is missing
    return next(count for count in range(len(lead) + 1) if indent_of(lead[count:]) <= above.indent)
