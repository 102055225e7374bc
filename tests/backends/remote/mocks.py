"""vLLM 0.35.0 and SGLang 1.0.1 as their source describes them, limits included, over a toy model."""

import asyncio
import json
import threading
import zlib
from dataclasses import dataclass, field

import numpy as np
from aiohttp import web

from copilot_server.tokens import common_length

SIZE = 6000  # more tokens than vLLM can score at once
EOS = 256


def logprobs_after(tokens):
    """The toy model: any change to the tokens changes everything."""
    logits = np.random.default_rng(zlib.crc32(np.array(tokens, np.int64).tobytes())).normal(0, 5, SIZE)
    return normalised(logits)


def normalised(logits):
    return logits - np.logaddexp.reduce(logits)


def greedy_tokens(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logprobs_after(tokens).argmax()))
    return tokens[len(prompt) :]


def top(row, count):
    return [int(token) for token in np.argsort(-row)[:count]]


def need(condition):
    if not condition:
        raise web.HTTPBadRequest


@dataclass
class Step:
    token: int
    raw: np.ndarray
    biased: np.ndarray
    finish: str | None


@dataclass(eq=False)
class Work:
    prompt: list
    salt: str
    length: int
    temperature: float
    seed: int
    stops: list
    bias: dict
    name: str | None = None
    written: list = field(default_factory=list)


class Mock:
    owner = None
    block = 1

    def __init__(self, vocabulary, *, key=None, tls=None, prefix=""):
        self.vocabulary, self.key = vocabulary, key
        self.model, self.root, self.context = "toy", "/nowhere/toy", 1024
        self.adapter = None  # the name of a LoRA adapter that is loaded beside the model
        self.requests = []  # (path, body)
        self.work = []  # every generation so far
        self.active = []
        self.intercept = None  # an async function that may answer in place of any route
        self.pace = 0  # seconds for each token
        self.hold_at = None  # a stream stalls once it has sent this many tokens
        self.cut_at = None  # or loses its connection
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        port = asyncio.run_coroutine_threadsafe(self._start(tls, prefix), self._loop).result()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}{prefix}"

    async def _start(self, tls, prefix):
        @web.middleware
        async def guard(request, handler):
            self.requests.append((request.path, await request.json() if request.can_read_body else None))
            if self.intercept and (reply := await self.intercept(request)) is not None:
                return reply
            public = request.path.endswith("/health")
            if self.key and not public and request.headers.get("Authorization") != f"Bearer {self.key}":
                raise web.HTTPUnauthorized
            return await handler(request)

        app = web.Application(middlewares=[guard])
        for path, handler in {"/health": self.health, "/v1/models": self.models, **self.routes()}.items():
            app.router.add_route("*", prefix + path, handler)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        return self._runner.addresses[0][1]

    def close(self):
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def served(self, prompt):
        return [work for work in self.work if work.prompt[: len(prompt)] == prompt]

    def card_root(self):
        return self.root

    async def health(self, request):
        return web.Response()

    async def models(self, request):
        card = {"id": self.model, "owned_by": self.owner, "root": self.card_root(), "max_model_len": self.context}
        adapter = card | {"id": self.adapter, "root": "/nowhere/adapter", "parent": self.model, "max_model_len": None}
        return web.json_response({"object": "list", "data": [card, adapter] if self.adapter else [card]})

    def begin(self, work):
        """Returns the cached count. The last token is always computed."""
        need(all(0 <= token < SIZE for token in work.prompt))
        earlier = (old.prompt + old.written[:-1] for old in self.work if old.salt == work.salt)
        shared = max((common_length(tokens, work.prompt[:-1]) for tokens in earlier), default=0)
        self.work.append(work)
        return shared // self.block * self.block

    def steps(self, work):
        random = np.random.default_rng(work.seed)
        for count in range(1, work.length + 1):
            raw = logprobs_after(work.prompt + work.written)
            biased = raw.copy()
            for token, bias in work.bias.items():
                biased[int(token)] += bias
            token = int((biased + work.temperature * random.gumbel(size=SIZE)).argmax())
            work.written.append(token)
            finish = "stop" if token in (EOS, *work.stops) else "length" if count == work.length else None
            yield Step(token, raw, normalised(biased), finish)
            if finish:
                return

    async def send(self, request, work, events):
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self.active.append(work)
        try:
            await reply.prepare(request)
            for sent, event in enumerate(events):
                while sent == self.hold_at:
                    await reply.write(b": ping\n\n")
                    await asyncio.sleep(0.005)
                if sent == self.cut_at:
                    await asyncio.sleep(0.05)
                    request.transport.abort()
                    return reply
                await reply.write(b"data: " + json.dumps(event).encode() + b"\n\n")
                await asyncio.sleep(self.pace)
            await reply.write(b"data: [DONE]\n\n")
        except ConnectionError:
            pass
        finally:
            self.active.remove(work)
        return reply


