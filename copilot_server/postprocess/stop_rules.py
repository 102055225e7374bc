"""Holds the rules that end a suggestion while it is being written. They are pure, and ▮ is the cursor."""

import re
from collections.abc import Callable
from itertools import takewhile

from copilot_server.analysis.languages.lexer import indent_of
from copilot_server.postprocess import line_patterns, repetition, seams
from copilot_server.postprocess.candidate import CandidateText
from copilot_server.postprocess.rest_of_line import at_rest

_MAX_LINES = 400
_MAX_BLANK_LINES = 4
_PROMPT_LABELS = ("Path: ", "Compare this snippet from ")
_CHATTER = re.compile(
    r"</code>$|Explanation:"
    r"|(?:Th(?:is|e|ese)|Here|In|Note|It|You|I)\b[^\s=(]{0,2}(?: [^\s={};]+){3,}[.:]$"
)
_GIT_LOG = re.compile(r"diff --git |--- a/|index \w+\.\.\w|@@ -\d|commit [0-9a-f]{40}|Change-Id: I")
# What a line of code, of a comment, of a diff or of a forum has, and a sentence does not.
_CODE = re.compile(
    r"^\s*(?:/[/*]|#(?!\d)|[+<{}$]|@@|-(?:\w|\s\s)|```|\"\"\"|(?:modified|deleted|new file|Q|A): |[\w.]+\([^()]*\)$"
    r"|(?:def|func|fn|function|class) \w+ ?[(:<{]|(?:import|package|use) [\w.:]+;?$|from \S+ import )"
    r"|[{}]$|\);$|\w\(.*\):$|[\w\])>] (?:[:+]?=|=>) |\bself\.|^(?:What|How) .*\?$"
)
_HEADING = re.compile(r"#+ |###")
_LEADS_ON = re.compile(rf"^(?:{_HEADING.pattern}|=+ |\\(?:sub)*section|[=~^-]{{3,}}$)|:$")
_LAST_CLAUSE = re.compile(r"[\s}]*((?i:else)(?!\s*(?i:if))|finally|ensure|default(?= ?[:-])|catch|except|rescue)\b")
_ENTRY = re.compile(r"\s*(?:[-*] [^:]+|[\w.\"-]+ ?[:=] ?.*[^\s{\[|>]|[a-z][\w.=<>~-]+)")
_TYPE = re.compile(r"\b[A-Z]\w*|\w+(?:(?:::|\.)\w+)+")
_CANNOT_FOLLOW = {
    "else": "else|elif|elsif|elseif|when|except|rescue",
    "finally": "finally|else|except|catch",
    "ensure": "ensure|else|rescue",
    "default": "default",
    "catch": "catch",
    "except": "except",
    "rescue": "rescue",
}


# Rules that see the start of a line, and say whether the suggestion ends before it.


def fence(candidate: CandidateText, line: str) -> bool:
    """Returns whether the line is a Markdown fence in code: "```" after `return 1`."""
    cursor, hole, is_first = candidate.cursor, candidate.hole, not candidate.count
    state = hole.typed if is_first else candidate.state
    in_text = cursor.language.prose or state.inside or state.faults > cursor.start.faults
    in_comment = is_first and hole.is_begun and not state.has_code
    in_scalar = cursor.language.block_scalars and indent_of(cursor.head if is_first else line)
    return line.lstrip().startswith("```") and not (in_text or in_comment or in_scalar)


def left_the_block(candidate: CandidateText, line: str) -> bool:
    """Returns whether the line is outside the cursor's block: `def g():` in column 0, after the body of `f`."""
    cursor, indent, state = candidate.cursor, indent_of(line), candidate.state
    has_begun = candidate.filled or (candidate.count and candidate.hole.is_begun)
    if not has_begun or state.inside or cursor.language.prose or indent >= candidate.base:
        return False
    if state.stack and (line_patterns.CLOSES.match(line) or _is_within_bracket(candidate, line)):
        return False  # the brackets will tell
    if not cursor.language.offside and (line.lstrip().startswith("#") or candidate.dangles):
        return False  # a preprocessor line, or the rest of a statement
    if line_patterns.CLAUSE.match(line) or line_patterns.CLOSES.match(line):
        stays = indent >= cursor.next_indent - len(cursor.unit.expandtabs())
    else:
        # Finishing an outer block is welcome where it takes none of the file's lines away from theirs.
        stays = indent > max(cursor.next_indent, 0) and not line_patterns.DEFINES.match(line)
    return not (stays or candidate.imbalance.stray)  # the opener of a stray closer below may be still to come


