"""What every route translates to and from: a request, and a suggestion made of edits. Plain data."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Literal

Finish = Literal["stop", "length", "cancelled"]
DocumentEvent = Literal["opened", "cursor", "closed"]
SessionKey = tuple[str, str | None]  # a user and a session
NEXT_EDIT_ID = "edit-"  # starts the id by which an editor reports a next edit, as opposed to a completion


class Mode(Flag):
    """The reason for a request. Routes state it; a request that only fills the cache is `PREFETCH | RAW`."""

    TYPED = 0  # the user typed, and is waiting
    EXPLICIT = auto()  # the user asked for a suggestion, so an unsure one beats none
    PREFETCH = auto()  # nobody is waiting for it yet
    RAW = auto()  # the caller wants the model's text as it is, token by token
    REST = auto()  # a prefetch that the user will see: the rest of a line whose sure start shows


@dataclass(frozen=True)
class Sampling:
    """How tokens are chosen. The defaults are greedy.

    The order is: penalties, temperature, top_k, top_p, min_p. The repetition penalty counts the last
    `REPETITION_WINDOW` tokens of prompt and output; the other two penalties count the output alone.
    """

    max_tokens: int = 128
    min_tokens: int = 0
    n: int = 1
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0  # 0 is off
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    seed: int | None = None
    logprobs: int | None = None  # how many alternatives to report beside each token
    ignore_eos: bool = False


REPETITION_WINDOW = 256
MAX_CHOICES = 16
MAX_LABEL_CHARS = 4096  # characters in a path or a name


@dataclass(frozen=True)
class Snippet:
    """A piece of another file. `path` is only ever a label."""

    path: str
    text: str


@dataclass(frozen=True)
class CompletionRequest:
    prefix: str
    suffix: str | None = None  # None asks for a plain continuation, "" for the end of a file
    path: str | None = None
    language: str | None = None
    repo: str | None = None
    snippets: tuple[Snippet, ...] = ()
    members: tuple[str, ...] = ()  # the names that are likeliest after the cursor's dot
    sampling: Sampling = Sampling()
    stop: tuple[str, ...] = ()
    user: str = ""  # nothing that is kept for one user serves another
    session: str | None = None  # a newer request of the same user and session ends this one
    mode: Mode = Mode.TYPED
    document: DocumentEvent | None = None  # news of the file, in place of a question; always a prefetch
    confidence: float | None = None  # overrides the server's threshold
    overwrites_closers: bool = False  # the client hides the rest of the line and types over its closers
    can_replace: bool = False  # the client applies an edit that reaches past the cursor, within its line
    time_limit: float | None = None  # seconds of decoding after which a trimmed suggestion ends with its line
    sliding: bool = False  # the client cut the prefix, and will cut it lower as lines are added
    token_ids: tuple[int, ...] | None = None  # a ready prompt, in place of all the text above
    explain: bool = False  # spell out the prompt in the usage

    @property
    def explicit(self) -> bool:
        return Mode.EXPLICIT in self.mode

    @property
    def prefetch(self) -> bool:
        return Mode.PREFETCH in self.mode

    @property
    def raw(self) -> bool:
        return Mode.RAW in self.mode

    @property
    def rest(self) -> bool:
        return Mode.REST in self.mode

    @property
    def editor(self) -> SessionKey:
        """Returns who sent it. Clients that name no session count as one editor for each user."""
        return self.user, self.session

    @property
    def from_editor(self) -> bool:
        """Returns whether similar requests will follow. A script's one-off prompt may as well be computed anywhere."""
        return self.session is not None or self.prefetch or not self.raw


@dataclass(frozen=True)
class ScoredToken:
    text: str
    offset: int  # where it starts in the choice's text, in characters
    logprob: float
    alternatives: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Chunk:
    """The text that the model wrote for choice number `index`: all of it, or in a stream its next part."""

    index: int
    text: str
    finish: Finish | None = None
    tokens: tuple[ScoredToken, ...] = ()


OnText = Callable[[Chunk], Awaitable[None]]  # receives text that is final, ahead of the whole suggestion


@dataclass(frozen=True)
class Edit(Chunk):
    """A proposed change: `text` replaces the characters from `start` to `end`, counted from the cursor."""

    start: int = 0
    end: int = 0
    untrimmed: str | None = None  # what the model wrote
    reasons: tuple[str, ...] = ()  # why `text` differs from that
    cut_by: Literal["doubt", "deadline"] | None = None  # what kept the model from writing more
    has_rest: bool = False  # it is the sure start of a line, which the model would go on with

    @property
    def score(self) -> float:
        """Returns the mean log-probability of the tokens in `text`."""
        logprobs = [token.logprob for token in self.tokens if token.offset < len(self.text)]
        return sum(logprobs) / len(logprobs) if logprobs else -math.inf


@dataclass
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0  # prompt tokens that were not computed again
    completion_tokens: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    queue_ms: float = 0.0
    prefill_ms: float = 0.0  # up to the first token
    decode_ms: float = 0.0
    skipped_tokens: int = 0  # prompt tokens that a cancel left uncomputed
    recalled: bool = False  # the answer came from the suggestion cache
    prompt_text: str | None = None
    prompt_limit: str | None = None  # the setting that bounded the prompt's length
    healed_text: str = ""  # typed characters that the prompt leaves out, and that the model wrote again

    def followed_by(self, retry: "Usage") -> "Usage":
        """Returns this usage with the work of a second generation from the same prompt."""
        return replace(
            self,
            completion_tokens=self.completion_tokens + retry.completion_tokens,
            drafted_tokens=self.drafted_tokens + retry.drafted_tokens,
            accepted_tokens=self.accepted_tokens + retry.accepted_tokens,
            decode_ms=self.decode_ms + retry.queue_ms + retry.prefill_ms + retry.decode_ms,
        )

    @property
    def computed_tokens(self) -> int:
        return self.prompt_tokens - self.cached_tokens - self.skipped_tokens

    @property
    def tokens_per_second(self) -> float:
        """Returns the speed of decoding. The first token comes with the prompt's pass, so it does not count."""
        return (
            1000 * (self.completion_tokens - 1) / self.decode_ms if self.completion_tokens and self.decode_ms else 0.0
        )


@dataclass(frozen=True)
class Suggestion:
    edits: tuple[Edit, ...]
    usage: Usage = field(default_factory=Usage)

    @classmethod
    def empty(cls, finish: Finish, *reasons: str) -> "Suggestion":
        return cls((Edit(0, "", finish, reasons=reasons),))

    @property
    def cancelled(self) -> bool:
        return any(edit.finish == "cancelled" for edit in self.edits)
