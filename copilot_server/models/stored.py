"""The models that take up disk space: downloads, and what was made from them or from the user's own files."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.models import downloads
from copilot_server.models.presets import FALLBACK, PRESETS
from copilot_server.models.sources import HubName

_RETRIES, _RETRY_SECONDS = 25, 0.2
_IN_USE = (5, 32)  # Windows's errors for a file that is mapped, or open
_MADE = "*-" + "[0-9a-f]" * 12  # the folder for what was made from one model


@dataclass
class StoredModel:
    name: str
    repository: Path | None = None  # in the Hugging Face cache
    made: list[Path] = field(default_factory=list)

    @property
    def folders(self) -> list[Path]:
        return [*filter(None, [self.repository]), *self.made]

    def remove(self) -> None:
        """Deletes it, but for other programs' downloads. Earlier versions kept no list, so theirs go whole."""
        for folder in self.made:
            delete(folder)
        if (repository := self.repository) and repository in downloads.repositories():
            remove_download(repository, downloads.own_files(repository) or downloads.files_of(repository))
            with suppress(OSError):  # the folder has gone, unless it has other files
                downloads.disown(repository)


def stored_models(cache_dir: Path) -> list[StoredModel]:
    """Returns each with its download first, then its conversions, then its prepared graphs."""
    models = {}
    presets = {HubName(name).cache for preset in PRESETS.values() for name in preset.repositories}
    for repository in filter(downloads.files_of, sorted({*downloads.repositories(), *presets, FALLBACK.cache})):
        name = repository.name.removeprefix("models--").replace("--", "/", 1)
        models[name.replace("/", "-")] = StoredModel(name, repository)
    for folder in made_folders(cache_dir):
        label = folder.name.rpartition("-")[0]
        with suppress(OSError, StopIteration):
            source = Path(os.fsdecode((folder / "source").read_bytes()))
            label = next(
                key for key, each in models.items() if any(source.is_relative_to(f.resolve()) for f in each.folders)
            )
        models.setdefault(label, StoredModel(label)).made.append(folder)
    return list(models.values())


def made_folders(cache_dir: Path) -> list[Path]:
    return [folder for kind in ("converted", "prepared") for folder in sorted((cache_dir / kind).glob(_MADE))]


def size_of(paths: Iterable[Path]) -> int:
    """Returns the bytes in these files and folders. Those of links are counted once."""
    sizes = {}
    for file in (file for path in paths for file in (path, *path.rglob("*"))):
        with suppress(OSError):
            sizes[file.resolve()] = file.stat().st_size * file.is_file()
    return sum(sizes.values())


def delete(path: Path) -> None:
    """Deletes a file or a folder. Windows refuses for a moment after a process that had it open has ended."""
    for is_last in (*[False] * _RETRIES, True):
        try:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
            return
        except OSError as error:
            if is_last or getattr(error, "winerror", None) not in _IN_USE:
                raise _not_removed(path, error) from None
        time.sleep(_RETRY_SECONDS)


def remove_download(repository: Path, files: set[Path]) -> None:
    try:
        downloads.remove(repository, files)
    except OSError as error:
        raise _not_removed(repository, error) from None


def _not_removed(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot remove {path}: {error.strerror}")
