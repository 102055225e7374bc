"""Follows one job through the engine. Its text is written on the engine's thread and read on the loop."""

import asyncio
import codecs
import contextlib
import time
from collections.abc import Callable, Sequence

from copilot_server.backends.base import Constraint, Ended, Job, Token, TokenIds
from copilot_server.request import Chunk, Finish, OnText, ScoredToken, Usage


class Output:
    def __init__(
        self, index: int, piece: Callable[[int], bytes], *, limit: int, stop: Sequence[str] = (), healed: int = 0
    ) -> None:
        """Starts one choice's output.

        The first `healed` bytes are text that the user typed. Tokens wholly within them count for nothing.
        """
        self.index = index
        self.text = ""
        self.tokens: list[ScoredToken] = []
        self.finish: Finish | None = None
        self.count = 0
        self._limit = limit
        self._piece = piece
        self._stop = stop
        self._to_skip = healed
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._sent_text = self._sent_tokens = 0

    def add(self, token: Token) -> None:
        """Takes the next token. A stop string ends the choice and is cut off."""
        skip = self._to_skip
        piece = self._piece(token.id)
        self._to_skip = max(0, skip - len(piece))
        if skip and len(piece) <= skip:
            return
        self.count += 1
        start = len(self.text)
        self.text += self._decoder.decode(piece[skip:])
        alternatives = tuple((self._shown(other, skip), logprob) for other, logprob in token.alternatives)
        self.tokens.append(ScoredToken(self.text[start:], start, token.logprob, alternatives))

        found = (self.text.find(stop, max(0, start - len(stop) + 1)) for stop in self._stop)
        cut = min((position for position in found if position >= 0), default=None)
        if cut is not None:
            self.text = self.text[:cut]
            self.tokens = [scored for scored in self.tokens if scored.offset < cut]
            self.finish = "stop"
        elif self.count >= self._limit:
            self.finish = "length"

    def take(self) -> Chunk | None:
        """Returns what has become final since the last call. Text that may yet turn into a stop string is held back."""
        end = len(self.text) if self.finish else len(self.text) - self._held()
        if end == self._sent_text and not self.finish:
            return None
        tokens = tuple(scored for scored in self.tokens[self._sent_tokens :] if self.finish or scored.offset < end)
        part = Chunk(self.index, self.text[self._sent_text : end], self.finish, tokens)
        self._sent_text = end
        self._sent_tokens += len(tokens)
        return part

    def _held(self) -> int:
        starts = (stop[:length] for stop in self._stop for length in range(1, len(stop)))
        return max((len(start) for start in starts if self.text.endswith(start)), default=0)

    def _shown(self, token: int, skip: int) -> str:
        return self._piece(token)[skip:].decode(errors="backslashreplace")


# Called on the engine's thread after each token, so that no pass is spent beyond it. An answer ends that choice.
Enough = Callable[[Output], Finish | None]


class _GuardedConstraint:
    """Keeps a constraint's exception out of the backend, whose pass other requests share."""

    def __init__(self, constraint: Constraint) -> None:
        self.error: Exception | None = None
        self._constraint = constraint

    def allowed(self, generated: Sequence[int]) -> TokenIds | None:
        try:
            return None if self.error else self._constraint.allowed(generated)
        except Exception as error:
            self.error = error
            return None


class Generation:
    def __init__(self, job: Job, outputs: Sequence[Output], *, live: bool, enough: Enough | None = None) -> None:
        """Starts a generation.

        With `live`, text is handed over token by token; otherwise only at the end, which spares wake-ups.
        """
        self.job = job
        self.on_end: Callable[[Usage], None] = lambda usage: None  # however it ends, and whether or not anyone waits
        self._constraint = job.constraint = _GuardedConstraint(job.constraint) if job.constraint else None
        self._outputs = outputs
        self._live = live
        self._enough = enough
        self._loop = asyncio.get_running_loop()
        self._parts: asyncio.Queue[Chunk | Exception | None] = asyncio.Queue()
        self._created = time.perf_counter()
        self._started: float | None = None
        self._first_token: float | None = None
        self._turn: list[int] = []  # the tokens of the present job, which `preempt` replaces
        self._turn_began = 0.0
        self._cached_tokens: int | None = None  # of the first job, if there was a second

    async def result(self, on_text: OnText | None = None) -> list[Chunk]:
        """Returns every choice's whole text. The job's usage is final by then."""
        while (part := await self._parts.get()) is not None:
            if isinstance(part, Exception):
                raise part
            if on_text:
                await on_text(part)
        return [Chunk(each.index, each.text, each.finish, tuple(each.tokens)) for each in self._outputs]

    @property
    def done(self) -> bool:
        return all(output.finish for output in self._outputs)

    @property
    def decoding_seconds(self) -> float:
        return time.perf_counter() - self._turn_began if self._turn else 0.0

    @property
    def resumable(self) -> bool:
        """Returns whether a new job, with the tokens so far in its prompt, would go on as this one does."""
        job, sampling = self.job, self.job.sampling
        if not self._turn:
            return not any(output.finish for output in self._outputs)
        seeded = sampling.seed is not None and sampling.temperature > 0
        counts_output = sampling.frequency_penalty or sampling.presence_penalty
        constrained = job.constraint is not None and job.constraint.allowed(self._turn) is not None
        return not (sampling.n > 1 or seeded or counts_output or constrained or len(self._turn) >= sampling.max_tokens)

    def start(self) -> None:
        if not self._first_token:
            self._started = time.perf_counter()

    def preempt(self) -> None:
        """Replaces the job, which has lost its place, with one that has the tokens so far in its prompt."""
        if self._turn and self._cached_tokens is None:
            self._cached_tokens = self.job.usage.cached_tokens
        self.job, self._turn = self.job.after(self._turn), []

    def take(self, event: Token | Ended) -> bool:
        """Applies one event. Returns whether its choice is over. An exception is this generation's alone."""
        if self._constraint and self._constraint.error:
            raise self._constraint.error
        output = self._outputs[event.choice]
        if output.finish:  # drafted tokens beyond a stop
            return True
        self._first_token = self._first_token or time.perf_counter()
        if isinstance(event, Ended):
            output.finish = event.reason
        else:
            if not self._turn:
                self._turn_began = time.perf_counter()
            self._turn.append(event.id)
            output.add(event)
            if self._enough:
                output.finish = self._enough(output) or output.finish
        if self._live and not output.finish and (part := output.take()):
            self._send(part)
        if self.done:
            self._close()
        return bool(output.finish)

    def abandon(self) -> None:
        for output in self._outputs:
            output.finish = output.finish or "cancelled"
        self._close()

    def fail(self, error: Exception) -> None:
        self._close(error)

    def _close(self, error: Exception | None = None) -> None:
        now, usage = time.perf_counter(), self.job.usage
        if not self._first_token:
            usage.skipped_tokens = usage.prompt_tokens - max(usage.cached_tokens, self.job.prefilled)
        started, first_token = self._started or now, self._first_token or now
        if self._cached_tokens is not None:
            usage.cached_tokens = self._cached_tokens
        usage.completion_tokens = sum(output.count for output in self._outputs)
        usage.queue_ms = 1000 * (started - self._created)
        usage.prefill_ms = 1000 * (first_token - started)
        usage.decode_ms = 1000 * (now - first_token)
        self.on_end(usage)
        self._send(error)

    def _send(self, part: Chunk | Exception | None) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody is listening
            self._loop.call_soon_threadsafe(self._parts.put_nowait, part)
