"""The syntax trees of Ruby, PHP and Lua."""

import re

from copilot_server.analysis.languages.grammars.base import Grammar, Word


class Ruby(Grammar):
    word = r"\w+(?:[?!](?!=))?"
    leaves = "constant instance_variable class_variable hash_key_symbol"
    functions = "method singleton_method block do_block lambda"
    open_classes = "class module"
    opaque = "method singleton_method class module"
    patterns = "left_assignment_list rest_assignment destructured_left_assignment destructured_parameter"
    values = "assignment"
    definitions = "method.name singleton_method.name class.name module.name"
    parameters = (
        "method_parameters block_parameters lambda_parameters optional_parameter.name splat_parameter.name "
        "hash_splat_parameter.name keyword_parameter.name block_parameter.name"
    )
    assignments = "assignment.left operator_assignment.left for.pattern exception_variable array_pattern"
    keywords = "pair.key"
    no_variable = "call.method"
    given = r"self|it|nil|gets|rand|caller|binding|exit|loop|sleep|params|request|session|block_given\?|__\w+__"
    ordered = True
    includes = True
    redeclares = True
    is_dynamic = True
    is_typed = False
    has_main_object = True

    def is_name(self, word: Word) -> bool:
        path = word.path
        return path[0].name == "simple_symbol" and len(path) > 2 and word.source(path[2].node).startswith("attr_")

    def corrected(self, word: Word, role: str, level: int) -> str:
        leaf, holder = word.path[:2]
        if role == "keywords" and leaf.name == "hash_key_symbol" and not holder.node.child_by_field_name("value"):
            return "uses"
        return "definitions" if role == "assignments" and leaf.name == "constant" else role


class Php(Grammar):
    leaves = "name"
    functions = "function_definition method_declaration anonymous_function arrow_function"
    classes = "class_declaration interface_declaration trait_declaration enum_declaration"
    opaque = "function_definition method_declaration anonymous_function"
    patterns = "variable_name by_ref list_literal pair"
    values = "assignment_expression property_declaration enum_case"
    definitions = (
        "function_definition.name method_declaration.name class_declaration.name interface_declaration.name "
        "trait_declaration.name enum_declaration.name enum_case.name const_element"
    )
    imports = "qualified_name<namespace_use_clause namespace_use_clause.alias"
    parameters = "simple_parameter.name variadic_parameter.name property_promotion_parameter.name"
    variables = "property_element.name"
    assignments = "assignment_expression.left foreach_statement catch_clause.name static_variable_declaration.name"
    links = "global_declaration anonymous_function_use_clause"
    keywords = "argument.name"
    labels = "namespace_name"
    apart = "variable_name argument.name"
    given = "this|argc|argv|GLOBALS|_[A-Z]+"
    shares_folder = True
    no_access = "."
    is_dynamic = True
    is_typed = False

    def corrected(self, word: Word, role: str, level: int) -> str:
        is_read = word.path[level].node.type == "foreach_statement" and re.match(r"as\b", word.following)
        return "uses" if role == "assignments" and is_read else role


class Lua(Grammar):
    functions = "function_declaration function_definition"
    blocks = "block for_statement"
    patterns = "variable_list.name"
    definitions = "function_declaration.name"
    parameters = "parameters.name"
    variables = (
        "variable_declaration assignment_statement<variable_declaration for_numeric_clause.name for_generic_clause"
    )
    globals = "assignment_statement"
    keys = "field.name"
    given = (
        "self|arg|math|string|table|io|os|debug|coroutine|utf8|package|vim|love|ngx|print|error|type|next|i?pairs"
        "|to(?:string|number)|select|assert|require|unpack|x?pcall|[gs]etmetatable|_G"
    )
    outside = "assignment_statement for_generic_clause for_numeric_clause.start for_numeric_clause.end"
    ordered = True
    rebinds = True
    redeclares = True
    access = re.compile(r"(?:\.(?!\.)|:)(\w*)")
    is_dynamic = True
    is_typed = False
    has_open_objects = True
    methods_in = "file"

    def corrected(self, word: Word, role: str, level: int) -> str:
        return "uses" if role == "keys" and word.following[:1] != "=" else role
