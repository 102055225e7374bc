"""Models known by a short name, and the one that suits a machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from copilot_server.hardware import Hardware
from copilot_server.models.backend_choice import first_with_room, fits
from copilot_server.models.sources import HubName
from copilot_server.settings import BackendName

FALLBACK = HubName("HuggingFaceTB/SmolLM2-135M-Instruct")


@dataclass(frozen=True)
class Download:
    hub_name: HubName
    size: float  # bytes of weights once loaded, roughly
    licence: str


@dataclass(frozen=True)
class Preset:
    original: Download  # the maker's safetensors
    quantised: dict[BackendName, Download]  # of the base model: instruction-tuned ones complete code less well

    def download(self, backend: BackendName) -> Download:
        return self.quantised.get(backend, self.original)

    def choose(self, quant: str | None, backends: Sequence[BackendName], hardware: Hardware) -> Download:
        if quant:
            ready_made = self.download("llamacpp")
            if ready_made.hub_name.quant == quant.upper():
                return ready_made
            return replace(self.original, hub_name=replace(self.original.hub_name, quant=quant))
        return self.download(first_with_room([(name, self.download(name).size) for name in backends], hardware))


def _qwen(size: str, parameters: float, licence: str = "Apache-2.0", *, has_gguf: bool = True) -> Preset:
    original = Download(HubName(f"Qwen/Qwen2.5-Coder-{size}"), parameters * 2, licence)
    gguf = Download(HubName(f"ggml-org/Qwen2.5-Coder-{size}-Q8_0-GGUF", "Q8_0"), parameters * 34 / 32, licence)
    return Preset(original, {"llamacpp": gguf} if has_gguf else {})


_LLAMA_2 = "Llama 2 Community License"
PRESETS = {
    "codellama-7b": Preset(
        Download(HubName("codellama/CodeLlama-7b-hf"), 13.5e9, _LLAMA_2),
        {
            "llamacpp": Download(HubName("TheBloke/CodeLlama-7B-GGUF", "Q4_K_M"), 4.1e9, _LLAMA_2),
            "exllamav2": Download(
                HubName("TheBloke/CodeLlama-7B-GPTQ", revision="gptq-4bit-32g-actorder_True"), 4.3e9, _LLAMA_2
            ),
        },
    ),
    "qwen2.5-coder-0.5b": _qwen("0.5B", 0.49e9),
    "qwen2.5-coder-1.5b": _qwen("1.5B", 1.54e9),
    "qwen2.5-coder-3b": _qwen("3B", 3.09e9, "Qwen Research License (non-commercial)"),
    "qwen2.5-coder-7b": _qwen("7B", 7.6e9),
    "qwen2.5-coder-14b": _qwen("14B", 14.8e9),
    "qwen2.5-coder-32b": _qwen("32B", 32.8e9, has_gguf=False),
}
# Never the 3B, whose licence differs; above 7B, the wait costs more than the quality gains.
_SMALL, _MEDIUM, _LARGE = "qwen2.5-coder-0.5b", "qwen2.5-coder-1.5b", "qwen2.5-coder-7b"
_CORES_FOR_MEDIUM = 8
_GIB = 2**30


def default_preset(backend: BackendName, hardware: Hardware, llama_on_gpu: bool) -> tuple[str, str]:
    """A preset's name, and the reason for it."""
    on_gpu = backend != "llamacpp" or llama_on_gpu
    if on_gpu and hardware.gpus:
        gpu = max(hardware.gpus, key=lambda gpu: gpu.memory)
        reason = f"it suits the {gpu.memory / _GIB:.0f} GiB of the {gpu.name}"
        return _largest_in(gpu.memory, backend), reason
    if on_gpu and hardware.apple_silicon:
        # The memory is shared with the editor, the compiler and the browser.
        return _largest_in(hardware.memory / 2.5, backend), f"it suits a Mac with {hardware.memory / _GIB:.0f} GiB"
    if on_gpu:
        return _MEDIUM, "it fits most GPUs, and this one's memory is not known"
    roomy = hardware.threads >= _CORES_FOR_MEDIUM and hardware.memory >= 7 * _GIB
    machine = f"{hardware.threads} CPU core{'s' * (hardware.threads != 1)} and {hardware.memory / _GIB:.0f} GiB"
    return _MEDIUM if roomy else _SMALL, f"a larger model would lag behind typing on {machine}"


def _largest_in(memory: float, backend: BackendName) -> str:
    return next((name for name in (_LARGE, _MEDIUM) if fits(PRESETS[name].download(backend).size, memory)), _SMALL)
