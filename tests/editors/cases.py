"""Edits on which the stand-in model is sure. Each starts in insert mode at the mark, which ends a line."""

from dataclasses import dataclass

import pytest

from tests.lsp.editor import CURSOR

BOX = """\
class Box:
    def __init__(self, width, height, depth):
        self.width = width
        self.height = height
        self▮
"""
CALLS = """\
class Box:
    def __init__(self, width, height, depth):
        self.width = int(width)
        self.height = int(height)
        self.depth = int▮
"""
SIGNS = """\
def report(first, second, third):
    print("😀", first, "😀", first)
    print("😀", second, "😀", second)
    print("😀", third, "😀"▮
"""
PERSON = """\
class Point:
    def __init__(self, x, y):
        self.x = x
        self.y = y


class Size:
    def __init__(self, width, height):
        self.width = width
        self.height = height


class Person:
    def __init__(self, name, age):
       ▮

    def describe(self):
        return self.name, self.age
"""
BODY = " self.name = name\n        self.age = age"


@dataclass(frozen=True)
class Case:
    marked: str
    typed: str
    shown: str  # part of the suggestion's first line
    result: str  # what stands at the mark in the saved file
    then_typed: str = ""

    @property
    def before(self):
        return self.marked.replace(CURSOR, "").encode()

    @property
    def after(self):
        return self.marked.replace(CURSOR, self.result).encode()

    @property
    def line(self):
        return self.marked.partition(CURSOR)[0].count("\n") + 1

    def is_suggested_on(self, screen):
        return screen.count(self.shown) > self.marked.count(self.shown)


CASES = {
    "end-of-line": Case(BOX, ".", "depth = depth", ".depth = depth"),
    "mid-word": Case(BOX.replace("self▮", "self.d▮"), "ep", "depth = depth", "epth = depth"),
    "auto-closed-bracket": Case(CALLS, "(", "depth", "(depth)"),
    "several-lines": Case(PERSON, " ", "name = name", BODY),
    "after-emoji": Case(SIGNS, ", ", "third", ", third)"),
    "crlf": Case(PERSON.replace("\n", "\r\n"), " ", "name = name", BODY.replace("\n", "\r\n")),
    "typed-along": Case(BOX, ".", "depth = depth", ".depth = depth", then_typed="de"),
}
every_case = pytest.mark.parametrize("name", CASES)


def keep_apart(folder):
    """The cases resemble each other, and as context one would change the model's answer to the next."""
    (folder / ".gitignore").write_text("*.py\n")
