"""Defines what the rest of the server knows about a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from copilot_server.models.footprint import Footprint
from copilot_server.settings import BackendName

Format = Literal["gguf", "safetensors", "gptq", "exl2", "exl3"]
GGUF_BACKENDS: tuple[BackendName, ...] = ("onnx", "llamacpp")


@dataclass(frozen=True)
class ModelDescription:
    name: str  # for people and for replies: never a full local path
    path: Path  # a GGUF file (the first, if split) for ONNX Runtime and llama.cpp, a folder for ExLlama
    format: Format
    backend: BackendName
    architecture: str
    context_limit: int
    end_tokens: frozenset[int]
    warning: str | None = None  # set when the user gets another model, or a slower device, than they would expect
    is_fallback: bool = False  # it stands in for the default model, which could not be downloaded
    footprint: Footprint = field(default=Footprint(), compare=False)
