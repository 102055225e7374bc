"""From what the user typed to a model on disk. A model that is already there needs no network and no slow import."""

import difflib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from copilot_server.errors import UserError
from copilot_server.hardware import Hardware
from copilot_server.models import backend_choice, gguf_file
from copilot_server.models.convert import cache as conversions
from copilot_server.models.description import Format, ModelDescription
from copilot_server.models.errors import DownloadError, IncompleteError
from copilot_server.models.folder import SMALL_FILES, Folder
from copilot_server.models.presets import FALLBACK, PRESETS, default_preset
from copilot_server.models.sources import HubName, LocalSource, Source
from copilot_server.progress import Progress
from copilot_server.settings import BackendName

T = TypeVar("T")

_PATIENCE = 30  # seconds for the hub's first answer
_PATIENCE_WITH_FALLBACK = 4


def resolve_model(
    name: str | None,
    *,
    backends: Sequence[BackendName],
    hardware: Hardware,
    llama_on_gpu: bool,
    cache_dir: Path,
    progress: Progress,
) -> ModelDescription:
    """Download and convert as needed. `backends` are those that can run here, the preferred one first."""
    resolver = _Resolver(backends, hardware, cache_dir, progress)
    try:
        return resolver.default(llama_on_gpu) if name is None else resolver.named(name)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise UserError(f"cannot prepare {name or 'the default model'}: {place}{error.strerror or error}") from error


def from_hub(name: HubName, use: Callable[[Source], T], progress: Progress, patience: float = _PATIENCE) -> T:
    """Apply `use` to the cached copy, and go to the hub only if that proves incomplete."""
    if cached := name.cached():
        try:
            return use(cached)
        except IncompleteError:
            pass
    from copilot_server.models.hub import HubSource

    source = HubSource(name, progress, patience)
    result = use(source)
    source.remember()
    return result


