"""Builds a request's prompt within the model's context: an anchor, then the tail and its healing."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from copilot_server.errors import RequestError
from copilot_server.prompt.anchor import Anchor, Anchors
from copilot_server.prompt.families import NO_FIM
from copilot_server.prompt.healing import Healer, Healing
from copilot_server.prompt.layout import Layout
from copilot_server.prompt.members import with_members
from copilot_server.prompt.placement import place, tail_of
from copilot_server.prompt.planner import Pace, Planner
from copilot_server.request import CompletionRequest

_MAX_TAIL_TOKENS = 256  # tokens; at half of this the anchor is moved in the background
_ANSWER_TOKENS, _HEALING_TOKENS = 512, 8


@dataclass(frozen=True)
class Prompt:
    """Holds the tokens to send, and the constraint on the first ones that the model writes."""

    tokens: list[int]
    healing: Healing | None = None
    anchor: Anchor | None = None
    needs_reanchor: bool = False  # a new anchor would serve better, and is worth computing while idle
    checkpoints: tuple[int, ...] = ()  # lengths of its start that later prompts will probably share


class PromptBuilder:
    """Builds prompts, and keeps the anchors that let one share its start with the last."""

    def __init__(
        self,
        layout: Layout,
        *,
        context: int,
        window: int,
        pace: Pace | None = None,
        anchor: bool = True,
        heal: bool = True,
    ) -> None:
        """Makes the builder. Without a `pace`, each prompt has the whole window at once."""
        self.layout = layout
        self._vocabulary = layout.vocabulary
        self._continuation = Layout(layout.vocabulary, NO_FIM)
        self._context = context
        self._max_tail_tokens = min(_MAX_TAIL_TOKENS, context // 8)
        room = context - self._max_tail_tokens - min(_ANSWER_TOKENS, context // 4)
        self._window = min(window, room)
        self._window_setting = "window" if window < room else "context_size"
        self._anchors = Anchors() if anchor else None
        self._planner = Planner(layout, self._anchors, self._window, room, pace) if pace and self._anchors else None
        self._healer = Healer(layout.vocabulary) if heal else None

    def build(self, request: CompletionRequest) -> Prompt:
        if request.token_ids is not None:
            return self._given(request.token_ids)
        request = self._visible(request)
        if not self._anchors or request.suffix is None:  # a plain continuation is not typed at
            anchor = place(self._layout_for(request), request, "", None, self._budget(request), None)
            return self._prompt(request, anchor, "")
        planner = None if _patient(request) else self._planner
        anchor, tail = self._find(self._anchors, request, planner) or self._place(self._anchors, request, planner)
        if not request.prefetch:
            anchor.last_tail = tail
        self._anchors.use(anchor)
        return self._prompt(request, anchor, tail)

    def limit_of(self, prompt: Prompt) -> str:
        """Returns the name of the setting that bounds this prompt's length."""
        return "latency_budget" if prompt.anchor and prompt.anchor.reduced_window else self._window_setting

    def successor(self, request: CompletionRequest, present: Prompt, begun: Prompt | None) -> Prompt:
        """Returns the prompt to replace one that needs a new anchor, on the anchor of `begun` if that still fits."""
        assert self._anchors, "only an anchored prompt needs a new anchor"
        request, anchor = self._visible(request), begun.anchor if begun else None
        tail = self._tail_at(anchor, request) if anchor and anchor.scope == _scope(request) else None
        if anchor and tail is not None:
            return self._prompt(request, anchor, tail)
        if not self._planner:
            return self._prompt(request, *self._place(self._anchors, request, None))
        tail = self._new_tail(request)
        return self._prompt(request, self._planner.better(request, tail, _scope(request), len(present.tokens)), tail)

    def adopt(self, prompt: Prompt) -> None:
        """Moves typing over to this prompt's anchor."""
        if self._anchors and prompt.anchor:
            self._anchors.use(prompt.anchor)

    def for_document(self, request: CompletionRequest) -> Iterator[Prompt]:
        """Yields the prompts to compute, in order, now that the file is open or the cursor rests in it."""
        if self._planner:
            for anchor in self._planner.file_windows(request, self._new_tail(request), _scope(request)):
                yield Prompt(list(anchor.frame.tokens), anchor=anchor)

    def forget(self, request: CompletionRequest) -> None:
        """Drops all of this editor's anchors in this file."""
        if self._anchors:
            self._anchors.forget(_scope(request))

    def _prompt(self, request: CompletionRequest, anchor: Anchor, tail: str) -> Prompt:
        layout = self._layout_for(request)
        hinted = with_members(tail, request)
        fits = hinted != tail and len(self._vocabulary.encode(hinted)) <= self._max_tail_tokens
        text = layout.loose(anchor.frame, hinted if fits else tail)
        loose, healing = self._healer.heal(text) if self._healer else (self._vocabulary.encode(text), None)
        tokens = [*anchor.frame.tokens, *loose]
        if not tokens:  # the model needs something to continue, and a document follows the end of another
            tokens = [self._vocabulary.ids.get("<|endoftext|>", min(self._vocabulary.control))]
        if len(tokens) + (healing.max_tokens if healing else 0) >= self._context:
            raise RequestError("prompt", f"does not fit a context of {self._context} tokens; raise --context-size")
        long_tail = len(loose) > self._max_tail_tokens // 2 and "\n" in tail.lstrip() and not layout.ends_in_prefix
        needs_reanchor = long_tail or anchor.reduced_window or anchor.offered != request.snippets
        return Prompt(tokens, healing, anchor, needs_reanchor, layout.checkpoints(anchor.frame))

    def _given(self, tokens: Sequence[int]) -> Prompt:
        if not 0 < len(tokens) < self._context:
            raise RequestError("prompt", f"should have 1 to {self._context - 1} token ids")
        if min(tokens) < 0 or max(tokens) >= len(self._vocabulary.pieces):
            raise RequestError("prompt", f"token ids should be from 0 to {len(self._vocabulary.pieces) - 1}")
        return Prompt(list(tokens))

    def _find(self, anchors: Anchors, request: CompletionRequest, planner: Planner | None) -> tuple[Anchor, str] | None:
        for anchor in anchors.within(_scope(request)):
            if anchor.is_file_window or (anchor.reduced_window and not planner):
                continue
            if (tail := self._tail_at(anchor, request)) is None:
                continue
            if planner and not planner.is_affordable(anchor):
                continue  # evicted since, or never finished
            # Clients pick new snippets as the user types. Those can wait; a change of snippets alone is meant.
            typing = request.session and (request.prefetch or anchor.is_typing(tail))
            if anchor.offered == request.snippets or typing:
                return anchor, tail
        return None

    def _tail_at(self, anchor: Anchor, request: CompletionRequest) -> str | None:
        tail = anchor.tail_in(request.prefix, request.suffix or "")
        if tail is None or len(self._vocabulary.encode(tail)) > self._max_tail_tokens:
            return None
        # With no suffix to compute again, moving to a new line is nearly free.
        ends_the_file = anchor.suffix_is_whole and not (anchor.suffix.strip() or anchor.frame.has_trailing_snippets)
        return None if "\n" in tail.lstrip() and ends_the_file else tail

    def _place(self, anchors: Anchors, request: CompletionRequest, planner: Planner | None) -> tuple[Anchor, str]:
        scope, tail = _scope(request), self._new_tail(request)
        if planner:
            return planner.first(request, tail, scope), tail
        return place(self.layout, request, tail, scope, self._window, anchors.whole_windows(scope)), tail

    def _new_tail(self, request: CompletionRequest) -> str:
        return tail_of(self._vocabulary, request.prefix, self._max_tail_tokens // 2)

    def _visible(self, request: CompletionRequest) -> CompletionRequest:
        return replace(request, suffix="") if request.suffix and not self.layout.family.fim else request

    def _layout_for(self, request: CompletionRequest) -> Layout:
        return self._continuation if request.suffix is None else self.layout

    def _budget(self, request: CompletionRequest) -> int:
        if request.suffix is not None:
            return self._window
        return self._context - min(request.sampling.max_tokens, self._context // 2) - _HEALING_TOKENS


def _scope(request: CompletionRequest) -> Hashable:
    return request.editor, request.path, request.language, request.repo


def _patient(request: CompletionRequest) -> bool:
    """Returns whether the caller would rather have the whole window and a repeatable answer than a quick one."""
    looking_ahead = request.prefetch and request.sampling.max_tokens > 0
    return request.sampling.seed is not None or (request.raw and not looking_ahead)
