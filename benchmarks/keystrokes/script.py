"""Fixed keys for load tests: blocks from Python's standard library, and the document after each key."""

import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from copilot_server.evaluation.blocks import BLOCK_LINES, Block
from copilot_server.evaluation.typist import Key

FILES = ("argparse.py", "tarfile.py", "pathlib.py", "smtplib.py", "difflib.py", "zipfile.py", "ftplib.py", "pdb.py")
_FIRST_ROW = 300
_CLOSERS = {"(": ")", "[": "]", "{": "}", '"': '"', "'": "'", "`": "`"}
_TYPO_CHANCE, _ACCEPT_CHANCE = 0.03, 0.25


def choose_blocks(count: int, seed: int) -> list[Block]:
    """Returns runs of code lines, from each file in turn."""
    files = [path for name in FILES if (path := Path(sysconfig.get_path("stdlib")) / name).exists()]
    chooser, blocks = random.Random(seed), []
    for index in range(count):
        path = files[index % len(files)]
        lines = path.read_text().split("\n")
        code = code_lines(lines)
        starts = [n for n in range(_FIRST_ROW, len(lines) - 70) if all(code[n : n + BLOCK_LINES])]
        blocks.append(_block(path.name, lines, chooser.choice(starts)))
    return blocks


def plain_keys(blocks: list[Block]) -> list[Key]:
    """Every character in order. Enter brings its indent, as in an editor."""
    keys = []
    for block in blocks:
        for row, line in enumerate(block.lines):
            above, indent = block.above_row(row), len(line) - len(line.lstrip())
            for end in range(indent, len(line) + 1):
                first = end == indent
                keys.append(
                    Key(block.path, above + line[:end], block.below, line[end:], first and not row, first and row > 0)
                )
    return keys


def human_keys(blocks: list[Block], seed: int) -> list[Key]:
    """With closers that the editor adds, typos and accepts. Two files are edited by turns, then comes a jump."""
    chooser, keys = random.Random(seed), []
    for pair in (blocks[start : start + 2] for start in range(0, len(blocks), 2)):
        for rows in (range(BLOCK_LINES // 2), range(BLOCK_LINES // 2, BLOCK_LINES)):
            keys += [key for block in pair for row in rows for key in _human_line(block, row, chooser)]
        keys += _human_line(_further_down(pair[-1]), 0, chooser)
    return keys


def _human_line(block: Block, row: int, chooser: random.Random) -> Iterator[Key]:
    above, line = block.above_row(row), block.lines[row]
    indent, closers = len(line) - len(line.lstrip()), ""
    accept_at = chooser.randrange(indent + 1, len(line) + 1) if chooser.random() < _ACCEPT_CHANCE else None
    yield Key(block.path, above + line[:indent], block.below, line[indent:], cold=not row, new_line=row > 0)
    for end in range(indent, len(line)):
        if end == accept_at:
            yield Key(block.path, above + line, block.below, "")
            return
        if chooser.random() < _TYPO_CHANCE:
            yield Key(block.path, above + line[:end] + chooser.choice("asdfjkl"), closers + block.below, None)
            yield Key(block.path, above + line[:end], closers + block.below, line[end:])
        closers = editors_closers(line[: end + 1])
        yield Key(block.path, above + line[: end + 1], closers + block.below, line[end + 1 :])


def editors_closers(head: str) -> str:
    """Returns what an editor has put after the cursor, once the start of a line is typed."""
    closers = ""
    for character in head:
        if closers.startswith(character):
            closers = closers[1:]
        elif character in _CLOSERS and not closers.startswith(("'", '"', "`")):
            closers = _CLOSERS[character] + closers
    return closers


def _further_down(block: Block) -> Block:
    lines = (block.above_row(BLOCK_LINES - 1) + block.lines[-1] + block.below).split("\n")
    code, start = code_lines(lines), block.above.count("\n") + 40
    return _block(block.path, lines, next(n for n in range(start, len(lines)) if code[n]), 1)


def _block(path: str, lines: list[str], start: int, length: int = BLOCK_LINES) -> Block:
    above = "".join(line + "\n" for line in lines[:start])
    return Block(path, above, tuple(lines[start : start + length]), "\n" + "\n".join(lines[start + length :]))


def code_lines(lines: list[str]) -> list[bool]:
    """Whether each line is neither blank, a comment nor part of a docstring."""
    flags, in_docstring = [], False
    for line in lines:
        quotes = line.count('"""') + line.count("'''")
        flags.append(
            not (in_docstring or quotes or not line.strip() or line.lstrip().startswith(("#", "//", "/*", "* ", "*/")))
        )
        in_docstring ^= quotes % 2 == 1
    return flags