@dataclass(frozen=True)
class _Resolver:
    backends: Sequence[BackendName]
    hardware: Hardware
    cache_dir: Path
    progress: Progress

    def default(self, llama_on_gpu: bool) -> ModelDescription:
        preset, reason = default_preset(self.backends[0], self.hardware, llama_on_gpu)
        self.progress.note(f"No model was named. Choosing {preset}: {reason}.")
        try:
            return self._preset(preset, None, _PATIENCE_WITH_FALLBACK)
        except DownloadError as error:
            return self._fallback(error)

    def named(self, name: str) -> ModelDescription:
        stem, colon, quant = name.rpartition(":")
        if (path := as_path(name)).exists():
            return self._local(path, None)
        if stem and as_path(stem).is_dir():
            return self._local(as_path(stem), quant)
        preset, quant = (stem, quant) if colon else (name, "")
        if preset.lower() in PRESETS:
            return self._preset(preset.lower(), quant, _PATIENCE)
        hub_name = HubName.parse(name)
        if not hub_name or hub_name.repository.lower().endswith((".gguf", ".safetensors")):
            raise unknown_model(name)
        try:
            return self._hub(hub_name, _PATIENCE)
        except DownloadError as error:
            if Path(name.partition("/")[0]).is_dir():  # probably a mistyped relative path
                raise UserError(f"{path} does not exist, and {error}") from error
            raise

    def _fallback(self, cause: DownloadError) -> ModelDescription:
        try:
            description = self._hub(FALLBACK, _PATIENCE)
        except DownloadError:
            raise UserError(f"{cause}, or pass --model with a GGUF file or model folder") from cause
        warning = (
            f"Running on {FALLBACK}, a tiny general model whose suggestions are poor, because the server {cause}. "
            "For a proper model, start again once it can be downloaded, or pass --model with a GGUF file of a "
            "code model such as Qwen2.5-Coder."
        )
        self.progress.warn(warning)
        return replace(description, warning=warning)

    def _preset(self, name: str, quant: str | None, patience: float) -> ModelDescription:
        download = PRESETS[name].choose(quant, self.backends, self.hardware)
        self.progress.note(f"{name} is {download.hub_name}; licence: {download.licence}.")
        return self._hub(download.hub_name, patience)

    def _hub(self, name: HubName, patience: float) -> ModelDescription:
        return from_hub(name, lambda source: self._describe(source, str(name), name.quant), self.progress, patience)

    def _local(self, path: Path, quant: str | None) -> ModelDescription:
        if path.is_file() and (path.suffix == ".safetensors" or path.name == "config.json"):
            path = path.parent
        if path.is_dir():
            return self._describe(LocalSource(path), folder_name(path), quant)
        if not path.is_file():
            raise UserError(f"{path} is not a regular file; name a GGUF file or a model folder")
        description = gguf_file.describe(path)
        backend_choice.reader_of("gguf", description.name, self.backends)
        return description

    def _describe(self, source: Source, name: str, quant: str | None) -> ModelDescription:
        ggufs = gguf_file.by_quantisation(source.files)
        if any(file.endswith(".safetensors") for file in source.files):
            wants_gguf = quant.upper() in ggufs if quant else self.backends[0] == "llamacpp"
            if not ggufs or (not wants_gguf and "config.json" in source.files):
                return self._safetensors(source, name, quant)
        if not ggufs:
            raise IncompleteError(
                f"{name} has no GGUF or safetensors weights; name a model that has "
                "(EXL2 and EXL3 repositories keep them on branches: OWNER/REPO@BRANCH)"
            )
        return self._gguf(source, name, pick_gguf(ggufs, name, quant))

    def _gguf(self, source: Source, name: str, file: str) -> ModelDescription:
        backend_choice.reader_of("gguf", name, self.backends)
        description = gguf_file.describe(source.fetch(gguf_file.parts(file)) / file)
        # A folder's name says little about a GGUF file in it, and the name decides some prompt formats.
        return replace(description, name=name) if "/" in name else description

    def _safetensors(self, source: Source, name: str, quant: str | None) -> ModelDescription:
        folder = Folder(source.fetch([file for file in SMALL_FILES if file in source.files]), name, source.files)
        # Refuse what can be refused before gigabytes are downloaded.
        if self._backend(folder, folder.declared_format, source, quant) != "llamacpp":
            size = sum(map(source.size, folder.weight_files))
            if warning := backend_choice.shortfall(name, size, self.hardware):
                self.progress.warn(warning)
        source.fetch(folder.weight_files)
        backend = self._backend(folder, folder.format, source, quant)
        if backend == "llamacpp":
            return gguf_file.describe(conversions.converted(folder, quant, self.cache_dir, self.progress), name)
        return ModelDescription(
            name=name,
            path=folder.path,
            format=folder.format,
            backend=backend,
            architecture=folder.architecture,
            context_limit=folder.context_limit,
            end_tokens=frozenset(folder.special_tokens("eos")),
        )

    def _backend(self, folder: Folder, format: Format, source: Source, quant: str | None) -> BackendName:
        able = backend_choice.able_to_run(folder, format, self.backends)
        if quant:
            if "llamacpp" not in able:
                raise UserError(f"{folder.name}: only llama.cpp takes :{quant}; leave it out, or name a branch with @")
            conversions.check_quant(quant)
            return "llamacpp"
        size = sum(map(source.size, folder.weight_files))
        return backend_choice.first_with_room([(backend, size) for backend in able], self.hardware)


def pick_gguf(ggufs: dict[str, str], name: str, quant: str | None) -> str:
    if not quant:
        return next(iter(ggufs.values()))
    by_file_name = {file.upper(): file for file in ggufs.values()}
    if file := (ggufs | by_file_name).get(quant.upper()):
        return file
    raise IncompleteError(f"{name} has no {quant} file; choose one of {', '.join(ggufs)}")


def as_path(name: str) -> Path:
    # Links stay unresolved: in the hub's cache they carry the file names, which a split model needs.
    return Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111


def folder_name(path: Path) -> str:
    if path.parent.name == "snapshots" and path.parent.parent.name.startswith("models--"):
        return path.parent.parent.name.removeprefix("models--").replace("--", "/", 1)
    return path.name


def unknown_model(name: str) -> UserError:
    if re.search(r"[/\\]|\.(gguf|safetensors|bin)$", name, re.IGNORECASE):
        return UserError(f"model {name!r} does not exist; name a file, a folder or OWNER/REPO[:QUANT][@REVISION]")
    near = difflib.get_close_matches(name.lower(), PRESETS, n=1)
    advice = f"did you mean {near[0]}?" if near else f"the presets are {', '.join(PRESETS)}"
    return UserError(f"model {name!r} is not a file, a folder, a hub name or a preset; {advice}")
