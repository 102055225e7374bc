"""One choice of a job, as a series of requests. Each carries on from the tokens so far, on whichever replica."""

import random
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from itertools import islice

import numpy as np

from copilot_server.backends.base import Ended, Event, Failed, Job, Token
from copilot_server.backends.remote.client import ReplicaError
from copilot_server.backends.remote.healing import score_allowed
from copilot_server.backends.remote.pool import Pool
from copilot_server.backends.remote.replica import PreemptedError, Replica
from copilot_server.backends.remote.server_api import RemoteRequest, SampledToken, Scores, ServerApi, best
from copilot_server.backends.sampling import Sampler
from copilot_server.vocabulary import Vocabulary

_COMMONEST_TOKENS = 1024  # tokenizers number those first


class RemoteSequence:
    def __init__(self, job: Job, index: int, pool: Pool, vocabulary: Vocabulary, emit: Callable[[Event], None]) -> None:
        self._job = job
        self._index = index
        self._pool = pool
        self._vocabulary = vocabulary
        self._emit = emit
        self._sampler = Sampler(job, index)
        self._generated = self._sampler.generated
        self._seeds = _seeds(job, index)
        self._ends = sorted(job.end_tokens)
        self._counted = index > 0  # the first choice's first request says how much of the prompt was cached
        self._stopped = False

    async def run(self) -> None:
        """Emits the tokens, and then an `Ended` or a `Failed`."""
        failed: list[Replica] = []
        while replica := self._pool.choose(self._job, failed):
            start = len(self._generated)
            try:
                async with replica.turn(background=self._job.background) as server:
                    await self._write(replica, server)
            except PreemptedError:
                continue
            except ReplicaError as fault:
                if not fault.blames_request:
                    replica.report(fault)
                if len(self._generated) > start:
                    failed.clear()
                # One try more than there are replicas, so that a lone one may drop a connection.
                if fault.blames_request or len(failed) >= len(self._pool.replicas):
                    return self._emit(Failed(self._job, f"the remote server {fault}"))
                failed.append(replica)
            else:
                return self._emit(Ended(self._job, self._index, "stop" if self._stopped else "length"))
        return self._emit(Failed(self._job, self._pool.outage() or "no remote replica was up"))

    async def _write(self, replica: Replica, server: ServerApi) -> None:
        job = self._job
        if not job.sampling.max_tokens and self._index == 0:
            await self._prefill(replica, server)
        while not self._stopped and len(self._generated) < job.sampling.max_tokens:
            allowed = job.constraint.allowed(self._generated) if job.constraint else None
            if allowed is not None:
                scores = await score_allowed(server, self._ask(replica), allowed)
                self._count(scores.cached)
                self._take(self._draw(scores, list(scores.logprobs)))
            elif doubtful := await self._stream(replica, server):
                self._take(await self._settle(replica, server, doubtful))

    async def _prefill(self, replica: Replica, server: ServerApi) -> None:
        """Brings the prompt into the cache.

        Since vLLM refuses to write nothing, one token is asked for, and needs room.
        """
        ask = replace(self._ask(replica), prompt=self._job.prompt[: replica.capacity.context - 1])
        computed = False
        async with aclosing(server.stream(ask)) as chunks:
            async for chunk in chunks:
                self._count(chunk.cached, chunk.prefilled)
                computed |= any(drawn.id is not None for drawn in chunk.tokens) or chunk.last
        if not computed:  # perhaps only because of what the token was, which cannot upset this request
            self._count((await server.likeliest(ask)).cached)

    async def _stream(self, replica: Replica, server: ServerApi) -> SampledToken | None:
        """Streams as far as one request goes, which is at most up to a token that cannot be taken as it came."""
        sampling, start = self._job.sampling, len(self._generated)
        banning = self._must_go_on()
        end = (
            min(sampling.min_tokens, sampling.max_tokens)
            if banning and not sampling.ignore_eos
            else sampling.max_tokens
        )
        stops, banned = ((), self._ends) if banning else (self._ends, ())
        ask = replace(self._ask(replica), length=end - start, stops=stops, banned=banned)
        async with aclosing(server.stream(ask)) as chunks:
            async for chunk in chunks:
                self._count(chunk.cached, chunk.prefilled)
                for drawn in chunk.tokens:
                    if self._stopped or len(self._generated) >= end:
                        return None
                    if drawn.id is None or drawn.logprob is None or (banning and drawn.id in self._job.end_tokens):
                        return drawn
                    self._take(Token(self._job, self._index, drawn.id, drawn.logprob, drawn.alternatives))
                if self._stopped and not chunk.last:
                    return None
        if len(self._generated) == start and not self._stopped:
            raise ReplicaError("ended a stream early")
        return None

    async def _settle(self, replica: Replica, server: ServerApi, drawn: SampledToken) -> Token:
        """Chooses here the token that the server left out, left unscored, or should not have drawn."""
        scores = await server.likeliest(self._ask(replica))
        barred = self._job.end_tokens if self._must_go_on() else frozenset()
        if scores.logprobs.keys() <= barred:  # a server that lists very few
            others = (token for token in range(len(self._vocabulary.pieces)) if token not in barred)
            scores = await server.among(self._ask(replica), [*islice(others, _COMMONEST_TOKENS)])
        candidates = [token for token in scores.logprobs if token not in barred]
        if drawn.fragment and self._job.sampling.temperature:
            # Drawing from all tokens again would make such characters rarer than they are.
            like = [token for token in candidates if _is_fragment(self._vocabulary.piece(token))]
        else:
            like = [token for token in candidates if token == drawn.id]
        return self._draw(scores, like or candidates)

    def _draw(self, scores: Scores, candidates: list[int]) -> Token:
        logits = np.full(max(len(self._vocabulary.pieces), max(candidates) + 1), -np.inf, np.float32)
        logits[candidates] = [scores.logprobs[token] for token in candidates]
        token = self._sampler.sample(logits).id
        self._generated.pop()  # `_take` records it, like a streamed one
        alternatives = best(scores.logprobs.items(), self._job.sampling.logprobs)
        return Token(self._job, self._index, token, scores.logprobs[token], alternatives)

    def _take(self, token: Token) -> None:
        if token.id in self._job.end_tokens:
            self._stopped = True
        else:
            self._generated.append(token.id)
            self._emit(token)

    def _ask(self, replica: Replica) -> RemoteRequest:
        job = self._job
        skip_cache, replica.skip_cache = replica.skip_cache, False
        prompt, seed = [*job.prompt, *self._generated], self._seeds.randrange(2**31)
        return RemoteRequest(prompt, job.sampling, seed, self._pool.salt(job.owner), job.editor, skip_cache)

    def _count(self, cached: int | None, prefilled: int = 0) -> None:
        job = self._job
        job.prefilled = max(job.prefilled, min(prefilled, len(job.prompt)))
        if cached is not None and not self._counted:
            job.usage.cached_tokens, self._counted = max(0, min(cached, len(job.prompt))), True

    def _must_go_on(self) -> bool:
        sampling = self._job.sampling
        return sampling.ignore_eos or len(self._generated) < sampling.min_tokens


def _seeds(job: Job, index: int) -> random.Random:
    """Returns the source of a choice's seeds.

    They tell llama-server's requests apart, and many clients always send the same one.
    """
    if job.sampling.seed is None or not job.sampling.temperature:
        return random.Random()
    return random.Random(f"{job.sampling.seed} {index} {hash(tuple(job.prompt))}")


def _is_fragment(piece: bytes) -> bool:
    return piece.decode(errors="ignore").encode() != piece
