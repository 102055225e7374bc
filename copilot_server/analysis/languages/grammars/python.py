"""Python's syntax tree, and the strings that it reads as names."""

import re

from copilot_server.analysis.languages.grammars.base import Grammar, Word, containers

_LISTS = (("__all__", "uses"), ("__slots__", "slots"), ("__match_args__", "slots"))
_OWN_ATTRIBUTE = re.compile(r"\b(?:get|set|has|del)attr\((?:self|cls), *$")
_TYPE_ARGUMENT = re.compile(r"(?:\b(?:cast|TypeVar|ParamSpec|NewType|ForwardRef)\(\s*|\bbound=|TypeAlias = )$")
_GENERIC = re.compile(r"(?:\w+\.)?(?:Optional|Union|Callable|Iterable|Sequence|Mapping|List|Dict|Type|list|type)\[")
_VALUES = re.compile(r"(?:\w+\.)?(?:Literal\[|Annotated\[[^,]*,)")
# The steps above `T` in `def f[T]`, `class A[T: Bound]` and `type A[T] = …`, and above that `A`.
_TYPE_DECLARATION = re.compile(
    r"(?P<parameter>(?:splat_type |type constrained_type )?type type_parameter )?"
    r"(?:\w+\.type_parameters|(?:generic_type )?type type_alias_statement\.left)"
)


class Python(Grammar):
    functions = "function_definition lambda"
    blocks = "list_comprehension set_comprehension dictionary_comprehension generator_expression type_alias_statement"
    classes = "class_definition"
    patterns = "pattern_list tuple_pattern list_pattern list_splat_pattern dictionary_splat_pattern tuple list"
    values = "assignment"
    definitions = "function_definition.name class_definition.name"
    imports = "dotted_name<import_statement.name dotted_name<import_from_statement.name aliased_import.alias"
    parameters = "parameters lambda_parameters default_parameter.name typed_parameter typed_default_parameter.name"
    variables = (
        "assignment.left augmented_assignment.left for_statement.left for_in_clause.left as_pattern_target "
        "dotted_name<case_pattern dotted_name<keyword_pattern dotted_name<union_pattern as_pattern<case_pattern "
        "splat_pattern"
    )
    hoisted = "named_expression.name"
    links = "global_statement nonlocal_statement"
    keywords = "keyword_argument.name keyword_pattern"
    labels = "dotted_name<import_from_statement.module_name dotted_name<aliased_import.name dotted_name<relative_import"
    outside = (
        "default_parameter.value typed_default_parameter.value typed_parameter.type typed_default_parameter.type "
        "function_definition.return_type class_definition.superclasses for_in_clause.right"
    )
    redeclares = True
    placed = r"\w+ __\w+(?<!__)$"
    is_dynamic = True
    is_typed = False
    containers = containers(
        "Optional Final ClassVar Annotated Type type Awaitable",
        "list List Sequence MutableSequence Iterable Iterator AsyncIterator Generator Collection set Set deque",
        "dict Dict Mapping MutableMapping defaultdict OrderedDict",
        "get pop popleft setdefault",
        "values copy",
        "sorted reversed list cast",
    )
    open_module = (
        r"\bimport\s*+\*|\b(?:globals|locals|vars|exec|setattr)\(|\.modules\b|\b__(?:path|dict)__|global_enum|_convert_"
        r"|\bglobal\s++\w++[ \t]*+(?:[,;\n#\\]|$)"
    )
    open_class = (
        r"\b__(?:getattr|getattribute|dict|new|class|setattr)__\b|\b(?:setattr|vars|locals|exec)\("
        r"|(?<!def )(?<!\w)\w++\(\s*+self\s*+[,)]"  # another function may take it for its own `self`
    )
    in_every_class = "mro"
    frame = "a.py", "def f{}: pass"
    header = r"(?:async )?def \w+(?:\[.*?\])?"
    receiver = None
    constants = ""
    awaits = r"(?<![\w.])(?:await(?=[ (]+[\w(\[])|async(?= +(?:with|for) ))"
    quotes = '"', "'", '"""', "'''"
    illegal = r"\w+ call (?:len|reversed)\([^\[{(]* for "

    def seen_until(self, word: Word) -> int | None:
        """Returns the end of the handler that names an exception."""
        return word.path[3].node.end_byte if re.match(r"as_pattern_target \S+ except_", word.steps) else None

    def corrected(self, word: Word, role: str, level: int) -> str:
        node = word.path[level].node
        if role == "uses" and (declared := _TYPE_DECLARATION.match(word.steps)):
            is_bound = "constrained_type" in declared[0] and not word.following.startswith(":")
            return role if is_bound else "generics" if declared["parameter"] else "hoisted"
        if node.type == "dotted_name" and role == "imports" and word.path[0].node.prev_sibling:
            return "labels"
        return "uses" if node.type == "dotted_name" and role == "variables" and node.child_count > 1 else role

    def read_as(self, word: Word, name: str) -> str:
        owner = next((node for node, step in word.path if step == "class_definition.body"), None)
        return f"_{word.source(owner.child_by_field_name('name'))}{name}" if owner else name

    def quoted_role(self, word: Word) -> str:
        text, start, end, path = word
        if path[0].name != "string_content":
            return ""
        string = path[1].node
        before = text[max(0, string.start_byte - 40) : string.start_byte]
        if path[0].node.byte_range == (start, end):
            statement = next((node for node, _ in path[2:7] if node.type == "expression_statement"), None)
            for name, role in _LISTS:
                if word.source(statement).startswith(name) and path[2].name != "pair.value":
                    return role
            if _OWN_ATTRIBUTE.search(before):
                return "slots"
        if len(re.findall("['\"]", text[path[0].node.start_byte : start])) % 2 and "Literal[" in word.source(string):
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
        return "" if not is_type else "accesses" if text[start - 1] == "." else "uses"
