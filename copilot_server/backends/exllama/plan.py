"""The sizes that a generator is built with, rounded to what both libraries need."""

from collections.abc import Sequence
from dataclasses import dataclass

from copilot_server.backends.base import Job
from copilot_server.models.description import ModelDescription
from copilot_server.models.footprint import Footprint
from copilot_server.progress import Progress
from copilot_server.request import MAX_CHOICES
from copilot_server.settings import DEFAULT_SEQUENCES, Settings

PAGE = 256
TABLE_STEP = 16  # ExLlamaV3 pads a sequence's table of pages to a multiple of this
# The driver ends every choice itself, so a library's own token limit is set this far beyond the real one.
OVERRUN = 2

# A pass cannot be interrupted, so the chunk bounds how long a cancelled prompt holds up the next.
_CHUNK = 1024
# Drafts from the prompt cost nothing to make; a draft model needs a pass for each token.
_NGRAM_DRAFT = 7
_MODEL_DRAFT = 4
# Past this many tokens in a pass, ExLlamaV2 leaves its fast kernels and checking a draft is no longer nearly free.
_CHEAP_ROWS = 32
# Left to itself, the pool takes up to this share of the memory that the weights leave, and up to so many sequences.
_POOL_SHARE, _MAX_SEQUENCES = 0.5, 8


@dataclass(frozen=True)
class ExLlamaPlan:
    context: int
    positions: int  # the context, and the room past it that a draft is written to
    pool: int
    chunk: int
    batch: int
    draft_tokens: int  # 0 without speculation
    has_draft_model: bool
    always_draft: bool
    paged: bool

    def draft_length(self, choices: int) -> int:
        """Returns the longest n-gram draft for each of so many choices in one pass."""
        return self.draft_tokens if self.always_draft else min(self.draft_tokens, max(0, _CHEAP_ROWS // choices - 1))

    def room_for(self, job: Job) -> int:
        """Returns the tokens of the pool that a job reserves: its choices share the prompt's whole pages."""
        shared = (len(job.prompt) - 1) // PAGE * PAGE
        own = len(job.prompt) - shared + job.sampling.max_tokens + _margin(self.draft_tokens)
        return shared + job.sampling.n * _whole_pages(own)


def make_plan(
    settings: Settings, models: Sequence[ModelDescription], spare: float, paged: bool, progress: Progress
) -> ExLlamaPlan:
    """Returns the sizes to load with.

    `models` are the model and perhaps its draft model. `spare` is the GPUs' free memory for weights and caches.
    """
    context, cache = settings.sizes(models[0].context_limit)
    has_draft_model = len(models) > 1
    usual_draft = _MODEL_DRAFT if has_draft_model else _NGRAM_DRAFT
    draft_tokens = 0 if settings.speculation == "off" else settings.draft_tokens or usual_draft
    positions = _whole_pages(context + _margin(draft_tokens))
    each = max(positions, _whole_pages(cache)) if paged else positions
    chunk = min(_whole_pages(settings.chunk_size or _CHUNK), positions)
    if settings.cache_size not in (None, each):
        progress.note(
            f"The cache holds {each} tokens for each sequence, not {settings.cache_size}: "
            f"it is made of {PAGE}-token pages and needs a few tokens beyond the context."
        )
    if settings.chunk_size not in (None, chunk):
        progress.note(
            f"The chunk size is {chunk}, not {settings.chunk_size}: "
            f"a chunk is made of {PAGE}-token pages and is no longer than a sequence."
        )
    sequences = _sequences(settings, [model.footprint for model in models], each, spare) if paged else 1
    # A decoding pass goes through buffers that are sized for one chunk.
    batch = min(max(MAX_CHOICES, sequences), chunk // (draft_tokens + 1))
    return ExLlamaPlan(
        context=context,
        positions=positions,
        pool=each * sequences,
        chunk=chunk,
        batch=batch if paged else 1,
        draft_tokens=draft_tokens,
        has_draft_model=has_draft_model,
        always_draft=settings.speculation == "always",
        paged=paged,
    )


def _sequences(settings: Settings, footprints: Sequence[Footprint], tokens: int, spare: float) -> int:
    each = sum(footprint.cache(settings, 1) for footprint in footprints) * tokens / settings.cache_tokens
    if settings.sequences or settings.gpu_split or not each:
        return settings.sequence_counts[0]
    fitting = (spare - sum(footprint.weights for footprint in footprints)) / each
    most = DEFAULT_SEQUENCES if settings.models else _MAX_SEQUENCES  # the other models need the room
    return max(1, min(DEFAULT_SEQUENCES, int(fitting)), min(most, int(fitting * _POOL_SHARE)))


def _margin(draft_tokens: int) -> int:
    return OVERRUN + draft_tokens + 1


def _whole_pages(tokens: int) -> int:
    return -(-tokens // PAGE) * PAGE
