"""Converts each model once."""

from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.models import gguf_file
from copilot_server.models.files import digest, folder_for, locked
from copilot_server.models.folder import SMALL_FILES, ModelFolder
from copilot_server.progress import Progress

# Raise this whenever the same input would give a different file.
CONVERTER_VERSION = 1
QUANTS = ("Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "F16", "BF16", "F32")


def check_quant(quant: str | None) -> str:
    chosen = (quant or QUANTS[0]).upper()
    if chosen not in QUANTS:
        raise UserError(f"safetensors cannot be converted to {quant}; choose one of {', '.join(QUANTS)}")
    return chosen


def converted(folder: ModelFolder, quant: str | None, cache_dir: Path, progress: Progress) -> Path:
    quant = check_quant(quant)
    home = folder_for(cache_dir / "converted", folder.name, folder.path.resolve())
    target = home / f"{quant.lower()}-{_fingerprint(folder)}.gguf"
    if _is_whole(target):
        return target
    with locked(home / "lock", f"converting {folder.name}", progress):
        if not _is_whole(target):
            from copilot_server.models.convert.writer import convert

            for outdated in home.glob(f"{quant.lower()}-*"):
                outdated.unlink()
            convert(folder, quant, target, progress)
    return target


def _fingerprint(folder: ModelFolder) -> str:
    """Returns a value that changes when a file does. Hashing the weights at every start would take seconds."""
    files = [file for file in (*SMALL_FILES, *folder.weight_files) if file in folder.files]
    states = [(file, (state := (folder.path / file).stat()).st_size, state.st_mtime_ns) for file in files]
    return digest((CONVERTER_VERSION, states))


def _is_whole(path: Path) -> bool:
    try:
        gguf_file.read_header(path)
    except UserError:
        return False
    return True
