"""The syntax trees of JavaScript and TypeScript."""

from copilot_server.analysis.languages.grammars.base import Grammar, Home, Word, containers


class JavaScript(Grammar):
    word = r"[\w$]+"
    leaves = "shorthand_property_identifier_pattern"
    functions = (
        "function_declaration function_expression generator_function_declaration generator_function arrow_function "
        "method_definition method_signature abstract_method_signature function_signature function_type call_signature "
        "construct_signature constructor_type index_signature"
    )
    blocks = (
        "statement_block for_statement for_in_statement catch_clause switch_body type_alias_declaration "
        "conditional_type"
    )
    classes = "class_declaration abstract_class_declaration class interface_declaration enum_declaration object_type"
    patterns = (
        "object_pattern array_pattern rest_pattern pair_pattern.value assignment_pattern.left "
        "object_assignment_pattern.left"
    )
    values = (
        "assignment_expression variable_declarator pair public_field_definition field_definition property_signature "
        "enum_assignment"
    )
    definitions = (
        "function_declaration.name generator_function_declaration.name function_signature.name class_declaration.name "
        "abstract_class_declaration.name interface_declaration.name enum_declaration.name type_alias_declaration.name "
        "internal_module.name method_definition.name<class_body method_definition.name<class_body.member "
        "method_signature.name abstract_method_signature.name"
    )
    generics = "type_parameter.name mapped_type_clause.name infer_type class.name"
    imports = "import_clause import_specifier.name import_specifier.alias namespace_import"
    parameters = (
        "formal_parameters required_parameter.pattern optional_parameter.pattern arrow_function.parameter "
        "function_expression.name index_signature.name"
    )
    variables = (
        "variable_declarator.name<lexical_declaration for_in_statement.left catch_clause.parameter "
        "field_definition.property public_field_definition.name property_signature.name enum_body.name "
        "enum_assignment.name"
    )
    hoisted = "variable_declarator.name<variable_declaration"
    keys = "pair.key pair_pattern.key method_definition.name<object jsx_attribute"
    labels = (
        "export_specifier.alias labeled_statement.label break_statement.label continue_statement.label "
        "required_parameter.name optional_parameter.name"
    )
    no_variable = "type_identifier nested_type_identifier.module"
    two_faced = (
        "class_declaration.name abstract_class_declaration.name enum_declaration.name internal_module.name "
        "export_specifier.name"
    )
    reserved = (
        "arguments await yield eval undefined break case catch class const continue default delete do else enum export "
        "extends finally for function if import in instanceof new return switch throw try typeof var void while with"
    )
    placed = r"[A-Z]\S* [a-z]"
    is_dynamic = True
    is_typed = False
    methods_in: Home = "file"
    statics_apart = True
    loose_functions = "function_declaration function_expression"
    containers = containers(
        "Promise Awaited Required Partial Readonly NonNullable Omit Pick",
        "Array ReadonlyArray Set ReadonlySet Iterable",
        "Record Map ReadonlyMap WeakMap",
        "get at find findLast pop shift",
        "values filter slice sort toSorted reverse concat",
    )
    open_module = (
        r"\bexport\s*+(?:type\s*+)?\*|\bexport\s*+=|\bmodule\.exports\b|\bexports[.\[,]|\bdeclare (?:module|global)\b"
    )
    open_class = (
        r"\bthis ?(?:\[|as\b)|[(,]\s*+this\s*+,|\.(?:call|apply|bind)\(\s*+this\b"
        r"|<any> ?this|\bProxy\b|^[ \t]{0,8}(?:\w+ ){0,3}\[|\.prototype\b"
    )
    in_every_class = (
        "constructor prototype name length call apply bind toString toLocaleString valueOf hasOwnProperty "
        "isPrototypeOf propertyIsEnumerable"
    )
    frame = "a.ts", "class A {{ constructor{} {{}} }}"
    header = (
        r"(?:.*\bfunction\b[\w$* ]*|[\w$# ]+?(?::[^=(]*)? = (?:async )?|(?!return|await|new|if|for)[\w$#* ]+\??(?:: )?)"
        r"(?:<.*?>)?(?=\((?:\s*$|.*(?:[{,]|=>|\)\s*:|\w\??: )))"
    )
    awaits = r"(?<![\w$.])(?:await|async)(?=[ (]+[\w$(\[])"
    quotes = '"', "'", "`"
    illegal = (
        r"\w+ (?:\w*assignment|update)_expression [-+]*[\w$.#]+\?\."
        r"|\w+ binary_expression [^()]*(?:\?\? [^()]*(?:&&|\|\|)|(?:&&|\|\|) [^()]*\?\?)"
    )

    def corrected(self, word: Word, role: str, level: int) -> str:
        node = word.path[level].node
        if role == "uses" and word.path[1].name.startswith("export_specifier"):
            return "labels" if word.path[3].node.child_by_field_name("source") else role
        if role == "uses" and word.path[0].name == "private_property_identifier":
            return "accesses"
        if role == "variables" and node.type == "for_in_statement":
            return {"": "uses", "var": "hoisted"}.get(word.source(node.child_by_field_name("kind")), role)
        return role

    def read_as(self, word: Word, name: str) -> str:
        is_tag = word.path[1].name.startswith("jsx_") and word.path[1].name.endswith(".name")
        return f"<{name}>" if is_tag and name[0].islower() else name


class TypeScript(JavaScript):
    is_typed = True
    methods_in = "class"
