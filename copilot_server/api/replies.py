"""Runs a route's requests and sends the reply, whole or as a stream, in that route's format."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from aiohttp import web

from copilot_server.api.auth import CALLER
from copilot_server.api.errors import Failure, describe
from copilot_server.api.middleware import NOTES
from copilot_server.api.parsing import read_body
from copilot_server.api.state import STATE
from copilot_server.api.wire import DONE, EVENT_STREAM, dumps_in_pieces, event, json_reply, request_id
from copilot_server.request import Chunk, CompletionRequest, OnText, Suggestion, Usage
from copilot_server.serving.usable import usable_part

_MAX_READER_WAIT_SECONDS = 3.0  # in all, for a reader that does not keep up


class Reply(ABC):
    """A route's format: `whole` for a JSON reply, and the other three for a stream's events."""

    headers: Mapping[str, str] = EVENT_STREAM

    def __init__(self, request: web.Request, model: object) -> None:
        self.request = request
        # Read its name only when writing: the request may be held until another model has loaded.
        self.host = request.app[STATE].router.pick(model)

    @abstractmethod
    def whole(self, suggestion: Suggestion) -> object: ...

    @abstractmethod
    def part(self, chunk: Chunk) -> bytes: ...

    @abstractmethod
    def last(self, chunk: Chunk, usage: Usage) -> bytes: ...

    @abstractmethod
    def failure(self, failure: Failure) -> bytes: ...


@dataclass(frozen=True)
class PendingCall:
    """What is kept of a body while it waits. Its requests run side by side; number i has the choices from i * n."""

    reply: Reply
    wanted: Sequence[CompletionRequest]
    stream: bool = False


async def read_call(
    request: web.Request, translate: Callable[[web.Request, dict[str, Any]], PendingCall]
) -> PendingCall:
    """Returns the body as `translate` reads its fields, less the text that no prompt can use."""

    def shortened(fields: dict[str, Any]) -> PendingCall:
        call = translate(request, fields)
        return replace(call, wanted=[usable_part(each, request.app[STATE].settings) for each in call.wanted])

    return await read_body(request, shortened)


async def complete(reply: Reply, wanted: CompletionRequest, on_text: OnText | None = None) -> Suggestion:
    """Runs one request as the HTTP request's caller, on the model that it named."""
    request = reply.request
    state, user = request.app[STATE], request[CALLER].user
    try:
        suggestion = await state.router.complete(reply.host, replace(wanted, user=user), on_text)
    finally:
        editor = request.headers.get("Editor-Version") or request.headers.get("User-Agent", "")
        state.heard_from(user, "".join(filter(str.isprintable, editor[:80])) or None)
    request[NOTES].add(reply.host.name, suggestion.usage)
    return suggestion


async def answer(call: PendingCall) -> web.StreamResponse:
    reply, wanted = call.reply, call.wanted
    if not call.stream:
        suggestion = await _complete_all(reply, wanted, None)
        if wanted[0].sampling.logprobs is None:
            return json_reply(reply.whole(suggestion))
        return web.json_response(text=await asyncio.to_thread(lambda: dumps_in_pieces(reply.whole(suggestion))))
    events = _EventStream(reply)
    try:
        await events.close((await _complete_all(reply, wanted, events)).usage)
    except Exception as error:
        if not events.response.prepared or isinstance(error, ConnectionError):
            raise
        failure = describe(error)
        reply.request[NOTES].status = failure.status
        await events.send(reply.failure(failure))
    return events.response


class _EventStream:
    """A streamed reply.

    Headers wait for the first text, so that a request that cannot start still gets its error status.
    """

    def __init__(self, reply: Reply) -> None:
        self.response = web.StreamResponse(headers=reply.headers)
        self._reply = reply
        self._patience = _MAX_READER_WAIT_SECONDS
        self._sent = defaultdict[int, tuple[int, int]](lambda: (0, 0))  # characters and tokens, by choice
        self._ending: Chunk | None = None  # held back, so that the last event has a choice as well as the usage
        self._writing = asyncio.Lock()

    async def write(self, chunk: Chunk) -> None:
        """Sends the next part of a choice. A chunk with a `finish` is the whole choice, of which the rest is sent."""
        characters, tokens = self._sent[chunk.index]
        self._sent[chunk.index] = characters + len(chunk.text), tokens + len(chunk.tokens)
        data = self._reply.part(self._ending) if self._ending else b""
        if chunk.finish:
            self._ending = replace(chunk, text=chunk.text[characters:], tokens=chunk.tokens[tokens:])
        else:
            self._ending, data = None, data + self._reply.part(chunk)
        if data:
            await self.send(data)

    async def close(self, usage: Usage) -> None:
        assert self._ending, "every choice has ended"
        await self.send(self._reply.last(self._ending, usage))

    async def send(self, data: bytes) -> None:
        """Writes to the client. A reader that is too slow is dropped, since its request holds up model swaps."""
        async with self._writing:
            await self.response.prepare(self._reply.request)
            transport = self._reply.request.transport
            began, behind = time.monotonic(), transport and transport.get_write_buffer_size()
            try:
                async with asyncio.timeout(self._patience):
                    await self.response.write(data)
            except TimeoutError:
                if transport:
                    transport.abort()
                raise ConnectionResetError from None
            self._patience -= time.monotonic() - began if behind else 0


