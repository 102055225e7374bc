"""A new parameter is stored as its neighbours are, as in `self.size = size`, and a removed one no longer is."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from copilot_server.analysis.document import Document
from copilot_server.analysis.languages.lexer import margin
from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.signatures.changed import SignatureChange
from copilot_server.analysis.next_edit.signatures.lists import HOLE, Item, relisted, replacing
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.functions import Function
from copilot_server.analysis.symbols.nodes import parts
from copilot_server.analysis.symbols.occurrences import Occurrence
from copilot_server.analysis.symbols.parameters import Parameter, source_of
from copilot_server.analysis.text import IDENTIFIER

if TYPE_CHECKING:
    from tree_sitter import Node

_ELEMENT = re.compile(r"keyed_element|(?:shorthand_)?field_initializer$|pair$|shorthand_property_identifier$")
_STORE = re.compile(
    r"""(?P<head>(?:\w+\.)*["']?)(?P<key>[\w#$]+)(?P<quote>["']?)"""
    r"(?:(?:: (?P<type>[^=]+))?(?P<sign> = |: +)(?P<value>.*?))?(?P<tail>;?)$"
)
_JOINT_STORE = re.compile(
    r"(?<=\s)(?P<fields>(?P<head>\w+\._?)\w+(?:, [\w.]+)+) = (?P<names>\w+(?:, \w+)+)(?=\s*(?:#|$))", re.MULTILINE
)
_FIELDS = ("field_declaration", "public_field_definition", "field_definition")
_MAKER = re.compile(r"^(?i:new|from|with_|create|make)|\bSelf\b")  # by its name or its result
_PREFIX = re.compile(r"[_#]*(?:m(?=[A-Z]))?")


class _Store(NamedTuple):
    """The statement or the element of a literal that keeps a parameter under its own name."""

    parameter: Parameter
    node: "Node"
    match: re.Match[str]

    @property
    def form(self) -> str:
        """Returns the stored value, with the parameter left out."""
        return _swapped(self.match["value"] or self.parameter.name, self.parameter.name, HOLE)


def store_edits(workspace: Workspace, signature: SignatureChange) -> Iterator[NextEdit]:
    """Yields the edits to the body of the changed function, and to the fields of its class."""
    function, document = signature.function, workspace.document
    if function.node.has_error or not function.node.child_by_field_name("body"):
        return
    yield from _joint_stores(document, signature)
    for gone in signature.removed():
        if (store := _store_of(workspace, function, gone)) and (edit := without_item(document, store.node)):
            why = f"`{gone.name}` is no longer a parameter."
            yield replace(edit, why=why, is_guess=bool(_ELEMENT.match(store.node.type)))
    own, added = function.parameters, signature.added()
    stores = {at: store for at, each in enumerate(own) if added and (store := _store_of(workspace, function, each))}
    old = [
        at for at, each in enumerate(own) if at not in added and each.kind in ("plain", "named") and each.name != "self"
    ]
    result = function.node.child_by_field_name("return_type")
    is_maker = function.is_constructor or _MAKER.search(f"{function.name} {source_of(result, document)}")
    if not (is_maker or (len(old) > 1 and stores.keys() >= {*old})):
        return
    for index in added:
        new, others = own[index], {at: each for at, each in stores.items() if at != index}
        is_field = re.match(
            r"(?:private|public|protected|readonly) ", source_of(function.list_node, document)[new.start :]
        )
        if not others or is_field or new.kind not in ("plain", "named") or not re.fullmatch(r"[^\W_][\w$]*", new.name):
            continue
        at = min(others, key=lambda at: (at > index, abs(at - index)))
        beside, fields = others[at], _fields(function, others[at])
        like = next((each for each in (beside, *others.values()) if each.parameter.type == new.type != ""), None)
        key = next((name for name in fields if _core(name) == _core(new.name)), _key_like(beside, new.name))
        if index not in stores:
            if any(_is_use(each) for each in _in_body(workspace, function, new.name)):
                continue
            text = _written(beside, key, new, _form(like, list(others.values())))
            if edit := _beside(document, beside.node, text, is_after=at < index):
                yield replace(edit, why=f"`{beside.parameter.name}` is stored so, and `{new.name}` is new.")
        if key not in fields and (field := fields.get(beside.match["key"])):
            same = fields.get(like.match["key"]) if like else None
            text = _declared(document, field, key, new, _type_of(same, document) or new.type)
            if edit := _beside(document, field, text, is_after=at < index):
                yield replace(edit, why=f"`{new.name}` is stored in a field that is not declared yet.")


def _joint_stores(document: Document, signature: SignatureChange) -> Iterator[NextEdit]:
    """Yields the edit to a statement that stores several parameters, as `self.x, self.y = x, y` does."""
    function, gone = signature.function, {each.name for each in signature.removed()}
    order, span = [each.name for each in function.parameters], (function.list_node.end_byte, function.node.end_byte)
    for match in _JOINT_STORE.finditer(document.text, *span):
        names = match["names"].split(", ")
        if match["fields"] != ", ".join(match["head"] + name for name in names) or {*names} - {*order, *gone}:
            continue
        added = [function.parameters[at] for at in signature.added()]
        unused = [each.name for each in added if each.kind in ("plain", "named")]
        unused = [name for name in unused if name not in IDENTIFIER.findall(document.text, *span)]
        kept = [name for name in names if name not in gone]
        for name in unused:
            kept.insert(sum(order.index(each) < order.index(name) for each in kept), name)
        if kept and kept != names:
            text = f"{', '.join(match['head'] + name for name in kept)} = {', '.join(kept)}"
            yield NextEdit(*match.span(), text, why="The other parameters are stored here.")
        return


def _in_body(workspace: Workspace, function: Function, name: str) -> Iterator[Occurrence]:
    span = function.list_node.end_byte, function.node.end_byte
    return workspace.names(function.syntax.document, name).within(span)


def _is_use(occurrence: Occurrence) -> bool:
    """Returns whether it settles what the parameter is for. To be checked in a condition does not."""
    is_checked = any(re.match(r"(?:if|assert)_", name) for _, name in occurrence.path)
    return not is_checked or occurrence.role == "accesses"


def _store_of(workspace: Workspace, function: Function, parameter: Parameter) -> _Store | None:
    document, body = function.syntax.document, function.node.child_by_field_name("body")
    for each in _in_body(workspace, function, parameter.name) if re.fullmatch(r"[\w$]+", parameter.name) else ():
        for node, _ in each.path[:8] if each.role not in ("accesses", "keys") else ():
            holder = node.parent.parent if node.parent and node.parent.type == "statement_list" else node.parent
            is_element = _ELEMENT.match(node.type)
            if is_element or holder == body:
                match = _STORE.match(source_of(node, document))
                is_kept = match and (is_element or (match["sign"] and match["head"] + match["key"] != parameter.name))
                if match and is_kept and _core(match["key"]) == _core(parameter.name):
                    return _Store(parameter, node, match)
                break
    return None


def _core(name: str) -> str:
    return _PREFIX.sub("", name, count=1).replace("_", "").lower()


def _key_like(store: _Store, name: str) -> str:
    """Returns the name with the prefix and the first letter's case that the store gives its own."""
    key, own = store.match["key"], store.parameter.name
    prefix = key[: len(key) - len(_PREFIX.sub("", key, count=1))] if key != own else ""
    return prefix + (name[0].upper() + name[1:] if key[len(prefix)].isupper() and own[0].islower() else name)


def _form(like: _Store | None, stores: list[_Store]) -> str:
    """Returns how a value is converted: as one of its type is, or as all are whose type is unknown."""
    forms = {each.form for each in stores}
    is_shared = len(stores) > 1 and len(forms) == 1 and not stores[0].parameter.type
    form = like.form if like else forms.pop() if is_shared else HOLE
    return form if re.fullmatch(rf"[\w.:&]+\({HOLE}\)|{HOLE}(?:\.\w+\(\))*", form) else HOLE


def _written(beside: _Store, key: str, new: Parameter, form: str) -> str:
    match, value = beside.match, form.replace(HOLE, new.name)
    has_shorthand = beside.node.type.endswith("field_initializer") or not match["sign"]
    if key == value and has_shorthand:
        return key
    sign = match["sign"] or ": "
    if beside.node.type == "keyed_element" and any("  " in str(each.text) for each in _siblings(beside.node)):
        sign = ": ".ljust(len(match["key"] + sign) - len(key))
    annotation = f": {new.type}" if match["type"] and new.type else ""
    return match["head"] + key + match["quote"] + annotation + sign + value + match["tail"]


def _fields(function: Function, store: _Store) -> dict[str, "Node"]:
    """Returns the declarations of the fields among which a store's is, if they are in the same file."""
    syntax, document = function.syntax, function.syntax.document
    holder = function.owner if function.is_constructor and store.match["sign"] == " = " else None
    if syntax.grammar.methods_in in ("package", "crate"):
        literal = store.node.parent.parent if store.node.parent and _ELEMENT.match(store.node.type) else None
        made = re.match(r"\w+", source_of(literal or function.node.child_by_field_name("result"), document).strip("(*"))
        name = made[0] if made else ""
        if name == "Self" and function.owner:
            name = source_of(function.owner.child_by_field_name("type"), document).partition("<")[0]
        found = re.search(rf"\b{re.escape(name)}(?:\[.*\])? (struct)\b|\b(struct) {re.escape(name)}\b", document.text)
        holder = next((node for node, _ in syntax.path(found.start(found.lastindex or 0))[1:]), None) if found else None
    members = holder.named_children[-1].named_children if holder and holder.named_children else []
    return {source_of(_name_of(each), document): each for each in members if each.type in _FIELDS}


def _name_of(field: "Node") -> "Node | None":
    holder = field.child_by_field_name("declarator") or field
    return holder.child_by_field_name("name") or holder.child_by_field_name("property")


def _type_of(field: "Node | None", document: Document) -> str:
    return source_of(field and field.child_by_field_name("type"), document).removeprefix(":").strip()


def _declared(document: Document, like: "Node", key: str, new: Parameter, type_name: str) -> str:
    """Returns a field's declaration with the modifiers of another."""
    name, typed = _name_of(like) or like, like.child_by_field_name("type")
    head = document.text[like.start_byte : min(name.start_byte, (typed or name).start_byte)]
    head = re.sub(r"@[\w.]+(?:\(.*?\))?\s+", "", head, flags=re.DOTALL)
    end = ";" if ";" in document.text[like.end_byte - 1 : like.end_byte + 1] else ""
    if typed and typed.start_byte < name.start_byte:
        return f"{head}{type_name} {key}{end}"
    if typed and ":" not in document.text[name.end_byte : typed.start_byte + 1]:
        is_aligned = any("  " in str(each.text) for each in _siblings(like))
        return f"{key} ".ljust(typed.start_byte - like.start_byte if is_aligned else 0) + type_name
    optional = "?" * (new.default == "undefined")
    return f"{head}{key}{optional}: {type_name or HOLE}{end}" if typed else f"{head}{key}{end}"


def _siblings(node: "Node") -> list["Node"]:
    return parts(node.parent) if node.parent else []


def _swapped(text: str, old: str, new: str) -> str:
    return re.sub(rf"(?<![\w$.]){re.escape(old)}(?![\w$])", new, text)


def _has_commas(node: "Node") -> bool:
    return bool(_ELEMENT.match(node.type)) or (node.type in _FIELDS and any(c.type == ":" for c in node.children))


def _relisted(document: Document, node: "Node", texts: list[str]) -> NextEdit | None:
    """Returns the edit that puts these items in place of one. An empty text stands for the item itself."""
    siblings = _siblings(node)
    items = [Item(source_of(each, document), at) for at, each in enumerate(siblings)]
    at = siblings.index(node)
    items[at : at + 1] = [Item(text) if text else items[at] for text in texts]
    return relisted(document, (node.parent or node).byte_range, [each.byte_range for each in siblings], items)


def _beside(document: Document, node: "Node", text: str, is_after: bool) -> NextEdit | None:
    """Returns the edit that writes a statement, a field or an element next to another."""
    if _has_commas(node) and not any(each.type == "attribute_item" for each in _siblings(node)):
        return _relisted(document, node, ["", text] if is_after else [text, ""])
    row = document.row(node.start_byte)
    indent = margin(document.lines(row, row + 1))
    if document.offset(row) + len(indent) < node.start_byte:  # it shares its line
        at = node.end_byte + document.text.startswith(";", node.end_byte)
        return replacing(document, at, at, f" {text}") if text.endswith(";") else None
    while not is_after and document.lines(row - 1, row).lstrip().startswith(("#", "/", "*", "@")):
        row -= 1
    at = document.offset(document.row(node.end_byte - 1) + 1 if is_after else row)
    line = indent + text + "," * _has_commas(node)
    is_last = document.text[at - 1] != "\n"
    return replacing(document, at, at, document.line_end + line if is_last else line + document.line_end)


def without_item(document: Document, node: "Node") -> NextEdit | None:
    """Returns the edit that removes a statement, a field or an element."""
    if _has_commas(node) or node.type == "keyword_argument":
        return _relisted(document, node, [])
    start, end = document.offset(document.row(node.start_byte)), document.offset(document.row(node.end_byte - 1) + 1)
    if document.text[start : node.start_byte].strip() or not re.match(
        r"\s*(?:$|#|//)", document.text[node.end_byte : end]
    ):
        return None
    is_needed = document.language.needs_body and len(_siblings(node)) == 1
    return NextEdit(*node.byte_range, "pass") if is_needed else NextEdit(start, end, "")