def skipped_the_body(candidate: CandidateText, line: str) -> bool:
    """Returns whether a first line leaves a block without its body: `return 1` in column 0, under `def f():`."""
    cursor, header = candidate.cursor, candidate.cursor.start
    if not cursor.language.needs_body or candidate.filled or cursor.head or header.stack or header.inside:
        return False
    return header.code.endswith(":") and indent_of(line) <= header.indent and not cursor.is_comment(line)


def _is_within_bracket(candidate: CandidateText, line: str) -> bool:
    opener = candidate.state.stack[-1]
    if opener.row > candidate.cursor.start.row:
        return opener.indent <= indent_of(line) or candidate.cursor.language.tags
    is_label = opener.indent == indent_of(line) and re.fullmatch(r"\s*\w+:", line)
    return 0 <= opener.indent < indent_of(line) or bool(is_label) or candidate.cursor.language.tags


def next_statement(candidate: CandidateText, line: str) -> bool:
    """Returns whether the line follows the statement that the user began: `y = 2` after `1`, for `x = ▮`."""
    hole, filled = candidate.hole, candidate.filled
    if not hole.is_begun or not filled or hole.rest or not _is_closed(candidate):
        return False
    head, code = (hole.cursor.head, hole.typed.code) if _is_body(candidate) else (filled[0].line, filled[0].state.code)
    if indent_of(line) > indent_of(head) or line_patterns.CONTINUES.match(line):
        return False
    if indent_of(line) == indent_of(head) and line_patterns.GOES_WITH.match(f"{code}\n{line.lstrip()}"):
        return False
    return filled[0].count == 1 or any(each.state.has_code for each in filled)  # a comment comes with its statement


def _is_body(candidate: CandidateText) -> bool:
    """Returns whether the suggestion is the body of a block that the user opened just before the cursor."""
    return candidate.filled[0].count > 1 and candidate.hole.is_header


def next_definition(candidate: CandidateText, line: str) -> bool:
    """Returns whether the line follows one whole definition: `def g():` after all of `def f():`."""
    cursor, filled, indent = candidate.cursor, candidate.filled, indent_of(line)
    if not filled or candidate.line.strip() or cursor.language.prose or indent > candidate.base:
        return False
    if cursor.next_indent > indent or candidate.imbalance.stray or line_patterns.CONTINUES.match(line):
        return False
    if not _is_closed(candidate) or any(opener.indent >= indent or not indent for opener in candidate.state.stack):
        return False
    if indent < candidate.base:
        return bool(line_patterns.CLOSES.match(filled[-1].line)) and indent_of(filled[-1].line) == indent
    first = next((each.line for each in filled if each.state.has_code), "")
    nested = any(indent_of(each.line) > indent and each.state.has_code for each in filled)
    is_next_member = line_patterns.DEFINITION.match(first) and indent_of(cursor.previous) >= indent
    return nested and bool(not indent or is_next_member)  # an empty class gets its whole body


def next_paragraph(candidate: CandidateText, line: str) -> bool:
    """Returns whether the line follows one paragraph or code block of prose: `## Usage` after a sentence.

    A heading, or words that end in a colon, come with the paragraph that they lead to.
    """
    hole, last = candidate.hole, candidate.stripped
    if not candidate.cursor.language.prose or hole.client.explicit or not candidate.filled or candidate.state.inside:
        return False
    if candidate.leaves_open or candidate.imbalance.stray or _LEADS_ON.search(last.line):
        return False
    return bool(last.before.inside) or not candidate.line.strip() or bool(_HEADING.match(line))


