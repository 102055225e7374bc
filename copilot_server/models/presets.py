"""Lists the models that are known by a short name, and picks the one that suits a machine."""

import re
from dataclasses import dataclass, replace

from copilot_server.errors import UserError
from copilot_server.machine.gpus import GIB
from copilot_server.machine.speed import passes_within
from copilot_server.models import gguf_file
from copilot_server.models.backend_choice import knows
from copilot_server.models.convert.cache import QUANTS
from copilot_server.models.description import GGUF_BACKENDS
from copilot_server.models.folder import ModelFolder
from copilot_server.models.footprint import Footprint, bits_a_weight
from copilot_server.models.machine import LoadOption, Machine
from copilot_server.models.sources import HubName
from copilot_server.settings import BackendName

FALLBACK = HubName("HuggingFaceTB/SmolLM2-135M-Instruct")

_GPTQ_BITS = 5.1
_SAYS_BASE = ("deepseek", "granite", "seed-coder")  # families whose base models have that in their names


@dataclass(frozen=True)
class Preset:
    """Describes a model's copies.

    Quantised copies are of the base model where there is one: instruction-tuned ones complete code less well.
    """

    original: str | None  # the maker's safetensors, if there are any
    architecture: str
    parameters: float
    cache_kib: int  # for each token
    ggufs: tuple[str, ...]  # best first; the last one's repository has other quantisations too
    licence: str = "Apache-2.0"
    gptq: str | None = None
    active_share: float = 1

    @property
    def repositories(self) -> set[str]:
        return {_parsed(name).repository for name in (self.original, self.gptq, *self.ggufs) if name}

    @property
    def hub_name(self) -> HubName:
        return _parsed(self.original or self.ggufs[0])

    @property
    def beyond_onnx(self) -> str | None:
        """Returns what it has that ONNX Runtime lacks, if anything."""
        return None if knows("onnx", self.architecture) else f"the {self.architecture} architecture"

    def candidates(self, quant: str | None, machine: Machine) -> list[LoadOption[HubName]]:
        """Returns the copies that a usable backend can run, best first.

        With none, the maker's own copy, whose refusal names the cause.
        """
        original, ggufs = self.hub_name, [*map(_parsed, self.ggufs)]
        readers = [backend for backend in machine.backends if backend in GGUF_BACKENDS]

        def as_gguf(*names: HubName) -> list[LoadOption[HubName]]:
            able = [backend for backend in readers if backend == "llamacpp" or not self.beyond_onnx]
            return [self._candidate(name, backend) for name in names for backend in able]

        converted = as_gguf(replace(original, quant=quant)) if self._runs_on("llamacpp") else []
        if quant:
            listed = next((name for name in ggufs if name.quant == quant.upper()), None)
            if not listed and quant.upper() in QUANTS and converted:
                return converted
            return as_gguf(listed or replace(ggufs[-1], quant=quant))
        found = [self._candidate(_parsed(self.gptq), "exllamav2", _GPTQ_BITS)] if self.gptq else []
        found += as_gguf(*ggufs)
        # Last, since 16-bit weights take the libraries' slow kernels and twice the memory.
        found += [self._candidate(original, name, 16) for name in ("exllamav2", "exllamav3") if self._runs_on(name)]
        found += [each for each in converted if each.on_disk]
        usable = [each for each in found if each.backend in machine.backends]
        if machine.settings.is_for_exllama:
            usable = [each for each in usable if each.backend not in GGUF_BACKENDS] or usable
        return usable or [self._candidate(original, machine.backends[0], 16)]

    def _runs_on(self, backend: BackendName) -> bool:
        """Returns whether it can run the maker's safetensors."""
        return bool(self.original) and knows(backend, self.architecture)

    def _candidate(self, name: HubName, backend: BackendName, bits: float | None = None) -> LoadOption[HubName]:
        bits = bits or bits_a_weight(name.quant or QUANTS[0])
        footprint = Footprint(self.parameters * bits / 8, self.cache_kib * 1024, active_share=self.active_share)
        return LoadOption(name, backend, footprint.on(backend, bits), _is_downloaded(name))


