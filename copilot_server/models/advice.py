"""Tells the user, before anything is downloaded, about a model that will not run wholly on a GPU."""

from dataclasses import replace
from typing import Any

from copilot_server.errors import UserError
from copilot_server.machine.gpus import GIB
from copilot_server.models.description import GGUF_BACKENDS
from copilot_server.models.machine import Device, LoadOption, Machine
from copilot_server.models.presets import default_preset
from copilot_server.progress import Progress

_MAX_CPU_BYTES_PER_TOKEN = 2.5e9  # beyond this, main memory gives fewer than about 15 tokens a second
_EXLLAMA_GPU_SHARE = 0.85  # of the weights; both libraries keep the embeddings in main memory


def announce(name: str, candidate: LoadOption[Any], device: Device, machine: Machine, progress: Progress) -> str | None:
    """Returns the warning that it gave, if any. Refuses to download what cannot run."""
    if device == "gpu":
        return None
    if device == "nowhere":
        warning = _too_large(name, candidate, machine)
    elif device == "gpu and cpu":
        part = "its experts" if candidate.footprint.active_share < 1 else "its layers"
        warning = f"{_shortfall(name, candidate, machine)}, so some of {part} will run on the CPU, more slowly."
        warning += _alternative(name, machine)
    else:
        message, serious = _on_cpu(name, candidate, machine)
        if not serious:
            if not candidate.on_disk:
                progress.note(message)
            return None
        warning = message
    progress.warn(warning)
    return warning


def _too_large(name: str, candidate: LoadOption[Any], machine: Machine) -> str:
    """Returns a warning, or refuses the model.

    The sizes are estimates, so what is on disk is still tried, as is what another program may make room for.
    """
    if candidate.backend in GGUF_BACKENDS:
        needed = _size(machine.needed_bytes(candidate, machine.settings.sequence_counts[-1]))
        cause, hopeless = f"{name} needs about {needed}, and this machine has {_size(machine.hardware.memory)}", True
    else:
        total = sum(gpu.memory or machine.hardware.memory for gpu in machine.gpus(candidate.backend))
        cause = _shortfall(name, candidate, machine)
        hopeless = 0 < total < candidate.footprint.weights * _EXLLAMA_GPU_SHARE
    instead = _alternative(name, machine) or " Choose a smaller or more quantised model."
    if hopeless and not candidate.on_disk:
        raise UserError(f"{cause}, so it cannot run.{instead}")
    return f"{cause}, so it will probably not load.{instead}"


def lags_on_cpu(candidate: LoadOption[Any]) -> bool:
    return candidate.footprint.weights * candidate.footprint.active_share > _MAX_CPU_BYTES_PER_TOKEN


def _on_cpu(name: str, candidate: LoadOption[Any], machine: Machine) -> tuple[str, bool]:
    """Returns the message, and whether the user would expect better."""
    slow = lags_on_cpu(candidate)
    lag = f" It will lag behind typing there.{_alternative(name, machine)}" if slow else ""
    if machine.llama_gpus:
        shortfall = _shortfall(name, replace(candidate, backend="llamacpp"), machine)
        return f"{shortfall}, so it will run on the CPU.{lag}", True
    if machine.settings.gpu_layers == 0:
        return f"{name} will run on the CPU, as --gpu-layers 0 asks.", False
    if not machine.hardware.gpus:
        return f"No GPU was found, so {name} will run on the CPU.{lag}", slow
    gpu = min(machine.hardware.gpus, key=lambda gpu: (gpu.integrated, -gpu.memory))
    if machine.settings.backend == "onnx":
        return f"{name} will run on the CPU, as --backend onnx asks.", False
    backend = "this build of llama.cpp cannot" if "llamacpp" in machine.backends else "no installed backend can"
    idle = f"{name} will run on the CPU, since {backend} use the {gpu.name}"
    return (
        f"{idle}; `copilot-server install-gpu` installs one that can.{lag}",
        slow or not gpu.integrated or gpu.maker == "Apple",
    )


def _shortfall(name: str, candidate: LoadOption[Any], machine: Machine) -> str:
    gpus = machine.gpus(candidate.backend)
    needed = machine.needed_bytes(candidate, machine.settings.sequence_counts[-1])
    cards = f"the {gpus[0].name} has" if len(gpus) == 1 else f"the {len(gpus)} GPUs have"
    return f"{name} needs about {_size(needed)}, and {cards} {_size(machine.free_bytes(candidate.backend))} free"


def _alternative(name: str, machine: Machine) -> str:
    default = default_preset(machine)[0]
    return "" if default == name else f" --model {default} suits this machine."


def _size(count: float) -> str:
    return f"{count / GIB:.1f} GiB"
