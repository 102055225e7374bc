"""Decides which backends can read a model, by its format and its architecture."""

from collections.abc import Sequence
from importlib.util import find_spec

from copilot_server.errors import UserError
from copilot_server.models.description import GGUF_BACKENDS, Format
from copilot_server.models.folder import ModelFolder
from copilot_server.settings import BackendName

INSTALL_LLAMA_CPP = "run `copilot-server install-gpu --no-exllama`, which installs it with or without a GPU"

TITLES: dict[BackendName, str] = {
    "onnx": "ONNX Runtime",
    "llamacpp": "llama.cpp",
    "exllamav2": "ExLlamaV2",
    "exllamav3": "ExLlamaV3",
}
_READERS: dict[Format, BackendName] = {
    "gptq": "exllamav2",
    "exl2": "exllamav2",
    "exl3": "exllamav3",
}
_REMEDIES: dict[BackendName, str] = {
    "exllamav2": "run `copilot-server install-gpu` on an NVIDIA machine and leave out --backend, or use a GGUF copy",
    "exllamav3": "run `copilot-server install-gpu --v3` on an NVIDIA machine, without --backend, or use a GGUF copy",
}
# For unquantised weights, by config.json's model_type. ExLlamaV2 would load any other as Llama and write nonsense.
_EVERYWHERE = {"llama", "mistral", "qwen2"}
_BOTH_EXLLAMAS = _EVERYWHERE | {"mixtral", "qwen3", "qwen3_moe", "gemma2", "gemma3", "phi3", "glm4"}
_ARCHITECTURES: dict[BackendName, set[str]] = {
    **dict.fromkeys(GGUF_BACKENDS, _EVERYWHERE),  # those that the converter writes
    "exllamav2": _BOTH_EXLLAMAS | {"starcoder2", "gpt_bigcode", "gemma", "granite"},
    "exllamav3": _BOTH_EXLLAMAS | {"gemma3_text", "gemma4", "qwen3_next", "seed_oss", "smollm3", "deepseek_v3"},
}


def knows(backend: BackendName, architecture: str) -> bool:
    """Returns whether the backend takes unquantised safetensors of this `model_type`."""
    return architecture in _ARCHITECTURES[backend]


def gguf_readers(name: str, backends: Sequence[BackendName], unsupported: str | None = None) -> list[BackendName]:
    """Returns at least one backend, in the order given. `unsupported` is what the model has that ONNX Runtime lacks."""
    readers = [backend for backend in backends if backend in GGUF_BACKENDS]
    if not readers:
        raise UserError(
            f"{name} is in GGUF format, which only ONNX Runtime and llama.cpp read; "
            "leave out --backend, or use a copy in the format of the backend in use"
        )
    if unsupported and "llamacpp" not in readers:
        remedy = "use --backend llamacpp" if llama_cpp_is_installed() else INSTALL_LLAMA_CPP
        raise UserError(f"{name} has {unsupported}, which needs llama.cpp; {remedy}")
    return ["llamacpp"] if unsupported else readers


def llama_cpp_is_installed() -> bool:
    return find_spec("llama_cpp") is not None


def reader_of(format: Format, name: str, backends: Sequence[BackendName]) -> BackendName:
    """Returns the one backend that reads one of ExLlama's quantised formats."""
    reader = _READERS[format]
    if reader not in backends:
        raise UserError(f"{name} is in {format.upper()} format, which only {TITLES[reader]} reads; {_REMEDIES[reader]}")
    return reader


def able_to_run(folder: ModelFolder, format: Format, backends: Sequence[BackendName]) -> list[BackendName]:
    """Returns at least one backend, in the order given."""
    if format != "safetensors":
        able = [reader_of(format, folder.name, backends)]
    else:
        able = [backend for backend in backends if knows(backend, folder.architecture)]
    if not able:
        titles = " or ".join(TITLES[backend] for backend in backends)
        raise UserError(
            f"{folder.name} has the {folder.architecture} architecture, which {titles} cannot take from safetensors; "
            "use a GGUF copy"
        )
    return able
