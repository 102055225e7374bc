"""Places in a document, against a reference that walks it one character at a time."""

import tempfile
from functools import cache
from pathlib import Path
from urllib.parse import quote

from lsprotocol import types
from pygls.workspace import Workspace

from copilot_lsp.choices import Choice
from copilot_lsp.cursor import PREFIX_CHARACTERS, SUFFIX_CHARACTERS, Cursor
from copilot_lsp.documents import open_document
from copilot_lsp.items import inline_item, menu_item, text_edits
from copilot_server.cli.complete import request_at
from copilot_server.errors import UserError
from tests.fuzz.draw import same

ENCODINGS = ("utf-8", "utf-16", "utf-32")
# The first and last character of each width, and whatever else Python takes for a line end.
PIECES = ("\n", "\r", "\r\n", "ab", *"\x7f\x80\u07ff\u0800\uffff\U00010000\U0010ffff\u0301\v\x1c\u2029`")


def _width(character, encoding):
    point = ord(character)
    return {"utf-8": 1 + (point > 0x7F) + (point > 0x7FF), "utf-16": 1, "utf-32": 1}[encoding] + (
        point > 0xFFFF and encoding != "utf-32"
    )


def _places(text, encoding):
    """The offset of each (line, column) where a cursor can stand."""
    places, line, column = {(0, 0): 0}, 0, 0
    for offset, character in enumerate(text, 1):
        if character == "\r" and text[offset : offset + 1] == "\n":
            continue
        line, column = (line + 1, 0) if character in "\r\n" else (line, column + _width(character, encoding))
        places[line, column] = offset
    return places


def a_position_is_the_nearest_place_before(draw):
    text, encoding = draw.text((*PIECES, "\ud800", "\udfff"), most=30), draw.one_of(ENCODINGS)
    line, column = (draw.one_of((*range(most), 2**31 - 1)) for most in (7, 30))
    places = _places(text, encoding)
    place = max(each for each in places if each <= (line, column))
    cursor = Cursor.at(text, types.Position(line, column), encoding)
    same(cursor, Cursor(text[: places[place]], text[places[place] :]), (text, line, column, encoding))
    same(cursor.line_before, text[places[place[0], 0] : places[place]], cursor)


def accepting_an_item_inserts_the_suggestion(draw):
    text, suggestion, encoding = draw.text(PIECES), draw.text(PIECES), draw.one_of(ENCODINGS)
    places = _places(text, encoding)
    place = draw.one_of(list(places))
    position, before, after = types.Position(*place), text[: places[place]], text[places[place] :]
    cursor = Cursor.at(text, position, encoding)
    replaces = draw.below(len(cursor.line_after) + 1)
    [edit] = text_edits([Choice(suggestion, replaces)], cursor, encoding)

    def applied(span, new):
        start, end = (places[each.line, each.character] for each in (span.start, span.end))
        return text[:start] + new + text[end:]

    ghost, entry = inline_item(edit, None), menu_item(edit, None, cursor, "c")
    given, after = (before, suggestion, after, replaces), after[replaces:]
    same(applied(ghost.range, ghost.insert_text), before + "\n".join(suggestion.split("\r\n")) + after, given)
    same(applied(entry.text_edit.range, entry.text_edit.new_text), before + suggestion + after, given)
    word = ""
    while len(word) < len(before) and (before[-len(word) - 1].isalnum() or before[-len(word) - 1] == "_"):
        word = before[-len(word) - 1 :]
    assert entry.filter_text.startswith(word) and entry.label.startswith(word), (given, entry)
    assert entry.label.strip() and not set(entry.label) & set("\r\n"), (given, entry)
    shown, _, fence = entry.documentation.value.rpartition("\n")
    assert shown.startswith(f"{fence}c\n") and shown.count(fence) == 1, (given, entry)


def only_an_insertion_counts_as_typing(draw):
    prefix, suffix, middle = (draw.text(("a", "b"), most=4) for _ in range(3))
    later = prefix[: len(prefix) - draw.below(2)] + middle + suffix[draw.below(2) :]
    insertions = (later[len(prefix) : end] for end in range(len(later) + 1))
    wanted = next((typed for typed in insertions if prefix + typed + suffix == later), None)
    same(Cursor(prefix, suffix).typed_in(later), wanted, (prefix, suffix, later))


def what_is_sent_touches_the_cursor(draw):
    def side(limit):
        filler = draw.text(PIECES, most=4) + "x" * draw.one_of((1, 80, limit // 2, limit))
        return draw.text(PIECES) + (filler * (2 * limit // len(filler) + 1))[: limit - 8 + draw.below(64)]

    prefix, suffix = side(PREFIX_CHARACTERS), side(SUFFIX_CHARACTERS)
    before, after = Cursor(prefix, suffix).nearby()
    assert prefix.endswith(before) and suffix.startswith(after)
    for sent, whole, limit in ((before, prefix, PREFIX_CHARACTERS), (after, suffix, SUFFIX_CHARACTERS)):
        assert sent == whole if len(whole) <= limit else limit // 2 <= len(sent) <= limit


def a_document_is_found_under_its_folder(draw):
    def name():
        return "na" + draw.text(("%20", "%", "%25", "?", "#", ";", "+", "&"), most=4, without=("/", "\0"))

    scheme = draw.one_of(("file://", "vscode-remote://box", "vscode-notebook-cell:"))
    safe = draw.one_of(("/", "/:@!$&'()*+,;="))  # VS Code escapes more than Neovim
    root, label, text = f"/{name()}", "/".join([*draw.some(name, 2), name()]), draw.text(PIECES)
    uri = scheme + quote(f"{root}/{label}", safe)
    workspace = Workspace(None, workspace_folders=[types.WorkspaceFolder(scheme + quote(root, safe), "root")])
    workspace.put_text_document(types.TextDocumentItem(uri, "c", 1, text))
    document = open_document(workspace, uri)
    same((document.text, document.root, document.label), (text, Path(root), label), uri)


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def file_line_column_is_a_place_or_an_error(draw):
    text = "x" + draw.text(PIECES, most=20, without=("\0",))
    path = Path(_folder().name, draw.one_of(("a.py", "a:1:2", "é 語.c", "a\nb")))
    encoding = draw.one_of(("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"))
    path.write_bytes((("" if encoding == "utf-8" and draw.below(2) else "\ufeff") + text).encode(encoding))
    line, column = draw.below(5), draw.below(8)
    offset = _places(text, "utf-32").get((line - 1, column - 1))
    try:
        request = request_at(f"{path}:{line}:{column}")[1]
        found = request.prefix, request.suffix
    except UserError:
        found = None
    plain = "\r\n".join(part.replace("\r", "\n") for part in text.split("\r\n"))
    wanted = None if offset is None else (plain[:offset], plain[offset:])
    same(found, wanted, (path.name, text, encoding, line, column))


CHECKS = (
    a_position_is_the_nearest_place_before,
    accepting_an_item_inserts_the_suggestion,
    only_an_insertion_counts_as_typing,
    what_is_sent_touches_the_cursor,
    a_document_is_found_under_its_folder,
    file_line_column_is_a_place_or_an_error,
)
