"""Writes configs into editors' files, and keeps a list of those changes so that they can be undone."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.local import places, state_folder
from copilot_server.local.editors import EDITORS
from copilot_server.local.merge import Merger, helix, jsonc, script

_MERGERS: dict[str, Merger] = {"neovim": script, "emacs": script, "helix": helix}  # by the config's folder
_NEOVIM_FILES = ("init.*", "lua/**/*.lua", "plugin/**/*.lua", "after/**/*.lua")
_BOM = "\ufeff"
_LUA_SETUP = re.compile(rb"(?m)^(?:(?!--).)*?\brequire\W+copilot_server\W+setup\b")


@dataclass(frozen=True)
class FileChange:
    """One change to an editor's file."""

    editor: str
    file: str
    config: str
    before: str | None  # None if there was no file
    after: str
    new_folders: list[str]  # the innermost first

    def undo(self) -> None:
        """Puts the old bytes back, or takes just the config out of a file that has changed since."""
        file, before = Path(self.file), self.before or ""
        if (text := _read(file)) is not None:
            if text != self.after:
                before = _edited(file, text, lambda now: _merger(self.editor).remove(now, self.config, _plain(before)))
            is_spare = self.before is None and not before.strip("{} \r\n")
            _write(file, None if is_spare else before)
        for folder in self.new_folders:
            with suppress(OSError):
                Path(folder).rmdir()


def install(editor: str, config: str) -> str:
    """Puts the config in place and says what was done. Raises UserError, and changes nothing, if that is not safe."""
    place = EDITORS[editor].place
    assert place
    file = place()
    if editor == "neovim" and (pasted := _pasted_beside(file)):
        return f"{places.shown(pasted)} already has the config. Delete those lines and run this again to replace them."
    before = _read(file)
    after = _edited(file, before or "", lambda text: _merger(editor).add(text, config))
    if after == before:
        return f"{places.shown(file)} is up to date."
    new_folders = [str(folder) for folder in file.parents if not os.path.lexists(folder)]
    earlier = changes()
    _remember([*earlier, FileChange(editor, str(file), config, before, after, new_folders)])
    try:
        _write(file, after)
    except UserError:
        _remember(earlier)
        raise
    return f"Wrote {places.shown(file)}." if before is None else f"Merged the config into {places.shown(file)}."


def changes() -> list[FileChange]:
    """Returns them in the order in which they were made."""
    for folder in state_folder.readable(state_folder.usual()):
        with suppress(OSError, ValueError, TypeError):
            return [FileChange(**each) for each in json.loads((folder / "editors.json").read_bytes())]
    return []


def undo_all() -> list[str]:
    """Returns why some changes could not be undone. Those stay on the list."""
    left, causes = list[FileChange](), []
    for change in reversed(changes()):
        try:
            change.undo()
        except UserError as error:
            left.insert(0, change)
            causes.append(str(error))
    with suppress(UserError):
        _remember(left)
    return list(dict.fromkeys(causes))


def _remember(every: list[FileChange]) -> None:
    file = state_folder.writable(state_folder.usual()) / "editors.json"
    _write(file, json.dumps(list(map(asdict, every))) if every else None)


def _merger(editor: str) -> Merger:
    return _MERGERS.get(EDITORS[editor].config.partition("/")[0], jsonc)


def _pasted_beside(own: Path) -> Path | None:
    """Returns the user's own Neovim file that sets the plug-in up. A second call would undo its options."""
    for file in (file for pattern in _NEOVIM_FILES for file in own.parents[1].glob(pattern)):
        with suppress(OSError):
            if file != own and _LUA_SETUP.search(file.read_bytes()):
                return file
    return None


def _plain(text: str) -> str:
    return text.removeprefix(_BOM).replace("\r\n", "\n") if _is_crlf(text) else text.removeprefix(_BOM)


def _is_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")


def _edited(file: Path, text: str, edit: Callable[[str], str]) -> str:
    """Returns the edited text, with the file's byte order mark and line ends."""
    try:
        if "\0" in text:
            raise ValueError("it is not UTF-8")
        new = edit(_plain(text))
    except ValueError as error:
        raise UserError(f"{places.shown(file)} is left alone, since {error}") from None
    return _BOM * text.startswith(_BOM) + (new.replace("\n", "\r\n") if _is_crlf(text) else new)


def _read(file: Path) -> str | None:
    try:
        return file.read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UserError(f"cannot read {places.shown(file)}: {error.strerror}") from None


def _write(file: Path, text: str | None) -> None:
    """Replaces the file, or deletes it for None. A link stays a link, and the permissions stay."""
    target = Path(os.path.realpath(file))
    try:
        if text is None:
            target.unlink(missing_ok=True)
            return
        if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o200):
            raise UserError(f"{places.shown(file)} is left alone, since it is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        state_folder.replace_file(target, text)
    except OSError as error:
        raise UserError(f"cannot write {places.shown(file)}: {error.strerror}") from None
