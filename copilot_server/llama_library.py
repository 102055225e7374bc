"""llama.cpp's C API, loaded once and kept quiet. Its log can quote a prompt, so only load errors are ever shown."""

import ctypes
import os
from collections import deque
from pathlib import Path

from copilot_server.errors import UserError

try:
    from llama_cpp import llama_cpp as api
except (ImportError, OSError, RuntimeError) as error:
    raise UserError(f"llama-cpp-python cannot be loaded ({error}); install it again") from error

__all__ = ["api", "last_error", "load_model", "supports_gpu"]

_ERROR_LEVEL = 4
_errors: deque[bytes] = deque(maxlen=8)


def _log(level: int, text: bytes, _: ctypes.c_void_p) -> None:
    if level == _ERROR_LEVEL:
        _errors.append(text)


_log_callback = api.llama_log_callback(_log)  # llama.cpp holds only its address
api.llama_log_set(_log_callback, ctypes.c_void_p(0))
api.llama_backend_init()


def supports_gpu() -> bool:
    return bool(api.llama_supports_gpu_offload())


def last_error() -> str:
    """The first error since the last load began, which names the cause; later ones only repeat the failure."""
    return " ".join(_errors[0].decode(errors="replace").split()).split(": ", 1)[-1] if _errors else "no reason given"


def load_model(path: Path, params: api.llama_model_params) -> api.llama_model_p:
    _errors.clear()
    model: api.llama_model_p | None = api.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise UserError(f"llama.cpp cannot load {path}: {last_error()}")
    return model
