"""Tells from the start or the end of a line what its place in a statement is, in any language."""

import re

from copilot_server.analysis.languages.lexer import indent_of

_CLOSES = (
    r"[)\]}]|</|/?>|\\end\b|(?:(?i:end)|fi|done|esac|until|Next|Loop|Wend)\b(?!\s*[=:.(])"
    r"|(?i:end)(?:if|for|foreach|while|function|module|case|macro|def|try|switch|task|class)\b(?!\s*[=:.])"
)
_CLAUSE = r"(?:else|elif|elsif|elseif|except|catch|finally|rescue|ensure|when|case|default|then|Else|ElseIf)\b"

CLOSES = re.compile(rf"\s*(?:{_CLOSES})")
CLAUSE = re.compile(rf"\s*{_CLAUSE}")
ENDS_LIST = re.compile(r"\s*(?:[)\]}]|;|(?i:from|where|order by|group by|having|limit)\b)")
# A line that belongs to the statement above although it is indented no deeper.
CONTINUES = re.compile(rf"\s*(?:{_CLOSES}|{_CLAUSE}|\{{|\.(?!\.)|do\b|;;|where\b)")
# A statement's first line and a later one level with it: a YAML list under its key, the end of a do-while.
GOES_WITH = re.compile(r".*:\n- |do(?: \{)?\nwhile\b")
STARTS_STATEMENT = re.compile(r"(?! \S)\s*(?:[\w$@#}\"']|//|/\*|</?\w|- )")
DEFINES = re.compile(
    r"\s*(?:@|#\[|(?:def|defp|class|async|func|fun|fn|function|pub|public|private|protected|internal|static|override"
    r"|export|impl|struct|enum|interface|module|void)\b)"
)
# The same, or the first line of a function in the style of C. It needs the whole line.
DEFINITION = re.compile(
    rf"{DEFINES.pattern}|\s*(?:local function\b|(?!(?:if|for|foreach|while|switch|else|catch|return|with|elif)\b)"
    r"\w[\w \t:<>,*&~\[\]]{0,120}\([^;]{0,200}\)[\w :]{0,40}\{?$)"
)
LEAVES = re.compile(r"(?:return|raise|throw|break|continue)\b")
# Lines whose indentation says nothing about the block that they are in.
OUTDENTED = re.compile(r"\s*(?:#|(?:case\b.*|[\w ]+):$)")
_DECORATOR = re.compile(r"(?:@[\w.]+(?:\(.*\))?|#\[.*\]|\[[A-Z]\w*(?:\(.*\))?\]|template ?<.*>)$")
OPENS = re.compile(r"(?:[{(\[:]|\b(?:do|then|else)|\|[\w, ]*\||[-=]>)$")
_DANGLES = re.compile(r"(?:[=\\.&|]|(?<![+])\+|\s[-*/%<?^]|[-=]>|\b(?:and|or|not))$")
_TRY = re.compile(r"\s*try ?[:{]?")
_HANDLER = re.compile(r"[\s}]*(?:except|catch|finally)\b")
NAME = re.compile(r"(?<!\w)[^\W\d]")  # the start of a name; `0x1F` has none
# Enough of a line to tell how it starts: a word and what follows it, a closer, or three other characters.
START = re.compile(r"[ \t]*(?:\w+(?:\s*[^\w\s]|\s+\w)|[)\]}]|[^\w\s]..)")


def ends_in_operator(code: str) -> bool:
    return bool(_DANGLES.search(code[-8:]))


def open_tries(before: frozenset[int], line: str) -> frozenset[int]:
    """Returns the indentation of each `try` that still has no handler after one more line."""
    if _TRY.fullmatch(line):
        return before | {indent_of(line)}
    return before - {indent_of(line)} if before and _HANDLER.match(line) else before


def promises_more(code: str) -> bool:
    return ends_in_operator(code) or bool(_DECORATOR.match(code))
