"""A request's prompt: which anchor it uses, then its tail and healing, within the model's context."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from copilot_server.errors import RequestError
from copilot_server.prompt.anchor import Anchor, Anchors
from copilot_server.prompt.families import NO_FIM
from copilot_server.prompt.healing import Healer, Healing
from copilot_server.prompt.layout import Layout
from copilot_server.prompt.placement import place, tail_of
from copilot_server.request import CompletionRequest

_LONGEST_TAIL = 256  # tokens; at half of this the anchor is moved in the background
_ANSWER_ROOM = 512
_QUICK_SLACK = 1.5  # a prompt that is only this much over is better computed once than twice


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    healing: Healing | None = None
    outgrown: bool = False  # a new anchor would serve better, and is worth computing while idle


class PromptBuilder:
    def __init__(
        self,
        layout: Layout,
        *,
        context: int,
        window: int,
        quick_window: int | None = None,
        anchor: bool = True,
        heal: bool = True,
    ) -> None:
        """`quick_window` is how many new tokens the first key at a new place may cost; None is no limit."""
        self.layout = layout
        self._vocabulary = layout.vocabulary
        self._continuation = Layout(layout.vocabulary, NO_FIM)
        self._context = context
        self._longest_tail = min(_LONGEST_TAIL, context // 8)
        self._window = min(window, context - self._longest_tail - min(_ANSWER_ROOM, context // 4))
        self._quick_window = quick_window
        self._anchors = Anchors() if anchor else None
        self._healer = Healer(layout.vocabulary) if heal else None

    def build(self, request: CompletionRequest) -> Prompt:
        if request.token_ids is not None:
            return self._given(request.token_ids)
        request = self._visible(request)
        anchor, tail = self._find(request) or self._place(request, hurry=not _patient(request))
        if not request.prefetch:
            anchor.last_tail = tail
        self.adopt(anchor)
        return self._prompt(request, anchor, tail)

    def successor(self, request: CompletionRequest, begun: Anchor | None) -> tuple[Anchor, Prompt]:
        """The anchor to replace an outgrown one, which is `begun` if that still fits, and its prompt."""
        request = self._visible(request)
        tail = self._tail_at(begun, request) if begun and begun.scope == self._scope(request) else None
        anchor, tail = (begun, tail) if begun and tail is not None else self._place(request, hurry=False)
        return anchor, self._prompt(request, anchor, tail)

    def adopt(self, anchor: Anchor) -> None:
        if self._anchors:
            self._anchors.use(anchor)

    def _prompt(self, request: CompletionRequest, anchor: Anchor, tail: str) -> Prompt:
        layout = self._layout_for(request)
        text = layout.loose(anchor.frame, tail)
        loose, healing = self._healer.heal(text) if self._healer else (self._vocabulary.encode(text), None)
        tokens = [*anchor.frame.tokens, *loose]
        if not tokens:  # the model needs something to continue, and a document follows the end of another
            tokens = [self._vocabulary.ids.get("<|endoftext|>", min(self._vocabulary.control))]
        if len(tokens) + (healing.most_tokens if healing else 0) >= self._context:
            raise RequestError("prompt", f"does not fit a context of {self._context} tokens; raise --context-size")
        long_tail = len(loose) > self._longest_tail // 2 and "\n" in tail.lstrip() and not layout.ends_in_prefix
        return Prompt(tokens, healing, outgrown=long_tail or anchor.hurried or anchor.offered != request.snippets)

    def _given(self, tokens: Sequence[int]) -> Prompt:
        if not 0 < len(tokens) < self._context:
            raise RequestError("prompt", f"should have 1 to {self._context - 1} token ids")
        if min(tokens) < 0 or max(tokens) >= len(self._vocabulary.pieces):
            raise RequestError("prompt", f"token ids should be from 0 to {len(self._vocabulary.pieces) - 1}")
        return Prompt(list(tokens))

    def _find(self, request: CompletionRequest) -> tuple[Anchor, str] | None:
        for anchor in self._anchors.within(self._scope(request)) if self._anchors else ():
            tail = self._tail_at(anchor, request)
            if tail is None or (anchor.hurried and _patient(request)):
                continue
            # Clients pick new snippets as the user types. Those can wait; a change of snippets alone is meant.
            typing = request.session and (request.prefetch or anchor.is_typing(tail))
            if anchor.offered == request.snippets or typing:
                return anchor, tail
        return None

    def _tail_at(self, anchor: Anchor, request: CompletionRequest) -> str | None:
        tail = anchor.tail_in(request.prefix, request.suffix or "")
        if tail is None or len(self._vocabulary.encode(tail)) > self._longest_tail:
            return None
        # With no suffix to compute again, moving to a new line is nearly free.
        return None if "\n" in tail.lstrip() and not anchor.suffix.strip() else tail

    def _place(self, request: CompletionRequest, hurry: bool) -> tuple[Anchor, str]:
        layout, scope, budget = self._layout_for(request), self._scope(request), self._budget(request)
        if not self._anchors:
            return place(layout, request, "", scope, budget, None), ""
        anchors, quick = self._anchors, self._quick_window
        tail = tail_of(self._vocabulary, request.prefix, self._longest_tail // 2)
        earlier = [anchor for anchor in anchors.within(scope) if not anchor.hurried]
        anchor = place(layout, request, tail, scope, budget, earlier)
        if not (hurry and quick) or anchors.new_tokens(anchor) <= quick * _QUICK_SLACK:
            return anchor, tail
        # The text above may be cached while the suffix never is, so first try all of that with less of this.
        anchor = place(layout, request, tail, scope, budget, earlier, suffix_budget=quick)
        if anchors.new_tokens(anchor) > quick:
            anchor = place(layout, request, tail, scope, quick, anchors.within(scope))
        anchor.hurried = True
        return anchor, tail

    def _visible(self, request: CompletionRequest) -> CompletionRequest:
        return replace(request, suffix="") if request.suffix and not self.layout.family.fim else request

    def _layout_for(self, request: CompletionRequest) -> Layout:
        return self._continuation if request.suffix is None else self.layout

    def _budget(self, request: CompletionRequest) -> int:
        if request.suffix is not None:
            return self._window
        # A plain continuation is not typed at, so it gets all the context that its answer leaves.
        return self._context - self._longest_tail - min(request.sampling.max_tokens + 8, self._context // 2)

    def _scope(self, request: CompletionRequest) -> Hashable:
        plain = request.suffix is None
        return request.session, request.path, request.language, request.repo, plain, self._budget(request)


def _patient(request: CompletionRequest) -> bool:
    """Whether the caller would rather wait for the whole window than have an answer before the next key."""
    return request.explicit or (request.raw and not (request.prefetch and request.sampling.max_tokens))
