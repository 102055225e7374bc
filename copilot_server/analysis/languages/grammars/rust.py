"""Rust's syntax tree, with the names in its macros and format strings."""

import re
from itertools import pairwise

from copilot_server.analysis.languages.grammars.base import Grammar, Word, containers

_MACRO_CHARS = 2000
# The macros that take expressions. Without its name, a call of one is parsed as a tuple or an array.
_PLAIN_MACRO = re.compile(
    r"\b(?:\w+::)?(?:e?print(?:ln)?|write(?:ln)?|format(?:_args)?|(?:debug_)?assert(?:_eq|_ne)?|panic|unreachable|dbg"
    r"|trace|debug|info|warn|error|anyhow|bail|ensure|vec)!(?=[(\[](?![^\n;]{0,200}[(,=] ?[%?]\w))"
)
_FORMATS = re.compile(
    r"(\w*(?:print|write|format|assert|panic|err|warn|info|debug|trace|log|message)\w*"
    r"|anyhow|bail|ensure|todo|unreachable|unimplemented)!\s*$"
)
_FORMAT_START = re.compile(r"(?<!\{)(?:\{\{)*\{(\w*:[^{}]{0,20})?$")
_SERDE_FUNCTION = re.compile(r'#\[serde\([^\]]*\b(?:default|\w*with|skip_serializing_if) = "$')
_READS = r"len|is_\w+|iter|into\w*|clone\w*|get|contains\w*|to_\w+|as_(?:str|ref|bytes|slice)|unwrap\w*|trim|chars"


class Rust(Grammar):
    functions = "function_item function_signature_item closure_expression function_type"
    blocks = "block match_arm for_expression if_expression while_expression type_item"
    classes = "struct_item enum_item union_item impl_item trait_item"
    open_classes = "mod_item"
    opaque = "function_item"
    patterns = (
        "tuple_pattern tuple_struct_pattern struct_pattern slice_pattern reference_pattern ref_pattern mut_pattern "
        "or_pattern captured_pattern field_pattern.pattern field_pattern.name match_pattern"
    )
    values = "const_item static_item enum_variant field_declaration"
    definitions = (
        "function_item.name function_signature_item.name struct_item.name enum_item.name union_item.name "
        "trait_item.name type_item.name const_item.name static_item.name mod_item.name macro_definition.name "
        "enum_variant.name associated_type.name"
    )
    generics = "type_parameter.name const_parameter.name lifetime<lifetime_parameter.name"
    imports = (
        "use_list use_declaration.argument use_as_clause.alias scoped_identifier.name<use_declaration.argument "
        "scoped_identifier.name<use_list"
    )
    parameters = "parameter.pattern closure_parameters"
    variables = (
        "let_declaration.pattern let_condition.pattern for_expression.pattern match_arm.pattern field_declaration.name"
    )
    keys = "field_initializer.field"
    labels = "label attribute use_as_clause.path scoped_identifier.name<use_as_clause.path type_binding.name"
    apart = "lifetime"
    no_variable = (
        "type_identifier scoped_identifier.path scoped_type_identifier.path scoped_use_list.path "
        "macro_invocation.macro macro_definition.name mod_item.name use_wildcard"
    )
    two_faced = "struct_item.name enum_variant.name const_item.name token_tree"
    outside = (
        "let_declaration.value let_declaration.alternative let_condition.value for_expression.value "
        "if_expression.alternative"
    )
    ordered = True
    rebinds = True
    redeclares = True
    has_paths = True
    methods_in = "crate"
    overriding = "traits"
    methods_apart = True
    containers = containers(
        "Box Rc Arc Ref RefMut MutexGuard Pin",
        "Vec VecDeque HashSet BTreeSet Option Result Mutex RwLock",
        "HashMap BTreeMap",
        "unwrap expect unwrap_or unwrap_or_else unwrap_or_default",
        "iter iter_mut values values_mut as_ref as_mut filter find rev next first last get get_mut pop lock take "
        "ok ok_or map_err cloned",
    )
    public = r"\S* pub "
    frame = "a.rs", "fn f{} {{}}"
    header = r"[\w()\" ]*\bfn \w+(?:<.*?>)?"
    receiver = "self"
    awaits = r"(?<=\.)await\b"
    awaited = ".await"
    quotes = '"', "'", "#"
    mutation = (  # any method may, unless it is known not to
        rf"(?:&mut |\*|write(?:ln)?!\(){{0}}\b|\b{{0}}(?:\s*\.\w+|\[.*?\])*"
        rf"(?: [-+*/|&]?= |\s*\.(?!(?:{_READS})\()\w+\()"
    )
    needs = (
        (r"[)\w]\?(?!\w)", r"->.*(?:Result|Option)"),
        (r"\bself\.", r"\bself\b|^(?:move )?\|"),
        (r"\b[a-z_]\w*(?:![(\[]|(?:::<.*>)?\()|\bfor\b|[)\w]\?", r"^(?!.*\bconst fn\b)"),  # few calls are constant
    )
    illegal = (
        r"\w+ impl_item impl[^{]* for (?s:.*)\b(?:pub\S* (?:async )?|const )fn "
        r"|field_declaration reference_type &(?!')"
    )

    def parsable(self, text: str) -> str:
        """Returns the text with the names of plain macros blank."""
        pieces = text.split("!")
        for index, (piece, following) in enumerate(pairwise(pieces)):
            found = _PLAIN_MACRO.search(f"{piece[-40:]}!{following[:200]}") if following[:1] in ("(", "[") else None
            pieces[index] = piece[: 1 - len(found[0])] + " " * len(found[0]) if found else f"{piece}!"
        return "".join(pieces)

    def corrected(self, word: Word, role: str, level: int) -> str:
        if role == "uses" and word.steps.startswith(("token_tree", "assignment_expression.left tuple_expression")):
            return role if _is_macro_argument(word) else "labels"
        if role in ("variables", "parameters") and word.path[0].name == "field_identifier" and level > 1:
            return "keys"
        return "uses" if role == "variables" and word.text[word.start].isupper() else role

    def quoted_role(self, word: Word) -> str:
        if word.path[0].name != "string_content":
            return ""
        is_path = word.following[:1] == '"' and _SERDE_FUNCTION.search(word.text, max(0, word.start - 200), word.start)
        return "uses" if is_path or _is_format_argument(word) else ""