async def _complete_all(reply: Reply, wanted: Sequence[CompletionRequest], events: _EventStream | None) -> Suggestion:
    all_began = asyncio.Event()  # until then nothing is sent, so that a bad prompt still gets its error status

    async def run(request: CompletionRequest, first: int) -> Suggestion:
        async def on_text(chunk: Chunk) -> None:
            if events:
                await all_began.wait()
                await events.write(replace(chunk, index=first + chunk.index))

        suggestion = await complete(reply, request, on_text if events else None)
        for edit in suggestion.edits:
            await on_text(edit)
        return replace(suggestion, edits=tuple(replace(edit, index=first + edit.index) for edit in suggestion.edits))

    if len(wanted) == 1:
        all_began.set()
        return await run(wanted[0], 0)
    tasks: list[asyncio.Task[Suggestion]] = []
    try:
        for index, request in enumerate(wanted):
            tasks.append(asyncio.create_task(run(request, index * request.sampling.n)))
            await asyncio.sleep(0)  # building a prompt takes a while, and others are served in between
        if not any(task.done() and task.exception() for task in tasks):
            all_began.set()
        suggestions = await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    return Suggestion(tuple(edit for each in suggestions for edit in each.edits), _total(suggestions))


def _total(suggestions: Sequence[Suggestion]) -> Usage:
    """Tokens add up. Times overlap, so the longest stands."""
    total = Usage()
    for field in fields(Usage):
        if field.name.endswith(("_tokens", "_ms")):
            combine = sum if field.name.endswith("_tokens") else max
            setattr(total, field.name, combine(getattr(each.usage, field.name) for each in suggestions))
    return total


class TextCompletionReply(Reply):
    def __init__(self, request: web.Request, model: object, logprobs: bool = False, usage_apart: bool = False) -> None:
        """Starts a reply. With `usage_apart`, a stream's usage has an event of its own, with no choices."""
        super().__init__(request, model)
        self._usage_apart = usage_apart
        self._logprobs = logprobs
        self._head = {"id": request_id(request), "object": "text_completion", "created": int(time.time())}

    def whole(self, suggestion: Suggestion) -> dict[str, Any]:
        return self._body(suggestion.edits, suggestion.usage)

    def part(self, chunk: Chunk) -> bytes:
        return event(self._body([chunk]) | ({"usage": None} if self._usage_apart else {}))

    def last(self, chunk: Chunk, usage: Usage) -> bytes:
        if self._usage_apart:
            return self.part(chunk) + event(self._body([], usage)) + DONE
        return event(self._body([chunk], usage)) + DONE

    def failure(self, failure: Failure) -> bytes:
        return event({**self._head, "error": {"message": failure.message, "type": "server_error"}})

    def _body(self, chunks: Sequence[Chunk], usage: Usage | None = None) -> dict[str, object]:
        totals = {"usage": token_counts(usage), "timings": timings(usage)} if usage else {}
        return {**self._head, "model": self.host.name, "choices": [*map(self._choice, chunks)], **totals}

    def _choice(self, chunk: Chunk) -> dict[str, object]:
        logprobs = {
            "tokens": [token.text for token in chunk.tokens],
            "token_logprobs": [token.logprob for token in chunk.tokens],
            "top_logprobs": [_best_by_text(token.alternatives) for token in chunk.tokens],
            "text_offset": [token.offset for token in chunk.tokens],
        }
        return {
            "index": chunk.index,
            "text": chunk.text,
            "finish_reason": finish_reason(chunk),
            "logprobs": logprobs if self._logprobs else None,
        }


def finish_reason(chunk: Chunk) -> str | None:
    """Clients know no third reason, and a superseded request is not a failure."""
    return "stop" if chunk.finish == "cancelled" else chunk.finish


def _best_by_text(alternatives: Sequence[tuple[str, float]]) -> dict[str, float]:
    """Returns each text's log-probability.

    Different tokens can read alike, as all end tokens do; the likelier one stands.
    """
    best: dict[str, float] = {}
    for text, logprob in alternatives:
        best.setdefault(text, logprob)
    return best


def token_counts(usage: Usage) -> dict[str, object]:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


def timings(usage: Usage) -> dict[str, float]:
    return {
        "queue_ms": round(usage.queue_ms, 2),
        "prefill_ms": round(usage.prefill_ms, 2),
        "decode_ms": round(usage.decode_ms, 2),
        "tokens_per_second": round(usage.tokens_per_second, 2),
        "cached_tokens": usage.cached_tokens,
        "computed_tokens": usage.computed_tokens,
        "drafted_tokens": usage.drafted_tokens,
        "accepted_tokens": usage.accepted_tokens,
    }
