"""A model's weights, loaded once however many contexts use them."""

import ctypes
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import ClassVar, Self

from copilot_server.errors import UserError
from copilot_server.llama_library import api, load_model


class Weights:
    """Workers share the mapped file, and also the copy that llama.cpp makes of the quantisations that it repacks."""

    _loaded: ClassVar[dict[Hashable, Self]] = {}
    _lock: ClassVar = threading.Lock()

    def __init__(self, key: Hashable, model: api.llama_model_p) -> None:
        self.model = model
        self._key = key
        self._users = 0

    @classmethod
    def acquire(cls, path: Path, gpu_layers: int, on_progress: Callable[[float], None]) -> Self:
        try:
            file = path.stat()
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        key = path, file.st_ino, file.st_mtime_ns, gpu_layers  # a file that was replaced is another model
        with cls._lock:
            if key not in cls._loaded:
                cls._loaded[key] = cls(key, _load(path, gpu_layers, on_progress))
            cls._loaded[key]._users += 1
            return cls._loaded[key]

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                del self._loaded[self._key]
                api.llama_model_free(self.model)


def _load(path: Path, gpu_layers: int, on_progress: Callable[[float], None]) -> api.llama_model_p:
    def report(fraction: float, _: ctypes.c_void_p) -> bool:
        on_progress(fraction)
        return True

    params = api.llama_model_default_params()
    params.n_gpu_layers = gpu_layers
    params.progress_callback = api.llama_progress_callback(report)
    model = load_model(path, params)
    if api.llama_model_is_recurrent(model) or api.llama_model_is_hybrid(model) or api.llama_model_has_encoder(model):
        api.llama_model_free(model)
        raise UserError(f"{path.name} is not a plain decoder, so its cache cannot be rewound; choose another model")
    return model
