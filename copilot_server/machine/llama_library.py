"""llama.cpp's C API, loaded once and kept quiet. Its log can quote a prompt, so only load errors are ever shown."""

import ctypes
import os
import struct
import sys
import tempfile
from collections import deque
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from copilot_server.errors import UserError


def _load_cuda_libraries() -> None:
    """Loads the libraries that a CUDA build needs from NVIDIA's own wheels, where no linker looks.

    They go ahead of the system's copies, which torch would otherwise be left with, and which may be too old for it.
    """
    binding = find_spec("llama_cpp")
    if binding and binding.origin and any(Path(binding.origin).parent.glob("lib/*ggml-cuda.*")):
        for name in ("cudart", "cublasLt", "cublas"):
            pattern = f"nvidia/*/bin/{name}64_*.dll" if sys.platform == "win32" else f"nvidia/*/lib/lib{name}.so.*"
            for file in (file for folder in sys.path for file in Path(folder).glob(pattern)):
                with suppress(OSError):
                    ctypes.CDLL(str(file))


try:
    _load_cuda_libraries()
    from llama_cpp import llama_cpp as api
except (ImportError, OSError, RuntimeError) as error:
    if "libcuda.so" in str(error):
        raise UserError(
            "llama.cpp is built for CUDA, but NVIDIA's driver is missing; install it (in Docker, pass --gpus all)"
        ) from error
    raise UserError(f"llama.cpp cannot be loaded ({error}); `copilot-server install-gpu` installs it") from error

__all__ = ["api", "knows_architecture", "last_error", "load_model"]

_ERROR_LEVEL = 4
_errors: deque[bytes] = deque(maxlen=8)


def _log(level: int, text: bytes, _: ctypes.c_void_p) -> None:
    if level == _ERROR_LEVEL:
        _errors.append(text)


_log_callback = api.llama_log_callback(_log)  # llama.cpp holds only its address
api.llama_log_set(_log_callback, ctypes.c_void_p(0))
api.llama_backend_init()


def last_error() -> str:
    """Returns the first error since the last load began, which names the cause. Later ones only repeat the failure."""
    return " ".join(_errors[0].decode(errors="replace").split()).split(": ", 1)[-1] if _errors else "no reason given"


def load_model(path: Path, params: api.llama_model_params) -> api.llama_model_p:
    _errors.clear()
    model: api.llama_model_p | None = api.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise UserError(f"llama.cpp cannot load {path}: {last_error()}")
    return model


def knows_architecture(name: str) -> bool:
    """Returns whether llama.cpp knows an architecture.

    The C API has no list of them, so it is shown a file that holds only the name.
    """
    key, value = b"general.architecture", name.encode()
    layout = f"<4sIQQQ{len(key)}sIQ{len(value)}s32x"
    params = api.llama_model_default_params()
    params.vocab_only = True
    with tempfile.TemporaryDirectory() as folder, suppress(UserError):
        path = Path(folder, "name.gguf")
        path.write_bytes(struct.pack(layout, b"GGUF", 3, 0, 1, len(key), key, 8, len(value), value))
        api.llama_model_free(load_model(path, params))
    return "unknown model architecture" not in last_error()