def _qwen(size: str, parameters: float, cache_kib: int, *smaller: str, licence: str = "Apache-2.0") -> Preset:
    ggufs = f"ggml-org/Qwen2.5-Coder-{size}-Q8_0-GGUF:Q8_0", *smaller
    return Preset(f"Qwen/Qwen2.5-Coder-{size}", "qwen2", parameters, cache_kib, ggufs, licence)


PRESETS = {
    "codellama-7b": Preset(
        "codellama/CodeLlama-7b-hf",
        "llama",
        6.74e9,
        512,
        ("TheBloke/CodeLlama-7B-GGUF:Q4_K_M",),
        "Llama 2 Community License",
        gptq="TheBloke/CodeLlama-7B-GPTQ@gptq-4bit-32g-actorder_True",
    ),
    "qwen2.5-coder-0.5b": _qwen("0.5B", 0.49e9, 12),
    "qwen2.5-coder-1.5b": _qwen("1.5B", 1.54e9, 28),
    "qwen2.5-coder-3b": _qwen("3B", 3.09e9, 36, licence="Qwen Research License (non-commercial)"),
    "qwen2.5-coder-7b": _qwen("7B", 7.62e9, 56, "mradermacher/Qwen2.5-Coder-7B-GGUF:Q4_K_M"),
    "qwen2.5-coder-14b": _qwen("14B", 14.8e9, 192, "QuantFactory/Qwen2.5-Coder-14B-GGUF:Q4_K_M"),
    "qwen2.5-coder-32b": Preset(
        "Qwen/Qwen2.5-Coder-32B", "qwen2", 32.8e9, 256, ("lmstudio-community/Qwen2.5-Coder-32B-GGUF:Q4_K_M",)
    ),
    "qwen3-coder-30b": Preset(
        "Qwen/Qwen3-Coder-30B-A3B-Instruct",
        "qwen3_moe",
        30.5e9,
        96,
        (
            "ggml-org/Qwen3-Coder-30B-A3B-Instruct-Q8_0-GGUF:Q8_0",
            "unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF:Q4_K_M",
        ),
        active_share=0.11,
    ),
    "mellum-4b": Preset(
        "JetBrains/Mellum-4b-dpo-all", "llama", 4.02e9, 360, ("JetBrains/Mellum-4b-dpo-all-gguf:Q8_0",)
    ),
    "mellum2-12b": Preset(
        "JetBrains/Mellum2-12B-A2.5B-Base",
        "mellum",
        13.2e9,  # 12.1, but its Q4_K_M file takes 5.3 bits a weight
        56,
        ("mradermacher/Mellum2-12B-A2.5B-Base-GGUF:Q4_K_M",),
        active_share=0.2,
    ),
    "seed-coder-8b": Preset(
        "ByteDance-Seed/Seed-Coder-8B-Base",
        "llama",
        8.25e9,
        128,
        ("mradermacher/Seed-Coder-8B-Base-GGUF:Q8_0", "mradermacher/Seed-Coder-8B-Base-GGUF:Q4_K_M"),
        "MIT",
    ),
    "sweep-next-edit-0.5b": Preset(None, "qwen2", 0.49e9, 12, ("sweepai/sweep-next-edit-0.5B:Q8_0",)),
    "sweep-next-edit-1.5b": Preset(None, "qwen2", 1.54e9, 28, ("sweepai/sweep-next-edit-1.5B:Q8_0",)),
    "zeta-2": Preset(
        "zed-industries/zeta-2",
        "llama",
        8.25e9,
        128,
        ("bartowski/zed-industries_zeta-2-GGUF:Q8_0", "bartowski/zed-industries_zeta-2-GGUF:Q4_K_M"),
    ),
    "zeta-2.1": Preset("zed-industries/zeta-2.1", "llama", 8.25e9, 128, ("mradermacher/zeta-2.1-GGUF:Q4_K_M",)),
}
# Never the 3B, whose licence differs; above 7B, the wait costs more than the quality gains.
DEFAULTS = _LARGE, _MEDIUM, _SMALL = "qwen2.5-coder-7b", "qwen2.5-coder-1.5b", "qwen2.5-coder-0.5b"
# A model several times as large saves more keys while its pass takes up to this long; see docs/benchmarks.md.
_MAX_PASS_SECONDS, _PASS_TOKENS = 0.07, 4
_STORED_MARGIN = 1.5  # in favour of the size that is on disk, so that a busy moment starts no download
_SPARE_BYTES = GIB  # the desktop's use of the card rises and falls
_TENSOR_CORES = (7, 0)  # an older card reads a 7B's prompt at a few hundred tokens a second
_DEFAULT_SHARE_OF_SHARED_MEMORY = 0.35  # the editor, the compiler and the browser need the rest


