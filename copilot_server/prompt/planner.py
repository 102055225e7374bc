"""Chooses the prompt to compute at a new place, given what the backend has cached and how quick it is."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from copilot_server.prompt.anchor import Anchor, Anchors
from copilot_server.prompt.file_windows import continued_heads, file_windows, outdated_heads
from copilot_server.prompt.layout import Layout
from copilot_server.prompt.placement import place, place_after
from copilot_server.prompt.window import last_lines
from copilot_server.request import CompletionRequest

_SLACK = 1.5  # a prompt that is only this much over is better computed once than twice
_STEP_SLACK = 2  # likewise in a pause, where a smaller step would delay the whole window by most of its own time
_NEGLIGIBLE_SHARE = 1 / 4  # of the quick tokens
_FIRST_SUFFIX_TOKENS = 16  # the rest of the line and about one more; 40 are no better
_MIN_HEAD_SHARE = 0.6  # of the text above that a new window would have
_MAX_TRIES = 3  # each encodes a whole prompt


@dataclass(frozen=True)
class Pace:
    """Says how much the backend holds and can compute in time, in tokens."""

    cached: Callable[[str, Sequence[int]], int]  # how long a start of this user's prompt the backend holds
    quick: int  # what the first key at a new place may cost
    step: int  # what a pause in typing computes
    file: int = 0  # how much of the cache an open file may fill
    widens: bool = False  # whether a prompt may exceed the window by text that is cached anyway


class Planner:
    """Weighs the anchors that a place could have by the tokens that each would cost."""

    def __init__(self, layout: Layout, anchors: Anchors, window: int, room: int, pace: Pace) -> None:
        """Makes the planner. `room` is the most that the context leaves for a prompt."""
        self._layout = layout
        self._anchors = anchors
        self._window = window
        self._longest = room if pace.widens else window
        self._pace = pace

    def is_affordable(self, anchor: Anchor) -> bool:
        return self._cost(anchor) <= self._pace.quick * _SLACK

    def first(self, request: CompletionRequest, tail: str, scope: Hashable) -> Anchor:
        """Returns the anchor for a waiting keystroke: cached text above and a line below, or a small new window."""
        quick, whole = self._pace.quick, self._whole(request, tail, scope)
        negligible = quick * (_SLACK if request.explicit else _NEGLIGIBLE_SHARE)
        if (cost := self._cost(whole)) <= negligible:
            return whole
        suffix = 0 if self._layout.suffix_first else quick // 2 if request.explicit else _FIRST_SUFFIX_TOKENS
        if continued := self._continued(request, tail, scope, quick, suffix):
            return continued if self._cost(continued) + negligible < cost else whole
        if cost <= quick * _SLACK:
            return whole
        may_lag = request.path and not request.explicit  # without a path, an earlier text may be another file's
        outdated = self._continued(request, tail, scope, quick, suffix, outdated_heads) if may_lag else None
        return outdated or self._small(request, tail, scope, quick)

    def better(self, request: CompletionRequest, tail: str, scope: Hashable, present: int) -> Anchor:
        """Returns the anchor to compute in idle time, while typing goes on with a prompt of `present` tokens."""
        best = self._whole(request, tail, scope)
        cost = self._cost(best)
        # Snippets after the suffix are computed again at each new place. A short file is cheaper to compute after them.
        may_trail = self._layout.family.fim and not (self._layout.suffix_first or best.lends_to_snippets)
        if may_trail and cost > self._pace.quick * _NEGLIGIBLE_SHARE:
            continued = self._continued(request, tail, scope, max(cost, self._window // 2), None)
            if continued and len(continued.head) >= len(best.head) * _MIN_HEAD_SHARE:
                saves_time = cost - self._cost(continued) > self._pace.quick * _NEGLIGIBLE_SHARE
                if saves_time or len(continued.head) > len(best.head):
                    return continued
        step = max(self._pace.step, 2 * present)
        return self._small(request, tail, scope, step) if cost > step * _STEP_SLACK else best

    def file_windows(self, request: CompletionRequest, tail: str, scope: Hashable) -> Iterator[Anchor]:
        """Yields the windows that the backend lacks: of a file just opened, or else of the text above the cursor."""
        vocabulary, size = self._layout.vocabulary, min(self._longest - self._window // 3, self._pace.file)
        request, fresh = replace(request, snippets=()), min(size, self._window * 2 // 3)
        if size <= 0:
            return
        if request.document == "opened":
            heads = file_windows(vocabulary, request.prefix, request.suffix or "", size, self._pace.file)
        elif (continued := self._continued(request, tail, scope, fresh, 0)) and len(continued.frame.tokens) <= size:
            heads = [continued.head]
        else:
            heads = [last_lines(vocabulary, request.prefix.removesuffix(tail), fresh)]
        for head in heads:
            anchor = place_after(self._layout, replace(request, prefix=head), "", scope, head, (), self._window, 0)
            anchor.is_file_window = True
            if self._cost(anchor) > _FIRST_SUFFIX_TOKENS:
                self._anchors.use(anchor)
                yield anchor

    def _cost(self, anchor: Anchor) -> int:
        return len(anchor.frame.tokens) - self._pace.cached(anchor.owner, anchor.frame.tokens)

    def _whole(self, request: CompletionRequest, tail: str, scope: Hashable) -> Anchor:
        return place(self._layout, request, tail, scope, self._window, self._anchors.whole_windows(scope))

    def _small(self, request: CompletionRequest, tail: str, scope: Hashable, budget: int) -> Anchor:
        anchor = place(self._layout, request, tail, scope, budget, ())
        anchor.reduced_window = True
        return anchor

    def _continued(
        self,
        request: CompletionRequest,
        tail: str,
        scope: Hashable,
        max_cost: int,
        suffix_tokens: int | None,
        heads: Callable[[str, Iterable[Anchor], int], Iterable[tuple[str, Anchor]]] = continued_heads,
    ) -> Anchor | None:
        """Returns an anchor that goes on from an earlier one's text.

        Snippets that are no longer offered rule that one out.
        """
        above = request.prefix.removesuffix(tail)
        earlier = self._anchors.within(scope)
        sources = [anchor for anchor in earlier if not anchor.frame.snippets or anchor.offered == request.snippets]
        for head, source in islice(heads(above, sources, max_cost), _MAX_TRIES):
            leading = source.frame.snippets
            anchor = place_after(self._layout, request, tail, scope, head, leading, self._window, suffix_tokens)
            length = len(anchor.frame.tokens)
            says_enough = anchor.head_is_whole or length >= min(self._pace.quick, self._window) * _MIN_HEAD_SHARE
            if says_enough and length <= self._longest and self._cost(anchor) <= max_cost:
                return anchor
        return None
