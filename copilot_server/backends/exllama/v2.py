"""ExLlamaV2: its loaders, caches, generator and jobs."""

import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import exllamav2
import torch
from exllamav2 import attn
from exllamav2.generator import ExLlamaV2DynamicGenerator, ExLlamaV2DynamicJob, dynamic
from exllamav2.util import cuda_sync_active
from torch.nn.attention.bias import causal_lower_right

from copilot_server.backends.exllama.cuda import Card, free_memory
from copilot_server.backends.exllama.driver import NoText
from copilot_server.backends.exllama.isolation import OwnPagesOnly, salted
from copilot_server.backends.exllama.plan import ExLlamaPlan
from copilot_server.backends.exllama.sequence import ExLlamaSequence
from copilot_server.backends.exllama.speculation import Drafting
from copilot_server.errors import UserError
from copilot_server.models.description import ModelDescription
from copilot_server.progress import Progress
from copilot_server.settings import Settings

_CACHES = {
    "f16": exllamav2.ExLlamaV2Cache,
    "q8": exllamav2.ExLlamaV2Cache_Q8,
    "q6": exllamav2.ExLlamaV2Cache_Q6,
    "q4": exllamav2.ExLlamaV2Cache_Q4,
}

dynamic._tensor_hash_checksum = salted(dynamic._tensor_hash_checksum)


def embedding_rows(model: ModelDescription) -> int:
    return int(_config(model).vocab_size)


def why_unpaged(models: Sequence[ModelDescription], cards: Sequence[Card]) -> str | None:
    """Returns why paged attention cannot run, if it cannot.

    The library's own check passes on any card once flash-attn is installed, and nothing falls back by itself.
    """
    for card in cards:
        if card.compute is None:
            return "paged attention does not run on AMD cards"
        if card.before_ampere:
            return f"paged attention needs an Ampere or newer card, which the {card.name} is not"
    if "EXLLAMA_NO_FLASH_ATTN" in os.environ:
        return "flash-attn is built for another torch or is switched off (`copilot-server install-gpu` mends that)"
    if not attn.has_flash_attn_with_paged:
        return "flash-attn 2.5.7 or later is not installed (`copilot-server install-gpu` installs it)"
    for model in models:
        if _config(model).no_flash_attn:
            return f"the installed flash-attn cannot run {model.name}'s kind of attention"
    return None


class Runtime:
    def __init__(self, plan: ExLlamaPlan) -> None:
        self._plan = plan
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
        plan, parallel = self._plan, settings.tensor_parallel != "off"
        if settings.tensor_parallel == "nccl":
            raise UserError("ExLlamaV2 has no NCCL mode; pass --tensor-parallel native")
        if parallel and model.format != "exl2":
            raise UserError(f"ExLlamaV2 runs only EXL2 models tensor parallel, and {model.name} is {model.format}")
        if draft:  # first, since an automatic split fills each card
            self._draft = exllamav2.ExLlamaV2(_sized_config(draft, plan))
            self._draft_cache = _load(self._draft, plan, settings, False, partial(_report, progress, draft))
        self._model = exllamav2.ExLlamaV2(_sized_config(model, plan))
        self._cache = _load(self._model, plan, settings, parallel, partial(_report, progress, model))

    def new_generator(self) -> Any:
        plan = self._plan
        return _Generator(
            self._model,
            self._cache,
            NoText(self._model.config.vocab_size),
            max_batch_size=plan.batch,
            max_chunk_size=plan.chunk,
            max_q_size=plan.draft_tokens + 1,
            draft_model=self._draft,
            draft_cache=self._draft_cache,
            num_draft_tokens=plan.draft_tokens,
            use_ngram_draft=plan.draft_tokens > 0 and self._draft is None,
            max_sampling_threads=1,
            paged=plan.paged,
            filter_background_eval=False,
        )

    def new_job(self, choice: ExLlamaSequence, ids: torch.Tensor, limit: int) -> Any:
        # This library stops a draft's length short of the limit that it is given.
        return _Job(ids, max_new_tokens=limit + self._plan.draft_tokens, identifier=choice)

    def synchronize(self) -> None:
        cuda_sync_active()

    def unload(self) -> None:
        for model in filter(None, (self._model, self._draft)):
            model.unload()
        self._model = self._cache = self._draft = self._draft_cache = None
        free_memory()


