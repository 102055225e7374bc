"""Places that hold a model's files, and the names that users give them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from huggingface_hub import constants

_WORD = r"[A-Za-z0-9_][\w.-]*"
_HUB_NAME = re.compile(
    rf"(?P<repository>{_WORD}/{_WORD})(?::(?P<quant>{_WORD}))?(?:@(?P<revision>{_WORD}(?:/{_WORD})*))?", re.ASCII
)
COMMIT = re.compile("[0-9a-f]{40}")


class Source(Protocol):
    @property
    def files(self) -> Sequence[str]:
        """Returns the files' relative paths, with forward slashes."""

    def size(self, file: str) -> int: ...

    def start(self, file: str, count: int) -> bytes:
        """Returns a file's first bytes, without fetching the rest."""

    def fetch(self, files: Sequence[str]) -> Path:
        """Fetches these files, and returns the folder that holds them."""


class LocalSource:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Large GGUF repositories keep each quantisation in a folder of its own.
        found = (*path.iterdir(), *path.glob("*/*.gguf"))
        self.files = sorted(file.relative_to(path).as_posix() for file in found if file.is_file())

    def size(self, file: str) -> int:
        return (self.path / file).stat().st_size

    def start(self, file: str, count: int) -> bytes:
        with (self.path / file).open("rb") as opened:
            return opened.read(count)

    def fetch(self, files: Sequence[str]) -> Path:
        return self.path


@dataclass(frozen=True)
class HubName:
    repository: str
    quant: str | None = None
    revision: str = "main"

    @classmethod
    def parse(cls, text: str) -> "HubName | None":
        match = _HUB_NAME.fullmatch(text)
        return match and cls(match["repository"], match["quant"], match["revision"] or "main")

    def __str__(self) -> str:
        quant = f":{self.quant}" if self.quant else ""
        return self.repository + quant + ("" if self.revision == "main" else f"@{self.revision}")

    @property
    def cache(self) -> Path:
        """Returns the model's place in the Hugging Face cache, which other tools fill and read too."""
        return Path(constants.HF_HUB_CACHE) / f"models--{self.repository.replace('/', '--')}"

    def cached(self) -> LocalSource | None:
        """Returns as much of this revision as has been downloaded."""
        reference = self.cache / "refs" / self.revision
        commit = reference.read_text(errors="replace").strip() if reference.is_file() else self.revision
        snapshot = self.cache / "snapshots" / commit
        return LocalSource(snapshot) if COMMIT.fullmatch(commit) and snapshot.is_dir() else None
