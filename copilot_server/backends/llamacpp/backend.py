"""Sizes and loads the llama.cpp backend."""

import sys
from contextlib import ExitStack, closing
from dataclasses import replace

from copilot_server.backends.base import Backend
from copilot_server.backends.llamacpp.context import LlamaContext, Shape
from copilot_server.backends.llamacpp.placement import EXPERTS, place
from copilot_server.backends.llamacpp.weights import Offload, Weights
from copilot_server.backends.runner import Runner
from copilot_server.backends.startup import Sizes, describe_cpu, start
from copilot_server.machine import hardware
from copilot_server.machine.llama_devices import devices
from copilot_server.models.description import ModelDescription
from copilot_server.models.gguf_file import tensor_sizes
from copilot_server.progress import Progress
from copilot_server.settings import Settings


def load(model: ModelDescription, draft: ModelDescription | None, settings: Settings, progress: Progress) -> Backend:
    offload, sequences, gpus = _place(model, settings, draft.footprint.total(settings, 1) if draft else 0, progress)
    on_gpu = bool(offload.devices)
    if on_gpu and (settings.gpu_split or settings.tensor_parallel != "off"):
        progress.warn("--gpu-split and --tensor-parallel are for ExLlama; CUDA_VISIBLE_DEVICES picks llama.cpp's GPUs.")
    sizes = Sizes.of(model, draft, settings, sequences, on_gpu)
    shape = Shape(
        cells=sizes.cache,
        sequences=sizes.slots,
        batch=sizes.batch,
        outputs=sizes.outputs,
        threads=settings.threads or hardware.usable_threads(),
        offload=offload,
        cache_type=settings.cache_type,
        # On macOS, prompts are computed by Accelerate's own threads, so CPU time says nothing about ours.
        yields_cores=not (settings.threads or on_gpu or sys.platform == "darwin"),
    )
    with ExitStack() as opened:  # after a failed swap the process lives on
        loaded: list[tuple[ModelDescription, Runner]] = []
        loaded.append((model, opened.enter_context(closing(_open(model, shape, progress)))))
        if draft and settings.speculation != "off":
            own = replace(shape, cells=sizes.context, sequences=1, offload=_place(draft, settings, 0, progress)[0])
            loaded.append((draft, opened.enter_context(closing(_open(draft, own, progress)))))
        backend = start(loaded, sizes, gpus or describe_cpu(shape.threads), settings, progress)
        opened.pop_all()
    return backend


def allocated_bytes() -> int:
    """Returns the bytes of loaded weights, which are freed with the last cache that uses them."""
    return Weights.loaded_bytes()


def _place(
    model: ModelDescription, settings: Settings, reserved: float, progress: Progress
) -> tuple[Offload, int, str]:
    """Returns the placement, the sequences that the cache holds, and the GPUs in words."""
    found = devices() if settings.gpu_layers != 0 else []
    gpus = [device.gpu for device in found]
    placement = place(tensor_sizes(model.path) if gpus else {}, model.footprint, gpus, settings, reserved)
    if gpus and not model.warning and not settings.gpu_layers:  # the memory has been taken since the server started
        if not placement.gpus:
            progress.warn(f"The GPU has no free memory just now, so {model.name} runs on the CPU.")
        elif placement.layers or placement.cpu_experts:
            progress.warn(f"The GPU has too little free memory just now, so some of {model.name} runs on the CPU.")
    experts = rf"blk\.({'|'.join(map(str, placement.cpu_experts))}){EXPERTS}" if placement.cpu_experts else ""
    offload = Offload(tuple(found[index].handle for index in placement.gpus), placement.layers, experts)
    return offload, placement.sequences, placement.describe(gpus) if placement.gpus else ""


def _open(model: ModelDescription, shape: Shape, progress: Progress) -> LlamaContext:
    return LlamaContext(model.path, shape, lambda fraction: progress.update(f"Loading {model.name}", fraction))
