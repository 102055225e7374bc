"""Go's syntax tree."""

from copilot_server.analysis.languages.grammars.base import NEVER, Grammar, Word, containers


class Go(Grammar):
    leaves = "label_name"
    functions = "function_declaration method_declaration func_literal function_type method_elem"
    blocks = (
        "block if_statement for_statement expression_switch_statement type_switch_statement expression_case type_case "
        "default_case communication_case type_spec"
    )
    classes = "struct_type interface_type"
    patterns = "expression_list"
    values = "const_spec var_spec field_declaration"
    definitions = "function_declaration.name method_declaration.name method_elem.name type_spec.name type_alias.name"
    generics = "type_parameter_declaration.name"
    imports = "import_spec.name"
    parameters = "parameter_declaration.name variadic_parameter_declaration.name"
    variables = (
        "short_var_declaration.left var_spec.name const_spec.name range_clause.left receive_statement.left "
        "type_switch_statement.alias field_declaration.name"
    )
    keys = "literal_element<keyed_element.key"
    hoisted = "labeled_statement.label"
    labels = "package_clause"
    apart = "labeled_statement.label break_statement continue_statement goto_statement"
    no_variable = ""
    outside = (
        "short_var_declaration.right var_spec.value range_clause.right type_switch_statement.value var_spec.type "
        "const_spec.value .receiver .parameters .result"
    )
    ordered = True
    shares_folder = True
    declaring = r"\n(?:func (?:\([^()]*\) )?|(?:type |var |const |\t)(?:\w+, )*)"
    reserved = "init"
    methods_in = "package"
    overriding = "shape"
    containers = containers(makers="new make append")
    public = "[A-Z]"
    open_module = NEVER
    frame = "a.go", "func f{} {{}}"
    header = r"(?:func (?:\(.*?\) )?\w+(?:\[.*?\])?|\w+(?=\((?:\)|\s*$|[\w, ]*\w [\w*\[.]|.*\) [\w(*\[])))"
    quotes = '"', "`", "'"
    raw_quote = "`"
    needs = ((r"\breturn \w", r"^(?!.*\) $)|\) \([^()]*\) $"),)
    illegal = (
        r"source_file (?:short_var_declaration|\w+_statement) |\w+ short_var_declaration \w+ := nil$"
        r'|\w+ call_expression (?:fmt\.\w*[pP]rint|(?:log\w*|t)\.\w+)f\([^"]*"[^"]*%w'
        r'|const_spec expression_list [^"`]*(?:\w\.\w+\(|\{|\b(?:make|new)\()'
        r"|\w+ method_declaration func \((?P<copy>\w+) \w(?s:.*)\s(?P=copy)\.[\w.]+(?: [-+|]?= |\+\+|--)"
    )
    uncompared = r"\[\]|map\[|func\b"

    def corrected(self, word: Word, role: str, level: int) -> str:
        node = word.path[level].node
        if role == "variables" and node.type in ("range_clause", "receive_statement"):
            return role if any(child.type == ":=" for child in node.children) else "uses"
        if role == "uses" and word.path[1].name == "type_elem" and "method_declaration.receiver" in word.steps:
            return "generics"
        return "uses" if role == "keys" and _is_indexed(word) else role


def _is_indexed(key: Word) -> bool:
    """Returns whether a key's literal is a map or an array, whose keys are expressions."""
    depth, holder = 0, key.path[3].node.parent
    while holder and holder.type != "composite_literal":
        depth, holder = depth + (holder.type == "literal_value"), holder.parent
    kind = holder.child_by_field_name("type") if holder else None
    for _ in range(depth):
        kind = kind and (kind.child_by_field_name("value") or kind.child_by_field_name("element"))
    name = key.source(kind)
    if kind and kind.type == "qualified_type":  # whose fields would be exported
        return key.text[key.start].islower()
    return name.startswith(("map[", "[")) or any(f"type {name} {each}" in key.text for each in ("map[", "["))
