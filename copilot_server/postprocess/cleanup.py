"""Finds text that is the model talking and not the file: sentinels, and a start that repeats what is typed."""

import re
from collections.abc import Sequence

from copilot_server.analysis.languages.lexer import indent_of
from copilot_server.postprocess import line_patterns
from copilot_server.postprocess.cursor_context import CursorContext

_END_TAGS = r"</(?:s|think|MID|(?i:completion|middle|answer))>"
_KNOWN = (
    r"<\|/?[^\W\d][\w▁-]{2,40}\|>",
    r"</?(?:(?i:fim)[_-]\w{1,20}|file_sep|repo_name|(?:start|end)_of_turn)>",
    r"<｜[\w▁]+｜>",
    r"<\[(?:fim-\w+|end▁of▁sentence)\]>",
    r"[ ▁]?<(?:EOT|MID|SUF)>|\[/INST\]",
    _END_TAGS,
)
# Spellings that are also ordinary text: a tag, a type argument, a word in a usage line.
_ORDINARY = re.compile(rf"{_END_TAGS}|</?(?:s|PRE|filename|reponame|pad|unk|eos|bos)>|\[[A-Z]+\]")
_ECHO_LINES = 8
_OPENING_FENCE = re.compile(r"\s*```[\w+#-]+\n")
_THOUGHTS = re.compile(r"\s*<think>.*?(?:</think>\s*\n|</think>|\Z)", re.DOTALL)
_STARTS_SCALAR = re.compile(r"[:-] +[|>][-+\d]{0,2}\s*(?:#.*)?$")
_LINE_MARK = re.compile(r"\s*((?:[-*+>]|\d+[.)]|#+|//[/!]?|--) )(\[[ xX]\] )?")


class Sentinels:
    """Finds the markers of a prompt format that a model wrote as text, as in `sum(rows)<|endoftext|>`."""

    def __init__(self, cursor: CursorContext, spellings: Sequence[str]) -> None:
        self._cursor = cursor
        own = ["[ ▁]?" * text.startswith("▁") + re.escape(text.lstrip("▁")) for text in spellings if text.strip("▁ \n")]
        self._pattern = re.compile("|".join([*_KNOWN, *own]))

    def find(self, line: str, before: str, complete: bool) -> int | None:
        """Returns where a leaked sentinel starts in a line of output that follows `before` on its line."""
        for match in self._pattern.finditer(line):
            spelling = match[0].strip(" ▁")
            left, right = (before + line[: match.start()])[-500:], line[match.end() :]
            quotes = [quote for quote in "\"'`" if re.sub(r"\\.|(?<=\w\w)'(?=\w)", "", left).count(quote) % 2]
            if quotes and not complete:
                return None  # the string may yet close
            if self._cursor.uses(spelling) or any(quote in right for quote in quotes):
                continue
            if quotes and self._pattern.search(
                "\n".join([*self._cursor.above, self._cursor.head, *self._cursor.below])
            ):
                continue  # a file about such tokens
            if _ORDINARY.fullmatch(spelling) and self._is_ordinary(spelling, left, quotes):
                continue
            return match.start()
        return None

    def _is_ordinary(self, spelling: str, left: str, quotes: list[str]) -> bool:
        language = self._cursor.language
        if spelling.startswith("</"):
            return spelling.replace("/", "") in left or language.tags or self._cursor.uses(spelling.replace("/", ""))
        return language.tags or language.prose or bool(quotes)


def preamble(cursor: CursorContext, raw: str) -> tuple[int, str]:
    """Returns the length and the name of what a chat model puts before its code: "```python" or `<think>…</think>`."""
    if (thoughts := _THOUGHTS.match(raw)) and not (cursor.language.tags or cursor.uses("<think>")):
        return thoughts.end(), "the model's reasoning"
    if (fence := _OPENING_FENCE.match(raw)) and not _is_in_text(cursor):
        return fence.end(), "Markdown fence"
    return 0, ""


def _is_in_text(cursor: CursorContext) -> bool:
    """Returns whether the cursor is in prose, a long string, or YAML's lines under `body: |`."""
    level = indent_of(cursor.head) or indent_of(cursor.previous) + 1
    for line in reversed(cursor.above) if cursor.language.block_scalars else ():
        if line.strip() and indent_of(line) < level:
            if _STARTS_SCALAR.search(line):
                return True
            level = indent_of(line)
    return cursor.language.prose or bool(cursor.start.inside)


def echoes(cursor: CursorContext) -> list[str]:
    """Returns the ends of the prefix that a model which starts over would write again, longest first.

    At `total = ▮`, the output `total = 1` starts with one.
    """
    typed = cursor.head.lstrip()
    if (typed or cursor.previous.lstrip()).startswith("<") and (typed or cursor.previous).endswith(">"):
        return []  # elements nest in their own kind
    if typed:
        # An item of a list may well be followed by its twin.
        restarts = line_patterns.NAME.search(typed) and not re.fullmatch(r"\S+,\s*", typed)
        found = [typed] if restarts and len(typed) > 2 and not typed.isalnum() else []
    elif (
        cursor.head
        and indent_of(cursor.previous) < indent_of(cursor.head)
        and line_patterns.NAME.search(cursor.previous)
        and not re.fullmatch(r"\s*\w+ ?[:{]", cursor.previous)  # one `try` may start with another
    ):
        found = []
    else:
        return []  # repeating a whole statement can be the intent
    for count in range(1, min(_ECHO_LINES, len(cursor.above)) + 1):
        if cursor.above[-count].strip():
            found.append("\n".join([*cursor.above[-count:], cursor.head]).lstrip())
    return found[::-1]


def repeated_mark(cursor: CursorContext, line: str) -> int:
    """Returns how much of the output repeats the typed bullet, number or comment mark: `- ` and `- Nuts`."""
    typed, again = _LINE_MARK.fullmatch(cursor.head), _LINE_MARK.match(line)
    if not (typed and again) or cursor.uses(typed[1] + again[1]):
        return 0
    is_same = typed[1] == again[1] or (typed[1][0].isdigit() and again[1][0].isdigit())
    return (again.end() if typed[2] else again.end(1)) if is_same else 0


def repeated_word(cursor: CursorContext, line: str) -> int:
    """Returns how much of the output's start repeats the name that ends at the cursor: `user.na` and `name`."""
    typed = re.search(r"[^\W\d][\w.]*$|\b(?:return|import|await|new|const|let) $", cursor.head[-80:])
    if not typed:
        return 0
    for part in (typed[0], typed[0].rpartition(".")[2]):
        if len(part) > 1 and line.startswith(part):
            joined, alone = (re.split(r"[^\w.]" if "." in part else r"\W", text)[0] for text in (part + line, line))
            if part[-1] == " " or (not cursor.uses(joined) and (len(part) > 2 or cursor.uses_word(alone))):
                return len(part)
    return 0
