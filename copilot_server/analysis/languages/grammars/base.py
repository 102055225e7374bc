"""The columns that say where a language's names are declared, how far they are seen, and how its code is written.

A step is a node's type and the field in which a name lies, as in `assignment.left`; `a<b` is the step `a` inside `b`.
Each default is what most languages do, so a language sets only where it differs.
"""

import re
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

NEVER = "(?!)"  # the pattern that matches nothing
Home = Literal["class", "file", "package", "crate"]


class Step(NamedTuple):
    node: "Node"
    name: str  # its type, and the field that leads on to the leaf, as in `assignment.left`


class Word(NamedTuple):
    """A word of a text, with the steps from its leaf up to the root."""

    text: str
    start: int
    end: int
    path: list[Step]

    @property
    def following(self) -> str:
        return self.text[self.end : self.end + 20].lstrip()

    @property
    def steps(self) -> str:
        """Returns the names of the few steps above the leaf, joined by spaces."""
        return " ".join(step.name for step in self.path[1:8])

    def source(self, node: "Node | None") -> str:
        """Returns the start of a node's text."""
        return self.text[node.start_byte : min(node.end_byte, node.start_byte + 200)] if node else ""


class Containers(NamedTuple):
    """These are the few types of a standard library that hand a project's own types on."""

    wrappers: frozenset[str]  # `W<T>` has the members of T
    lists: frozenset[str]  # `L<T>` holds values of T
    maps: frozenset[str]  # `M<K, T>` holds values of T, by keys
    takers: frozenset[str]  # the methods of both that return one value
    keepers: frozenset[str]  # the methods of both that return a list of the values
    makers: frozenset[str]  # the functions whose result has the type of their first argument


def containers(
    wrappers: str = "", lists: str = "", maps: str = "", takers: str = "", keepers: str = "", makers: str = ""
) -> Containers:
    return Containers(*(frozenset(each.split()) for each in (wrappers, lists, maps, takers, keepers, makers)))


class Grammar:
    """One language's columns, and its corrections of them. Only the scopes and the names are needed for renames."""

    word: str = r"\w+"  # a pattern for a name
    leaves: str = ""  # types of names, besides those that end in "identifier"
    # Scopes, by type.
    functions: str = ""
    blocks: str = ""
    classes: str = ""  # their members are reached through a receiver
    open_classes: str = ""  # ... or, from inside, without one
    opaque: str = ""  # the variables around these are not seen inside
    pasted: str = ""  # these see the variables of the place where they are used, as a macro does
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
    redeclares: bool = False  # a scope may declare a variable twice
    has_only_classes: bool = False  # the top of a file declares nothing else
    has_prototypes: bool = False  # what an included file declares is the function that this one defines
    has_paths: bool = False  # modules are named as in `crate::a::b`
    declaring: str = ""  # a pattern for what precedes any declaration that other files see, to spare parsing them
    reserved: str = ""  # names that parse as a variable's or a function's, but have a meaning of their own
    placed: str = NEVER  # a pattern for an old name, a space and a new one that `read_as` may take for another
    # Members and types.
    access = re.compile(r"[$#]?\s*(?:\.(?!\.)[?!&]?|>-\??|::)\s*([\w$]*)")  # read backwards: a dot and its receiver
    no_access: str = "->"  # the marks among those that mean something else
    before_function: tuple[str, ...] = ()  # what makes the next word one of the names that are `apart`
    is_dynamic: bool = False  # `self.x = 1` declares a member
    is_typed: bool = True  # a variable keeps the type that it is declared with
    has_open_objects: bool = False  # `any.x = 1` declares a member too, and `self` is a plain name
    has_main_object: bool = False  # code outside all classes has a `self`
    methods_in: Home = "class"  # where a class's members may be declared
    overriding: Literal["inheritance", "traits", "shape"] = "inheritance"  # what makes two methods one
    methods_apart: bool = False  # a field and a method may share a name
    statics_apart: bool = False  # so may a static member and an instance's
    loose_functions: str = ""  # these have a `this` of their own
    containers: Containers = containers()
    public: str = r"(?!_|constructor)\S* (?!private |protected )"  # a pattern for a public name and its signature
    # Patterns for what gives a module or a class names that its text lacks. With them, made-up names are cut.
    open_module: str | None = None
    open_class: str = NEVER
    in_every_class: str = ""
    # Signature edits need a `frame`: the path and the text of a file that has the parameter list {}.
    frame: tuple[str, str] | None = None
    header: str = NEVER  # a pattern for a line up to the bracket that may open a parameter list
    receiver: str | None = "this"  # the name of a first parameter that `a.f()` does not pass; None for any name
    # How other code is written.
    constants: str = "true false null this super self Self"  # keywords that the grammar has as nodes, not as words
    awaits: str = NEVER  # a pattern for the words that need an async function, or make one
    awaited: str = "await "  # before a call, or after it if it starts with a dot
    quotes: tuple[str, ...] = ('"', "'")  # "#" if it may follow one
    raw_quote: str = ""
    mutation: str = ""  # if variables are constant unless `mut`: a pattern for what changes the variable {0}
    needs: tuple[tuple[str, str], ...] = ()  # patterns for what a function may hold only if its header matches
    illegal: str = NEVER  # a pattern for what parses but is wrong: a node's parent's type, its own, and its text
    uncompared: str = NEVER  # a pattern for the types whose values `==` does not compare

    def parsable(self, text: str) -> str:
        """Returns a text of the same length, for which the parser gives a more useful tree."""
        return text

    def is_name(self, word: Word) -> bool:
        """Returns whether a word is a name, although its leaf is no identifier and none of the `leaves`."""
        return False

    def quoted_role(self, word: Word) -> str:
        """Returns the role of a string or a bare word that the language reads as a name, or else nothing."""
        return ""

    def corrected(self, word: Word, role: str, level: int) -> str:
        """Returns a name's role where the steps alone cannot tell it. `level` is that of the step that gave `role`."""
        return role

    def is_apart(self, word: Word) -> bool:
        """Returns whether a name is in a namespace of its own, although its step is none of `apart`."""
        return word.text.endswith(self.before_function, 0, word.start)

    def seen_until(self, word: Word) -> int | None:
        """Returns the offset from which a declared name is not seen, if that comes before the end of its scope."""
        return None

    def read_as(self, word: Word, name: str) -> str:
        """Returns the name that the language reads if `name` is written in a word's place."""
        return name
