"""Quicker matrix products and attention for x86 processors, compiled on first use and run inside llama.cpp's graphs.

They use the weights as they are. Whatever they do not cover is left to llama.cpp, and so is everything on a
machine that has another processor or no C compiler.
"""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from copilot_server.machine.llama_devices import has_accelerator
from copilot_server.machine.llama_library import api

_SOURCES = Path(__file__).parent
_HEADERS = Path(api.__file__).parents[1] / "include"  # llama-cpp-python installs ggml's there
_COMPILE_SECONDS = 120


class KernelsUnavailableError(Exception):
    """The kernels cannot be used. The text says why, for the user."""


class Kernels:
    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.kernels_new.restype = ctypes.c_void_p
        self._library.kernels_free.argtypes = [ctypes.c_void_p]
        self._library.kernels_multiply.restype = ctypes.c_bool

    def multiply_all(self, types: Iterable[int]) -> bool:
        """Whether they cover matrices of all these ggml types."""
        return all(map(self._library.kernels_multiply, types))

    def attach(self, params: api.llama_context_params) -> int:
        """Have a context use them. Returns what to `release` after the context is freed."""
        workspace: int | None = self._library.kernels_new(params.n_threads)
        if not workspace:
            raise MemoryError
        params.cb_eval = ctypes.cast(self._library.kernels_adopt, api.ggml_backend_sched_eval_callback)
        params.cb_eval_user_data = ctypes.c_void_p(workspace)
        return workspace

    def release(self, workspace: int) -> None:
        self._library.kernels_free(workspace)


def suit_this_machine() -> bool:
    """An accelerator library such as BLAS takes some of a graph's nodes, and would not know the kernels'."""
    return os.name == "posix" and platform.machine() == "x86_64" and not has_accelerator()


@cache
def load_kernels(cache_dir: Path, flags: tuple[str, ...] = ("-march=native",)) -> Kernels:
    compiler = [*shlex.split(os.environ.get("CC") or "cc"), "-O2", *flags]
    try:
        # The compiler's macros name it and the processor's features, so machines can share a home folder.
        identity = _run([*compiler, "-dM", "-E", "-x", "c", os.devnull])
        if b"__AVX2__" not in identity:
            raise KernelsUnavailableError("the processor has no AVX2")
        sources = [*sorted(_SOURCES.glob("*.[ch]")), _HEADERS / "ggml.h"]
        digest = hashlib.sha256(b"".join([identity, *map(Path.read_bytes, sources)])).hexdigest()
        library = cache_dir / "kernels" / f"{digest[:16]}.so"
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                built = Path(folder, library.name)
                shared = ("-shared", "-fPIC", "-fvisibility=hidden", f"-I{_HEADERS}")
                _run([*compiler, *shared, *sorted(_SOURCES.glob("*.c")), "-o", built])
                built.replace(library)
        return Kernels(library)
    except OSError as error:
        raise KernelsUnavailableError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None
    except subprocess.SubprocessError:
        raise KernelsUnavailableError(f"{compiler[0]} could not compile them") from None


def _run(command: Iterable[str | Path]) -> bytes:
    return subprocess.run([*command], capture_output=True, check=True, timeout=_COMPILE_SECONDS).stdout
