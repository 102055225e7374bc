"""The backend contract on either library's dynamic generator.

The library owns the pages, the batch and the draft model. Sampling, drafts' lengths and the end of a choice are
decided here, so that a setting means exactly what it means on llama.cpp.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import torch

from copilot_server.backends.base import BackendInfo, Event, Job
from copilot_server.backends.exllama.pages import PageRecycler
from copilot_server.backends.exllama.plan import OVERRUN, PAGE, ExLlamaPlan
from copilot_server.backends.exllama.sequence import ExLlamaSequence
from copilot_server.backends.exllama.speculation import ExLlamaSpeculation
from copilot_server.backends.logits_cache import LogitsCache


class Runtime(Protocol):
    """A model loaded by one library."""

    def new_generator(self) -> Any:
        """Returns a generator with `Drafting` mixed in and an empty `pagetable`. It replaces any earlier one."""

    def new_job(self, choice: ExLlamaSequence, ids: torch.Tensor, limit: int) -> Any:
        """Returns a job of the library that `choice` identifies and samples for, with room for `limit` tokens."""

    def synchronize(self) -> None:
        """Waits for the GPUs. This raises after a CUDA fault, from which a process cannot recover."""

    def unload(self) -> None:
        """Frees the model, also after a load that failed half-way."""


class NoText:
    """A stand-in for a library's tokenizer, which its generator uses only to build text that nobody here reads."""

    def __init__(self, vocabulary_size: int) -> None:
        self._pieces = [""] * vocabulary_size

    def get_id_to_piece_list(self, include_special_tokens: bool = False) -> list[str]:
        return self._pieces


class ExLlamaBackend:
    def __init__(self, runtime: Runtime, plan: ExLlamaPlan, vocabulary_size: int, info: BackendInfo) -> None:
        self.info = replace(info, cached=self._cached)
        self.speculation = ExLlamaSpeculation(plan)
        self._runtime = runtime
        self._plan = plan
        self._vocabulary_size = vocabulary_size
        self._running: list[ExLlamaSequence] = []
        self._enqueued: dict[
            ExLlamaSequence, Any
        ] = {}  # the library's job for each choice that needs passes and is not paused
        self._counts_cache: set[ExLlamaSequence] = (
            set()
        )  # first choices, until a pause makes their own work look cached
        self.reset()

    def has_room(self, job: Job) -> bool:
        rivals = {choice.job for choice in self._running if job.background or not choice.job.background}
        jobs = [*rivals, job]
        fits = sum(map(self._plan.room_for, jobs)) <= self._plan.pool
        return not rivals or (fits and sum(each.sampling.n for each in jobs) <= self._plan.batch)

    def submit(self, job: Job) -> None:
        acceptance = self.speculation.acceptance_for(job)
        choices = [
            ExLlamaSequence(job, n, self._vocabulary_size, self._logits, acceptance) for n in range(job.sampling.n)
        ]
        self._running += choices
        self._counts_cache.add(choices[0])

    def step(self) -> list[Event]:
        """Runs one pass.

        Background choices wait while others run. They resume from their own tokens, which stay cached.
        """
        running = [choice for choice in self._running if not choice.job.background] or list(self._running)
        # What the logits cache gives goes out before any pass, since it may be all that the caller wants.
        recalled = [choice for choice in running if choice not in self._enqueued and choice.recall()]
        for choice in self._counts_cache.intersection(recalled):
            choice.job.usage.cached_tokens = len(choice.job.prompt)
        if running and not recalled:
            self._schedule(running)
            self._iterate(background=running[0].job.background)
        events: list[Event] = []
        for choice in running:
            events += choice.events
            choice.events.clear()
            if choice.ended:
                self._drop(choice)
        return events

    def cancel(self, job: Job, choice: int | None = None) -> None:
        for each in list(self._running):
            if each.job is job and choice in (None, each.index):
                self._drop(each)

    def reset(self) -> None:
        self._forget()
        self._runtime.synchronize()
        # After an exception the page table may be half updated; a new generator starts with a clean one.
        self._generator = self._runtime.new_generator()
        self._pages = PageRecycler(self._generator.pagetable) if self._plan.paged else None
        self._generator.recycler = self._pages

    def close(self) -> None:
        self._forget()
        self._generator = self._pages = None
        self._runtime.unload()

    def _cached(self, owner: str, tokens: Sequence[int]) -> int:
        return pages.held(owner, list(tokens)) if (pages := self._pages) else 0

    def _schedule(self, running: list[ExLlamaSequence]) -> None:
        for choice in self._enqueued.keys() - running:
            self._dequeue(choice)
        for choice in running:
            if choice not in self._enqueued:
                ids = torch.tensor([choice.tokens], dtype=torch.long)
                self._enqueued[choice] = self._runtime.new_job(choice, ids, choice.remaining + OVERRUN)
                self._generator.enqueue(self._enqueued[choice])

    def _iterate(self, background: bool) -> None:
        generator, speculation = self._generator, self.speculation
        generator.speculation = speculation
        # A key that arrives waits for the pass, and a prompt is cut only at the edges of pages.
        generator.max_chunk_size = PAGE if background else self._plan.chunk
        only_decodes = len(generator.decoding) == len(self._enqueued) == 1
        started = time.perf_counter()
        for result in generator.iterate():
            if result["stage"] == "error":  # ExLlamaV3 reports a failed prefill instead of raising it
                raise result["error"]
        if speculation.width is None:
            self._runtime.synchronize()  # or a whole prompt's chunks would queue on the GPU, ahead of any key
        elif speculation.costs and only_decodes:
            speculation.costs.record(1 + speculation.width, time.perf_counter() - started)

        for job in {enqueued.identifier.job for enqueued in generator.active_jobs}:
            job.passes += 1
        for choice in self._counts_cache.intersection(self._enqueued):
            enqueued, job = self._enqueued[choice], choice.job
            job.usage.cached_tokens = min(enqueued.cached_pages * PAGE + enqueued.cached_tokens, len(job.prompt))
            job.prefilled = min(enqueued.sequences[0].kv_position, len(job.prompt))

    def _dequeue(self, choice: ExLlamaSequence) -> None:
        self._counts_cache.discard(choice)
        if enqueued := self._enqueued.pop(choice, None):
            if self._pages and (pages := enqueued.sequences[0].allocated_pages):
                self._pages.release(choice.job, pages)
            self._generator.cancel(enqueued)

    def _drop(self, choice: ExLlamaSequence) -> None:
        self._running.remove(choice)
        self._dequeue(choice)

    def _forget(self) -> None:
        self._running.clear()
        self._enqueued.clear()
        self._counts_cache.clear()
        self._logits = LogitsCache()
