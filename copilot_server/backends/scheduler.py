"""Runs jobs on one runner: recall what is known, batch the rest, sample."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

from copilot_server.backends.base import BackendInfo, Ended, Event, Job, Logits
from copilot_server.backends.drafting import Draft, Drafter, PassCosts
from copilot_server.backends.logits_cache import LogitsCache
from copilot_server.backends.old_text import OldTextDrafter
from copilot_server.backends.runner import CacheFullError, InterruptedPassError, Runner, TokenSpan
from copilot_server.backends.sampling import Sampler
from copilot_server.backends.slots import HybridSlots, Slot, Slots
from copilot_server.tokens import common_length

_IDLE_TOKENS_PER_ROW = 4
_CHOICES_BESIDE_OTHERS = 4
_TYPED_TOKENS = 32  # of prompt and answer: more than the answer to a key at a warm place takes
_RIGHT_OF_WAY_SECONDS = 0.25
_COMPANY_SECONDS = 10  # for so long after two users were seen, a key is expected at any moment


class Demand(NamedTuple):
    owner: str
    pending: int  # tokens to compute before the next can be chosen
    generated: int


def fair_share(owners: Sequence[str]) -> list[bool]:
    """Returns which choices take part, given oldest first: each user's first few, unless there is only one user."""
    taken, chosen = Counter[str](), []
    for owner in owners:
        taken[owner] += 1
        chosen.append(taken[owner] <= _CHOICES_BESIDE_OTHERS)
    return chosen if len(taken) > 1 else [True] * len(owners)