def _is_closed(candidate: CandidateText) -> bool:
    last = candidate.stripped
    in_list = last.state.code.endswith(",") and last.state.stack and last.state.stack[-1] in last.imbalance.unclosed
    return not (last.leaves_open or last.dangles or in_list)


# Rules that see a whole line, and give as much of the candidate as may stay; or None, to go on.


def prompt_label(candidate: CandidateText) -> CandidateText | None:
    """Ends before the comment with which a prompt names a file, `# Path: a.py`, in a file that has none like it."""
    cursor = candidate.cursor
    marker = cursor.language.comment.partition("{}")[0]
    label = next((label for label in _PROMPT_LABELS if candidate.line.startswith(marker + label)), None)
    if not label or candidate.before.inside or candidate.column > len(marker):
        return None
    return None if cursor.uses(marker + label) else candidate.above


def chatter(candidate: CandidateText) -> CandidateText | None:
    """Ends before the model's talk about its code: `This function returns the sum.`"""
    language, before, line = candidate.cursor.language, candidate.before, candidate.line
    if language.prose or language.tags or language.block_scalars or before.inside or before.in_text:
        return None
    if candidate.count == 1:  # an introduction
        line = line.lstrip() if not candidate.hole.is_begun and line.endswith(":") else ""
    return candidate.above if _CHATTER.match(line) else None


def git_output(candidate: CandidateText) -> CandidateText | None:
    """Ends a commit message before code, and before what follows it in a log or a template: `diff --git a/x b/x`."""
    cursor, line = candidate.cursor, candidate.line
    if cursor.language.name == "gitcommit" and _CODE.search(line):
        return None if candidate.is_users_line and _CODE.search(cursor.head) else candidate.above
    if cursor.language.name not in ("text", "gitcommit") or candidate.is_users_line:
        return None
    has_template = any(below.startswith("# ") for below in cursor.following[:1]) and "#" in cursor.following
    is_gits = _GIT_LOG.match(line) and not any(map(_GIT_LOG.match, cursor.above))
    return candidate.above if is_gits or (has_template and line.startswith("#")) else None


def second_clause(candidate: CandidateText) -> CandidateText | None:
    """Ends before a clause that the enclosing statement has further down: `else:` above the file's own `else:`."""
    cursor, ours, level = candidate.cursor, _LAST_CLAUSE.match(candidate.line), indent_of(candidate.line)
    if not (ours and level < candidate.base) or candidate.before.inside or cursor.language.prose:
        return None
    below = (line for line in cursor.following if indent_of(line) <= level and not cursor.is_comment(line))
    theirs = next((line for line in below if line.strip() != "}"), "")
    if indent_of(theirs) != level or not re.match(rf"[\s}}]*(?:{_CANNOT_FOLLOW[ours[1].lower()]})\b", theirs, re.I):
        return None
    # There may be one handler for each type, unless ours takes them all.
    types = _TYPE.findall(candidate.line) if ours[1] in ("catch", "except", "rescue") else []
    return candidate.above if types in ([], _TYPE.findall(theirs)) else None


def reached_rest_of_line(candidate: CandidateText) -> CandidateText | None:
    """Ends after the line that the code after the cursor belongs to: `row in table:` for `for ▮ in rows:`."""
    cursor, rest = candidate.cursor, candidate.hole.rest
    if not rest:
        return None
    # While the brackets that the rest of the line closes are open, their contents may take several lines.
    after = cursor.lexer.advance(candidate.state, rest)
    is_comment = after.comment is not None and not after.has_code
    closes = candidate.state.faults == cursor.start.faults and after.closers and not is_comment
    is_waiting = closes or line_patterns.CLOSES.match(rest) or candidate.leaves_open
    return candidate if not is_waiting or at_rest(candidate, "break") else None


def closed_twice(candidate: CandidateText) -> CandidateText | None:
    """Ends after a line with a closer that the file already has: `}` above the function's own `}`."""
    return candidate if seams.at_closer(candidate) else None


