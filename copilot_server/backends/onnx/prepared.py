"""Keeps each model's prepared graph, and prepares it again if the model has changed or the graph is damaged."""

import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from copilot_server.backends.onnx.byte_products import pairs_overflow
from copilot_server.backends.onnx.network import Network
from copilot_server.backends.onnx.runtime import add_packed_weights
from copilot_server.errors import UserError
from copilot_server.models import gguf_file
from copilot_server.models.description import ModelDescription
from copilot_server.models.files import digest, folder_for, locked, require_space
from copilot_server.progress import Progress

GRAPH_FILE, WEIGHTS_FILE = "graph.onnx", "weights.bin"
MAX_DIVERGENCE = 0.008  # in nats a token, from the file's exact weights

_VERSION = 1  # raise this whenever the same model would give other files
_RECORD_FILE = "record.json"  # written last
_SOURCE_FILE = "source"


@dataclass(frozen=True)
class Report:
    divergence: float
    forms: dict[str, int]  # how many matrices have each
    size: int  # of the weights in memory


def prepared(
    model: ModelDescription, network: Network, cache_dir: Path, threads: int, progress: Progress, shared: bool = False
) -> tuple[Path, Report]:
    """Returns the graph's file, and what preparing it found.

    The sessions of a `shared` graph hold its weights in memory only once between them, for twice the disk space.
    """
    root, source = cache_dir / "prepared", model.path.resolve()
    home, overflow = folder_for(root, gguf_file.model_name(model.path), source), pairs_overflow(root)
    # Machines with other processors may share the cache.
    kind = f"{'shared' if shared else 'plain'}-{'bounded' if overflow else 'full'}"
    files = (model.path.with_name(part).stat() for part in gguf_file.parts(model.path.name))
    folder = home / f"{kind}-{digest((_VERSION, [(file.st_size, file.st_mtime_ns) for file in files]))}"
    if report := _intact(folder):
        return folder / GRAPH_FILE, report
    try:
        with locked(home / "lock", f"preparing {model.name}", progress):
            if not (report := _intact(folder)):
                from copilot_server.backends.onnx.preparation import Preparation  # imports onnx, which is slow

                (home / _SOURCE_FILE).write_bytes(os.fsencode(source))
                for outdated in (*home.glob(f"{kind}-*"), *_orphans(root)):
                    shutil.rmtree(outdated, ignore_errors=True)
                with _filling(folder):
                    report = Preparation(model, network, folder, overflow, progress).run(threads)
                    if shared:
                        require_space(folder, 2 * report.size, f"preparing {model.name}")
                        add_packed_weights(folder / GRAPH_FILE, WEIGHTS_FILE)
                    record = {"checksum": _checksum(folder), "report": asdict(report)}
                    (folder / _RECORD_FILE).write_text(json.dumps(record))
    except OSError as error:
        raise UserError(
            f"cannot prepare {model.name} in {root}: {error.strerror or error}; --cache-dir names another place"
        ) from error
    return folder / GRAPH_FILE, report


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """Makes the folder, and removes it again unless the block succeeds."""
    folder.mkdir(exist_ok=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _intact(folder: Path) -> Report | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((folder / _RECORD_FILE).read_bytes())
        if record["checksum"] == _checksum(folder):
            return Report(**record["report"])
    return None


def _checksum(folder: Path) -> int:
    checksum = 0
    for name in (GRAPH_FILE, WEIGHTS_FILE):
        with (folder / name).open("rb") as file:
            while data := file.read(2**18):
                checksum = zlib.crc32(data, checksum)
    return checksum


def _orphans(root: Path) -> list[Path]:
    """Returns the folders of models whose files are gone."""
    orphans = []
    for file in root.glob(f"*/{_SOURCE_FILE}"):
        with suppress(OSError, ValueError):  # another process may be removing it
            if not Path(os.fsdecode(file.read_bytes())).exists():
                orphans.append(file.parent)
    return orphans