class _Generator(Drafting, ExLlamaV2DynamicGenerator):  # type: ignore[misc]
    num_draft_tokens: int
    unpaged_owner: str | None = None  # whose prompt is in the one page of an unpaged cache

    @property
    def pagetable(self) -> "_Generator":
        """Returns the generator itself, which in this library holds the pages."""
        return self

    def defrag_cache(self) -> None:
        """Does nothing.

        Defragmenting would move pages about every few keys, before an answer goes out, and attention gains nothing by
        it.
        """

    def iterate_draftmodel_gen(self, results: list[Any]) -> torch.Tensor | None:
        longest, self.num_draft_tokens = self.num_draft_tokens, self.speculation.window(self.decoding)
        try:
            tokens = super().iterate_draftmodel_gen(results)
            return None if tokens is None else tokens[:, : self.num_draft_tokens]
        finally:
            self.num_draft_tokens = longest

    def get_paged_params(
        self, batch_size: int, block_index: Any, cache_seqlens: Any, q_len: int, *args: Any, **kwargs: Any
    ) -> Any:
        params = super().get_paged_params(batch_size, block_index, cache_seqlens, q_len, *args, **kwargs)
        if not self.paged:
            # Without flash-attn, 0.3.2 takes its causal mask from this method, which gives none for text:
            # every token of a prompt would see the tokens after it.
            mask = causal_lower_right(q_len, params.past_len + q_len)
            params.get_block_diag_mask = lambda device: mask
        return params


class _Job(OwnPagesOnly, ExLlamaV2DynamicJob):  # type: ignore[misc]
    def allocate_pages(self) -> None:
        """Allocates the job's pages. Without paging, the one page is emptied for another owner."""
        super().allocate_pages()
        generator, owner = self.generator, self.identifier.job.owner
        if not generator.paged and generator.unpaged_owner != owner:
            generator.all_pages[0].kv_position_revert, generator.unpaged_owner = 0, owner

    def receive_logits(self, logits: torch.Tensor) -> tuple[torch.Tensor, None, None, None, bool]:
        """Returns the chosen token. The generator has already copied `logits` to the host as float32."""
        return torch.tensor([[self.identifier.choose(logits[0, 0].numpy())]]), None, None, None, False


def _config(model: ModelDescription) -> Any:
    config = exllamav2.ExLlamaV2Config(str(model.path))
    config.arch_compat_overrides(quiet=True)
    # transformers 5 moved these settings to a key that the library never reads; it would use its defaults silently.
    rope = json.loads((model.path / "config.json").read_bytes()).get("rope_parameters") or {}
    if (kind := rope.get("rope_type", "default")) != "default":
        raise UserError(f"ExLlamaV2 cannot read {model.name}'s {kind} rope_parameters; use another backend")
    config.rotary_embedding_base = float(rope.get("rope_theta", config.rotary_embedding_base))
    return config


def _sized_config(model: ModelDescription, plan: ExLlamaPlan) -> Any:
    config = _config(model)
    config.max_seq_len = plan.positions  # the length of the rotary table, which the kernels index unchecked
    config.max_input_len = plan.chunk
    config.max_attention_size = plan.chunk**2
    config.max_output_len = plan.batch * (plan.draft_tokens + 1)
    # Room to unpack any layer's matrix. By default the output layer would get it too, and never use that gigabyte.
    widest = max(config.intermediate_size, config.num_attention_heads * config.head_dim)
    config.max_dq_size = min(config.max_dq_size, 2 * config.hidden_size * widest)
    if not plan.paged:
        config.no_flash_attn = True
        # A sliding window shortens the keys, and the mask that `_Generator` supplies would no longer fit them.
        slides = config.arch.lm.swa or config.arch.lm.alternating_swa
        config.no_sdpa = config.no_sdpa or (slides and 0 < config.sliding_window < plan.positions)
    return config


def _load(model: Any, plan: ExLlamaPlan, settings: Settings, parallel: bool, report: Callable[[int, int], None]) -> Any:
    """Returns the model's cache. Which of the two is made first depends on the split."""
    kind = _CACHES[settings.cache_type]
    split = list(settings.gpu_split) if settings.gpu_split else None
    if parallel:
        model.load_tp(split, callback=report, expect_cache_tokens=plan.pool, expect_cache_base=kind)
        return exllamav2.ExLlamaV2Cache_TP(model, base=kind, max_seq_len=plan.pool)
    if split:
        model.load(split, callback=report)
        return kind(model, max_seq_len=plan.pool)
    cache = kind(model, max_seq_len=plan.pool, lazy=True)
    model.load_autosplit(cache, callback=report)
    return cache


def _report(progress: Progress, model: ModelDescription, done: int, total: int) -> None:
    progress.update(f"Loading {model.name}", done / total)
