"""ExLlamaV3: its loaders, caches, generator and jobs."""

from collections.abc import Sequence
from typing import Any

import exllamav3
import torch
from exllamav3.generator import job, pagetable
from exllamav3.modules import GatedMLP
from exllamav3.util import cuda_sync_active

from copilot_server.backends.exllama.cuda import Card, free_memory
from copilot_server.backends.exllama.driver import NoText
from copilot_server.backends.exllama.isolation import OwnPagesOnly, salted
from copilot_server.backends.exllama.plan import PAGE, TABLE_STEP, ExLlamaPlan
from copilot_server.backends.exllama.sequence import ExLlamaSequence
from copilot_server.backends.exllama.speculation import Drafting
from copilot_server.errors import UserError
from copilot_server.models.description import ModelDescription
from copilot_server.progress import Progress
from copilot_server.settings import Settings

_CACHE_BITS = {"q8": 8, "q6": 6, "q4": 4}
_RESERVED_GIB = 0.5  # the library's own default

job.tensor_hash_checksum = pagetable.tensor_hash_checksum = salted(pagetable.tensor_hash_checksum)


def embedding_rows(model: ModelDescription) -> int:
    return int(exllamav3.Config.from_directory(str(model.path)).vocab_size)


def why_unpaged(models: Sequence[ModelDescription], cards: Sequence[Card]) -> None:
    """Returns None, since this library always pages."""


class Runtime:
    def __init__(self, plan: ExLlamaPlan) -> None:
        self._plan = plan
        self._generator: Any = None
        self._model: Any = None
        self._cache: Any = None
        self._draft: Any = None
        self._draft_cache: Any = None

    def load(
        self,
        model: ModelDescription,
        draft: ModelDescription | None,
        cards: Sequence[Card],
        settings: Settings,
        progress: Progress,
    ) -> None:
        split = _split(cards, settings)
        parallel = {"tensor_p": True, "tp_backend": settings.tensor_parallel}
        if draft:  # first, since an automatic split fills each card
            self._draft = _unloaded(draft)
            self._draft_cache = _load(self._draft, draft.name, self._plan, settings, split, progress)
        placement = split if settings.tensor_parallel == "off" else split | parallel
        self._model = _unloaded(model)
        self._cache = _load(self._model, model.name, self._plan, settings, placement, progress)
        if self._model.get_recurrent_layers():
            progress.warn(
                f"{model.name} has recurrent layers, for which ExLlamaV3 computes up to {PAGE - 1} tokens again at "
                "each key. On llama.cpp, a GGUF copy computes only what was typed."
            )

    def new_generator(self) -> Any:
        plan = self._plan
        self._close_generator()
        self._generator = _Generator(
            self._model,
            self._cache,
            NoText(self._model.config.vocab_size),
            max_batch_size=plan.batch,
            max_chunk_size=plan.chunk,
            # By default a new prompt waits its turn among decoding jobs. That delays its first token, and the
            # library fails an assertion if one of those jobs completes a page of that prompt in the meantime.
            shared_chunk_size=plan.chunk,
            prefill_cooldown=0,
            draft_model=self._draft,
            draft_cache=self._draft_cache,
            num_draft_tokens=plan.draft_tokens,
            dynamic_draft_tokens=not plan.always_draft,
            ngram_match_min=int(plan.draft_tokens > 0 and self._draft is None),
        )
        return self._generator

    def new_job(self, choice: ExLlamaSequence, ids: torch.Tensor, limit: int) -> Any:
        return _Job(ids, max_new_tokens=limit, sampler=_Sampler(choice), identifier=choice)

    def synchronize(self) -> None:
        cuda_sync_active()

    def unload(self) -> None:
        self._close_generator()
        for model in (self._model, self._draft):
            if model is not None:
                model.unload()
        self._model = self._cache = self._draft = self._draft_cache = None
        free_memory()

    def _close_generator(self) -> None:
        if self._generator is not None:
            self._generator.close()
            self._generator = None


class _Generator(Drafting, exllamav3.Generator):  # type: ignore[misc]
    def iterate_draftmodel_gen(self, results: list[Any], window: int) -> torch.Tensor | None:
        return super().iterate_draftmodel_gen(results, min(window, self.speculation.window(self.decoding)))

    def on_queue_drained(self) -> None:
        """Tidies up only for recurrent states.

        The library would defragment pages and trim the heap before each answer goes out.
        """
        if self.recurrent_cache is not None:
            super().on_queue_drained()


class _Job(OwnPagesOnly, exllamav3.Job):  # type: ignore[misc]
    def prefill(self, results: list[Any], chunk_size: int | None = None) -> None:
        """Pads the table of pages as decoding does. Triton would compile each kernel for other lengths again."""
        (sequence,) = self.sequences
        if sequence.prefill_complete:
            return
        table = sequence.block_index_tensor[:, : -(-len(sequence.sequence_ids) // PAGE)]
        sequence.block_index_tensor = torch.nn.functional.pad(table, (0, -table.shape[1] % TABLE_STEP))
        try:
            super().prefill(results, chunk_size)
        finally:
            sequence.build_block_index_tensor()


class _Sampler:
    # Without this the generator samples every position of a draft at once, also those after a rejection.
    reqs_past_ids = True

    def __init__(self, choice: ExLlamaSequence) -> None:
        self._choice = choice

    def forward(self, logits: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return torch.tensor([[self._choice.choose(logits[0, 0].float().cpu().numpy())]])


def _split(cards: Sequence[Card], settings: Settings) -> dict[str, Any]:
    old = [card for card in cards if card.before_ampere]
    if old and (settings.gpu_split or len(old) == len(cards)):
        raise UserError(f"ExLlamaV3 needs an Ampere or newer card, which the {old[0].name} is not; use ExLlamaV2")
    if settings.gpu_split:
        return {"use_per_device": list(settings.gpu_split)}
    return {"reserve_per_device": [-1 if card in old else _RESERVED_GIB for card in cards]}


def _unloaded(description: ModelDescription) -> Any:
    model = exllamav3.Model.from_config(exllamav3.Config.from_directory(str(description.path)))
    # The library pads each matrix to a multiple of 128, and forgets to cut this one's result back to the model's width.
    for module in model:
        for down in module.downs if isinstance(module, GatedMLP) else ():
            down.trim_padded_out = True
    return model


def _load(
    model: Any, name: str, plan: ExLlamaPlan, settings: Settings, placement: dict[str, Any], progress: Progress
) -> Any:
    """Returns the model's cache, which must exist first: loading the model allocates it."""
    bits = _CACHE_BITS.get(settings.cache_type)
    quantised = {"layer_type": exllamav3.CacheLayer_quant, "k_bits": bits, "v_bits": bits} if bits else {}
    cache = exllamav3.Cache(
        model, max_num_tokens=plan.pool, max_batch_size=plan.batch, max_history=plan.draft_tokens, **quantised
    )
    model.load(
        max_chunk_size=plan.chunk,
        max_output_size=plan.batch * (plan.draft_tokens + 1),
        max_batch_size=plan.batch,
        callback=lambda done, total: progress.update(f"Loading {name}", done / total),
        **placement,
    )
    failed = model.warmup(
        cache,
        max_chunk_size=plan.chunk,
        max_q_len=plan.draft_tokens + 1,
        callback=lambda done, total: progress.update("Compiling attention kernels", done / total),
    )
    if failed:
        progress.warn(f"ExLlamaV3 could not warm up {name} for {', '.join(failed)}, so such passes may fail or stall.")
    return cache
