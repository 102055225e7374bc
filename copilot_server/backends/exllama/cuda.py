"""Importing a library without starting a compile, and the cards that torch can see."""

import gc
import os
import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import torch

from copilot_server.backends.exllama.installation import AMPERE, V2, ExLlamaLibrary, Torch, compiled_folder
from copilot_server.errors import UserError


@dataclass(frozen=True)
class Card:
    index: int
    name: str
    compute: tuple[int, int] | None  # None on AMD, whose numbers mean something else
    free: int  # bytes

    @property
    def before_ampere(self) -> bool:
        return self.compute is not None and self.compute < AMPERE


def visible_cards() -> list[Card]:
    if not torch.cuda.is_available():
        raise UserError(
            f"torch {torch.__version__} cannot use any GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES, "
            "and update the driver if it is older than torch's CUDA"
        )
    return [
        Card(
            index,
            torch.cuda.get_device_name(index),
            None if torch.version.hip else torch.cuda.get_device_capability(index),
            torch.cuda.mem_get_info(index)[0],
        )
        for index in range(torch.cuda.device_count())
    ]


def import_kernels(library: ExLlamaLibrary) -> None:
    """Imports the compiled extension ahead of the library, which compiles one whenever it finds none."""
    if not find_spec(library.extension):
        folder = compiled_folder(library, Torch(torch.__version__, torch.version.cuda, torch.version.hip))
        if folder:
            sys.path.append(str(folder))
    try:
        import_module(library.extension)
    except ModuleNotFoundError as error:
        raise UserError(f"{library.title} has no compiled kernels; {library.compile_advice}") from error
    except ImportError as error:
        raise UserError(
            f"{library.title}'s kernels were not built for torch {torch.__version__} ({first_line(error)}); "
            "install or compile ones that are (see docs/gpu.md)"
        ) from error
    if library is V2:
        _disable_if_broken("flash_attn", "EXLLAMA_NO_FLASH_ATTN")
        _disable_if_broken("xformers.ops", "EXLLAMA_NO_XFORMERS")


def free_memory() -> None:
    gc.collect()  # a generator and its pages refer to each other, and hold the cache
    torch.cuda.empty_cache()


def allocated_bytes() -> int:
    return sum(torch.cuda.memory_allocated(index) for index in range(torch.cuda.device_count()))


def first_line(error: BaseException) -> str:
    return str(error).strip(" #!\n").partition("\n")[0][:200] or type(error).__name__


def _disable_if_broken(module: str, switch: str) -> None:
    """Switches off an optional package that fails to import.

    ExLlamaV2 does without a missing package, but cannot be imported beside one built for another torch.
    """
    try:
        import_module(module)
    except ModuleNotFoundError:
        pass
    except (ImportError, OSError, RuntimeError):
        os.environ[switch] = "1"
