"""The backend contract on either library's dynamic generator.

The library owns the pages, the batch and the draft model. Sampling, n-gram drafts and the end of a choice are
decided here, so that a setting means exactly what it means on llama.cpp.
"""

from typing import Any, Protocol

import torch

from copilot_server.backends.base import BackendInfo, Event, Job
from copilot_server.backends.exllama.choice import PADDING, Choice
from copilot_server.backends.exllama.plan import OVERRUN, PAGE, Plan


class Runtime(Protocol):
    """A model loaded by one library."""

    def new_generator(self) -> Any:
        """A generator with `Drafting` mixed in and an empty page table. It replaces any earlier one.

        This waits for the GPUs first, and so raises after a CUDA fault, from which a process cannot recover.
        """

    def new_job(self, choice: Choice, ids: torch.Tensor, limit: int) -> Any:
        """A job of the library that `choice` identifies and samples for, with room for `limit` tokens."""

    def unload(self) -> None: ...


class NoText:
    """In place of a library's tokenizer, which its generator uses only to build text that nobody here reads."""

    def __init__(self, vocabulary_size: int) -> None:
        self._pieces = [""] * vocabulary_size

    def get_id_to_piece_list(self, include_special_tokens: bool = False) -> list[str]:
        return self._pieces


class Drafting:
    """Mixed into either library's generator, ahead of it, to have the last word on each draft."""

    plan: Plan
    active_jobs: list[Any]

    def iterate_ngram_gen(self, results: list[Any]) -> None:
        """ExLlamaV2's own lookup builds a trie of the prompt for every job, and drafts even with no match."""

    def iterate_gen(self, results: list[Any], draft_tokens: torch.Tensor | None = None) -> None:
        choices: list[Choice] = [job.identifier for job in self.active_jobs if job.is_prefill_done()]
        if draft_tokens is None:
            proposals = [choice.look_up(self.plan.draft_length(len(choices))) for choice in choices]
        else:
            proposals = draft_tokens[: len(choices)].tolist()
        drafts = [choice.adopt(proposal) for choice, proposal in zip(choices, proposals, strict=True)]
        # A draft model that has run expects a verdict, so its pass is never left without a draft.
        width = max([draft_tokens is not None, *map(len, drafts)])
        rows = [draft + [PADDING] * (width - len(draft)) for draft in drafts]
        super().iterate_gen(results, torch.tensor(rows, dtype=torch.long) if width else None)  # type: ignore[misc]


class ExLlamaBackend:
    def __init__(self, runtime: Runtime, plan: Plan, vocabulary_size: int, info: BackendInfo) -> None:
        self.info = info
        self._runtime = runtime
        self._plan = plan
        self._vocabulary_size = vocabulary_size
        self._generator = runtime.new_generator()
        self._choices: list[Choice] = []
        self._enqueued: dict[Choice, Any] = {}  # the library's job for each choice that is not paused
        self._counts_cache: set[Choice] = set()  # first choices, until a pause makes their own work look cached

    def has_room(self, job: Job) -> bool:
        rivals = {choice.job for choice in self._choices if job.background or not choice.job.background}
        jobs = [*rivals, job]
        fits = sum(map(self._plan.room_for, jobs)) <= self._plan.pool
        return not rivals or (fits and sum(each.sampling.n for each in jobs) <= self._plan.batch)

    def submit(self, job: Job) -> None:
        choices = [Choice(job, index, self._vocabulary_size) for index in range(job.sampling.n)]
        self._choices += choices
        self._counts_cache.add(choices[0])

    def step(self) -> list[Event]:
        self._schedule()
        for result in self._generator.iterate():
            if result["stage"] == "error":  # ExLlamaV3 reports a failed prefill instead of raising it
                raise result["error"]
        events: list[Event] = []
        for choice, enqueued in list(self._enqueued.items()):
            if choice in self._counts_cache:
                choice.job.usage.cached_tokens = enqueued.cached_pages * PAGE + enqueued.cached_tokens
            events += choice.events
            choice.events.clear()
            if choice.ended:
                self._drop(choice)
        return events

    def cancel(self, job: Job, choice: int | None = None) -> None:
        for each in list(self._choices):
            if each.job is job and choice in (None, each.index):
                self._drop(each)

    def reset(self) -> None:
        self._forget()
        # After an exception the page table may be half updated; a new generator starts with a clean one.
        self._generator = self._runtime.new_generator()

    def close(self) -> None:
        self._forget()
        self._generator = None
        self._runtime.unload()

    def _schedule(self) -> None:
        """Background choices wait while others run. They resume from their own tokens, which stay cached."""
        someone_waits = any(not choice.job.background for choice in self._choices)
        paused = [choice for choice in self._choices if choice.job.background and someone_waits]
        for choice in self._choices:
            if choice not in self._enqueued and choice not in paused:
                ids = torch.tensor([choice.tokens], dtype=torch.long)
                self._enqueued[choice] = self._runtime.new_job(choice, ids, choice.remaining + OVERRUN)
                self._generator.enqueue(self._enqueued[choice])
        # Last, since a generator whose queue runs empty takes the time to defragment its cache.
        for choice in paused:
            self._dequeue(choice)

    def _dequeue(self, choice: Choice) -> None:
        if choice in self._enqueued:
            self._counts_cache.discard(choice)
            self._generator.cancel(self._enqueued.pop(choice))

    def _drop(self, choice: Choice) -> None:
        self._choices.remove(choice)
        self._counts_cache.discard(choice)
        self._dequeue(choice)

    def _forget(self) -> None:
        self._choices.clear()
        self._enqueued.clear()
        self._counts_cache.clear()
