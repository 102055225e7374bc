"""The syntax trees of Bash, CSS and YAML, whose names are mostly bare words."""

import re

from copilot_server.analysis.languages.grammars.base import NEVER, Grammar, Word

_SETS_VARIABLE = re.compile(
    r"read\b.*(?<! -[pdntuiN])(?<! -\w[pdntuiN]) $|(?:mapfile|readarray)\b.*(?<! -[dnOsuCc]) $"
    r"|printf -v $|getopts \S+ $"
)
_ARITHMETIC = ("c_style_for_statement", "arithmetic_expansion")


class Bash(Grammar):
    leaves = "variable_name"
    functions = "function_definition"
    pasted = "function_definition"
    definitions = "function_definition.name"
    variables = "variable_assignment.name<declaration_command declaration_command"
    globals = "variable_assignment.name for_statement.variable"
    labels = "variable_assignment.name<command"
    apart = "function_definition.name command_name"
    outside = "variable_assignment.value"
    given = r"[A-Z][A-Z\d_]*"  # any may come from the environment
    reserved = "IFS PATH HOME PWD UID RANDOM SECONDS LINENO OPTIND OPTARG"
    ordered = True
    redeclares = True
    access = re.compile(NEVER)
    before_function = "trap ", "export -f ", "unset -f ", "declare -f "

    def is_name(self, word: Word) -> bool:
        text, start, end, (leaf, holder, *_) = word
        is_whole = leaf.name == "word" and leaf.node.byte_range == (start, end)
        return is_whole and (holder.name in self.apart.split() or text.endswith(self.before_function, 0, start))

    def corrected(self, word: Word, role: str, level: int) -> str:
        is_exported = role == "variables" and word.source(word.path[2].node).startswith(("export", "readonly"))
        return "globals" if is_exported else role

    def quoted_role(self, word: Word) -> str:
        text, start, end, path = word
        if path[0].name == "raw_string" and word.source(path[1].node).startswith(("trap ", "eval ")):
            return "uses" if text.endswith(("$", "${"), 0, start) else ""
        if path[0].name != "word":
            return ""
        before = text[max(path[1].node.start_byte, start - 200) : start]
        command = re.sub(r"^(?:\w+=\S* +)+", "", before) if path[1].node.type == "command" else ""
        if command.startswith("let ") or before == "-v ":
            return "uses"
        if path[0].node.byte_range != (start, end):
            return ""
        if _SETS_VARIABLE.match(command):
            return "globals"
        if path[1].name == "subscript.index":
            return "" if re.search(rf"-\w*A\w* {re.escape(before[:-1])}\b", text) else "uses"
        around = next((node.type for node, _ in path[1:] if not node.type.endswith("_expression")), "")
        return "uses" if around in _ARITHMETIC else ""


class Css(Grammar):
    word = r"[\w-]+"
    leaves = "keyframes_name"
    definitions = "keyframes_statement"
    globals = "declaration"

    def is_name(self, word: Word) -> bool:
        is_own = word.text.startswith("--", word.start) or word.source(word.path[1].node).startswith("animation")
        return word.path[0].name in ("property_name", "plain_value") and is_own

    def corrected(self, word: Word, role: str, level: int) -> str:
        return "uses" if role == "globals" and word.path[0].name != "property_name" else role


class Yaml(Grammar):
    word = r"[\w-]+"
    leaves = "anchor_name alias_name"
    globals = "anchor"
