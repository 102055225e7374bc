"""Tells this product's files in the Hugging Face cache from other programs', and clears what a kill left behind."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import constants

_LIST = "copilot-server.txt"  # in a repository's folder: a line for each file, from its snapshots folder
DOWNLOAD_LOCK, REFS_LOCK = "download.lock", "refs.lock"  # beside it


def note(repository: Path, file: Path) -> None:
    """Records that a snapshot's file is about to be downloaded by this product."""
    _clear_downloads(repository)
    if file not in own_files(repository):
        with (repository / _LIST).open("a", encoding="utf-8") as listed:
            print(file.relative_to(repository / "snapshots").as_posix(), file=listed)


def repositories() -> list[Path]:
    """Returns the folders for which this product has asked the hub. Not all of their files need be its own."""
    cache = Path(constants.HF_HUB_CACHE)
    return sorted({file.parent for mark in (_LIST, REFS_LOCK) for file in cache.glob(f"models--*/{mark}")})


def files_of(repository: Path) -> set[Path]:
    return {file for file in repository.glob("snapshots/*/**/*") if not file.is_dir()}


def own_files(repository: Path) -> set[Path]:
    with suppress(OSError, ValueError):
        return {repository / "snapshots" / line for line in (repository / _LIST).read_text("utf-8").splitlines()}
    return set()


def disown(repository: Path) -> None:
    """Records that none of the files that are there now is this product's."""
    (repository / _LIST).write_text("none\n", "utf-8")


def remove(repository: Path, files: set[Path]) -> None:
    """Deletes these of its files with their contents, and the whole folder if no other is left."""
    kept = {file.resolve() for file in files_of(repository) - files}
    for file in files & files_of(repository):
        content = file.resolve()
        file.unlink()
        if content not in kept and content.is_relative_to(repository.resolve()):
            content.unlink(missing_ok=True)
    for name in (_LIST, DOWNLOAD_LOCK, REFS_LOCK):
        (repository / name).unlink(missing_ok=True)
    if not kept:
        shutil.rmtree(repository)
        shutil.rmtree(_locks(repository), ignore_errors=True)


def clear_partial_files(cache_dir: Path) -> None:
    """Deletes unfinished downloads and conversions that nobody is writing. None of them can be resumed."""
    for repository in repositories():
        _clear_downloads(repository)
    for file in cache_dir.glob("converted/*/*.partial"):
        with suppress(OSError), _if_free(file.with_name("lock")):
            file.unlink()


def _clear_downloads(repository: Path) -> None:
    for file in repository.glob("blobs/*.*.incomplete"):
        with suppress(OSError), _if_free(_locks(repository) / f"{file.name.partition('.')[0]}.lock"):
            file.unlink()


def _locks(repository: Path) -> Path:
    return repository.parent / ".locks" / repository.name


@contextmanager
def _if_free(lock_file: Path) -> Iterator[None]:
    """Raises TimeoutError if another download or conversion holds the lock."""
    from filelock import FileLock  # slow to import, and seldom needed

    with FileLock(lock_file, timeout=0):
        yield
