"""Finds the tokenizer of a model that runs elsewhere."""

from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.models import gguf_file
from copilot_server.models.description import ModelDescription
from copilot_server.models.errors import IncompleteError
from copilot_server.models.folder import SMALL_FILES, ModelFolder
from copilot_server.models.presets import PRESETS
from copilot_server.models.resolve import as_path, folder_name, from_hub, pick_gguf, unknown_model
from copilot_server.models.sources import HubName, LocalSource, Source
from copilot_server.progress import Progress

_TOKENIZERS = ("tokenizer.json", "tokenizer.model")
_ANY_CONTEXT = 2**31 - 1  # the servers say what theirs is


def resolve_tokenizer(name: str, progress: Progress) -> ModelDescription:
    """Describes a model by its tokenizer.

    Nothing is converted. Weights are downloaded only from a repository that has nothing but GGUF files.
    """
    try:
        return _resolve(name, progress)
    except OSError as error:
        raise UserError(f"cannot read the tokenizer of {name}: {error.strerror or error}") from error


def names_a_model(name: str) -> bool:
    """Returns whether a name that another machine gave means a model here, where a relative path does not."""
    try:
        return Path(name).exists() if Path(name).is_absolute() else bool(_hub_name(name))
    except (OSError, ValueError):
        return False


def _resolve(name: str, progress: Progress) -> ModelDescription:
    stem, _, quant = name.rpartition(":")
    path = as_path(name)
    if path.is_file() and path.suffix != ".safetensors" and path.name != "config.json":
        return _file(path)
    if path.is_file() or path.is_dir():
        folder = path if path.is_dir() else path.parent
        return _describe(LocalSource(folder), folder_name(folder), None)
    if stem and (folder := as_path(stem)).is_dir():
        return _describe(LocalSource(folder), folder_name(folder), quant)
    if not (hub_name := _hub_name(name)):
        raise unknown_model(name)
    return from_hub(hub_name, lambda source: _describe(source, hub_name.repository, hub_name.quant), progress)


def _hub_name(name: str) -> HubName | None:
    if preset := PRESETS.get(name.partition(":")[0].lower()):
        return preset.hub_name
    hub_name = HubName.parse(name)
    return None if not hub_name or hub_name.repository.lower().endswith((".gguf", ".safetensors")) else hub_name


def _describe(source: Source, name: str, quant: str | None) -> ModelDescription:
    if any(file in source.files for file in _TOKENIZERS):
        path = source.fetch([file for file in SMALL_FILES if file in source.files])
        if "config.json" not in source.files:
            return ModelDescription(name, path, "safetensors", "remote", "unknown", _ANY_CONTEXT, frozenset())
        folder = ModelFolder(path, name, source.files)
        ends = frozenset(folder.special_tokens("eos"))
        return ModelDescription(name, path, "safetensors", "remote", folder.architecture, _ANY_CONTEXT, ends)
    if not (ggufs := gguf_file.by_quantisation(source.files)):
        raise IncompleteError(f"{name} has no tokenizer.json, tokenizer.model or GGUF file; name a model that has")
    first = pick_gguf(ggufs, name, quant)  # of a split model, only this part has the vocabulary
    return _file(source.fetch([first]) / first, name if "/" in name else None)


def _file(path: Path, name: str | None = None) -> ModelDescription:
    """Describes a GGUF, with or without weights, or a tokenizer's own file."""
    with path.open("rb") as file:
        is_gguf = file.read(4) == b"GGUF"
    if not is_gguf and path.suffix.lower() != ".gguf":
        name = folder_name(path.parent) if path.name in _TOKENIZERS else path.stem
        return ModelDescription(name, path, "safetensors", "remote", "unknown", _ANY_CONTEXT, frozenset())
    path = path.with_name(gguf_file.parts(path.name)[0])
    values = gguf_file.read_header(path).values
    if "tokenizer.ggml.model" not in values:
        raise UserError(f"{path} has no vocabulary, so it is not a language model")
    architecture, ends = str(values.get("general.architecture")), gguf_file.end_tokens(values)
    return ModelDescription(
        name or gguf_file.model_name(path), path, "gguf", "remote", architecture, _ANY_CONTEXT, ends
    )
