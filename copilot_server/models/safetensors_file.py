"""Reads the table of contents of a safetensors file."""

import json
from dataclasses import dataclass
from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.models.errors import IncompleteError

_MAX_HEADER_BYTES = 100_000_000  # the format's own limit


@dataclass(frozen=True)
class StoredTensor:
    file: Path
    dtype: str
    shape: tuple[int, ...]
    start: int  # offsets in the file
    end: int


def read_index(path: Path) -> dict[str, StoredTensor]:
    with path.open("rb") as file:
        start = file.read(8)
        if start == b"version ":
            raise UserError(f"{path} is a Git LFS pointer, not the weights; run `git lfs pull`")
        length = int.from_bytes(start, "little")
        text = file.read(length) if length <= _MAX_HEADER_BYTES else b""
    try:
        tensors = {
            name: StoredTensor(
                path, entry["dtype"], tuple(entry["shape"]), *(8 + length + at for at in entry["data_offsets"])
            )
            for name, entry in json.loads(text).items()
            if name != "__metadata__"
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise IncompleteError(f"{path} is truncated or is not a safetensors file; download it again") from None
    size, needed = path.stat().st_size, max((tensor.end for tensor in tensors.values()), default=0)
    if size < needed:
        raise IncompleteError(f"{path} is truncated ({size:,} of {needed:,} bytes); download it again")
    return tensors
