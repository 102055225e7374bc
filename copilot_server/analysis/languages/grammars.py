"""Each grammar has a row here, which says where its names are declared and how far they are seen.

A step is a node's type and the field in which a name lies, as in `assignment.left`; `a<b` is the step `a` inside `b`.
"""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Grammar:
    word: str = r"\w+"  # a pattern for a name
    leaves: str = ""  # types of names, besides those that end in "identifier"
    # Scopes, by type.
    functions: str = ""
    blocks: str = ""
    classes: str = ""  # their members are reached through a receiver
    open_classes: str = ""  # ... or, from inside, without one
    opaque: str = ""  # the variables around these are not seen inside
    values: str = ""  # types of the nodes that define a value in a file's outline
    # What a name is, by the steps above it.
    patterns: str = ""  # passed over on the way up
    definitions: str = ""  # names the node, in the scope around it
    generics: str = ""  # seen inside its node but no member of it, as a type parameter is
    imports: str = ""
    parameters: str = ""
    variables: str = ""  # of the nearest scope
    hoisted: str = ""  # of the nearest function
    assignments: str = ""  # declares a variable only if none is in sight
    globals: str = ""  # sets a variable of the file if none is in sight
    links: str = ""  # makes the name mean what it does outside the function
    keywords: str = ""  # names a parameter in a call
    keys: str = ""  # names a member in a literal or a pattern
    labels: str = ""  # none of this file's names
    apart: str = ""  # in a namespace of its own
    no_variable: str = "type_identifier"  # leaves and steps that never mean a variable
    two_faced: str = ""  # declares a type and a value. If any does, other types and values may share a name
    outside: str = ""  # does not see what its own node declares. `.a` is the field `a` of any node
    given: str = ""  # a pattern for the names that need no declaration, if `standard_names.txt` lacks the language
    ordered: bool = False  # a local variable is seen only below its declaration
    overloads: bool = False  # functions of one name are told apart by their parameters
    rebinds: bool = False  # declaring it again makes another
    shares_folder: bool = False  # files of one folder see each other's names
    includes: bool = False  # an import brings all of a file's names


