"""Recognises the next-edit prompts that Zed and other editors build themselves, and finds the old text in them."""

import re

from copilot_server.completion.edit_model.layouts import MARKER, without_cursor
from copilot_server.errors import RequestError
from copilot_server.prompt.families import Sentinel

_MAX_CHARS = 200_000  # far more than a context holds
_MAX_PATHS = 256

_SEPARATOR, _SUFFIX, _PREFIX, _MIDDLE = "<|file_sep|>", "<[fim-suffix]>", "<[fim-prefix]>", "<[fim-middle]>"
_CURSOR, _REGION_START, _REGION_END = "<|user_cursor|>", "<|editable_region_start|>", "<|editable_region_end|>"
_PATH = re.compile(
    r"^(?:<\|file_sep\|>(?:original/|current/|updated/)?|(?:<\[fim-prefix\]>)?<filename>"
    r"|--- a/|```|User edited )(.{1,400})$",
    re.MULTILINE,
)
_AFTER_PATH = re.compile(r"(?:\.diff|:\d{1,9}:\d{1,9}|\"?:)$")


def asks_for_rewrite(prompt: str) -> bool:
    if unchanged_answer(prompt) is None:
        return False
    if len(prompt) > _MAX_CHARS:
        raise RequestError("prompt", f"is a next-edit prompt, which cannot be cut, of over {_MAX_CHARS} characters")
    return True


def unchanged_answer(prompt: str) -> str | None:
    """Returns what a model that makes no edit would write, or None unless `prompt` asks for a rewrite."""
    for read in (_sweep, _zeta_2, _zeta_1):
        if (answer := read(prompt)) is not None:
            return without_cursor(answer)
    return None


def parts_of(prompt: str) -> list[Sentinel | str]:
    """Splits a prompt into markers and text.

    A marker counts only where the layouts have one. Anywhere else it is the user's text.
    """
    parts: list[Sentinel | str] = []
    pieces = MARKER.split(prompt)
    is_sweep = prompt.startswith(_SEPARATOR)
    prefix_at = next((i for i in range(1, len(pieces), 2) if pieces[i] == _PREFIX and _starts_line(pieces, i)), 0)
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            counts = False
        elif piece == _SEPARATOR:
            counts = is_sweep and _starts_line(pieces, index)
        elif piece in (_SUFFIX, _PREFIX, _MIDDLE):
            counts = prompt.startswith(_SUFFIX) and index in (1, prefix_at, len(pieces) - 2)
        elif piece == "<filename>":
            counts = 0 < prefix_at < index and (_starts_line(pieces, index) or index == prefix_at + 2)
        else:
            counts = True
        parts.append(Sentinel(piece) if counts else piece)
    return parts


def paths_in(prompt: str) -> set[str]:
    paths = {_AFTER_PATH.sub("", label).removeprefix('"') for label in set(_PATH.findall(prompt))}
    if len(paths) > _MAX_PATHS:
        raise RequestError("prompt", f"names more than {_MAX_PATHS} files")
    return paths


def _starts_line(pieces: list[str], index: int) -> bool:
    return pieces[index - 1].endswith("\n") or (index <= 3 and not pieces[index - 1])


def _sweep(prompt: str) -> str | None:
    """Returns the unchanged answer to a Sweep prompt, less any start of it that the client has written."""
    before, found, updated = prompt.rpartition(f"\n{_SEPARATOR}updated/")
    _, has_current, current = before.rpartition(f"\n{_SEPARATOR}current/")
    if not (prompt.startswith(_SEPARATOR) and found and has_current) or "<|fim_" in updated:
        return None
    return without_cursor(f"{current}\n".partition("\n")[2]).removeprefix(updated.partition("\n")[2])


def _zeta_2(prompt: str) -> str | None:
    """Returns the unchanged answer to a Zeta 2 prompt, which the cursor's marker tells from a Seed-Coder one."""
    if not (prompt.startswith(_SUFFIX) and prompt.endswith(f"\n{_MIDDLE}") and _CURSOR in prompt):
        return None
    body = prompt.removesuffix(f"\n{_MIDDLE}")
    if body.endswith("\n=======") and (start := body.rfind("<<<<<<< CURRENT\n", 0, body.rfind(_CURSOR))) >= 0:
        return body[start:].partition("\n")[2].removesuffix("=======") + ">>>>>>> UPDATED\n"
    start = body.rfind("<|marker_1|>")
    return body[start:] if start >= 0 and body.endswith("|>") else None


def _zeta_1(prompt: str) -> str | None:
    start, end = prompt.rfind(_REGION_START), prompt.rfind(_REGION_END)
    asks = prompt.startswith("### Instruction:") and prompt.rstrip().endswith("### Response:")
    return prompt[start : end + len(_REGION_END)] if asks and 0 <= start < end else None