class Vllm(Mock):
    owner = "vllm"
    block = 16
    knows_logprob_token_ids = reports_cache = True
    max_logprobs = 20
    speculates = False  # as 0.32 does

    def routes(self):
        return {"/v1/completions": self.completions, "/detokenize": self.detokenize}

    async def detokenize(self, request):
        return web.json_response({"prompt": self.vocabulary.spell((await request.json())["tokens"])})

    async def completions(self, request):
        body = await request.json()
        if body["model"] not in (self.model, self.adapter):
            raise web.HTTPNotFound
        stops, bias = body.get("stop_token_ids", []), body.get("logit_bias") or {}
        wanted = body.get("logprob_token_ids") if self.knows_logprob_token_ids else None
        need(1 <= body["max_tokens"] <= self.context - len(body["prompt"]))
        need(body["logprobs"] <= self.max_logprobs and len(stops) <= 128 and len(bias) <= 1024)
        need(not (self.speculates and (bias or (body["temperature"] and body.get("min_p")))))
        need(body.get("min_tokens", 0) in (0, body["max_tokens"]))
        bias = dict.fromkeys([EOS, *stops], -np.inf) if body.get("min_tokens") else bias
        need(len(allowed := body.get("allowed_token_ids", ())) <= 1024)
        bias = dict.fromkeys(allowed, 1000) or bias
        if self.speculates and wanted:
            raise web.HTTPInternalServerError
        need(len(wanted or ()) <= 128)  # as in 0.32; 0.35 takes 256
        need(0 <= body["temperature"] <= 2 and 0 < body.get("top_p", 1) <= 1 and body["return_tokens_as_token_ids"])
        work = Work(
            body["prompt"], body["cache_salt"], body["max_tokens"], body["temperature"], body["seed"], stops, bias
        )
        details = {"cached_tokens": self.begin(work)}
        usage = {"prompt_tokens_details": details if self.reports_cache else None}

        def choice(step):
            listed = [step.token, *(wanted or top(step.raw, body["logprobs"]))]
            logprobs = {
                "tokens": [f"token_id:{step.token}"],
                "token_logprobs": [step.raw[step.token]],
                "top_logprobs": [{f"token_id:{token}": step.raw[token] for token in listed}],
            }
            return {"index": 0, "text": "", "logprobs": logprobs, "finish_reason": step.finish}

        def events():
            yield from ({"choices": [choice(step)]} for step in self.steps(work))
            if body["stream_options"]["include_usage"]:
                yield {"choices": [], "usage": usage}

        if body.get("stream"):
            return await self.send(request, work, events())
        (step,) = self.steps(work)
        return web.json_response({"choices": [choice(step)], "usage": usage})


class Sglang(Mock):
    owner = "sglang"
    incremental = False
    reserved = 0  # tokens of the context that speculation or a small KV cache takes

    def routes(self):
        return {
            "/generate": self.generate,
            "/detokenize": self.detokenize,
            "/model_info": self.model_info,
            "/server_info": self.server_info,
            "/abort_request": self.health,
        }

    def card_root(self):
        return self.model

    async def server_info(self, request):
        return web.json_response({"max_req_input_len": self.context - self.reserved - 6})

    async def model_info(self, request):
        return web.json_response({"model_path": self.root, "tokenizer_path": self.root})

    async def detokenize(self, request):
        body = await request.json()
        skipped = self.vocabulary.control if body.get("skip_special_tokens", True) else ()
        return web.json_response({"text": self.vocabulary.spell([t for t in body["tokens"] if t not in skipped])})

    async def generate(self, request):
        body = await request.json()
        prompt, given = body["input_ids"], body["sampling_params"]
        need(len(prompt) + max(6, given["max_new_tokens"]) <= self.context - self.reserved)
        need(given.get("top_k", -1) != 0 and 0 < given.get("top_p", 1) <= 1 and given.get("repetition_penalty", 1) <= 2)
        limits = given["max_new_tokens"], given["temperature"], given["sampling_seed"]
        stops, bias = given.get("stop_token_ids", []), given.get("logit_bias") or {}
        work = Work(prompt, body["cache_salt"], *limits, stops, bias, body.get("rid"))
        events = self._events(body, work, self.begin(work))
        return await self.send(request, work, events) if body.get("stream") else web.json_response([*events][-1])

    def _events(self, body, work, cached):
        lists = {"output_token_logprobs": [], "output_top_logprobs": [], "output_token_ids_logprobs": []}
        for count, step in enumerate(self.steps(work), 1):
            asked = [step.token], top(step.biased, body.get("top_logprobs_num", 0)), body.get("token_ids_logprob", [])
            chosen, best, wanted = ([(step.biased[token], token, None) for token in tokens] for tokens in asked)
            for values, value in zip(lists.values(), (chosen[0], best, wanted), strict=True):
                values.append(value)
            meta = {name: values[-1:] if self.incremental else values for name, values in lists.items() if values[-1]}
            meta |= {"completion_tokens": count, "output_token_logprobs_length": count, "cached_tokens": cached}
            yield {"text": "", "meta_info": meta | {"finish_reason": step.finish and {"type": step.finish}}}


class IncrementalSglang(Sglang):
    incremental = True
