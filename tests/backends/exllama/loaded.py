"""Loading a model folder on any backend, as the server would."""

from copilot_server.backends.registry import load_backend
from copilot_server.machine.hardware import detect
from copilot_server.models.machine import Machine
from copilot_server.models.resolve import resolve_model
from copilot_server.settings import Settings
from tests.support import needs


class Heard:
    """A `Progress` that keeps what it is told."""

    def __init__(self):
        self.stages, self.notes, self.warnings = [], [], []

    def update(self, stage, fraction=None):
        self.stages.append((stage, fraction))

    def note(self, message):
        self.notes.append(message)

    def warn(self, message):
        self.warnings.append(message)


def describe(name, folder):
    unquantised = f"{folder}:F16" if name in ("onnx", "llamacpp") else str(folder)
    return resolve_model(unquantised, Machine(detect(), [name], (), Settings(cache_dir=folder.parent)), Heard())


def load(name, folder, draft=None, progress=None, **settings):
    if name == "llamacpp":
        needs.llama_cpp()
    settings = Settings(**{"context_size": 768, "sequences": 2, "threads": 1, "cache_dir": folder.parent} | settings)
    return load_backend(describe(name, folder), draft and describe(name, draft), settings, progress or Heard())
