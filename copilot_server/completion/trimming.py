"""Chooses what of the model's text is shown: the part that is worth it, cut to fit the file."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from copilot_server.completion.confidence import Assessment, Confidence
from copilot_server.completion.members import MemberEvidence
from copilot_server.engine.generation import Output
from copilot_server.postprocess import Insertion, Postprocessor, language_of
from copilot_server.request import Chunk, CompletionRequest, Edit, Finish, Mode, OnText, ScoredToken
from copilot_server.textfile import plain_lines

_ONE_WORD = re.compile(r"\s*\w+\s*")
# The first line of a body that only says that it is missing, and the lines that such a body may go on with.
_PLACEHOLDER = re.compile(
    r"(?:#|//|/\*|--|;+) ?(?:TODO|FIXME|(?i:.{0,40}\b(?:code|implementation|logic|solution)(?: goes)? here))\b.*"
)
_NO_OPS = frozenset({"pass", "..."})
_MAX_REST_TOKENS = 32


def as_rest(request: CompletionRequest) -> CompletionRequest:
    """Returns the request for the rest of the cursor's line, however unsure the model is of it."""
    sampling = replace(request.sampling, max_tokens=min(request.sampling.max_tokens, _MAX_REST_TOKENS))
    mode = request.mode | Mode.PREFETCH | Mode.REST
    return replace(request, mode=mode, sampling=sampling, confidence=0, stop=(*request.stop, "\n"))


class Trimmer:
    """Applies `postprocess`, the confidence setting and the deadline to one request's outputs."""

    def __init__(
        self, request: CompletionRequest, sentinels: Sequence[str], confidence: float, accepted: str = ""
    ) -> None:
        """Makes the trimmer. `accepted` ends the prefix, and is the start of a block that the output goes on with."""
        self._request, self._accepted = request, accepted
        self._began: float | None = None
        self._late: set[int] = set()  # the choices that the deadline ended
        self._lock = threading.Lock()  # while streaming, `enough` runs on the engine's thread
        self._postprocessor = Postprocessor(
            request.prefix.removesuffix(accepted),
            request.suffix or "",
            language=language_of(request.language, request.path),
            path=request.path,
            explicit=request.explicit,
            overwrites_closers=request.overwrites_closers,
            can_replace=request.can_replace,
            single_line="\n" in request.stop,
            sentinels=tuple(sentinels),
        )
        self.hole = self._postprocessor.hole
        self.level = 0 if request.explicit else confidence if request.confidence is None else request.confidence
        self._confidence = Confidence(self.level, self.hole, goes_on=bool(accepted))
        self._assessments: dict[Output, Assessment] = defaultdict(self._assessment)

    def for_model(self) -> CompletionRequest:
        """Returns the request with LF line ends, and without closers that would change the prompt at each bracket."""
        request = self._request
        suffix = (request.suffix or "")[len(self.hole.closers) :]
        return replace(request, prefix=plain_lines(request.prefix), suffix=plain_lines(suffix))

    def enough(self, output: Output) -> Finish | None:
        """Returns why decoding can stop, or None to go on. The engine's thread asks after each token."""
        with self._lock:
            if self._postprocessor.is_whole(self._accepted + output.text):
                return "stop"
        if self._assessments[output].doubt(output.tokens, final=False):
            return "stop"
        self._began = self._began or time.monotonic()
        limit = self._request.time_limit
        if limit is not None and time.monotonic() - self._began > limit and "\n" in output.text.lstrip():
            self._late.add(output.index)
            return "length"
        return None

    def fit(self, raw: Chunk) -> Edit:
        """Returns the edit to offer for a finished output."""
        accepted, is_late = self._accepted, raw.index in self._late
        assessment = self._assessment()  # a new one, since a stop string takes tokens back
        gave_up = assessment.doubt(raw.tokens, final=False)
        doubt = gave_up or assessment.doubt(raw.tokens, final=True)
        worth = (lambda offset: doubt.worth(offset - len(accepted))) if doubt else None
        ran_out = raw.finish == "length"
        with self._lock:
            fit = self._postprocessor.fit(
                accepted + raw.text,
                "unsure" if gave_up else "deadline" if is_late else "length" if ran_out else "stop",
                worth,
            )
        if self._is_stub(fit.text):
            fit = Insertion("", ("one word or a placeholder is no attempt",))
        return Edit(
            raw.index,
            fit.text[len(accepted) :] if fit.text.startswith(accepted) else "",
            raw.finish,
            raw.tokens,
            end=fit.replaces,
            untrimmed=raw.text,
            reasons=fit.reasons,
            cut_by="doubt" if doubt and fit.is_shortened else "deadline" if is_late else None,
            has_rest=bool(doubt and fit.text and fit.ends_mid_line),
        )

    def _assessment(self) -> Assessment:
        return Assessment(self._confidence, MemberEvidence(self._request))

    def _is_stub(self, text: str) -> bool:
        if not (self.level and self.hole.wants_phrase):
            return False
        return bool(_ONE_WORD.fullmatch(text)) or (not self.hole.cursor.language.prose and _is_placeholder(text))

    def by_lines(self, on_text: OnText) -> OnText:
        """Returns a receiver of one choice's tokens, which passes on whole lines once `fit` is sure to keep them."""
        text, tokens, sent, assessment = "", list[ScoredToken](), self._accepted, self._assessment()

        async def receive(chunk: Chunk) -> None:
            nonlocal text, sent
            text += chunk.text
            tokens.extend(chunk.tokens)
            if "\n" in chunk.text:
                doubt = assessment.doubt(tokens, final=False)
                with self._lock:
                    settled = self._postprocessor.settled(self._accepted + text[: doubt.start if doubt else None])
                if len(settled) > len(sent) and not self._is_stub(settled):
                    new, sent = settled[len(sent) :], settled
                    await on_text(Chunk(0, new))

        return receive


def _is_placeholder(text: str) -> bool:
    lines = filter(None, map(str.strip, text.splitlines()))
    starts_so = _PLACEHOLDER.fullmatch(next(lines, ""))
    return bool(starts_so) and all(line in _NO_OPS or _PLACEHOLDER.fullmatch(line) for line in lines)
