"""What of the model's text is shown: the part that it is sure of, cut to fit the file."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from copilot_server.completion.confidence import first_doubt, sureness
from copilot_server.engine.output import Output
from copilot_server.request import Choice, CompletionRequest
from copilot_server.syntax import Hole, language_of


class Trimmer:
    def __init__(self, request: CompletionRequest, sentinels: Sequence[str], confidence: float) -> None:
        self._request = request
        self._threshold = 0 if request.explicit else confidence if request.confidence is None else request.confidence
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

    def enough(self, output: Output) -> bool:
        return first_doubt(output.tokens, self._threshold) is not None or self.hole.is_whole(output.text)

    def fit(self, raw: Choice) -> Choice:
        doubt = first_doubt(raw.tokens, self._threshold)
        if doubt is None:
            fit = self.hole.fit(raw.text, "length" if raw.finish == "length" else "stop")
        else:
            fit = self.hole.fit(raw.text[:doubt], "unsure")
        return Choice(raw.index, fit.text, raw.finish)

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
                yield Choice(0, self.fit(raw).text[len(sent) :], part.finish)
            elif "\n" in raw.text[len(sent) :]:
                settled = self.hole.settled(raw.text[: first_doubt(raw.tokens, self._threshold)])
                if len(settled) > len(sent):
                    yield Choice(0, settled[len(sent) :])
                    sent = settled