def repeats_suffix(candidate: CandidateText) -> CandidateText | None:
    """Ends after a whole statement that copies the lines below: `x = 1` and `return x`, above `return x`.

    A line or two, such as a decorator or `try:`, proves little.
    """
    if not (kept := seams.at_copy(candidate)):
        return None
    state, count = candidate.state, len(candidate.filled) - len(kept.filled)
    whole = state.has_code and len(state.stack) <= len(kept.state.stack) and not state.inside
    whole = whole and not (candidate.dangles or candidate.cursor.opens_block(state) or state.code.endswith(","))
    return candidate if count >= 4 or (whole and (count > 1 or kept.filled)) else None


def repeats_entry(candidate: CandidateText) -> CandidateText | None:
    """Ends before an import, setting or item that its list has further down: `import sys`, two lines above another."""
    cursor, line, level = candidate.cursor, candidate.line.rstrip(), indent_of(candidate.line)
    if line not in cursor.following[1:] or candidate.is_users_line or candidate.hole.rest or candidate.before.inside:
        return None

    def is_entry(text: str) -> bool:
        if cursor.language.config or cursor.language.prose:
            return indent_of(text) == level and bool(_ENTRY.fullmatch(text))
        is_import = any(re.match(pattern, text.strip() + "\n") for pattern in cursor.language.imports.patterns)
        return indent_of(text) == level and is_import and not text.endswith(("(", "{"))

    entries = takewhile(is_entry, [*(each.line.rstrip() for each in candidate.filled), *cursor.following])
    return candidate.above if list(entries).count(line) > 1 else None


def repeats_to_no_effect(candidate: CandidateText) -> CandidateText | None:
    """Ends before a repeat that changes nothing, such as a second `self.depth = depth`."""
    language, state, line = candidate.cursor.language, candidate.state, candidate.line
    if repetition.recent_lines(candidate)[-2:] != [line, line] or candidate.hole.rest or not language.grammar:
        return None
    if candidate.before.inside or not state.has_code or language.tags or re.search(r"[\"`].*[{$]", line):
        return None
    return candidate.above if repetition.is_idempotent(state.code, language.bare_calls) else None


def line_is_whole(candidate: CandidateText) -> CandidateText | None:
    """Ends after a first line that is surely a statement, which saves generating the next: `1;` for `x = ▮`."""
    cursor, hole, state = candidate.cursor, candidate.hole, candidate.state
    if not hole.is_begun or len(candidate.filled) != 1 or hole.rest or not _is_closed(candidate):
        return None
    if _is_body(candidate) or (not state.has_code and candidate.count > 1):
        return None
    is_text = cursor.language.prose or not state.has_code
    if is_text or state.code.endswith((";", ",")) or cursor.next_indent > state.indent:
        return candidate
    return candidate if not (cursor.language.chains or cursor.opens_block(state)) and candidate.errors == 0 else None


def is_endless(candidate: CandidateText) -> bool:
    """Returns whether the output has too many lines, or too many blank ones in a row."""
    return candidate.count >= _MAX_LINES or candidate.count - candidate.stripped.count > _MAX_BLANK_LINES


BEFORE_A_LINE: dict[Callable[[CandidateText, str], bool], str] = {
    fence: "Markdown fence",
    left_the_block: "past the end of the block",
    skipped_the_body: "past the end of the block",
    next_statement: "past the end of the statement",
    next_definition: "a further definition",
    next_paragraph: "a further paragraph",
}
AFTER_A_LINE: dict[Callable[[CandidateText], CandidateText | None], str] = {
    prompt_label: "text that is not part of the file",
    chatter: "text that is not part of the file",
    git_output: "text that is not part of the file",
    second_clause: "clause that the file already has",
    reached_rest_of_line: "past the end of the line",
    repeats_suffix: "repeats the lines below",
    repeats_entry: "repeats the lines below",
    closed_twice: "closer that the file already has",
    repeats_to_no_effect: "repeats itself",
    repetition.before_loop: "repeats itself",
    line_is_whole: "past the end of the line",
}
# The other rules save writing more, which is over once a line has no line break.
ON_A_LAST_LINE = (prompt_label, chatter, git_output, second_clause, repeats_entry, repeats_to_no_effect)
# A loop shows nothing about where the code ends, so what it leaves is cut like output that ran out of tokens.
LOOPS = (repeats_to_no_effect, repetition.before_loop)
