"""The GPUs that this build of llama.cpp can use, from ggml's own list. That obeys each maker's visibility variable."""

import ctypes
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from copilot_server.machine.gpus import Gpu, maker_of
from copilot_server.machine.llama_library import api

_DISCRETE, _INTEGRATED = 1, 2


@dataclass(frozen=True)
class Device:
    handle: int
    gpu: Gpu


def devices() -> list[Device]:
    """Returns the GPUs with their present memory. As in llama.cpp, an integrated one counts only if it is alone."""
    found = []
    for handle, kind in _all_devices():
        if kind in (_DISCRETE, _INTEGRATED):
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            ggml("backend_dev_memory", None, handle, ctypes.byref(free), ctypes.byref(total))
            name = ggml("backend_dev_description", ctypes.c_char_p, handle).decode(errors="replace").strip()
            maker = maker_of(name)
            # Metal calls every device discrete, and no Mac has a card of Intel's.
            is_integrated = kind == _INTEGRATED or (sys.platform == "darwin" and maker in ("Apple", "Intel"))
            gpu = Gpu(name, total.value, None, total.value - free.value, maker, is_integrated)
            found.append(Device(handle.value or 0, gpu))
    return [device for device in found if not device.gpu.integrated] or found


def _all_devices() -> Iterator[tuple[ctypes.c_void_p, int]]:
    for index in range(ggml("backend_dev_count", ctypes.c_size_t)):
        handle = ctypes.c_void_p(ggml("backend_dev_get", ctypes.c_void_p, ctypes.c_size_t(index)))
        yield handle, ggml("backend_dev_type", ctypes.c_int, handle)


@cache
def gpus_at_start() -> tuple[Gpu, ...]:
    """Returns the GPUs as at the first call, so that their free memory counts what this process has loaded since."""
    return tuple(device.gpu for device in devices())


def cpu_buffer_type() -> int:
    return int(ggml("backend_cpu_buffer_type", ctypes.c_void_p))


def ggml(name: str, result: Any, *arguments: object) -> Any:
    """Calls one of ggml's functions, none of which the binding wraps."""
    symbol = f"ggml_{name}"
    function = next(getattr(library, symbol) for library in _libraries() if hasattr(library, symbol))
    function.restype = result
    return function(*arguments)


def _libraries() -> Iterator[ctypes.CDLL]:
    """Windows alone does not look for a function in the libraries that llama.cpp's own has loaded."""
    yield api._lib
    yield from (ctypes.CDLL(str(api._base_path / f"{name}.dll")) for name in ("ggml", "ggml-base"))
