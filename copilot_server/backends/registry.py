"""Which backends can run on this machine, and loading one. No model library is imported until then."""

from importlib import import_module
from typing import TYPE_CHECKING

from copilot_server.backends.exllama.installation import LIBRARIES, V2, obstacle
from copilot_server.errors import UserError
from copilot_server.hardware import Hardware
from copilot_server.models.description import ModelDescription
from copilot_server.progress import Progress
from copilot_server.settings import BackendName, Settings

if TYPE_CHECKING:
    from copilot_server.backends.base import Backend, BackendInfo

# Preferred first. Each module has a `load` with the signature of `load_backend`.
_MODULES: dict[BackendName, str] = {
    "exllamav2": "copilot_server.backends.exllama.loading",
    "exllamav3": "copilot_server.backends.exllama.loading",
    "llamacpp": "copilot_server.backends.llamacpp.backend",
    "remote": "copilot_server.backends.remote.loading",
}


def obstacles(hardware: Hardware) -> dict[BackendName, str | None]:
    """Every backend that computes on this machine, preferred first, with why it cannot run or None."""
    local = (name for name in _MODULES if name != "remote")
    return {name: obstacle(LIBRARIES[name], hardware) if name in LIBRARIES else None for name in local}


def is_remote(settings: Settings) -> bool:
    """Naming a local backend overrules --remote, so that an admin can swap to a model on this machine."""
    return settings.backend == "remote" or (bool(settings.remote) and settings.backend is None)


def describe_remote(settings: Settings, progress: Progress) -> ModelDescription:
    from copilot_server.backends.remote.loading import describe

    return describe(settings, progress)


def usable_backends(hardware: Hardware, named: BackendName | None) -> list[BackendName]:
    """The backends to choose from, preferred first: only `named`, if there is one."""
    found = obstacles(hardware)
    if named is None:
        return [name for name, reason in found.items() if reason is None]
    if found.get(named):
        raise UserError(f"{LIBRARIES[named].title} cannot run: {found[named]}")
    return [named]


def unused_gpu_advice(hardware: Hardware, info: "BackendInfo") -> str | None:
    """How to use a GPU that the loaded backend leaves idle."""
    if info.on_gpu or info.name == "remote" or not hardware.gpus:
        return None
    idle = f"Running on the CPU, while the {hardware.gpus[0].name} is idle."
    if usable := [name for name in usable_backends(hardware, None) if name in LIBRARIES]:
        # A model that is too large for the GPU also ends up here, and naming the backend would not help it.
        return (
            f"{idle} To use it, pass --backend {usable[0]}, with no --model or with one that is not a GGUF file "
            f"and fits in {hardware.gpus[0].memory / 2**30:.0f} GiB."
        )
    return f"{idle} {V2.title} would use it, but {obstacle(V2, hardware)}."


def load_backend(
    model: ModelDescription, draft: ModelDescription | None, settings: Settings, progress: Progress
) -> "Backend":
    """Call this on the thread that will use the backend."""
    if draft and draft.backend != model.backend:
        raise UserError(
            f"the draft model {draft.name} runs on {draft.backend} but {model.name} on {model.backend}; "
            "choose a draft model in the same format"
        )
    backend: Backend = import_module(_MODULES[model.backend]).load(model, draft, settings, progress)
    return backend
