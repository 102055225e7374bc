"""Loads a model's weights once, however many contexts use them."""

import ctypes
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from copilot_server.errors import UserError
from copilot_server.machine.llama_devices import cpu_buffer_type
from copilot_server.machine.llama_library import api, load_model


@dataclass(frozen=True)
class Offload:
    devices: tuple[int, ...] = ()  # ggml's handles; none is the CPU
    layers: int | None = None  # None is all
    cpu_tensors: str = ""  # a pattern for the names of those that stay in main memory all the same


class _Override(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


class Weights:
    """Holds a loaded model.

    Workers share its mapped file, and llama.cpp's copy of the quantisations that it repacks.
    """

    _loaded: ClassVar[dict[Hashable, Self]] = {}
    _lock: ClassVar = threading.Lock()

    def __init__(self, key: Hashable, model: api.llama_model_p) -> None:
        self.model = model
        self._key = key
        self._users = 0

    @classmethod
    def acquire(cls, path: Path, offload: Offload, on_progress: Callable[[float], None]) -> Self:
        try:
            file = path.stat()
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        key = path, file.st_ino, file.st_mtime_ns, offload  # a file that was replaced is another model
        with cls._lock:
            if key not in cls._loaded:
                cls._loaded[key] = cls(key, _load(path, offload, on_progress))
            cls._loaded[key]._users += 1
            return cls._loaded[key]

    @classmethod
    def loaded_bytes(cls) -> int:
        with cls._lock:
            return sum(api.llama_model_size(weights.model) for weights in cls._loaded.values())

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                del self._loaded[self._key]
                api.llama_model_free(self.model)


def has_amx() -> bool:
    """Returns whether repacked weights would go to llama.cpp's code for Intel's matrix units.

    GCC 12 drops most of that code's tile set-up, and the first prompt then ends the process with an illegal
    instruction. A build does not say what compiled it.
    """
    return b"AMX_INT8 = 1" in api.llama_print_system_info()


def _load(path: Path, offload: Offload, on_progress: Callable[[float], None]) -> api.llama_model_p:
    def report(fraction: float, _: ctypes.c_void_p) -> bool:
        on_progress(fraction)
        return True

    params = api.llama_model_default_params()
    # Both lists end with a null. With no device named, a GPU build would still send large passes to one.
    devices = (ctypes.c_void_p * (len(offload.devices) + 1))(*offload.devices)
    overrides = (_Override * 2)()
    params.devices = ctypes.addressof(devices)
    params.n_gpu_layers = (offload.layers or -1) if offload.devices else 0
    params.use_extra_bufts = not has_amx()
    if offload.cpu_tensors:
        overrides[0] = _Override(offload.cpu_tensors.encode(), cpu_buffer_type())
        params.tensor_buft_overrides = ctypes.addressof(overrides)
    params.progress_callback = api.llama_progress_callback(report)
    model = load_model(path, params)
    if api.llama_model_has_encoder(model) or api.llama_model_is_diffusion(model):
        api.llama_model_free(model)
        raise UserError(f"{path.name} is an encoder or a diffusion model, which cannot complete code; name a decoder")
    return model
