"""The syntax trees of C, C++ and C#."""

import re

from copilot_server.analysis.languages.grammars.base import Grammar, Word, containers

_TAGS = ("struct_specifier.name", "union_specifier.name", "enum_specifier.name")
_CPP = re.compile(r"^\s*(?:namespace|class|template)\b|\w::\w|#include <\w+>", re.MULTILINE)


class C(Grammar):
    functions = "function_definition lambda_expression preproc_function_def"
    blocks = "compound_statement for_statement for_range_loop if_statement while_statement catch_clause"
    open_classes = "struct_specifier union_specifier class_specifier namespace_definition"
    pasted = "preproc_def preproc_function_def"
    patterns = (
        "pointer_declarator.declarator array_declarator.declarator function_declarator.declarator "
        "reference_declarator parenthesized_declarator structured_binding_declarator"
    )
    values = "declaration field_declaration enumerator preproc_def"
    definitions = (
        "function_definition.declarator type_definition.declarator struct_specifier.name union_specifier.name "
        "class_specifier.name enum_specifier.name enumerator.name namespace_definition.name alias_declaration.name "
        "preproc_def.name preproc_function_def.name type_parameter_declaration"
    )
    parameters = "parameter_declaration.declarator optional_parameter_declaration.declarator preproc_params"
    variables = (
        "declaration.declarator init_declarator.declarator field_declaration.declarator for_range_loop.declarator"
    )
    keys = "field_designator field_initializer offsetof_expression.member"
    labels = "labeled_statement.label goto_statement.label"
    no_variable = (
        "struct_specifier.name union_specifier.name enum_specifier.name class_specifier.name field_declaration.type "
        "function_definition.type"
    )
    outside = "for_range_loop.right"
    given = r"std\w+|errno|environ|nullptr|opt(?:arg|ind|opt)|c(?:in|out|err)|endl|true|false|this"
    ordered = True
    includes = True
    has_prototypes = True
    no_access = ""
    containers = containers("unique_ptr shared_ptr", "vector deque list", "map unordered_map", "at front back")

    def is_name(self, word: Word) -> bool:
        leaf = word.path[0]
        return leaf.name == "preproc_arg" and word.text.count('"', leaf.node.start_byte, word.start) % 2 == 0

    def corrected(self, word: Word, role: str, level: int) -> str:
        node = word.path[level].node
        is_local = role == "variables" and any(step.name == "compound_statement" for step in word.path[level:][:2])
        if is_local and word.source(node).startswith("extern "):
            return "links"
        is_named_only = node.type.endswith("_specifier") and not node.child_by_field_name("body")
        return "uses" if role == "definitions" and is_named_only else role

    def is_apart(self, word: Word) -> bool:
        """Returns whether a name is a tag, as in `struct name`. A header may be of C++, where a tag is a plain type."""
        return word.path[1].name in _TAGS and not (self.overloads or _CPP.search(word.text))


class Cpp(C):
    overloads = True
    methods_in = "file"


class CSharp(Grammar):
    leaves = "implicit_parameter"
    functions = (
        "method_declaration constructor_declaration local_function_statement lambda_expression "
        "anonymous_method_expression operator_declaration indexer_declaration delegate_declaration"
    )
    blocks = "block for_statement foreach_statement catch_clause using_statement switch_section switch_expression_arm"
    open_classes = "class_declaration struct_declaration interface_declaration enum_declaration record_declaration"
    patterns = "tuple_pattern.name"
    values = "field_declaration property_declaration"
    definitions = (
        "class_declaration.name struct_declaration.name interface_declaration.name enum_declaration.name "
        "record_declaration.name delegate_declaration.name method_declaration.name local_function_statement.name"
    )
    generics = "type_parameter.name"
    parameters = "parameter.name parameter_list.name lambda_expression.parameters"
    variables = (
        "variable_declarator.name variable_declarator<variable_declaration property_declaration.name "
        "enum_member_declaration.name foreach_statement.left catch_declaration.name declaration_expression.name "
        "declaration_pattern.name parenthesized_variable_designation.name "
        "parameter.name<parameter_list<record_declaration"
    )
    keywords = "argument.name anonymous_object_creation_expression"
    keys = "assignment_expression.left<initializer_expression"
    labels = "using_directive namespace_declaration.name"
    no_variable = (
        "variable_declaration.type parameter.type property_declaration.type object_creation_expression.type "
        "method_declaration.returns type_argument_list"
    )
    outside = "foreach_statement.right"
    given = "value|args|this|null|true|false"
    ordered = True
    overloads = True
    shares_folder = True
    includes = True
