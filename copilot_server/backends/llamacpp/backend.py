"""Size and load the llama.cpp backend."""

import sys
from dataclasses import replace
from typing import Literal

from copilot_server import hardware
from copilot_server.backends.base import Backend, BackendInfo
from copilot_server.backends.llamacpp.context import Context, Shape
from copilot_server.backends.llamacpp.drafting import ModelDrafter, NgramDrafter
from copilot_server.backends.llamacpp.payoff import PassCosts, time_pass
from copilot_server.backends.llamacpp.scheduler import LlamaCppBackend, Speculation
from copilot_server.errors import UserError
from copilot_server.llama_library import supports_gpu
from copilot_server.models.description import ModelDescription
from copilot_server.progress import Progress
from copilot_server.request import MAX_CHOICES
from copilot_server.settings import Settings

# A pass cannot be interrupted, so the chunk bounds how long a cancel takes. On a CPU a larger one is no faster.
_CPU_CHUNK, _GPU_CHUNK = 128, 512
_LONGEST_DRAFT = 7  # with the token before it, a pass of 8, which suits llama.cpp's matrix tiles
_SLOTS = 2 * MAX_CHOICES


def load(model: ModelDescription, draft: ModelDescription | None, settings: Settings, progress: Progress) -> Backend:
    context_size, cache_size = settings.sizes(min(model.context_limit, (draft or model).context_limit))
    on_gpu = supports_gpu() and settings.gpu_layers != 0
    chunk = min(settings.chunk_size or (_GPU_CHUNK if on_gpu else _CPU_CHUNK), context_size)
    longest = settings.draft_tokens or _LONGEST_DRAFT
    slots = max(_SLOTS, settings.sequences)
    shape = Shape(
        cells=cache_size * settings.sequences,
        sequences=slots,
        batch=chunk + slots + longest,
        outputs=slots + longest,
        threads=settings.threads or hardware.usable_threads(),
        gpu_layers=0 if not on_gpu else settings.gpu_layers or -1,
        cache_type=settings.cache_type,
        # On macOS, prompts are computed by Accelerate's own threads, so CPU time says nothing about ours.
        yields_cores=not (settings.threads or on_gpu or sys.platform == "darwin"),
    )
    contexts = [_open(model, shape, progress)]
    speculation: Speculation | None = None
    kind: Literal["n-gram", "draft model", "off"] = "off"
    if settings.speculation != "off":
        costs = PassCosts(contexts[0], longest + 1) if settings.speculation == "auto" else None
        speculation, kind = Speculation(NgramDrafter(costs), longest, costs), "n-gram"
        if draft:
            try:
                contexts.append(_open(draft, replace(shape, cells=context_size, sequences=1), progress))
            except UserError:
                contexts[0].close()  # after a failed swap the process lives on
                raise
            drafter = ModelDrafter(contexts[1], contexts[0].vocabulary_size, costs)
            speculation, kind = Speculation(drafter, longest, costs), "draft model"
            if not drafter.worthwhile(1, longest, 0, context_size):
                progress.warn(f"{draft.name} is too slow beside {model.name} to save time here; omit --draft-model.")

    threads = f"{shape.threads} thread{'s' * (shape.threads > 1)}"
    device = f"GPU, {settings.gpu_layers or 'all'} layers" if on_gpu else f"CPU, {threads}"
    sample = max(1, chunk // 2)
    speed = sample / time_pass(contexts[0], sample, outputs=1)
    info = BackendInfo("llamacpp", device, on_gpu, context_size, shape.cells, kind, speed, isolates=True)
    return LlamaCppBackend(info, contexts, chunk, speculation)


def _open(model: ModelDescription, shape: Shape, progress: Progress) -> Context:
    context = Context(model.path, shape, lambda fraction: progress.update(f"Loading {model.name}", fraction))
    time_pass(context, 1, outputs=1)  # the first pass reads the weights from disk
    return context
