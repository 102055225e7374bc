"""This module finds the strings and bare words that a language itself reads as names."""

import re

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.syntax import Step, text_of

_LISTS = (("__all__", "uses"), ("__slots__", "slots"), ("__match_args__", "slots"))
_OWN_ATTRIBUTE = re.compile(r"\b(?:get|set|has|del)attr\((?:self|cls), *$")
_TYPE_ARGUMENT = re.compile(r"(?:\b(?:cast|TypeVar|ParamSpec|NewType|ForwardRef)\(\s*|\bbound=|TypeAlias = )$")
_GENERIC = re.compile(r"(?:\w+\.)?(?:Optional|Union|Callable|Iterable|Sequence|Mapping|List|Dict|Type|list|type)\[")
_VALUES = re.compile(r"(?:\w+\.)?(?:Literal\[|Annotated\[[^,]*,)")
_FORMATS = re.compile(
    r"(\w*(?:print|write|format|assert|panic|err|warn|info|debug|trace|log|message)\w*"
    r"|anyhow|bail|ensure|todo|unreachable|unimplemented)!\s*$"
)
_FORMAT_START = re.compile(r"(?<!\{)(?:\{\{)*\{(\w*:[^{}]{0,20})?$")
_SETS_VARIABLE = re.compile(
    r"read\b.*(?<! -[pdntuiN])(?<! -\w[pdntuiN]) $|(?:mapfile|readarray)\b.*(?<! -[dnOsuCc]) $"
    r"|printf -v $|getopts \S+ $"
)
_ARITHMETIC = ("c_style_for_statement", "arithmetic_expansion")


def quoted_role(document: Document, path: list[Step], start: int, end: int) -> str:
    """Returns the role of a word that is no identifier, or "" if it names nothing."""
    match document.language.name, path[0].name:
        case "python", "string_content":
            return _in_python_string(document, path, start, end)
        case "rust", "string_content":
            return "uses" if _is_format_argument(document, path, start, end) else ""
        case "kotlin", "string_content":
            return "uses" if document.text[start - 1] == "$" and document.text[start - 2] != "\\" else ""
        case "bash", "word":
            return _in_command(document, path, start, end)
    return ""


def _in_python_string(document: Document, path: list[Step], start: int, end: int) -> str:
    text, string = document.text, path[1].node
    before = text[max(0, string.start_byte - 40) : string.start_byte]
    if (path[0].node.start_byte, path[0].node.end_byte) == (start, end):
        statement = next((node for node, _ in path[2:7] if node.type == "expression_statement"), None)
        for name, role in _LISTS:
            if text_of(statement, document).startswith(name) and path[2].name != "pair.value":
                return role
        if _OWN_ATTRIBUTE.search(before):
            return "slots"
    if len(re.findall("['\"]", text[path[0].node.start_byte : start])) % 2 and "Literal[" in text_of(string, document):
        return ""
    is_type = _TYPE_ARGUMENT.search(before) is not None
    for node, _ in path[2:]:
        if node.type in ("generic_type", "subscript"):
            if _VALUES.match(text, node.start_byte, start):
                return ""
            is_type = is_type or _GENERIC.match(text, node.start_byte) is not None
        elif node.type not in ("type", "type_parameter", "list", "binary_operator", "union_type"):
            break
        is_type = is_type or node.type == "type"
    return "uses" if is_type else ""


def _is_format_argument(document: Document, path: list[Step], start: int, end: int) -> bool:
    """Returns whether a word is as `name` in `println!("{name:>name$}")`."""
    text, string, arguments = document.text, path[1].node, path[2].node
    field = _FORMAT_START.search(text, max(path[0].node.start_byte, start - 40), start)
    macro = _FORMATS.search(text, max(0, arguments.start_byte - 40), arguments.start_byte)
    if not field or not macro or text[end : end + 1] not in (("$",) if field[1] else ("}", ":")):
        return False
    earlier = [child for child in arguments.children if child.start_byte < string.start_byte]
    least = 2 if macro[1].endswith(("_eq", "_ne")) else "assert" in macro[1]  # the arguments that come before it
    if any(child.type.endswith("string_literal") for child in earlier[2 * least :]) and "target:" not in text_of(
        arguments, document
    ):
        return False
    is_named = re.search(rf",\s*{text[start:end]}\s*=[^=]", text[string.end_byte : arguments.end_byte])
    return sum(child.type == "," for child in earlier) >= least and not is_named


def _in_command(document: Document, path: list[Step], start: int, end: int) -> str:
    text, word, holder = document.text, path[0].node, path[1].node
    before = text[max(holder.start_byte, start - 200) : start]
    command = re.sub(r"^(?:\w+=\S* +)+", "", before) if holder.type == "command" else ""
    if command.startswith("let ") or before == "-v ":
        return "uses"
    if (word.start_byte, word.end_byte) != (start, end):
        return ""
    if _SETS_VARIABLE.match(command):
        return "globals"
    if path[1].name == "subscript.index":
        return "" if re.search(rf"-\w*A\w* {re.escape(before[:-1])}\b", text) else "uses"
    around = next((node.type for node, _ in path[1:] if not node.type.endswith("_expression")), "")
    return "uses" if around in _ARITHMETIC else ""