class PromptRoom:
    """Tracks a pass's budget of prompt tokens.

    Keystrokes go before another user's long prompt, for a moment at a time.
    """

    def __init__(self, chunk: int) -> None:
        self._chunk = chunk
        self._owners: set[str] = set()
        self._company_until = 0.0
        self._held_since: float | None = None

    def for_pass(self, demands: Sequence[Demand], now: float) -> int:
        """Returns how many prompt tokens the pass takes. They go to the shortest prompts first."""
        owners = {demand.owner for demand in demands}
        if self._owners and len(owners | self._owners) > 1:
            self._company_until = now + _COMPANY_SECONDS
        self._owners = owners
        typed = [demand.pending for demand in demands if demand.pending + demand.generated <= _TYPED_TOKENS]
        if len(owners) > 1 and typed and any(demand.pending > _TYPED_TOKENS for demand in demands):
            self._held_since = now if self._held_since is None else self._held_since
            if now - self._held_since < _RIGHT_OF_WAY_SECONDS:
                return min(self._chunk, sum(pending for pending in typed if pending > 1))
        self._held_since = None
        return max(1, self._chunk // 2) if now < self._company_until else self._chunk


class Speculation:
    def __init__(self, drafter: Drafter, longest: int, longest_of_old_text: int, costs: PassCosts | None) -> None:
        self.costs = costs
        self._usual = drafter, longest
        self._for_rewrites = OldTextDrafter(costs), longest_of_old_text

    def for_job(self, job: Job) -> tuple[Drafter, int]:
        """Returns its drafter, and the most tokens in a draft."""
        return self._for_rewrites if job.old_text else self._usual


@dataclass(eq=False)
class _Sequence:
    job: Job
    sampler: Sampler
    tokens: list[int]  # prompt and output
    slot: Slot | None = None

    @property
    def remaining(self) -> int:
        return self.job.sampling.max_tokens - len(self.sampler.generated)


@dataclass(frozen=True)
class _Work:
    seq: _Sequence
    slot: Slot
    span: TokenSpan
    draft: Draft


class Scheduler:
    """Implements `Backend` for the runtimes that compute one pass at a time."""

    def __init__(
        self,
        info: BackendInfo,
        runners: list[Runner],
        chunk: int,
        background_chunk: int,
        speculation: Speculation | None,
    ) -> None:
        """Makes the scheduler. The first runner is the model's; all are closed with the backend."""
        self.info = replace(info, cached=self._cached)
        self._runners = runners
        self._runner = runners[0]
        self._background_chunk = background_chunk
        self._chunk = chunk
        self._idle_tokens = 0  # computed since the last pass that someone waited for
        self._speculation = speculation
        self._running: list[_Sequence] = []
        self._slots = self._empty_slots()
        self._logits = LogitsCache()
        self._unstarted: set[Job] = set()
        self._room = PromptRoom(chunk)

    def has_room(self, job: Job) -> bool:
        jobs = {seq.job for seq in self._running} | {job}
        cells = sum(job.max_cache_tokens for job in jobs)
        sequences = len(self._running) + job.sampling.n
        return not self._running or (cells <= self.info.cache_size and sequences <= self._runner.sequences)

    def submit(self, job: Job) -> None:
        self._running += [_Sequence(job, Sampler(job, index), list(job.prompt)) for index in range(job.sampling.n)]
        self._unstarted.add(job)

    def step(self) -> list[Event]:
        seqs = [seq for seq in self._running if not seq.job.background] or list(self._running)
        # What the logits cache gives goes out before any pass, since it may be all that the caller wants.
        events = [event for seq in seqs for event in self._recall(seq)]
        if events or not seqs:
            return events
        batch = self._plan(list(compress(seqs, fair_share([seq.job.owner for seq in seqs]))))
        with suppress(InterruptedPassError):
            for work, rows in zip(batch, self._decode(batch), strict=True):
                events += self._accept(work, rows)
        return events

    def cancel(self, job: Job, seq: int | None = None) -> None:
        for ended in [c for c in self._running if c.job is job and seq in (None, c.sampler.choice)]:
            self._remove(ended)

    def reset(self) -> None:
        self._running.clear()
        self._unstarted.clear()
        self._runner.clear()
        self._slots = self._empty_slots()
        self._logits = LogitsCache()

    def close(self) -> None:
        while self._runners:
            self._runners.pop().close()

    def _cached(self, owner: str, tokens: Sequence[int]) -> int:
        return self._slots.held(list(tokens), owner)

    def _empty_slots(self) -> Slots:
        return (Slots if self._runner.rewinds else HybridSlots)(self._runner)

    def _recall(self, seq: _Sequence) -> list[Event]:
        if not seq.remaining or (row := self._logits.get(seq.job.owner, seq.tokens)) is None:
            return []
        self._count_cached(seq.job, len(seq.job.prompt))
        return self._advance(seq, row)

    def _plan(self, seqs: list[_Sequence]) -> list[_Work]:
        """Plans one token for each decoding choice, and one chunk for those with the least prompt left."""
        batch: list[_Work] = []
        matches = {seq: self._match(seq) for seq in seqs}
        if seqs[0].job.background:
            # Larger passes are quicker, but a key that ends one wastes it. So they grow as the pause goes on.
            can_end = self._runner.rewinds and not self.info.on_gpu
            room = min(self._chunk, max(self._background_chunk, can_end * self._idle_tokens // _IDLE_TOKENS_PER_ROW))
        else:
            demands = [Demand(c.job.owner, len(c.tokens) - matches[c][1], len(c.sampler.generated)) for c in seqs]
            room = self._room.for_pass(demands, time.monotonic())
        for seq in sorted(seqs, key=lambda seq: len(seq.tokens) - matches[seq][1]):
            # A slot that was claimed or cut for this batch may no longer hold what it did.
            source, known = self._match(seq) if batch else matches[seq]
            pending = len(seq.tokens) - known
            if pending > 1 and not room:
                continue
            own = (work for work in batch if work.seq.job.owner == seq.job.owner)
            if any(common_length(work.seq.tokens, seq.tokens) > max(known, work.span.position) for work in own):
                continue  # another choice is computing the same tokens
            if not seq.slot and not self._slots.can_copy(known) and any(c.slot and c.job is seq.job for c in seqs):
                continue  # it follows when another of the job's choices has ended
            slot = self._assign_slot(seq, source, known)
            end = min(known + max(room, 1), len(seq.tokens))
            tokens = seq.tokens[known : self._slots.pause_at(known, end, seq.job.checkpoints)]
            room -= len(tokens) if pending > 1 else 0
            reaches_end = len(tokens) == pending
            draft = self._draft(seq, pending) if reaches_end and len(seqs) == 1 else Draft()
            outputs = 1 + draft.length if reaches_end else 0
            batch.append(_Work(seq, slot, TokenSpan(slot.sequence, known, tokens + draft.tokens, outputs), draft))
        return batch

    def _match(self, seq: _Sequence) -> tuple[Slot, int]:
        """Returns where the choice's tokens are cached, and how many. The last is left out: its logits are needed."""
        slot, known = seq.slot, self._slots.usable(seq.slot, seq.tokens) if seq.slot else 0
        if not slot or len(seq.tokens) - known > 1:
            best, most = self._slots.best_match(seq.tokens, seq.job.owner)
            if not slot or most > known:
                slot, known = best, most
        return slot, min(known, len(seq.tokens) - 1)

    def _assign_slot(self, seq: _Sequence, source: Slot, known: int) -> Slot:
        if seq.slot is not source:
            if seq.slot:
                self._slots.release(seq.slot)
            if not seq.slot or seq.job in self._unstarted:
                self._count_cached(seq.job, min(known, len(seq.job.prompt)))
            seq.slot = self._slots.claim(source, known, seq.job.owner, seq.job.lasting)
            seq.slot.prompt_length = len(seq.job.prompt)
        self._slots.truncate(seq.slot, known)
        return seq.slot

    def _count_cached(self, job: Job, count: int) -> None:
        job.usage.cached_tokens = count if job in self._unstarted else min(count, job.usage.cached_tokens)
        self._unstarted.discard(job)

    def _draft(self, seq: _Sequence, rows: int) -> Draft:
        if not self._speculation or seq.remaining < 2:
            return Draft()
        drafter, longest = self._speculation.for_job(seq.job)
        return drafter.propose(seq.job, seq.tokens, rows, min(longest, seq.remaining - 1))

    def _decode(self, batch: list[_Work]) -> list[Logits]:
        spans, job = [work.span for work in batch], batch[0].seq.job
        self._slots.make_room(sum(len(span.tokens) for span in spans))
        while True:
            started = time.perf_counter()
            try:
                logits = self._runner.decode(spans, job.interrupted if job.background else None)
                break
            except CacheFullError:
                if not self._slots.evict():
                    raise
        costs = self._speculation.costs if self._speculation else None
        if costs and len(spans) == 1 and spans[0].outputs and not job.background:
            costs.record(len(spans[0].tokens), time.perf_counter() - started)
        self._idle_tokens = self._idle_tokens + sum(len(span.tokens) for span in spans) if job.background else 0
        for work in batch:
            work.slot.tokens += work.span.tokens
            work.seq.job.prefilled = min(len(work.slot.tokens), len(work.seq.job.prompt))
            self._slots.computed(work.slot, work.seq.job.checkpoints)
        for job in {work.seq.job for work in batch}:
            job.passes += 1
        return logits

    def _accept(self, work: _Work, rows: Logits) -> list[Event]:
        """Samples from each row for as long as the draft that led to it holds."""
        seq, draft, usage = work.seq, work.draft, work.seq.job.usage
        usage.drafted_tokens += draft.length
        events: list[Event] = []
        for index, row in enumerate(rows):
            if not seq.job.old_text:  # one rewrite would push out all that completions have left there
                self._logits.put(seq.job.owner, seq.tokens, row)
            events += self._advance(seq, row)
            if index >= len(draft.guesses) or not self._speculation:
                break
            guess, kind = draft.guesses[index]
            hit = seq.sampler.generated[-1] == guess
            self._speculation.for_job(seq.job)[0].acceptance.record(kind, hit)
            usage.accepted_tokens += hit and index < draft.length
            if not hit or isinstance(events[-1], Ended):
                break
        return events

    def _advance(self, seq: _Sequence, row: Logits) -> list[Event]:
        events: list[Event] = []
        if seq.remaining:
            token = seq.sampler.sample(row)
            if token.id in seq.job.end_tokens:
                self._remove(seq)
                return [Ended(seq.job, seq.sampler.choice, "stop")]
            seq.tokens.append(token.id)
            events.append(token)
        if not seq.remaining:
            self._remove(seq)
            events.append(Ended(seq.job, seq.sampler.choice, "length"))
        return events

    def _remove(self, seq: _Sequence) -> None:
        self._running.remove(seq)
        self._unstarted.discard(seq.job)
        if seq.slot:
            self._slots.release(seq.slot)
