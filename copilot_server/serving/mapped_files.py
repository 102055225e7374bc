"""The files whose weights a backend reads as it computes, so that writing to one changes the running model."""

import os
from collections.abc import Iterable
from pathlib import Path

from copilot_server.models.description import GGUF_BACKENDS, ModelDescription
from copilot_server.models.gguf_file import parts


class MappedFiles:
    def __init__(self, models: Iterable[ModelDescription | None]) -> None:
        mapped = [model.path for model in models if model and model.backend in GGUF_BACKENDS]
        paths = [path.with_name(part).resolve() for path in mapped for part in parts(path.name)]
        self._files = {path: status for path in paths if (status := _status(path))}

    def overwritten(self) -> bool:
        """Returns whether a mapped file was written over, on any thread.

        One that was deleted, or replaced by a rename, was not: its mapping keeps the old one.
        """
        for path, old in self._files.items():
            new = _status(path)
            if new and os.path.samestat(old, new) and (old.st_size, old.st_mtime_ns) != (new.st_size, new.st_mtime_ns):
                return True
        return False


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None
