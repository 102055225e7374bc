"""A config in JSON with comments and trailing commas, which is parsed as the JavaScript that it is."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tree_sitter import Node

_Keys = tuple[str, ...]
_OPENING = b"_="  # or the braces would be a block


def add(text: str, config: str) -> str:
    data = text.encode(errors="surrogateescape")
    if not _code(_parse(data, b"")):
        data += b"\n" * bool(data and not data.endswith(b"\n")) + b"{\n}\n"
    for keys, value in _leaves(json.loads(config)):
        data = _set(data, keys, value)
    return data.decode(errors="surrogateescape")


def remove(text: str, config: str, before: str) -> str:
    data, old = text.encode(errors="surrogateescape"), add(before, "{}").encode(errors="surrogateescape")
    for keys, value in _leaves(json.loads(config)):
        if len(pairs := _pairs(data, keys)) < len(keys) or not _equals(_value(pairs[-1]), value):
            continue  # the user has chosen another since
        if len(earlier := _pairs(old, keys)) == len(keys):
            data = _replaced(data, _value(pairs[-1]), _value(earlier[-1]).text or b"")
            continue
        for depth in range(len(keys), len(earlier), -1):  # the key, and the objects that were made for it
            pair = _pairs(data, keys[:depth])[-1]
            if depth == len(keys) or not _value(pair).named_children:
                data = _without(data, pair)
    return data.decode(errors="surrogateescape")


def _leaves(table: dict[str, Any], keys: _Keys = ()) -> Iterator[tuple[_Keys, Any]]:
    """Yields the last first, since each goes to the top of its object."""
    for key, value in reversed(table.items()):
        yield from _leaves(value, (*keys, key)) if isinstance(value, dict) else [((*keys, key), value)]


def _set(data: bytes, keys: _Keys, value: Any) -> bytes:
    pairs = _pairs(data, keys)
    place = _value(pairs[-1]) if pairs else _top(data)
    if len(pairs) == len(keys):
        return data if _equals(place, value) else _replaced(data, place, _encoded(value))
    if place.type != "object":
        raise ValueError(f"its {keys[len(pairs) - 1]} is not an object")
    unit = found[1] if (found := re.search(rb'\n([ \t]+)"', data)) else b"  "
    start, is_last = place.start_byte + 1 - len(_OPENING), len(pairs) + 1 == len(keys)
    inner = _encoded(value) if is_last else b"{\n" + unit * (len(pairs) + 1) + b"}"
    pair = b"\n" + unit * (len(pairs) + 1) + _encoded(keys[len(pairs)]) + b": " + inner + b"," * bool(_code(place))
    data = data[:start] + pair + data[start:]
    return data if is_last else _set(data, keys, value)


def _without(data: bytes, pair: "Node") -> bytes:
    start, end = pair.start_byte - len(_OPENING), pair.end_byte - len(_OPENING)
    return re.sub(rb"\n[ \t]*\Z", b"", data[:start]) + re.sub(rb"\A\s*,", b"", data[end:])


def _replaced(data: bytes, node: "Node", new: bytes) -> bytes:
    return data[: node.start_byte - len(_OPENING)] + new + data[node.end_byte - len(_OPENING) :]


def _pairs(data: bytes, keys: _Keys) -> list["Node"]:
    """Returns the pairs that lead to a key, as far as they are there. Of two with one name, the last counts."""
    pairs, place = list["Node"](), _top(data)
    for key in keys:
        named = [pair for pair in _code(place) if pair.type == "pair" and _equals(pair.children[0], key)]
        if not named:
            break
        pairs.append(named[-1])
        place = _value(named[-1])
    return pairs


def _top(data: bytes) -> "Node":
    root = _parse(data, _OPENING)
    statements = _code(root)
    top = None if root.has_error or len(statements) != 1 else _code(statements[0])[0].child_by_field_name("right")
    if not top or top.type != "object":
        while faulty := [child for child in root.children if child.has_error]:
            root = faulty[0]
        raise ValueError(f"it is not a valid JSON object (at line {root.start_point.row + 1})")
    return top


def _parse(data: bytes, opening: bytes) -> "Node":
    import tree_sitter_javascript
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_javascript.language())).parse(opening + data).root_node


def _code(node: "Node") -> list["Node"]:
    return [child for child in node.named_children if child.type != "comment"]


def _value(pair: "Node") -> "Node":
    return _code(pair)[-1]


def _equals(node: "Node", value: Any) -> bool:
    try:
        return bool(json.loads(node.text or b"") == value)
    except ValueError:
        return False


def _encoded(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()
