"""Counts and times for Prometheus. Every label's values come from this program, none from a request."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from copilot_server.request import CompletionRequest, SessionKey, Usage
from copilot_server.serving.admission import Shed

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30)

_MAX_EDITORS = 256
_LANDMARK_CHARS, _MAX_TYPED_CHARS = 200, 400  # characters
# llama.cpp's plug-ins ask at once for what would follow an accept, and do not mark that as a prefetch.
_MIN_ACCEPT_SECONDS = 0.25


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._requests = self._counter("requests", "HTTP requests; 499 is a client that left", "route", "status")
        self._latency = self._histogram("request_seconds", "From a request's headers to its whole reply", "route")
        self._stages = self._histogram("stage_seconds", "A computed completion's queue, prefill and decode", "stage")
        self._cache = self._counter("suggestion_cache", "Completions by whether they were remembered", "result")
        self._prompt = self._counter("prompt_tokens", "Prompt tokens by whether they were cached", "source")
        self._generated = self._counter("generated_tokens", "Tokens that the model wrote")
        self._drafted = self._counter("draft_tokens", "Tokens that speculation proposed")
        self._draft_hits = self._counter("draft_accepted_tokens", "Proposed tokens that the model agreed with")
        self._shed = self._counter("shed", "Completions that the queue dropped or refused", "reason")
        self.shown = self._counter("suggestions_shown", "Distinct suggestions sent to editors")
        self.accepted = self._counter("suggestions_accepted", "Suggestions that ended up in the file")
        self.next_edits = {  # by the type of the event that reports one
            "view": self._counter("next_edits_shown", "Distinct next edits that editors showed"),
            "select": self._counter("next_edits_accepted", "Next edits that were taken"),
        }
        self.running = self._gauge("queue_running", "Completions in the pipeline")
        self.waiting = self._gauge(
            "queue_waiting", "Completions that wait for their turn, a model or room in its cache"
        )
        self.loaded = self._gauge("models_loaded", "Models in memory")
        # A series that appears with its first count hides that count from rate().
        for counter, values in (
            (self._shed, get_args(Shed)),
            (self._cache, ("hit", "miss")),
            (self._prompt, ("cached", "computed")),
        ):
            for value in values:
                counter.labels(value)

    def request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        if status == 200:  # quick refusals would flatter an overloaded server
            self._latency.labels(route).observe(seconds)

    def shed(self, reason: Shed) -> None:
        self._shed.labels(reason).inc()

    def completion(self, usage: Usage) -> None:
        if not usage.prompt_tokens:
            return
        self._cache.labels("hit" if usage.recalled else "miss").inc()
        if not usage.recalled:
            for stage, ms in (("queue", usage.queue_ms), ("prefill", usage.prefill_ms), ("decode", usage.decode_ms)):
                self._stages.labels(stage).observe(ms / 1000)

    def tokens(self, usage: Usage) -> None:
        """Counts the tokens of a job that an engine has finished, cancelled or failed, on that engine's thread."""
        self._prompt.labels("cached").inc(usage.cached_tokens)
        self._prompt.labels("computed").inc(max(0, usage.computed_tokens))
        self._generated.inc(usage.completion_tokens)
        self._drafted.inc(usage.drafted_tokens)
        self._draft_hits.inc(usage.accepted_tokens)

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(name, about, labels, "copilot_server", registry=self.registry)

    def _gauge(self, name: str, about: str) -> Gauge:
        return Gauge(name, about, (), "copilot_server", registry=self.registry)

    def _histogram(self, name: str, about: str, *labels: str) -> Histogram:
        return Histogram(name, about, labels, "copilot_server", registry=self.registry, buckets=_SECONDS)


@dataclass(frozen=True)
class _Shown:
    before: str
    text: str
    at: float = field(default_factory=time.monotonic)

    def taken_in(self, prefix: str) -> bool:
        # Only its first line: the closers that end it may stand after the cursor, and editors indent the others anew.
        line = self.text[: len(self.text) - len(self.text.lstrip())] + self.text.lstrip().partition("\n")[0].rstrip()
        return self.before + line in prefix[-len(self.before) - len(self.text) - _MAX_TYPED_CHARS :]

    def still_shown(self, prefix: str, text: str) -> bool:
        """Returns whether `text` is the rest of this suggestion, after the user typed along it."""
        return self.text.endswith(text) and prefix.endswith(self.before + self.text.removesuffix(text))


class AcceptTracker:
    def __init__(self, on_shown: Callable[[], None], on_accepted: Callable[[], None]) -> None:
        self._on_shown = on_shown
        self._on_accepted = on_accepted
        self._shown: OrderedDict[SessionKey, _Shown] = OrderedDict()
        self._reporting: OrderedDict[SessionKey, None] = OrderedDict()

    def answered(self, request: CompletionRequest, text: str) -> None:
        if request.prefetch or request.raw or request.explain or request.editor in self._reporting:
            return
        if shown := self._shown.get(request.editor):
            if text and shown.still_shown(request.prefix, text):
                return
            if shown.taken_in(request.prefix):
                if request.time_limit is not None and time.monotonic() - shown.at < _MIN_ACCEPT_SECONDS:
                    return
                self.reported(request.editor)
        if text.strip():
            self._shown[request.editor] = _Shown(request.prefix[-_LANDMARK_CHARS:], text)
            self._shown.move_to_end(request.editor)
            self._on_shown()
            if len(self._shown) > _MAX_EDITORS:
                self._shown.popitem(last=False)

    def told(self, editor: SessionKey, accepted: bool) -> None:
        """Notes that an editor reports what it shows and accepts. Nothing is inferred for it from then on."""
        already_counted = self._shown.pop(editor, None)
        self._reporting[editor] = None
        self._reporting.move_to_end(editor)
        if len(self._reporting) > _MAX_EDITORS:
            self._reporting.popitem(last=False)
        if accepted:
            self._on_accepted()
        elif not already_counted:
            self._on_shown()

    def reported(self, editor: SessionKey) -> None:
        """Notes that the editor took its last suggestion."""
        if self._shown.pop(editor, None):
            self._on_accepted()
