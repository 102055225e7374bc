"""The syntax trees of Java and Kotlin."""

from copilot_server.analysis.languages.grammars.base import Grammar, Word, containers


class Java(Grammar):
    functions = "method_declaration constructor_declaration lambda_expression annotation_type_element_declaration"
    blocks = "block for_statement enhanced_for_statement catch_clause try_with_resources_statement switch_block"
    open_classes = (
        "class_declaration interface_declaration enum_declaration record_declaration annotation_type_declaration "
        "class_body<object_creation_expression class_body<enum_constant"
    )
    values = "field_declaration constant_declaration enum_constant"
    definitions = (
        "class_declaration.name interface_declaration.name enum_declaration.name record_declaration.name "
        "annotation_type_declaration.name annotation_type_element_declaration.name method_declaration.name "
        "enum_constant.name"
    )
    generics = "type_parameter"
    imports = "scoped_identifier.name<import_declaration"
    parameters = "formal_parameter.name inferred_parameters lambda_expression.parameters"
    variables = (
        "variable_declarator.name enhanced_for_statement.name resource.name catch_formal_parameter.name "
        "instanceof_expression.name type_pattern record_pattern_component "
        "formal_parameter.name<formal_parameters<record_declaration.parameters"
    )
    keys = "element_value_pair.key"
    labels = "scoped_identifier.scope labeled_statement break_statement continue_statement"
    apart = "method_declaration.name method_invocation.name annotation_type_element_declaration.name"
    outside = "enhanced_for_statement.value try_with_resources_statement"
    ordered = True
    overloads = True
    rebinds = True
    shares_folder = True
    has_only_classes = True
    declaring = "[a-z] "
    before_function = ("::",)
    methods_apart = True
    containers = containers(
        "",
        "List ArrayList LinkedList Set HashSet TreeSet Collection Iterable Iterator Queue Deque ArrayDeque Optional",
        "Map HashMap TreeMap LinkedHashMap ConcurrentHashMap",
        "get getFirst getLast getOrDefault next peek poll pop orElse orElseThrow",
        "values stream iterator filter sorted findFirst",
    )
    in_every_class = "toString equals hashCode clone wait notify"
    frame = "A.java", "class A {{ void f{} {{}} }}"
    header = r"(?!return|new|throw|else)(?:@\w+ )*(?:[\w.<>\[\]?,@ ]+ \w+(?:<.*?>)?|[A-Z]\w*)"
    needs = ((r"\breturn \w", r"^(?!.*\bvoid\b)"),)
    illegal = (
        r"(?:field_declaration|formal_parameter|method_declaration) type_identifier var$"
        r"|\w+ local_variable_declaration (?:final )?var \w+(?:[;,\[]| = (?:null;|\{|(?:\w+|\([^()]*\)) ->|[\w.]+::))"
        r"|\w+ local_variable_declaration (?:final )?var \w+ = new [\w.]+<>\(\)"  # which holds any object
        r"|type_arguments (?:integral|floating_point|boolean)_type "
        r"|\w+ \w+_declaration (?:\w+ )*(?:int|long|float|double|boolean) \w+ = null;"
    )
    uncompared = r"[A-Z]|\w+\["

    def seen_until(self, word: Word) -> int | None:
        """Returns where the code that a pattern guards ends. A negated pattern guards all that follows."""
        if not word.steps.startswith(("instanceof_expression", "type_pattern", "record_pattern_component")):
            return None
        for node, step in word.path:
            if step == "unary_expression.operand":
                return None
            if node.type.endswith(("_statement", "_declaration", "switch_rule", "_group")):
                return (node.child_by_field_name("consequence") or node).end_byte
        return None


class Kotlin(Grammar):
    functions = "function_declaration lambda_literal anonymous_function secondary_constructor setter"
    blocks = "block for_statement catch_block when_expression"
    open_classes = "class_declaration object_declaration"
    values = "property_declaration"
    definitions = "class_declaration.name object_declaration.name function_declaration.name enum_entry type_alias.type"
    generics = "type_parameter"
    imports = "qualified_identifier<import"
    parameters = "parameter"
    variables = "variable_declaration class_parameter catch_block"
    keywords = "value_argument"
    labels = "qualified_identifier<package_header"
    no_variable = "user_type"
    outside = "property_declaration"
    given = "it|field|this|null|true|false"
    ordered = True
    overloads = True
    shares_folder = True
    declaring = Java.declaring
    containers = Java.containers

    def quoted_role(self, word: Word) -> str:
        is_inserted = word.text[word.start - 1] == "$" and word.text[word.start - 2] != "\\"
        return "uses" if word.path[0].name == "string_content" and is_inserted else ""