def default_preset(machine: Machine) -> tuple[str, list[LoadOption[HubName]], str]:
    """Returns a preset's name, the copies of it to choose from, and the reason for it."""
    hardware, one = machine.hardware, machine.with_one_gpu()
    for name in DEFAULTS:
        if suitable := [each for each in PRESETS[name].candidates(None, one) if _suits_gpu(name, each, one)]:
            (gpu,) = one.gpus(suitable[0].backend)
            memory = (
                f"{hardware.memory / GIB:.0f} GiB of memory" if gpu.integrated else f"{gpu.free / GIB:.1f} GiB free"
            )
            return name, suitable, f"it suits the {gpu.name}, with {memory}"
    small, medium = (PRESETS[name].candidates(None, machine) for name in (_SMALL, _MEDIUM))
    if hardware.memory < 7 * GIB or not set(GGUF_BACKENDS) & set(machine.backends):
        return _SMALL, small, "a larger model would take too much memory"
    threads = machine.settings.threads or hardware.threads
    margin = _STORED_MARGIN ** (any(each.on_disk for each in medium) - any(each.on_disk for each in small))
    cores = f"{threads} CPU core{'s' * (threads != 1)}"
    if passes_within(margin * _MAX_PASS_SECONDS, PRESETS[_MEDIUM].parameters, _PASS_TOKENS, threads):
        return _MEDIUM, medium, f"it should keep up with typing on {cores}"
    return _SMALL, small, f"a larger model would lag behind typing on {cores}"


def _suits_gpu(name: str, candidate: LoadOption[HubName], machine: Machine) -> bool:
    sequences = machine.settings.sequence_counts[0]
    # A copy that is on disk needs nothing to spare, so that a few more browser tabs do not start a download.
    if not machine.fits_gpus(candidate, sequences, 0 if candidate.on_disk or name == _SMALL else _SPARE_BYTES):
        return False
    (gpu,) = machine.gpus(candidate.backend)
    if gpu.integrated:
        # Intel's and AMD's are little quicker than their processors. A Mac that has room only for 4 bits is slow too.
        share = machine.hardware.memory * _DEFAULT_SHARE_OF_SHARED_MEMORY
        fine = candidate.copy.quant != "Q4_K_M" and machine.needed_bytes(candidate, sequences) <= share
        lags = name == _LARGE and gpu.maker == "Apple" and not {"Max", "Ultra"} & set(gpu.name.split())  # by bandwidth
        return gpu.maker in ("Apple", "NVIDIA") and not lags and (fine or name == _SMALL)
    old = any(card.name == gpu.name and card.compute and card.compute < _TENSOR_CORES for card in machine.hardware.gpus)
    return not (old and name == _LARGE)


def _parsed(text: str) -> HubName:
    name = HubName.parse(text)
    assert name, text
    return name


def _is_downloaded(name: HubName) -> bool:
    if not (cached := name.cached()):
        return False
    if gguf := gguf_file.by_quantisation(cached.files).get((name.quant or "").upper()):
        return set(gguf_file.parts(gguf)) <= set(cached.files)
    try:
        return bool(ModelFolder(cached.path, str(name), cached.files).weight_files)
    except UserError:
        return False


def instruct_warning(model_name: str) -> str | None:
    """Returns a warning if the model's name says that it is instruction-tuned.

    Qwen3-Coder has no base model to name.
    """
    tuned = re.match(r"(.+?)[-_.: ](?:instruct|chat|it)(?![a-z])", model_name.rpartition("/")[2], re.IGNORECASE)
    if not tuned or "qwen3-coder" in model_name.lower():
        return None
    stem = tuned[1].lower().replace(":", "-")
    preset = next((name for name in PRESETS if name == stem or name.startswith(f"{stem}-")), None)
    base = preset or tuned[1] + "-base" * stem.startswith(_SAYS_BASE)
    cause = f"{model_name} is instruction-tuned, and completes code less well than its base model"
    return f"{cause}. Set `model` or --model to that: {base}."
