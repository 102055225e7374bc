"""Which backend runs a model, by its format, its architecture and the hardware."""

from collections.abc import Sequence

from copilot_server.errors import UserError
from copilot_server.hardware import Hardware
from copilot_server.models.description import Format
from copilot_server.models.folder import Folder
from copilot_server.settings import BackendName

_TITLES: dict[BackendName, str] = {"llamacpp": "llama.cpp", "exllamav2": "ExLlamaV2", "exllamav3": "ExLlamaV3"}
_READERS: dict[Format, BackendName] = {
    "gguf": "llamacpp",
    "gptq": "exllamav2",
    "exl2": "exllamav2",
    "exl3": "exllamav3",
}
_REMEDIES: dict[BackendName, str] = {
    "llamacpp": "use --backend llamacpp, or a copy in the format of the backend in use",
    "exllamav2": "run `make install-gpu` on an NVIDIA machine and leave out --backend, or use a GGUF copy",
    "exllamav3": "run `make install-gpu ARGS=--v3` on an NVIDIA machine and leave out --backend, or use a GGUF copy",
}
# For unquantised weights, by config.json's model_type. ExLlamaV2 would load any other as Llama and write nonsense.
_EVERYWHERE = {"llama", "mistral", "qwen2"}
_BOTH_EXLLAMAS = _EVERYWHERE | {"mixtral", "qwen3", "qwen3_moe", "gemma2", "gemma3", "phi3", "glm4"}
_ARCHITECTURES: dict[BackendName, set[str]] = {
    "llamacpp": _EVERYWHERE,  # those that the converter writes
    "exllamav2": _BOTH_EXLLAMAS | {"starcoder2", "gpt_bigcode", "gemma", "granite"},
    "exllamav3": _BOTH_EXLLAMAS | {"gemma3_text", "gemma4", "qwen3_next", "seed_oss", "smollm3", "deepseek_v3"},
}
_WORKING_MEMORY = 1.5 * 2**30  # the cache, activations and the CUDA context


def fits(weights: float, memory: float) -> bool:
    """Whether weights of this many bytes leave room to work in this much memory."""
    return weights * 1.1 + _WORKING_MEMORY <= memory


def first_with_room(candidates: Sequence[tuple[BackendName, float]], hardware: Hardware) -> BackendName:
    """Of backends and the bytes that each would load. With room in none, the first."""
    memory = sum(gpu.memory for gpu in hardware.gpus)
    roomy = (name for name, weights in candidates if name == "llamacpp" or not memory or fits(weights, memory))
    return next(roomy, candidates[0][0])


def shortfall(name: str, weights: float, hardware: Hardware) -> str | None:
    """Only a warning, since both ExLlama libraries keep some weights off the GPU."""
    memory = sum(gpu.memory for gpu in hardware.gpus)
    if not 0 < memory < weights:
        return None
    return (
        f"{name} has {weights / 2**30:.1f} GiB of weights for {memory / 2**30:.1f} GiB of GPU memory, "
        "and will probably not load. Choose a smaller or more quantised model."
    )


def reader_of(format: Format, name: str, backends: Sequence[BackendName]) -> BackendName:
    """The one backend that reads a quantised format."""
    reader = _READERS[format]
    if reader not in backends:
        raise UserError(
            f"{name} is in {format.upper()} format, which only {_TITLES[reader]} reads; {_REMEDIES[reader]}"
        )
    return reader


def able_to_run(folder: Folder, format: Format, backends: Sequence[BackendName]) -> list[BackendName]:
    """At least one backend, in the order given."""
    if format != "safetensors":
        able = [reader_of(format, folder.name, backends)]
    else:
        able = [backend for backend in backends if folder.architecture in _ARCHITECTURES[backend]]
    if not able:
        titles = " or ".join(_TITLES[backend] for backend in backends)
        raise UserError(
            f"{folder.name} has the {folder.architecture} architecture, which {titles} cannot take from safetensors; "
            "use a GGUF copy with llama.cpp"
        )
    return able
