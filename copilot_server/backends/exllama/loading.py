"""This module loads a model and warms its backend up, or says in one line what stood in the way."""

from contextlib import ExitStack
from importlib import import_module
from types import ModuleType
from typing import Literal

from copilot_server.backends.base import Backend, BackendInfo
from copilot_server.backends.exllama import cuda
from copilot_server.backends.exllama.driver import ExLlamaBackend
from copilot_server.backends.exllama.installation import LIBRARIES, V2, ExLlamaLibrary
from copilot_server.backends.exllama.plan import make_plan
from copilot_server.backends.exllama.warm_up import warm_up
from copilot_server.errors import UserError
from copilot_server.models.description import ModelDescription
from copilot_server.models.footprint import working_bytes
from copilot_server.progress import Progress
from copilot_server.settings import Settings
from copilot_server.vocabulary import load_vocabulary

_OUT_OF_MEMORY = ("out of memory", "insufficient vram", "insufficient space")


def load(model: ModelDescription, draft: ModelDescription | None, settings: Settings, progress: Progress) -> Backend:
    library = LIBRARIES[model.backend]
    try:
        return _load(library, model, None if settings.speculation == "off" else draft, settings, progress)
    except Exception as error:  # both libraries refuse a model with whatever exception is at hand
        message = str(error) if isinstance(error, UserError) else _explain(error, library, model, settings)
    # Only here have the exception's frames let go of their tensors, which may fill the card that the last model needs.
    cuda.free_memory()
    raise UserError(message)


def allocated_bytes() -> int:
    return cuda.allocated_bytes()


def _load(
    library: ExLlamaLibrary,
    model: ModelDescription,
    draft: ModelDescription | None,
    settings: Settings,
    progress: Progress,
) -> Backend:
    progress.update(f"Starting {library.title}")
    cards = _chosen_cards(settings)
    cuda.import_kernels(library)
    adapter = import_module(f"{__package__}.{'v2' if library is V2 else 'v3'}")
    vocabulary_size = _vocabulary_size(adapter, model, draft)
    models = [model, draft] if draft else [model]
    unpaged = adapter.why_unpaged(models, cards)
    if unpaged:
        progress.warn(
            f"{library.title} runs without paging: {unpaged}. Requests and their choices take turns instead of "
            "sharing a batch, and only the last prompt stays cached."
        )
    spare = sum(max(0, card.free - working_bytes(library.name)) for card in cards)
    plan = make_plan(settings, models, spare, not unpaged, progress)
    speculation: Literal["n-gram", "draft model"] = "draft model" if draft else "n-gram"
    info = BackendInfo(
        name=library.name,
        device=" + ".join(card.name for card in cards) + (", not paged" if unpaged else ""),
        on_gpu=True,
        context_size=plan.context,
        cache_size=plan.pool,
        speculation=speculation if plan.draft_tokens else "off",
        isolates=True,
        keeps_logits=True,
        keeps_one_prompt=not plan.paged,
    )
    runtime = adapter.Runtime(plan)
    with ExitStack() as failing:
        failing.callback(runtime.unload)
        runtime.load(model, draft, cards, settings, progress)
        backend = ExLlamaBackend(runtime, plan, vocabulary_size, info)
        progress.update("Warming up")
        warm_up(backend, plan)
        failing.pop_all()
    return backend


def _chosen_cards(settings: Settings) -> list[cuda.Card]:
    cards = cuda.visible_cards()
    if split := settings.gpu_split:
        if len(split) > len(cards):
            raise UserError(f"--gpu-split names {len(split)} GPUs, but there are only {len(cards)}")
        cards = [card for card, share in zip(cards, split, strict=False) if share]
        if not cards:
            raise UserError("--gpu-split gives no GPU any memory")
    if settings.tensor_parallel != "off" and len(cards) < 2:
        raise UserError("--tensor-parallel needs at least two GPUs")
    return cards


def _vocabulary_size(adapter: ModuleType, model: ModelDescription, draft: ModelDescription | None) -> int:
    """Returns how many ids are real.

    Sizes of one family pad their embeddings differently, so those need not be equal.
    """
    size: int = min(len(load_vocabulary(model.path).pieces), adapter.embedding_rows(model))
    if draft and (rows := adapter.embedding_rows(draft)) < size:
        raise UserError(
            f"the draft model {draft.name} knows {rows} tokens, but {model.name} uses {size}; "
            "choose a smaller model of the same family"
        )
    return size


def _explain(error: Exception, library: ExLlamaLibrary, model: ModelDescription, settings: Settings) -> str:
    if any(sign in str(error).lower() for sign in _OUT_OF_MEMORY):
        split = "raise or drop --gpu-split, " if settings.gpu_split else ""
        return (
            f"{model.name} and its cache do not fit in the GPU's free memory; {split}pass --sequences 1 or "
            "--cache-type q8, lower --context-size, or choose a smaller model"
        )
    return f"{library.title} could not load {model.name}: {cuda.first_line(error)}; see docs/gpu.md"
