"""Turns what the user typed into a model on disk. A model that is already there needs no network and no slow import."""

import difflib
import math
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from copilot_server.errors import UserError
from copilot_server.models import backend_choice, downloads, gguf_file, onnx_support
from copilot_server.models.advice import announce
from copilot_server.models.convert import cache as conversions
from copilot_server.models.description import GGUF_BACKENDS, Format, ModelDescription
from copilot_server.models.errors import DownloadError, IncompleteError
from copilot_server.models.folder import SMALL_FILES, ModelFolder
from copilot_server.models.footprint import bits_a_weight, folder_footprint, gguf_footprint
from copilot_server.models.machine import LoadOption, Machine
from copilot_server.models.presets import DEFAULTS, FALLBACK, PRESETS, default_preset
from copilot_server.models.sources import HubName, LocalSource, Source
from copilot_server.progress import Progress
from copilot_server.settings import BackendName

T = TypeVar("T")

_HUB_TIMEOUT_SECONDS = 30  # seconds for the hub's first answer
_HUB_TIMEOUT_WITH_FALLBACK_SECONDS = 4  # if another model is on disk, and can serve meanwhile
_HEADER_BYTES = 2**16  # a GGUF file's settings take a few thousand
_MAX_UNSEEN_BYTES = 2**26  # a smaller file is downloaded without a look at its header first


def resolve_model(
    name: str | None, machine: Machine, progress: Progress, may_fall_back: bool = True
) -> ModelDescription:
    """Chooses the copy and the backend, says where it will run, then downloads and convert as needed."""
    resolver = _Resolver(machine, progress)
    try:
        downloads.clear_partial_files(machine.settings.cache_dir)
        model = resolver.default(may_fall_back) if name is None else resolver.named(name)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise UserError(f"cannot prepare {name or 'the default model'}: {place}{error.strerror or error}") from error
    return replace(model, warning=" ".join(filter(None, [model.warning, resolver.warning])) or None)


def fallback_warning(error: UserError) -> str:
    """Returns why the default model is not in use. The cause comes early, since an editor may show only the start."""
    why = _without_default(error) if isinstance(error, DownloadError) else error
    return (
        f"No code model yet: {why}. The server keeps trying, and runs on {FALLBACK} meanwhile, "
        "a tiny general model whose suggestions are poor."
    )


def _without_default(error: DownloadError) -> str:
    remedies = filter(None, (error.remedy, "set `model` or --model to a code model's GGUF file or folder"))
    return f"{error.cause}, so {error.name} cannot be downloaded; {', or '.join(remedies)}"


def from_hub(
    name: HubName, use: Callable[[Source], T], progress: Progress, patience: float = _HUB_TIMEOUT_SECONDS
) -> T:
    """Applies `use` to the cached copy, and goes to the hub only if that proves incomplete."""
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


