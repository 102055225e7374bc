"""A request's prompt: the window, the anchor and healing, within the model's context."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from copilot_server.errors import RequestError
from copilot_server.prompt.anchor import Anchor, Anchors
from copilot_server.prompt.families import NO_FIM
from copilot_server.prompt.healing import Healer, Healing
from copilot_server.prompt.layout import Layout, Surroundings
from copilot_server.prompt.window import first_lines, fitting_snippets, last_lines
from copilot_server.request import CompletionRequest

_LONGEST_TAIL = 256  # tokens; at half of this the anchor is moved in the background
_ANSWER_ROOM = 512
_SUFFIX_SHARE = _SNIPPET_SHARE = 1 / 6
_FRESH_SHARE = 0.8  # a new window leaves room to grow, so that its start can stay while the cursor moves down
_LEAST_SHARE = 0.4  # ... and up
_LANDMARK = 200  # characters by which a window's start is found again
# Clients cut a long prefix at a fixed length, so its start is gone a few keys later: leave out its first tenth.
_SLIDES_FROM, _SLIDING_MARGIN = 30_000, 10


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    healing: Healing | None = None
    outgrown: bool = False  # a new anchor would serve better, and is worth computing while idle


class PromptBuilder:
    def __init__(self, layout: Layout, *, context: int, window: int, anchor: bool = True, heal: bool = True) -> None:
        self.layout = layout
        self._vocabulary = layout.vocabulary
        self._continuation = Layout(layout.vocabulary, NO_FIM)
        self._context = context
        self._longest_tail = min(_LONGEST_TAIL, context // 8)
        self._window = min(window, context - self._longest_tail - min(_ANSWER_ROOM, context // 4))
        self._anchors = Anchors() if anchor else None
        self._healer = Healer(layout.vocabulary) if heal else None

    def build(self, request: CompletionRequest) -> Prompt:
        if request.token_ids is not None:
            return self._given(request.token_ids)
        layout = self._layout_for(request)
        if not layout.family.fim and request.suffix:
            request = replace(request, suffix="")
        anchor, tail = self._find(request) or self.place(request)
        anchor.last_tail = tail
        self.adopt(anchor)

        text = layout.loose(anchor.frame, tail)
        loose, healing = self._healer.heal(text) if self._healer else (self._vocabulary.encode(text), None)
        tokens = [*anchor.frame.tokens, *loose]
        if not tokens:  # the model needs something to continue, and a document follows the end of another
            tokens = [self._vocabulary.ids.get("<|endoftext|>", min(self._vocabulary.control))]
        if len(tokens) + (healing.most_tokens if healing else 0) >= self._context:
            raise RequestError("prompt", f"does not fit a context of {self._context} tokens; raise --context-size")
        long_tail = len(loose) > self._longest_tail // 2 and "\n" in tail.lstrip() and not layout.ends_in_prefix
        return Prompt(tokens, healing, outgrown=long_tail or anchor.offered != request.snippets)

    def place(self, request: CompletionRequest) -> tuple[Anchor, str]:
        """A new anchor for this request, and the text after it. Later prompts use it once it is adopted."""
        vocabulary, layout = self._vocabulary, self._layout_for(request)
        budget, scope = self._budget(request), self._scope(request)
        whole_suffix = (request.suffix or "") if layout.family.fim else ""
        suffix = first_lines(vocabulary, whole_suffix, int(budget * _SUFFIX_SHARE))
        snippets = fitting_snippets(vocabulary, request.snippets, int(budget * _SNIPPET_SHARE))
        surroundings = Surroundings(request.path, request.language, request.repo, snippets)
        budget -= len(layout.plain("", suffix, surroundings))

        tail = self._tail_of(request.prefix)
        above = request.prefix[: len(request.prefix) - len(tail)]
        head = self._head_of(above, max(budget, 1), scope, request.sliding or len(above) > _SLIDES_FROM)
        frame = layout.frame(head, suffix, surroundings)
        return Anchor(scope, head, head == above, suffix, suffix == whole_suffix, request.snippets, frame), tail

    def adopt(self, anchor: Anchor) -> None:
        if self._anchors:
            self._anchors.use(anchor)

    def _given(self, tokens: Sequence[int]) -> Prompt:
        if not 0 < len(tokens) < self._context:
            raise RequestError("prompt", f"should have 1 to {self._context - 1} token ids")
        if min(tokens) < 0 or max(tokens) >= len(self._vocabulary.pieces):
            raise RequestError("prompt", f"token ids should be from 0 to {len(self._vocabulary.pieces) - 1}")
        return Prompt(list(tokens))

    def _find(self, request: CompletionRequest) -> tuple[Anchor, str] | None:
        for anchor in self._anchors.within(self._scope(request)) if self._anchors else ():
            tail = anchor.tail_in(request.prefix, request.suffix or "")
            if tail is None or len(self._vocabulary.encode(tail)) > self._longest_tail:
                continue
            # Clients pick new snippets as the user types. Those can wait; a change of snippets alone is meant.
            if anchor.offered != request.snippets and not (request.session and anchor.is_typing(tail)):
                continue
            # With no suffix to compute again, moving is nearly free.
            if "\n" in tail.lstrip() and not anchor.suffix.strip():
                continue
            return anchor, tail
        return None

    def _tail_of(self, prefix: str) -> str:
        """The cursor's line, or the last words of a long one."""
        if not self._anchors:
            return ""
        line = prefix[prefix.rfind("\n") + 1 :]
        tail = last_lines(self._vocabulary, line, self._longest_tail // 2)
        if tail != line:
            return tail[max(0, tail.find(" ")) :]
        return self._line_break(prefix[: len(prefix) - len(line)][-_LANDMARK:]) + line

    def _line_break(self, above: str) -> str:
        """The end of `above` that this tokenizer joins to the next line's indent.

        Models write far better when the split is at a token boundary, as it would be in whole text.
        """
        words = above.rstrip()
        space = above[len(words) :]
        length = len("    x")
        for token in reversed(self._vocabulary.encode(above + "    x")):
            length -= len(self._vocabulary.piece(token))
            if length <= 0:
                break
        return space[max(0, len(space) + length) :]

    def _head_of(self, above: str, budget: int, scope: Hashable, sliding: bool) -> str:
        vocabulary = self._vocabulary
        if not self._anchors:
            return last_lines(vocabulary, above, budget)
        most = last_lines(vocabulary, above, budget)
        if most == above and not sliding:
            return above
        for anchor in self._anchors.within(scope):
            start = most.find(anchor.head[:_LANDMARK]) if anchor.head else -1
            if 0 <= start <= len(most) * (1 - _LEAST_SHARE):
                return most[start:]
        if sliding:
            above = above[above.find("\n", len(above) // _SLIDING_MARGIN, len(above) // 2) + 1 :]
        return last_lines(vocabulary, above, max(1, int(budget * _FRESH_SHARE)))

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
