"""Writing to a cache that other processes share and that may be interrupted at any moment."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.progress import Progress


def folder_for(root: Path, name: str, source: Path) -> Path:
    """Returns the folder under `root` for what is made from `source`, under a name that people can tell it by."""
    label = re.sub(r"[^\w.-]+", "-", re.split("[:@]", name)[0])[:80]
    return root / f"{label}-{digest(source)}"


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


@contextmanager
def locked(lock_file: Path, what: str, progress: Progress) -> Iterator[None]:
    """Holds a lock on the file. The system drops the lock when its holder dies, so a killed process blocks nobody."""
    from filelock import FileLock, Timeout  # slow to import, and a cached model needs no lock

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        progress.update(f"Waiting for another process to finish {what}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `target` only if the block succeeds. Hold a lock around it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.partial")
    try:
        yield partial
        # Without the flush, a power cut could leave the final name on a file with holes in it.
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def require_space(folder: Path, size: int, what: str) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        raise UserError(
            f"the disk is full: {what} needs {size / 1e6:,.0f} MB in {folder}, which has {free / 1e6:,.0f} MB; "
            "free some space"
        )
