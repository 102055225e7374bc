"""A user at the keyboard, for tests of next edits."""

import re
from pathlib import Path

import pytest

from copilot_server.analysis.next_edit import Document, EditSession, NextEdit, Sources

MARK = re.compile(r"«(.*?)→(.*?)»|‹(.*?)→(.*?)›", re.DOTALL)


class Editor:
    def __init__(self, files: dict[str, str]) -> None:
        self.files, self.path, self.cursor = dict(files), next(iter(files)), 0
        self.session = EditSession()
        self.history = self.session.history

    @property
    def text(self) -> str:
        return self.files[self.path]

    @property
    def document(self) -> Document:
        return Document(self.path, self.text)

    @property
    def sources(self) -> Sources:
        return Sources.of(Document(path, text) for path, text in self.files.items())

    def open(self, path: str) -> None:
        self.path, self.cursor = path, 0

    def become(self, text: str, is_accepted: bool = False) -> None:
        self.session.record(self.path, self.text, text, is_accepted)
        self.files[self.path] = text

    def replace(self, start: int, end: int, new: str, is_accepted: bool = False) -> None:
        self.become(self.text[:start] + new + self.text[end:], is_accepted)
        self.cursor = start + len(new)

    def type_over(self, start: int, end: int, new: str) -> None:
        """Key by key, asking for an edit after each, as an editor may."""
        keys = [(at - 1, at, "") for at in range(end, start, -1)]
        for key in keys + [(start + i, start + i, letter) for i, letter in enumerate(new)]:
            self.replace(*key)
            self.offer()

    def change(self, old: str, new: str) -> None:
        start = self.text.index(old)
        self.replace(start, start + len(old), new)

    def offer(self) -> NextEdit | None:
        return next(self.session.offers(self.document, self.cursor, self.sources), None)

    def accept(self) -> bool:
        if edit := self.offer():
            self.replace(edit.start, edit.end, edit.text, is_accepted=True)
        return edit is not None

    def accept_all(self) -> None:
        for _ in range(200):
            if not self.accept():
                return
        raise AssertionError("the offers do not end")


def cases(file: Path) -> list:
    """A path and a marked text from under each line `=== title | path`."""
    found = re.findall(r"=== (.*?) \| (\S+)\n(.*?)(?=^=== |\Z)", file.read_text(), re.DOTALL | re.MULTILINE)
    return [pytest.param(path, marked, id=f"{path}: {title}") for title, path, marked in found]


def files_of(path: str, marked: str) -> dict[str, str]:
    """The files of a case, in which each line `--- path` starts another."""
    parts = [path, *re.split(r"^--- (\S+)\n", marked, flags=re.MULTILINE)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def check(files: dict[str, str], by_key: bool = False) -> None:
    """The user makes each «old→new». Accepting all offers must make those in single marks, and nothing else."""
    editor = Editor({path: MARK.sub(lambda m: m[1] or m[3] or "", marked) for path, marked in files.items()})
    for path, marked in files.items():
        editor.open(path)
        for mark in MARK.finditer(marked):
            if mark[0].startswith("«"):
                start = len(MARK.sub(lambda m: m[2] or m[3] or "", marked[: mark.start()]))
                (editor.type_over if by_key else editor.replace)(start, start + len(mark[1]), mark[2])
        editor.accept_all()
    wanted = {path: MARK.sub(lambda m: m[2] or m[4] or "", marked) for path, marked in files.items()}
    assert editor.files == wanted, {path: text for path, text in editor.files.items() if text != wanted[path]}
