"""Replies in the shape of OpenAI's text completions, whole or as a stream."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from aiohttp import web

from copilot_server.api.wire import DONE, EVENT_STREAM, event, request_id
from copilot_server.errors import UnavailableError
from copilot_server.request import Choice, Suggestion, Usage


class Reply:
    def __init__(self, request: web.Request, model: str, logprobs: bool) -> None:
        self._request = request
        self._logprobs = logprobs
        self._head = {
            "id": request_id(request),
            "object": "text_completion",
            "created": int(time.time()),
            "model": model,
        }

    def body(self, choices: Sequence[Choice], usage: Usage | None = None) -> dict[str, object]:
        totals = {"usage": token_counts(usage), "timings": timings(usage)} if usage else {}
        return {**self._head, "choices": [self._choice(choice) for choice in choices], **totals}

    def whole_stream(self, suggestion: Suggestion) -> web.Response:
        """A finished suggestion as a stream, in one write."""
        *others, last = suggestion.choices
        events = [*(event(self.body([choice])) for choice in others), event(self.body([last], suggestion.usage))]
        return web.Response(body=b"".join([*events, DONE]), headers=EVENT_STREAM)

    async def stream(self, items: AsyncGenerator[Choice | Usage]) -> web.StreamResponse:
        """Headers wait for the first part, so that a request that cannot start still gets its error status."""
        response = web.StreamResponse(headers=EVENT_STREAM)
        endings: list[Choice] = []  # held for the last event, which so has a choice as well as the usage
        async with aclosing(items):
            try:
                async for item in items:
                    await response.prepare(self._request)
                    if isinstance(item, Usage):
                        await response.write(event(self.body(endings, item)) + DONE)
                        continue
                    if endings:
                        await response.write(event(self.body([endings.pop()])))
                    if item.finish:
                        endings.append(item)
                    else:
                        await response.write(event(self.body([item])))
            except UnavailableError as error:
                if not response.prepared:
                    raise
                await response.write(event({**self._head, "error": {"message": str(error), "type": "server_error"}}))
        return response

    def _choice(self, choice: Choice) -> dict[str, object]:
        logprobs = {
            "tokens": [token.text for token in choice.tokens],
            "token_logprobs": [token.logprob for token in choice.tokens],
            "top_logprobs": [_best_by_text(token.alternatives) for token in choice.tokens],
            "text_offset": [token.offset for token in choice.tokens],
        }
        # Clients know no third reason, and a superseded request is not a failure.
        finish = "stop" if choice.finish == "cancelled" else choice.finish
        return {
            "index": choice.index,
            "text": choice.text,
            "finish_reason": finish,
            "logprobs": logprobs if self._logprobs else None,
        }


def _best_by_text(alternatives: Sequence[tuple[str, float]]) -> dict[str, float]:
    """Different tokens can read alike, as all end tokens do; the likelier one stands."""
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
