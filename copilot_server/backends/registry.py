"""Tells which backends can run on this machine, and loads one. No model library is imported until then."""

import platform
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from copilot_server.backends.exllama.installation import LIBRARIES, obstacle
from copilot_server.errors import UserError
from copilot_server.install.llama_builds import crashes_here
from copilot_server.machine.hardware import Hardware, detect
from copilot_server.models.backend_choice import INSTALL_LLAMA_CPP, TITLES, llama_cpp_is_installed
from copilot_server.models.description import ModelDescription
from copilot_server.models.machine import Machine
from copilot_server.progress import Progress
from copilot_server.settings import BackendName, Settings

if TYPE_CHECKING:
    from copilot_server.backends.base import Backend

# Each module has a `load` with the signature of `load_backend`, and a local one also
# an `allocated_bytes`.
_MODULES: dict[BackendName, str] = {
    "exllamav2": "copilot_server.backends.exllama.loading",
    "exllamav3": "copilot_server.backends.exllama.loading",
    "onnx": "copilot_server.backends.onnx.backend",
    "llamacpp": "copilot_server.backends.llamacpp.backend",
    "remote": "copilot_server.backends.remote.loading",
}


def obstacles(hardware: Hardware) -> dict[BackendName, str | None]:
    """Returns every backend that computes on this machine, preferred first, with why it cannot run or None."""
    found: dict[BackendName, str | None] = {name: obstacle(library, hardware) for name, library in LIBRARIES.items()}
    found["onnx"] = None if find_spec("onnxruntime") else "it is not installed; `pip install onnxruntime` adds it"
    found["llamacpp"] = None if llama_cpp_is_installed() else f"it is not installed; {INSTALL_LLAMA_CPP}"
    if crashes_here():
        found["llamacpp"] = "its build needs instructions that this processor lacks; `install-gpu --compile` makes one"
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):  # Apple's own libraries serve llama.cpp there
        found["onnx"] = found.pop("onnx")
    return found


def is_remote(settings: Settings) -> bool:
    """Returns whether the model runs elsewhere.

    Naming a local backend overrules --remote, so that an admin can swap to a model on this machine.
    """
    return settings.backend == "remote" or (bool(settings.remote) and settings.backend is None)


def describe_remote(settings: Settings, progress: Progress) -> ModelDescription:
    from copilot_server.backends.remote.loading import describe

    return describe(settings, progress)


def usable_backends(hardware: Hardware, named: BackendName | None) -> list[BackendName]:
    """Returns the backends to choose from, preferred first: only `named`, if there is one."""
    found = obstacles(hardware)
    if named is None:
        if usable := [name for name, reason in found.items() if reason is None]:
            return usable
        named = "llamacpp"
    if found.get(named):
        raise UserError(f"{TITLES[named]} cannot run: {found[named]}")
    return [named]


def this_machine(settings: Settings) -> Machine:
    backends = usable_backends(detect(), settings.backend)
    if settings.cache_type != "f16" and "llamacpp" in backends:  # ONNX Runtime has no quantised cache
        backends = [name for name in backends if name != "onnx"]
    if "llamacpp" not in backends or settings.gpu_layers == 0:
        return Machine(detect(), backends, (), settings)
    from copilot_server.machine.llama_devices import gpus_at_start

    return Machine(detect(), backends, gpus_at_start(), settings)


def load_backend(
    model: ModelDescription, draft: ModelDescription | None, settings: Settings, progress: Progress
) -> "Backend":
    """Returns the model's backend, loaded. Call this on the thread that will use the backend."""
    if draft and draft.backend != model.backend:
        raise UserError(
            f"the draft model {draft.name} runs on {draft.backend} but {model.name} on {model.backend}; "
            "choose a draft model in the same format"
        )
    backend: Backend = import_module(_MODULES[model.backend]).load(model, draft, settings, progress)
    return backend


def allocated_bytes(name: BackendName) -> int:
    """Returns what a local backend's models hold in this process."""
    return int(import_module(_MODULES[name]).allocated_bytes())
