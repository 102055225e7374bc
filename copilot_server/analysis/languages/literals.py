"""Describes comments and strings: the stretches of a file in which a bracket is not a bracket."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Literal:
    """One kind of string or comment.

    `opener` is a pattern that starts with a plain character, which lets `re` skip to it quickly.
    """

    opener: str
    closer: str | Callable[[str], str] | None  # text, or made from the opener's text; None runs to the line's end
    escapes: bool = False
    multiline: bool = False
    comment: bool = False
    heredoc: bool = False  # starts on the next line, and its closer starts a line


def line_comment(opener: str) -> Literal:
    return Literal(opener, None, comment=True)


def block_comment(opener: str, closer: str | Callable[[str], str]) -> Literal:
    return Literal(opener, closer, multiline=True, comment=True)


def whole(pattern: str) -> Literal:
    """Returns a literal that counts only when all of it is there, such as 'x' beside Rust's lifetimes."""
    return Literal(pattern, "")


def interpolated(opener: str, marks: str, brackets: str = "{}", quote: str = '"') -> Literal:
    """Returns a whole string on one line, with code after any of `marks` that may hold strings of its own."""
    left, right = map(re.escape, brackets)
    code = rf"""[^{left}{right}"'`\n]|"[^"\n]{{0,80}}"|'[^'\n]{{0,80}}'|`[^`\n]{{0,80}}`"""
    hole = rf"{marks}{left}(?:{code}|{left}(?:{code}){{0,120}}+{right}){{0,120}}+{right}"
    return whole(rf"{opener}(?:{hole}|\\.|[^{quote}\\\n]){{0,300}}+{quote}(?!{quote})")


def heredoc(opener: str) -> Literal:
    return Literal(opener, lambda text: re.sub(r"\W", "", text), multiline=True, heredoc=True)


def _long_bracket(opener: str) -> str:
    return "]" + "=" * opener.count("=") + "]"


SLASHES = (line_comment("//"), block_comment(r"/\*", "*/"))
HASH = line_comment("#")
SPACED_HASH = line_comment(r"#(?<!\S#)")
DASHES = line_comment("--")
MARKUP_COMMENT = block_comment("<!--", "-->")
# One that goes on in the next line is read as code, since its brackets close there.
DIRECTIVE = line_comment(
    r"#(?<!\S#)(?=\s*(?:if|el|endif|include|pragma|region|endregion|error|warning|undef))(?![^\n]{0,200}\\(?![^\n]))"
)

DOUBLE = Literal('"', '"', escapes=True)
SINGLE = Literal("'", "'", escapes=True)
LONG_DOUBLE = Literal('"', '"', escapes=True, multiline=True)
LONG_SINGLE = Literal(r"'(?<!\w')", "'", escapes=True, multiline=True)
NOT_APOSTROPHE = Literal(r"'(?<!\w')", "'", escapes=True)
CHARACTER = whole(r"'(?:[^'\\\n]|\\[^\n][^'\n]{0,8})'")
TRIPLE_DOUBLE = Literal('"""', '"""', escapes=True, multiline=True)
TRIPLE_SINGLE = Literal("'''", "'''", escapes=True, multiline=True)
RAW_TRIPLE = Literal('"""', '"""', multiline=True)
TEMPLATE = Literal("`", "`", escapes=True, multiline=True)
RAW_BACKTICK = Literal("`", "`", multiline=True)
DOLLAR_BRACES = interpolated('"', r"\$")
HASH_BRACES = interpolated('"', "#")
DOLLAR_PARENS = interpolated('"', r"\$", "()")
CAPITAL_HEREDOC = heredoc(r"<<[~-]?(?:[A-Z_]+\b|'\w+'|\"\w+\")")
ESCAPED = whole(r"\\[^\n]")
REGEX = whole(
    r"/(?:(?<=[(,=:\[!&|?~]/)|(?<=[(,=:\[!&|?{;~>] /)|(?<=return /)|(?<=when /)|(?<=if /)|(?<=\s\s/)(?!\s)|(?<=\t/))"
    r"(?![*/>])(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.){0,80}\]){1,200}/"
)

RUST_RAW = Literal(r'r(?<![^\Wb]r)#*"', lambda text: '"' + "#" * text.count("#"), multiline=True)
SWIFT_RAW = Literal('#"', '"#')
HERE_STRINGS = tuple(Literal(f"@{quote}(?![^\n])", f"{quote}@", multiline=True) for quote in "\"'")
CPP_RAW = Literal(r'R"\w{0,16}\(', lambda text: ")" + text[2:-1] + '"', multiline=True)
VERBATIM = Literal(r'@\$?"', '"', multiline=True)
LUA_COMMENT = block_comment(r"--\[=*\[", _long_bracket)
LUA_STRING = Literal(r"\[=*\[", _long_bracket, multiline=True)
RUBY_PERCENT = Literal(
    r"%(?<![\w)]%)[qQwWir]?[(\[{]", lambda text: {"(": ")", "[": "]", "{": "}"}[text[-1]], escapes=True, multiline=True
)
SHELL_SINGLE = Literal("'", "'", multiline=True)
# A command substitution may hold quotes of its own.
SHELL_SUBSTITUTION = whole(r'"[^"\n$\\]{0,80}\$\((?:[^()\n]|\([^()\n]{0,80}\)){0,200}\)[^"\n\\]{0,80}"')
ATTRIBUTES = (Literal('"(?<==")', '"', multiline=True), Literal("'(?<==')", "'"))
YAML_QUOTES = tuple(
    Literal(rf"{quote}(?:(?<=[:,\-\s] {quote})|(?<=[\[{{,]{quote})|(?<![^\n]{quote}))", quote, escapes=quote == '"')
    for quote in "\"'"
)
FENCE = Literal(r"`(?<!\S`)``(?!.*?```)", "```", multiline=True)