class _Resolver:
    def __init__(self, machine: Machine, progress: Progress, announced: bool = False) -> None:
        self.machine = machine
        self.backends = machine.backends
        self.progress = progress
        self.warning: str | None = None
        self._announced = announced

    def default(self, may_fall_back: bool) -> ModelDescription:
        preset, candidates, reason = default_preset(self.machine)
        self.progress.note(f"No model was named. Choosing {preset}: {reason}.")
        stored = (each.on_disk for name in DEFAULTS for each in PRESETS[name].candidates(None, self.machine))
        has_another = may_fall_back and (FALLBACK.cached() or any(stored))
        try:
            return self._preset(
                preset, candidates, _HUB_TIMEOUT_WITH_FALLBACK_SECONDS if has_another else _HUB_TIMEOUT_SECONDS
            )
        except DownloadError as error:
            if not may_fall_back:
                raise
            return self._stored([preset, *DEFAULTS], error) or self._fallback(error)

    def named(self, name: str) -> ModelDescription:
        stem, colon, quant = name.rpartition(":")
        if (path := as_path(name)).exists():
            return self._local(path, None)
        if stem and as_path(stem).is_dir():
            return self._local(as_path(stem), quant)
        preset, quant = (stem, quant) if colon else (name, "")
        if preset.lower() in PRESETS:
            return self._named_preset(preset.lower(), quant or None)
        hub_name = HubName.parse(name)
        if not hub_name or hub_name.repository.lower().endswith((".gguf", ".safetensors")):
            raise unknown_model(name)
        try:
            return self._hub(hub_name, _HUB_TIMEOUT_SECONDS)
        except DownloadError as error:
            if Path(name.partition("/")[0]).is_dir():  # probably a mistyped relative path
                raise UserError(f"{path} does not exist, and {error}") from error
            raise

    def _fallback(self, cause: DownloadError) -> ModelDescription:
        try:
            description = self._hub(FALLBACK, _HUB_TIMEOUT_SECONDS)
        except DownloadError:
            raise UserError(_without_default(cause)) from cause
        self.progress.warn(warning := fallback_warning(cause))
        return replace(description, warning=warning, is_fallback=True)

    def _named_preset(self, name: str, quant: str | None) -> ModelDescription:
        if quant and not set(GGUF_BACKENDS) & set(self.backends):
            raise _only_for_gguf(name, quant)
        if quant or set(self.backends) <= set(GGUF_BACKENDS):
            backend_choice.gguf_readers(name, self.backends, PRESETS[name].beyond_onnx)
        try:
            return self._preset(name, PRESETS[name].candidates(quant, self.machine), _HUB_TIMEOUT_SECONDS)
        except DownloadError as error:
            if not quant and (stored := self._stored([name], error)):
                return stored
            raise

    def _stored(self, presets: Sequence[str], cause: DownloadError) -> ModelDescription | None:
        """Returns a copy that was downloaded when the machine's memory or backends called for another."""
        for name in presets:
            if stored := [each for each in PRESETS[name].candidates(None, self.machine) if each.on_disk]:
                self.progress.note(f"Using a copy of {name} that is already here, because {cause.cause}.")
                self._announced = False
                with suppress(DownloadError):
                    return self._preset(name, stored, _HUB_TIMEOUT_WITH_FALLBACK_SECONDS)
        return None

    def _preset(self, name: str, candidates: Sequence[LoadOption[HubName]], patience: float) -> ModelDescription:
        self.progress.note(f"{name} is {self.machine.choose(candidates)[0].copy}; licence: {PRESETS[name].licence}.")
        chosen = self._choose(name, candidates)
        settled = _Resolver(
            replace(self.machine, backends=self._settled(chosen.backend)), self.progress, announced=True
        )
        return settled._hub(chosen.copy, patience)

    def _settled(self, backend: BackendName) -> list[BackendName]:
        """Returns the backends left once one is chosen. The file itself may still prove to need llama.cpp."""
        return [backend, "llamacpp"] if backend == "onnx" and "llamacpp" in self.backends else [backend]

    def _choose(self, name: str, candidates: Sequence[LoadOption[T]]) -> LoadOption[T]:
        chosen, device = self.machine.choose(candidates)
        if not self._announced:
            self.warning, self._announced = announce(name, chosen, device, self.machine, self.progress), True
        return chosen

    def _hub(self, name: HubName, patience: float) -> ModelDescription:
        return from_hub(name, lambda source: self._describe(source, str(name), name.quant), self.progress, patience)

    def _local(self, path: Path, quant: str | None) -> ModelDescription:
        if path.is_file() and (path.suffix == ".safetensors" or path.name == "config.json"):
            path = path.parent
        if path.is_dir():
            return self._describe(LocalSource(path), folder_name(path), quant)
        if not path.is_file():
            raise UserError(f"{path} is not a regular file; name a GGUF file or a model folder")
        return self._on_disk(path)

    def _on_disk(self, path: Path, name: str | None = None) -> ModelDescription:
        """Describes a GGUF file, on the backend that its whole header calls for."""
        model, header = gguf_file.describe(path, name), gguf_file.read_model(path)
        unsupported = onnx_support.obstacle(header.values, header.tensors)
        bits = 8 * header.size / sum(math.prod(tensor.shape) for tensor in header.tensors.values())
        readers = backend_choice.gguf_readers(model.name, self.backends, unsupported)
        candidates = [LoadOption(path, backend, model.footprint.on(backend, bits), on_disk=True) for backend in readers]
        chosen = self._choose(model.name, candidates)
        return replace(model, backend=chosen.backend, footprint=chosen.footprint)

    def _describe(self, source: Source, name: str, quant: str | None) -> ModelDescription:
        ggufs = gguf_file.by_quantisation(source.files)
        if any(file.endswith(".safetensors") for file in source.files):
            prefers_gguf = self.backends[0] in GGUF_BACKENDS or bool(
                self.machine.llama_gpus and "llamacpp" in self.backends
            )
            wants_gguf = quant.upper() in ggufs if quant else prefers_gguf
            if not ggufs or (not wants_gguf and "config.json" in source.files):
                return self._safetensors(source, name, quant)
        if not ggufs:
            raise IncompleteError(
                f"{name} has no GGUF or safetensors weights; name a model that has "
                "(EXL2 and EXL3 repositories keep them on branches: OWNER/REPO@BRANCH)"
            )
        backend_choice.gguf_readers(name, self.backends)
        good = [] if quant else [ggufs[label] for label in gguf_file.GOOD_QUANTS if label in ggufs]
        return self._gguf(source, name, good or [pick_gguf(ggufs, name, quant)])

    def _gguf(self, source: Source, name: str, files: Sequence[str]) -> ModelDescription:
        """Describes the GGUF file that suits this machine. `files` are copies of one model, the finest first."""
        on_disk = isinstance(source, LocalSource)
        sizes = {
            file: sum(source.size(part) for part in gguf_file.parts(file) if part in source.files) for file in files
        }
        large = sizes[files[0]] > _MAX_UNSEEN_BYTES
        values = gguf_file.leading_values(source.start(files[0], _HEADER_BYTES)) if on_disk or large else {}
        readers = backend_choice.gguf_readers(name, self.backends, onnx_support.obstacle(values, {}))
        if not on_disk:
            _check_loadable(values, name, readers[0])
        candidates = [
            LoadOption(file, backend, gguf_footprint(values, sizes[file]).on(backend, _bits_by_name(file)), on_disk)
            for file in files
            for backend in readers
        ]
        # What is on disk is announced later, by its whole header.
        file = (self.machine.choose(candidates)[0] if on_disk else self._choose(name, candidates)).copy
        # A folder's name says little about a GGUF file in it, and the name decides some prompt formats.
        return self._on_disk(source.fetch(gguf_file.parts(file)) / file, name if "/" in name else None)

    def _safetensors(self, source: Source, name: str, quant: str | None) -> ModelDescription:
        folder = ModelFolder(source.fetch([file for file in SMALL_FILES if file in source.files]), name, source.files)
        if not isinstance(source, LocalSource):  # refuse what can be refused before gigabytes are downloaded
            self._choose(name, self._readers(folder, folder.declared_format, source, quant))
            source.fetch(folder.weight_files)
        chosen = self._choose(name, self._readers(folder, folder.format, source, quant))
        if chosen.backend in GGUF_BACKENDS:
            converted = conversions.converted(folder, quant, self.machine.settings.cache_dir, self.progress)
            return self._on_disk(converted, name)
        return ModelDescription(
            name=name,
            path=folder.path,
            format=folder.format,
            backend=chosen.backend,
            architecture=folder.architecture,
            context_limit=folder.context_limit,
            end_tokens=frozenset(folder.special_tokens("eos")),
            footprint=chosen.footprint,
        )

    def _readers(
        self, folder: ModelFolder, format: Format, source: Source, quant: str | None
    ) -> list[LoadOption[None]]:
        able = backend_choice.able_to_run(folder, format, self.backends)
        if quant and not set(GGUF_BACKENDS) & set(able):
            raise _only_for_gguf(folder.name, quant)
        stored = folder_footprint(folder.config, sum(map(source.size, folder.weight_files)))
        bits = 32 if "float32" in (folder.config.get("dtype"), folder.config.get("torch_dtype")) else 16
        wanted_bits = bits_a_weight(conversions.check_quant(quant))
        converted = replace(stored, weights=stored.weights * wanted_bits / bits)
        footprints = {backend: converted.on(backend, wanted_bits) for backend in GGUF_BACKENDS}
        return [
            LoadOption(None, backend, footprints.get(backend, stored), isinstance(source, LocalSource))
            for backend in able
            if backend in GGUF_BACKENDS or not quant
        ]


def _bits_by_name(file: str) -> float:
    return bits_a_weight(next(iter(gguf_file.by_quantisation([file])), ""))


def _only_for_gguf(name: str, quant: str) -> UserError:
    return UserError(f"{name}: only ONNX Runtime and llama.cpp take :{quant}; leave it out, or name a branch with @")


def _check_loadable(values: dict[str, Any], name: str, backend: BackendName) -> None:
    """Refuses a model that cannot load, judging from as much of a GGUF header as there is."""
    if "tokenizer.ggml.model" in values:
        gguf_file.check_generates(values, name)
        if backend != "llamacpp":
            return
        from copilot_server.machine.llama_library import knows_architecture

        if not knows_architecture(architecture := str(values["general.architecture"])):
            raise UserError(
                f"{name} has the {architecture!r} architecture, which this llama.cpp does not know; "
                "choose another model, or serve it from a newer llama-server with --remote"
            )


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
