"""The files of a project that someone wrote by hand and that a model may see."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from copilot_server.context.ignore import IgnoreRules, holds_private_key
from copilot_server.errors import UserError
from copilot_server.syntax.languages import UNKNOWN, row_for
from copilot_server.textfile import read_text

_MOST_BYTES = 1_000_000
_MINIFIED_FROM = 200  # characters in an average line
_FOREIGN_FOLDERS = ("node_modules", "site-packages", "vendor", "third_party")
_GENERATED_NAME = re.compile(r"[.-]lock\.\w+$|\.(min|pb|g|generated|designer)\.\w+$|_pb2(_grpc)?\.pyi?$", re.IGNORECASE)
_GENERATED_NOTICE = re.compile(
    r"^\W+.*(@generated|\bdo not edit\b|\bauto(matically)?[- ]?generated\b|\b(code|file( is| was)?) generated\b)",
    re.IGNORECASE | re.MULTILINE,
)
_SECRETS = IgnoreRules()

# The folder that each .gitignore's patterns are relative to, outermost first.
_Rules = list[tuple[Path, GitIgnoreSpec]]


def read_source(path: Path) -> str:
    """A file's text. Raises UserError for one that cannot or must not be evaluated."""
    if _SECRETS.excludes(path.absolute()):
        raise UserError(f"{path} is a secret file, which is never shown to the model")
    if not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises where access is denied
        raise UserError(f"{path} is not a file or a folder")
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is over {_MOST_BYTES // 10**6} MB; choose a smaller file")
    text = read_text(path)
    if "\0" in text:
        raise UserError(f"{path} is not a text file")
    if holds_private_key(text):
        raise UserError(f"{path} holds a private key, which is never shown to the model")
    return text


def read_if_handwritten(path: Path) -> str | None:
    try:
        text = read_source(path)
    except UserError:
        return None
    minified = len(text) > _MINIFIED_FROM * (text.count("\n") + 1)
    return None if minified or _GENERATED_NOTICE.search(text[:1000]) else text


def find_sources(folder: Path) -> list[Path]:
    """Files in a known language that git does not ignore, relative to `folder`. Links are not followed."""
    root = folder.resolve()
    return sorted(path.relative_to(root) for path in _walk(root, _rules_above(root)))


def _walk(folder: Path, rules: _Rules) -> Iterator[Path]:
    rules = [*rules, _rules_in(folder)]
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        path = Path(entry.path)
        if entry.is_dir(follow_symlinks=False):
            if not (entry.name.startswith(".") or entry.name in _FOREIGN_FOLDERS or _ignored(path, rules, "/")):
                yield from _walk(path, rules)
        elif entry.is_file(follow_symlinks=False) and _is_code(entry.name) and not _ignored(path, rules):
            yield path


def _is_code(name: str) -> bool:
    language = row_for(None, name)
    return language is not UNKNOWN and not language.prose and not _GENERATED_NAME.search(name)


def _rules_above(folder: Path) -> _Rules:
    """What the enclosing repository ignores. None of it applies if the user names a folder that is itself ignored."""
    chain = [folder, *folder.parents]
    top = next((index for index, above in enumerate(chain) if os.path.lexists(above / ".git")), None)
    if top is None:
        return []
    rules = [_rules_in(chain[top], ".git/info/exclude")]
    for index in range(top, 0, -1):
        rules.append(_rules_in(chain[index]))
        if _ignored(chain[index - 1], rules, "/"):
            return []
    return rules


def _rules_in(folder: Path, name: str = ".gitignore") -> tuple[Path, GitIgnoreSpec]:
    spec = GitIgnoreSpec.from_lines([])
    with suppress(UserError):
        for line in read_text(folder / name).splitlines():
            with suppress(ValueError, re.error):  # git too passes over a malformed pattern
                spec += GitIgnoreSpec.from_lines([line])
    return folder, spec


def _ignored(path: Path, rules: _Rules, ending: str = "") -> bool:
    verdicts = (spec.check_file(path.relative_to(base).as_posix() + ending).include for base, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)
