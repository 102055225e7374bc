"""Suggestions as LSP items: always plain text, since editors re-indent snippets."""

import re
from collections.abc import Sequence

from lsprotocol import types

from copilot_lsp.choices import Choice
from copilot_lsp.cursor import Cursor, width

_MAX_WORD_CHARS = 200


def text_edits(choices: Sequence[Choice], cursor: Cursor, encoding: str) -> list[types.TextEdit]:
    at = cursor.position(encoding)
    ends = (types.Position(at.line, at.character + width(cursor.suffix[: c.replaces], encoding)) for c in choices)
    return [types.TextEdit(types.Range(at, end), choice.text) for choice, end in zip(choices, ends, strict=True)]


def inline_item(edit: types.TextEdit, command: types.Command | None) -> types.InlineCompletionItem:
    # Editors that draw ghost text add the file's line ending themselves; Neovim would write CR CR LF.
    text = edit.new_text.replace("\r\n", "\n")
    return types.InlineCompletionItem(insert_text=text, range=edit.range, command=command)


def menu_item(
    edit: types.TextEdit, command: types.Command | None, cursor: Cursor, language: str
) -> types.CompletionItem:
    # Menus hide an item that does not match the word being typed, so the label starts with that word.
    word = re.split(r"\W", cursor.prefix[-_MAX_WORD_CHARS:])[-1]
    whole = (word + edit.new_text).replace("\r\n", "\n")
    first_line, *more = re.split(r"[\r\n]", whole.strip(), maxsplit=1)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall(r"`*", whole)))
    return types.CompletionItem(
        label=f"{first_line} …" if more or not first_line else first_line,
        filter_text=first_line,
        kind=types.CompletionItemKind.Text,
        documentation=types.MarkupContent(types.MarkupKind.Markdown, f"{fence}{language}\n{whole}\n{fence}"),
        # Without an edit, the text would replace the word before the cursor.
        text_edit=edit,
        insert_text_format=types.InsertTextFormat.PlainText,
        insert_text_mode=types.InsertTextMode.AsIs,
        command=command,
    )
