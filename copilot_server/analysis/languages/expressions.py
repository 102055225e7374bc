"""These tables say what expressions tell about types. The grammars name such nodes alike, so all share them."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


SELF = _set("self this cls Self")
SUPER = _set("super base super_expression")

DOTS = _set(". :: -> ?. &. ?-> optional_chain")
CALLS = _set(
    "call call_expression new_expression method_invocation invocation_expression object_creation_expression "
    "member_call_expression scoped_call_expression function_call_expression function_call class_pattern"
)
SUBSCRIPTS = _set("subscript subscript_expression index_expression array_access element_access_expression")
GENERICS = _set("generic_type generic_name generic_function generic_type_with_turbofish template_type")
ARRAYS = _set("array_type slice_type implicit_length_array_type map_type channel_type")
LISTS = _set("list array array_expression")
UNIONS = _set("union_type binary_operator conditional_expression ternary_expression boolean_operator")
LITERALS = _set("object literal_value field_initializer_list initializer_list initializer_expression table_constructor")
PATTERNS = _set("object_pattern struct_pattern")
NOTHING = _set("None null undefined nil nullptr NULL")
# These have the type of their last part.
TRANSPARENT = _set(
    "parenthesized_expression await await_expression non_null_expression as_expression satisfies_expression "
    "reference_expression unary_expression pointer_expression named_expression literal_element variable_name type "
    "type_annotation pointer_type reference_type dynamic_type abstract_type type_elem parenthesized_type readonly_type "
    "nullable_type optional_type user_type named_type type_query this_expression"
)
# These name their type in a field.
TYPED = _set(
    "cast_expression type_assertion_expression type_cast_expression composite_literal compound_literal_expression "
    "struct_expression array_creation_expression"
)
# A name lies in these, on the way up to the node that gives it a type or a value.
DECLARATORS = _set(
    "variable_declarator init_declarator pointer_declarator reference_declarator function_declarator mut_pattern "
    "ref_pattern variable_name expression_list variable_list variable_declaration property_element as_pattern_target "
    "assignment_pattern object_assignment_pattern array_declarator"
)
LOOPS = _set(
    "for_statement for_in_clause for_in_statement range_clause for_expression enhanced_for_statement "
    "foreach_statement for_range_loop"
)
# A class names its bases in these.
HERITAGE = _set(
    "argument_list class_heritage extends_clause implements_clause extends_type_clause superclass super_interfaces "
    "extends_interfaces type_list trait_bounds base_list base_class_clause base_clause class_interface_clause "
    "delegation_specifiers delegation_specifier constructor_invocation intersection_type"
)
# A promise or a smart pointer has these members itself, whatever it holds.
OF_WRAPPERS = _set("then catch finally get reset release swap clone as_ref borrow")
COPIERS = _set("replace _replace evolve copy")  # their keywords name members of the object that they copy
PARTIALS = _set("partial partialmethod to_thread")  # their keywords go to the function that they are given
NAMESPACE = "internal_module"  # TypeScript's. Its names are locals from inside, and members from outside
CONSTRUCTORS = ("__init__", "constructor", "initialize", "__construct", "new")
# The methods of a list that pass each value to a function, as its first argument.
VISITORS = _set(
    "map flatMap flat_map filter filter_map find findIndex findLast forEach for_each some every any all and_then "
    "anyMatch allMatch noneMatch ifPresent mapToInt mapToLong mapToDouble removeIf retain sort_by_key is_some_and"
)
