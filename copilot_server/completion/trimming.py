"""What of the model's text is shown: the part that it is sure of, cut to fit the file."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from copilot_server.completion.confidence import first_doubt, sureness
from copilot_server.engine.output import Output
from copilot_server.request import Choice, CompletionRequest, Finish
from copilot_server.syntax import Hole, language_of


class Trimmer:
    def __init__(self, request: CompletionRequest, sentinels: Sequence[str], confidence: float) -> None:
        self._request = request
        self._threshold = 0 if request.explicit else confidence if request.confidence is None else request.confidence
        self._began: float | None = None
        self.hole = Hole(
            request.prefix,
            request.suffix or "",
            language=language_of(request.language, request.path),
            path=request.path,
            explicit=request.explicit,
            overwrites_closers=request.overwrites_closers,
            sentinels=tuple(sentinels),
        )

    def for_model(self) -> CompletionRequest:
        """The request with LF line ends, and without the closers that would change the prompt at each bracket."""
        request = self._request
        suffix = (request.suffix or "")[len(self.hole.hidden) :]
        return replace(request, prefix=request.prefix.replace("\r\n", "\n"), suffix=suffix.replace("\r\n", "\n"))

    def enough(self, output: Output) -> Finish | None:
        if first_doubt(output.tokens, self._threshold) is not None or self.hole.is_whole(output.text):
            return "stop"
        self._began = self._began or time.monotonic()
        limit = self._request.time_limit
        late = limit is not None and time.monotonic() - self._began > limit
        if late and "\n" in output.text.lstrip() and output.tokens and "\n" in output.tokens[-1].text:
            return "length"
        return None

    def fit(self, raw: Choice) -> Choice:
        doubt = first_doubt(raw.tokens, self._threshold)
        if doubt is None:
            fit = self.hole.fit(raw.text, "length" if raw.finish == "length" else "stop")
        else:
            fit = self.hole.fit(raw.text[:doubt], "unsure")
        reasons = fit.reasons if doubt is None else ("the model was unsure", *fit.reasons)
        return Choice(raw.index, fit.text, raw.finish, untrimmed=raw.text, reasons=reasons)

    def ranked(self, raws: Sequence[Choice]) -> tuple[Choice, ...]:
        """The distinct suggestions, likeliest first; one empty choice if there is none."""
        scored = [(self.fit(raw), raw.tokens) for raw in raws]
        scored.sort(key=lambda pair: sureness(pair[1], len(pair[0].text)), reverse=True)
        distinct: dict[str, Choice] = {}
        for choice, _ in scored:
            if choice.text or not distinct:
                distinct.setdefault(choice.text, replace(choice, index=len(distinct)))
        return tuple(distinct.values())

    async def lines(self, parts: AsyncIterator[Choice]) -> AsyncIterator[Choice]:
        """One choice's lines as they settle. Together they equal what `fit` gives."""
        raw, sent = Choice(0, ""), ""
        async for part in parts:
            raw = raw.joined(part)
            if part.finish == "cancelled":
                yield part
            elif part.finish:
                whole = self.fit(raw)
                yield replace(whole, text=whole.text[len(sent) :])
            elif "\n" in raw.text[len(sent) :]:
                settled = self.hole.settled(raw.text[: first_doubt(raw.tokens, self._threshold)])
                if len(settled) > len(sent):
                    yield Choice(0, settled[len(sent) :])
                    sent = settled
