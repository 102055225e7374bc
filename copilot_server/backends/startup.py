"""Makes a backend of loaded runners, and settles how large its passes are, what they cost and whether to draft."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from copilot_server.backends.base import Backend, BackendInfo
from copilot_server.backends.draft_model import ModelDrafter
from copilot_server.backends.drafting import NgramDrafter, PassCosts
from copilot_server.backends.runner import Runner, time_pass
from copilot_server.backends.scheduler import Scheduler, Speculation
from copilot_server.errors import UserError
from copilot_server.models.description import ModelDescription
from copilot_server.models.footprint import HYBRID_SEQUENCES
from copilot_server.progress import Progress
from copilot_server.request import MAX_CHOICES
from copilot_server.settings import Settings

# Only a background pass can be interrupted, so the chunk bounds how long a cancel takes.
# On a CPU a larger one is no faster.
_CPU_CHUNK_TOKENS, _GPU_CHUNK_TOKENS = 128, 512
# A key that arrives waits for a GPU's background pass. On a CPU it ends the pass, and what that had done is lost.
_GPU_BACKGROUND_SECONDS = 0.02
_MIN_BACKGROUND_TOKENS = 16
_MAX_DRAFT_TOKENS = 7  # with the token before it, a pass of 8, which suits the runtimes' matrix tiles
_SLOTS = 2 * MAX_CHOICES
_MAX_OLD_TEXT_TOKENS = _SLOTS - 1  # a job that is drafted for runs alone, so it can have the other slots' rows


@dataclass(frozen=True)
class Sizes:
    """Describes what the scheduler will ask of a runner, in tokens."""

    context: int
    cache: int  # over all sequences
    slots: int  # the number of sequences
    chunk: int  # of prompts, in one pass
    draft: int
    on_gpu: bool

    @classmethod
    def of(
        cls, model: ModelDescription, draft: ModelDescription | None, settings: Settings, sequences: int, on_gpu: bool
    ) -> Self:
        """Returns the sizes for these settings. `sequences` is how many of full length the cache holds."""
        context, cache = settings.sizes(min(model.context_limit, (draft or model).context_limit))
        return cls(
            context=context,
            cache=cache * sequences,
            slots=max(HYBRID_SEQUENCES if model.footprint.state else _SLOTS, sequences),
            chunk=min(settings.chunk_size or (_GPU_CHUNK_TOKENS if on_gpu else _CPU_CHUNK_TOKENS), context),
            draft=settings.draft_tokens or _MAX_DRAFT_TOKENS,
            on_gpu=on_gpu,
        )

    @property
    def outputs(self) -> int:
        """Returns the most rows of logits from one pass."""
        return self.slots + self.draft

    @property
    def batch(self) -> int:
        """Returns the most tokens in one pass."""
        return self.chunk + self.outputs


def describe_cpu(threads: int) -> str:
    return f"CPU, {threads} thread{'s' * (threads > 1)}"


def start(
    loaded: list[tuple[ModelDescription, Runner]], sizes: Sizes, device: str, settings: Settings, progress: Progress
) -> Backend:
    """Warms up the model, and the draft model if one follows it. The backend that is returned closes both."""
    progress.update("Warming up")
    model, runner = loaded[0]
    speculation = _speculation(loaded, sizes, settings, progress)
    speed = _prefill_speed(runner, sizes)
    info = BackendInfo(
        name=model.backend,
        device=device,
        on_gpu=sizes.on_gpu,
        context_size=sizes.context,
        cache_size=sizes.cache,
        speculation="off" if not speculation else "draft model" if loaded[1:] else "n-gram",
        prefill_speed=speed,
        isolates=True,
        keeps_logits=True,
        rewinds=runner.rewinds,
    )
    if sizes.on_gpu:
        background = min(sizes.chunk, max(_MIN_BACKGROUND_TOKENS, int(speed * _GPU_BACKGROUND_SECONDS)))
    else:
        background = max(1, sizes.chunk // 8)
    return Scheduler(info, [runner for _, runner in loaded], sizes.chunk, background, speculation)


def _speculation(
    loaded: list[tuple[ModelDescription, Runner]], sizes: Sizes, settings: Settings, progress: Progress
) -> Speculation | None:
    for _, runner in loaded:
        time_pass(runner, 1)  # the first pass reads the weights from disk
    if settings.speculation == "off":
        return None
    if hybrid := next((model for model, runner in loaded if not runner.rewinds), None):
        if loaded[1:]:
            raise UserError(f"{hybrid.name} has recurrent layers, which cannot take back a draft; omit --draft-model")
        return None
    model, runner = loaded[0]
    costs = PassCosts(partial(time_pass, runner), sizes.draft + 1) if settings.speculation == "auto" else None
    of_old_text = settings.draft_tokens or _MAX_OLD_TEXT_TOKENS
    if not loaded[1:]:
        return Speculation(NgramDrafter(costs), sizes.draft, of_old_text, costs)
    draft, draft_runner = loaded[1]
    drafter = ModelDrafter(draft_runner, runner.vocabulary_size, costs)
    if not drafter.worthwhile(1, sizes.draft, 0, sizes.context):
        progress.warn(f"{draft.name} is too slow beside {model.name} to save time here; omit --draft-model.")
    return Speculation(drafter, sizes.draft, of_old_text, costs)


def _prefill_speed(runner: Runner, sizes: Sizes) -> float:
    """Returns tokens a second. A GPU loads or compiles kernels in its first pass of each size, so it runs again."""
    chunk = sizes.chunk
    if not sizes.on_gpu:
        sample = max(1, chunk // 2)
        return sample / time_pass(runner, sample, outputs=1)
    for rows in (rows for rows in (*range(2, 9), 16, 32, 64, 128, 256) if rows < chunk):
        time_pass(runner, rows, outputs=1)
    return chunk / min(time_pass(runner, chunk, outputs=1) for _ in range(2))