def _is_macro_argument(word: Word) -> bool:
    """Returns False for a key among a macro's tokens, and for a name that they seem to declare."""
    text, start, end, path = word
    before, name = path[0].node.prev_sibling or path[1].node.prev_sibling, re.escape(text[start:end])
    if before and re.match(r"[,(]=[^=>]|[{,]:[^:]", before.type + word.following):
        return False
    call = next((node for node, _ in path if node.type == "macro_invocation"), None)
    binds = rf"(?:[(,=] ?(?:move )?\||\b(?:let|for) )[\w&(, ]*?\b{name}\b|matches!\([^,]*,(?:(?! if )[^;])*?\b{name}\b"
    first = max(call.start_byte, end - _MACRO_CHARS) if call else end
    return not (name[0].islower() and re.search(binds, text[first:end]))


def _is_format_argument(word: Word) -> bool:
    """Returns whether a word is as `name` in `println!("{name:>name$}")`."""
    text, start, end, path = word
    string, arguments = path[1].node, path[2].node
    field = _FORMAT_START.search(text, max(path[0].node.start_byte, start - 40), start)
    macro = _FORMATS.search(text, max(0, arguments.start_byte - 40), arguments.start_byte)
    if not field or not macro or text[end : end + 1] not in (("$",) if field[1] else ("}", ":")):
        return False
    earlier = [child for child in arguments.children if child.start_byte < string.start_byte]
    least = 2 if macro[1].endswith(("_eq", "_ne")) else "assert" in macro[1]  # the arguments that come before it
    is_later = any(child.type.endswith("string_literal") for child in earlier[2 * least :])
    if is_later and "target:" not in word.source(arguments):
        return False
    is_named = re.search(rf",\s*{text[start:end]}\s*=[^=]", text[string.end_byte : arguments.end_byte])
    return sum(child.type == "," for child in earlier) >= least and not is_named