PYTHON = Grammar(
    functions="function_definition lambda",
    blocks="list_comprehension set_comprehension dictionary_comprehension generator_expression",
    classes="class_definition",
    patterns="pattern_list tuple_pattern list_pattern list_splat_pattern dictionary_splat_pattern tuple list",
    values="assignment",
    definitions="function_definition.name class_definition.name",
    imports="dotted_name<import_statement.name dotted_name<import_from_statement.name aliased_import.alias",
    parameters="parameters lambda_parameters default_parameter.name typed_parameter typed_default_parameter.name",
    variables="assignment.left augmented_assignment.left for_statement.left for_in_clause.left as_pattern_target "
    "dotted_name<case_pattern dotted_name<keyword_pattern dotted_name<union_pattern as_pattern<case_pattern "
    "splat_pattern",
    hoisted="named_expression.name",
    links="global_statement nonlocal_statement",
    keywords="keyword_argument.name keyword_pattern",
    labels="dotted_name<import_from_statement.module_name dotted_name<aliased_import.name dotted_name<relative_import",
    outside="default_parameter.value typed_default_parameter.value typed_parameter.type typed_default_parameter.type "
    "function_definition.return_type class_definition.superclasses for_in_clause.right",
)
SCRIPT = Grammar(
    word=r"[\w$]+",
    leaves="shorthand_property_identifier_pattern",
    functions="function_declaration function_expression generator_function_declaration generator_function "
    "arrow_function method_definition method_signature abstract_method_signature function_signature function_type "
    "call_signature construct_signature constructor_type index_signature",
    blocks="statement_block for_statement for_in_statement catch_clause switch_body type_alias_declaration "
    "conditional_type",
    classes="class_declaration abstract_class_declaration class interface_declaration enum_declaration object_type",
    patterns="object_pattern array_pattern rest_pattern pair_pattern.value assignment_pattern.left "
    "object_assignment_pattern.left",
    values="assignment_expression variable_declarator pair public_field_definition field_definition "
    "property_signature enum_assignment",
    definitions="function_declaration.name generator_function_declaration.name function_signature.name "
    "class_declaration.name abstract_class_declaration.name interface_declaration.name enum_declaration.name "
    "type_alias_declaration.name internal_module.name method_definition.name<class_body "
    "method_definition.name<class_body.member method_signature.name abstract_method_signature.name",
    generics="type_parameter.name mapped_type_clause.name infer_type class.name",
    imports="import_clause import_specifier.name import_specifier.alias namespace_import",
    parameters="formal_parameters required_parameter.pattern optional_parameter.pattern arrow_function.parameter "
    "function_expression.name index_signature.name",
    variables="variable_declarator.name<lexical_declaration for_in_statement.left catch_clause.parameter "
    "field_definition.property public_field_definition.name property_signature.name enum_body.name "
    "enum_assignment.name",
    hoisted="variable_declarator.name<variable_declaration",
    keys="pair.key pair_pattern.key method_definition.name<object jsx_attribute",
    labels="export_specifier.alias labeled_statement.label break_statement.label continue_statement.label "
    "required_parameter.name optional_parameter.name",
    no_variable="type_identifier nested_type_identifier.module",
    two_faced="class_declaration.name abstract_class_declaration.name enum_declaration.name internal_module.name "
    "export_specifier.name",
)
GO = Grammar(
    leaves="label_name",
    functions="function_declaration method_declaration func_literal function_type method_elem",
    blocks="block if_statement for_statement expression_switch_statement type_switch_statement expression_case "
    "type_case default_case communication_case type_spec",
    classes="struct_type interface_type",
    patterns="expression_list",
    values="const_spec var_spec field_declaration",
    definitions="function_declaration.name method_declaration.name method_elem.name type_spec.name type_alias.name",
    generics="type_parameter_declaration.name",
    imports="import_spec.name",
    parameters="parameter_declaration.name variadic_parameter_declaration.name",
    variables="short_var_declaration.left var_spec.name const_spec.name range_clause.left receive_statement.left "
    "type_switch_statement.alias field_declaration.name",
    keys="literal_element<keyed_element.key",
    hoisted="labeled_statement.label",
    labels="package_clause",
    apart="labeled_statement.label break_statement continue_statement goto_statement",
    no_variable="",
    outside="short_var_declaration.right var_spec.value range_clause.right type_switch_statement.value "
    "var_spec.type const_spec.value .receiver .parameters .result",
    ordered=True,
    shares_folder=True,
)
RUST = Grammar(
    functions="function_item function_signature_item closure_expression function_type",
    blocks="block match_arm for_expression if_expression while_expression type_item",
    classes="struct_item enum_item union_item impl_item trait_item",
    open_classes="mod_item",
    opaque="function_item",
    patterns="tuple_pattern tuple_struct_pattern struct_pattern slice_pattern reference_pattern ref_pattern "
    "mut_pattern or_pattern captured_pattern field_pattern.pattern field_pattern.name match_pattern",
    values="const_item static_item enum_variant field_declaration",
    definitions="function_item.name function_signature_item.name struct_item.name enum_item.name union_item.name "
    "trait_item.name type_item.name const_item.name static_item.name mod_item.name macro_definition.name "
    "enum_variant.name associated_type.name",
    generics="type_parameter.name const_parameter.name lifetime<lifetime_parameter.name",
    imports="use_list use_declaration.argument use_as_clause.alias scoped_identifier.name<use_declaration.argument "
    "scoped_identifier.name<use_list",
    parameters="parameter.pattern closure_parameters",
    variables="let_declaration.pattern let_condition.pattern for_expression.pattern match_arm.pattern "
    "field_declaration.name",
    keys="field_initializer.field",
    labels="label attribute use_as_clause.path scoped_identifier.name<use_as_clause.path",
    apart="lifetime",
    no_variable="type_identifier scoped_identifier.path scoped_type_identifier.path scoped_use_list.path "
    "macro_invocation.macro macro_definition.name mod_item.name use_wildcard",
    two_faced="struct_item.name enum_variant.name const_item.name token_tree",
    outside="let_declaration.value let_declaration.alternative let_condition.value for_expression.value "
    "if_expression.alternative",
    ordered=True,
    rebinds=True,
)
JAVA = Grammar(
    functions="method_declaration constructor_declaration lambda_expression",
    blocks="block for_statement enhanced_for_statement catch_clause try_with_resources_statement switch_block",
    open_classes="class_declaration interface_declaration enum_declaration record_declaration",
    values="field_declaration constant_declaration enum_constant",
    definitions="class_declaration.name interface_declaration.name enum_declaration.name record_declaration.name "
    "annotation_type_declaration.name method_declaration.name enum_constant.name",
    generics="type_parameter",
    imports="scoped_identifier.name<import_declaration",
    parameters="formal_parameter.name inferred_parameters lambda_expression.parameters",
    variables="variable_declarator.name enhanced_for_statement.name resource.name catch_formal_parameter.name "
    "instanceof_expression.name type_pattern record_pattern_component "
    "formal_parameter.name<formal_parameters<record_declaration.parameters",
    labels="scoped_identifier.scope element_value_pair.key labeled_statement break_statement continue_statement",
    apart="method_declaration.name method_invocation.name",
    outside="enhanced_for_statement.value try_with_resources_statement",
    ordered=True,
    overloads=True,
    rebinds=True,
    shares_folder=True,
)
CSHARP = Grammar(
    leaves="implicit_parameter",
    functions="method_declaration constructor_declaration local_function_statement lambda_expression "
    "anonymous_method_expression operator_declaration indexer_declaration delegate_declaration",
    blocks="block for_statement foreach_statement catch_clause using_statement switch_section switch_expression_arm",
    open_classes="class_declaration struct_declaration interface_declaration enum_declaration record_declaration",
    patterns="tuple_pattern.name",
    values="field_declaration property_declaration",
    definitions="class_declaration.name struct_declaration.name interface_declaration.name enum_declaration.name "
    "record_declaration.name delegate_declaration.name method_declaration.name local_function_statement.name",
    generics="type_parameter.name",
    parameters="parameter.name parameter_list.name lambda_expression.parameters",
    variables="variable_declarator.name variable_declarator<variable_declaration property_declaration.name "
    "enum_member_declaration.name foreach_statement.left catch_declaration.name declaration_expression.name "
    "declaration_pattern.name parenthesized_variable_designation.name parameter.name<parameter_list<record_declaration",
    keywords="argument.name anonymous_object_creation_expression",
    keys="assignment_expression.left<initializer_expression",
    labels="using_directive namespace_declaration.name",
    no_variable="variable_declaration.type parameter.type property_declaration.type object_creation_expression.type "
    "method_declaration.returns type_argument_list",
    outside="foreach_statement.right",
    given="value|args|this|null|true|false",
    ordered=True,
    overloads=True,
    shares_folder=True,
    includes=True,
)
C = Grammar(
    functions="function_definition lambda_expression preproc_function_def",
    blocks="compound_statement for_statement for_range_loop if_statement while_statement catch_clause",
    open_classes="struct_specifier union_specifier class_specifier namespace_definition",
    patterns="pointer_declarator.declarator array_declarator.declarator function_declarator.declarator "
    "reference_declarator parenthesized_declarator structured_binding_declarator",
    values="declaration field_declaration enumerator preproc_def",
    definitions="function_definition.declarator type_definition.declarator struct_specifier.name union_specifier.name "
    "class_specifier.name enum_specifier.name enumerator.name namespace_definition.name alias_declaration.name "
    "preproc_def.name preproc_function_def.name type_parameter_declaration",
    parameters="parameter_declaration.declarator optional_parameter_declaration.declarator preproc_params",
    variables="declaration.declarator init_declarator.declarator field_declaration.declarator "
    "for_range_loop.declarator",
    keys="field_designator field_initializer",
    labels="labeled_statement.label goto_statement.label",
    no_variable="struct_specifier.name union_specifier.name enum_specifier.name class_specifier.name "
    "field_declaration.type function_definition.type",
    outside="for_range_loop.right",
    given=r"std\w+|errno|environ|nullptr|opt(?:arg|ind|opt)|c(?:in|out|err)|endl|true|false|this",
    ordered=True,
    overloads=True,
    includes=True,
)
KOTLIN = Grammar(
    functions="function_declaration lambda_literal anonymous_function secondary_constructor setter",
    blocks="block for_statement catch_block when_expression",
    open_classes="class_declaration object_declaration",
    values="property_declaration",
    definitions="class_declaration.name object_declaration.name function_declaration.name enum_entry type_alias.type",
    generics="type_parameter",
    imports="qualified_identifier<import",
    parameters="parameter",
    variables="variable_declaration class_parameter catch_block",
    keywords="value_argument",
    labels="qualified_identifier<package_header",
    no_variable="user_type",
    outside="property_declaration",
    given="it|field|this|null|true|false",
    ordered=True,
    overloads=True,
    shares_folder=True,
)
RUBY = Grammar(
    word=r"\w+(?:[?!](?!=))?",
    leaves="constant instance_variable class_variable hash_key_symbol",
    functions="method singleton_method block do_block lambda",
    open_classes="class module",
    opaque="method singleton_method class module",
    patterns="left_assignment_list rest_assignment destructured_left_assignment destructured_parameter",
    values="assignment",
    definitions="method.name singleton_method.name class.name module.name",
    parameters="method_parameters block_parameters lambda_parameters optional_parameter.name splat_parameter.name "
    "hash_splat_parameter.name keyword_parameter.name block_parameter.name",
    assignments="assignment.left operator_assignment.left for.pattern exception_variable array_pattern",
    keywords="pair.key",
    no_variable="call.method",
    given=r"self|it|nil|gets|rand|caller|binding|exit|loop|sleep|params|request|session|block_given\?|__\w+__",
    ordered=True,
    includes=True,
)
PHP = Grammar(
    leaves="name",
    functions="function_definition method_declaration anonymous_function arrow_function",
    classes="class_declaration interface_declaration trait_declaration enum_declaration",
    opaque="function_definition method_declaration anonymous_function",
    patterns="variable_name by_ref list_literal pair",
    values="assignment_expression property_declaration enum_case",
    definitions="function_definition.name method_declaration.name class_declaration.name interface_declaration.name "
    "trait_declaration.name enum_declaration.name enum_case.name const_element",
    imports="qualified_name<namespace_use_clause namespace_use_clause.alias",
    parameters="simple_parameter.name variadic_parameter.name property_promotion_parameter.name",
    variables="property_element.name",
    assignments="assignment_expression.left foreach_statement catch_clause.name static_variable_declaration.name",
    links="global_declaration anonymous_function_use_clause",
    keywords="argument.name",
    labels="namespace_name",
    apart="variable_name argument.name",
    given="this|argc|argv|GLOBALS|_[A-Z]+",
    shares_folder=True,
)
LUA = Grammar(
    functions="function_declaration function_definition",
    blocks="block for_statement",
    patterns="variable_list.name",
    definitions="function_declaration.name",
    parameters="parameters.name",
    variables="variable_declaration assignment_statement<variable_declaration for_numeric_clause.name "
    "for_generic_clause",
    globals="assignment_statement",
    keys="field.name",
    given="self|arg|math|string|table|io|os|debug|coroutine|utf8|package|vim|love|ngx|print|error|type|next|i?pairs"
    "|to(?:string|number)|select|assert|require|unpack|x?pcall|[gs]etmetatable|_G",
    outside="assignment_statement for_generic_clause for_numeric_clause.start for_numeric_clause.end",
    ordered=True,
    rebinds=True,
)
BASH = Grammar(
    leaves="variable_name",
    functions="function_definition",
    definitions="function_definition.name",
    variables="variable_assignment.name<declaration_command declaration_command",
    globals="variable_assignment.name for_statement.variable",
    labels="variable_assignment.name<command",
    apart="function_definition.name command_name",
    outside="variable_assignment.value",
    given=r"[A-Z][A-Z\d_]*",  # any may come from the environment
    ordered=True,
)
CSS = Grammar(word=r"[\w-]+", leaves="keyframes_name", definitions="keyframes_statement", globals="declaration")
YAML = Grammar(word=r"[\w-]+", leaves="anchor_name alias_name", globals="anchor")
