"""Size and load the llama.cpp backend."""

import re
import sys
from contextlib import ExitStack, closing
from dataclasses import replace

from copilot_server.backends.base import Backend, BackendInfo
from copilot_server.backends.drafting import NgramDrafter, PassCosts
from copilot_server.backends.llamacpp.context import LlamaContext, Shape
from copilot_server.backends.llamacpp.draft_model import ModelDrafter
from copilot_server.backends.llamacpp.kernels import KernelsUnavailableError, load_kernels, suit_this_machine
from copilot_server.backends.llamacpp.placement import EXPERTS, place
from copilot_server.backends.llamacpp.scheduler import LlamaCppBackend, Speculation
from copilot_server.backends.llamacpp.weights import Offload, Weights
from copilot_server.errors import UserError
from copilot_server.machine import hardware
from copilot_server.machine.llama_devices import devices
from copilot_server.models.description import ModelDescription
from copilot_server.models.footprint import HYBRID_SEQUENCES
from copilot_server.models.gguf_file import quantised_types, tensor_sizes
from copilot_server.progress import Progress
from copilot_server.request import MAX_CHOICES
from copilot_server.settings import Settings

# A pass cannot be interrupted, so the chunk bounds how long a cancel takes. On a CPU a larger one is no faster.
_CPU_CHUNK_TOKENS, _GPU_CHUNK_TOKENS = 128, 512
# A key that arrives waits for a GPU's background pass. On a CPU it ends the pass, and what that had done is lost.
_GPU_BACKGROUND_SECONDS = 0.02
_MIN_BACKGROUND_TOKENS = 16
_MAX_DRAFT_TOKENS = 7  # with the token before it, a pass of 8, which suits llama.cpp's matrix tiles
_SLOTS = 2 * MAX_CHOICES
_MAX_OLD_TEXT_TOKENS = _SLOTS - 1  # a job that is drafted for runs alone, so it can have the other slots' rows


def load(model: ModelDescription, draft: ModelDescription | None, settings: Settings, progress: Progress) -> Backend:
    context_size, cache_size = settings.sizes(min(model.context_limit, (draft or model).context_limit))
    offload, sequences, gpus = _place(model, settings, draft.footprint.total(settings, 1) if draft else 0, progress)
    on_gpu = bool(offload.devices)
    if on_gpu and (settings.gpu_split or settings.tensor_parallel != "off"):
        progress.warn("--gpu-split and --tensor-parallel are for ExLlama; CUDA_VISIBLE_DEVICES picks llama.cpp's GPUs.")
    chunk = min(settings.chunk_size or (_GPU_CHUNK_TOKENS if on_gpu else _CPU_CHUNK_TOKENS), context_size)
    longest = settings.draft_tokens or _MAX_DRAFT_TOKENS
    slots = max(HYBRID_SEQUENCES if model.footprint.state else _SLOTS, sequences)
    shape = Shape(
        cells=cache_size * sequences,
        sequences=slots,
        batch=chunk + slots + longest,
        outputs=slots + longest,
        threads=settings.threads or hardware.usable_threads(),
        offload=offload,
        cache_type=settings.cache_type,
        # On macOS, prompts are computed by Accelerate's own threads, so CPU time says nothing about ours.
        yields_cores=not (settings.threads or on_gpu or sys.platform == "darwin"),
    )
    with ExitStack() as opened:  # after a failed swap the process lives on
        contexts = [opened.enter_context(closing(_open(model, shape, settings, progress)))]
        if draft and settings.speculation != "off":
            own = replace(shape, cells=context_size, sequences=1, offload=_place(draft, settings, 0, progress)[0])
            contexts.append(opened.enter_context(closing(_open(draft, own, settings, progress))))
        progress.update("Warming up")
        speculation = _speculation(contexts, settings, longest, model, draft, progress)
        speed = _prefill_speed(contexts[0], chunk, on_gpu)
        opened.pop_all()

    info = BackendInfo(
        name="llamacpp",
        device=gpus or f"CPU, {shape.threads} thread{'s' * (shape.threads > 1)}",
        on_gpu=on_gpu,
        context_size=context_size,
        cache_size=shape.cells,
        speculation="off" if not speculation else "draft model" if draft else "n-gram",
        prefill_speed=speed,
        isolates=True,
        keeps_logits=True,
        rewinds=contexts[0].rewinds,
    )
    background = max(_MIN_BACKGROUND_TOKENS, int(speed * _GPU_BACKGROUND_SECONDS)) if on_gpu else max(1, chunk // 8)
    return LlamaCppBackend(info, contexts, chunk, min(background, chunk), speculation)


def allocated_bytes() -> int:
    """The bytes of loaded weights, which are freed with the last cache that uses them."""
    return Weights.loaded_bytes()


def _place(
    model: ModelDescription, settings: Settings, reserved: float, progress: Progress
) -> tuple[Offload, int, str]:
    """The placement, the sequences that the cache holds, and the GPUs in words."""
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


def _open(model: ModelDescription, shape: Shape, settings: Settings, progress: Progress) -> LlamaContext:
    if settings.kernels and not shape.offload.devices and suit_this_machine():
        try:
            kernels = load_kernels(settings.cache_dir)
        except KernelsUnavailableError as error:
            progress.note(f"The quicker CPU kernels are off ({error}); --no-kernels hides this.")
        else:
            # The kernels cannot read what llama.cpp has repacked, and do not multiply experts.
            has_experts = any(re.search(EXPERTS, name) for name in tensor_sizes(model.path))
            repack = has_experts or not kernels.multiply_all(quantised_types(model.path))
            shape = replace(shape, kernels=kernels, offload=replace(shape.offload, repack=repack))
    return LlamaContext(model.path, shape, lambda fraction: progress.update(f"Loading {model.name}", fraction))


def _speculation(
    contexts: list[LlamaContext],
    settings: Settings,
    longest: int,
    model: ModelDescription,
    draft: ModelDescription | None,
    progress: Progress,
) -> Speculation | None:
    for context in contexts:
        context.time_pass(1)  # the first pass reads the weights from disk
    if settings.speculation == "off":
        return None
    if not all(context.rewinds for context in contexts):
        if draft:
            hybrid = draft if contexts[0].rewinds else model
            raise UserError(f"{hybrid.name} has recurrent layers, which cannot take back a draft; omit --draft-model")
        return None
    costs = PassCosts(contexts[0].time_pass, longest + 1) if settings.speculation == "auto" else None
    of_old_text = settings.draft_tokens or _MAX_OLD_TEXT_TOKENS
    if not draft:
        return Speculation(NgramDrafter(costs), longest, of_old_text, costs)
    drafter = ModelDrafter(contexts[1], contexts[0].vocabulary_size, costs)
    if not drafter.worthwhile(1, longest, 0, contexts[1].shape.cells):
        progress.warn(f"{draft.name} is too slow beside {model.name} to save time here; omit --draft-model.")
    return Speculation(drafter, longest, of_old_text, costs)


def _prefill_speed(context: LlamaContext, chunk: int, on_gpu: bool) -> float:
    """Tokens a second. A GPU loads or compiles kernels in its first pass of each size, so there it runs again."""
    if not on_gpu:
        sample = max(1, chunk // 2)
        return sample / context.time_pass(sample, outputs=1)
    for rows in (rows for rows in (*range(2, 9), 16, 32, 64, 128, 256) if rows < chunk):
        context.time_pass(rows, outputs=1)
    return chunk / min(context.time_pass(chunk, outputs=1) for _ in range(2))
