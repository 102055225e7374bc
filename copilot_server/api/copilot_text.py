"""Undo what Copilot's clients do to the text around the cursor."""

import re
from collections.abc import Iterable

from copilot_server.request import Snippet

_HEADER = re.compile(r"(?P<open>[^\w\s]{1,4}|REM) (?:Path: (?P<path>.+?)|Language: \S+)(?P<close> [^\w\s]{2,4})?\n")
_SNIPPET = re.compile(r"Compare this snippet(?: from (?P<path>.+))?:")
_LONGEST_HEADER = 4096
_DEEPEST_INDENT = 1000
_NEARBY = 2000  # characters on each side of the cursor that show whether the file indents with tabs


def split_header(prompt: str) -> tuple[str | None, tuple[Snippet, ...], str]:
    """The path, the snippets and the file's own text, from the classic engine's prompt with its comments on top."""
    header = _HEADER.match(prompt, 0, _LONGEST_HEADER)
    if not header:
        return None, (), prompt
    text = prompt[header.end() :]
    opening, closing = header["open"] + " ", header["close"] or ""
    *whole_lines, _ = lines = text.split("\n")
    comments = []
    for line in whole_lines:
        if not (line.startswith(opening) and line.endswith(closing)):
            break
        comments.append(line[len(opening) : len(line) - len(closing)])
    # Nothing marks the end of the last snippet. Where comments reach the cursor, they are better left in place.
    reaches_cursor = len(comments) == len(whole_lines) and (not lines[-1] or lines[-1].startswith(header["open"]))
    if not comments or not _SNIPPET.fullmatch(comments[0]) or reaches_cursor:
        return header["path"], (), text
    return header["path"], _snippets(comments), "\n".join(lines[len(comments) :])


def split_context(context: list[str]) -> tuple[str | None, tuple[Snippet, ...]]:
    """The path and the snippets, from the `extra.context` of the engine that VS Code shares."""
    lines = "\n".join(context).split("\n")
    if lines[0].startswith("Path: "):
        return lines[0].removeprefix("Path: "), _snippets(lines[1:])
    return None, _snippets(lines[lines[0].startswith("Language: ") :])


def rebuild_suffix(prefix: str, suffix: str, next_indent: int) -> str:
    """The client strips the line break and the next line's indent. The number of blank lines is lost for good."""
    if not suffix or suffix[0].isspace():
        return suffix
    nearby = prefix[-_NEARBY:] + suffix[:_NEARBY]
    tabs, spaces = nearby.count("\n\t"), nearby.count("\n  ")
    with_tabs = tabs > spaces or (not spaces and next_indent == 1)
    return "\n" + ("\t" if with_tabs else " ") * min(next_indent, _DEEPEST_INDENT) + suffix


def _snippets(lines: Iterable[str]) -> tuple[Snippet, ...]:
    """Best first; the client puts its best last. Text under no heading, such as diagnostics, has no path."""
    groups: list[tuple[str, list[str]]] = [("", [])]
    for line in lines:
        if heading := _SNIPPET.fullmatch(line):
            groups.append((heading["path"] or "", []))
        else:
            groups[-1][1].append(line)
    return tuple(Snippet(path, "\n".join(body) + "\n") for path, body in reversed(groups) if any(body))
