"""A backend with no model: it continues a few known texts. Sampling, the engine and all above them are real.

`python -m tests.support.scripted_backend serve --model TINY` is the server with it. The model gives only a vocabulary.
"""

import time
from dataclasses import dataclass

import numpy as np

from copilot_server.backends.base import BackendInfo, Ended
from copilot_server.backends.sampling import Sampler
from copilot_server.serving import loader
from copilot_server.tokens import common_length
from copilot_server.vocabulary import load_vocabulary
from tests.support.samples import BOX_ANSWER, BOX_PREFIX

# Where the text before the cursor ends as a part of one of these does, the next token goes on from there.
SCRIPT = [
    BOX_PREFIX + BOX_ANSWER,
    "\nself.height = height\nself.depth = depth",
    "def add(a, b):\n    return a + b",
    "print(min(width, height))",
    'log.info("saved %s", path)\n',
    "1, 2, 3, 4, 5, 6, 7",
    "a, b, c, d, e, f, g",
    'c = "😀🎉合計"\nd = "😀🎉合計"\n',
]
# A rewrite is the old text with this word put right.
MISSPELT = b"recieve", b"receive"
CHUNK_TOKENS = 128
_FILLER = b"lorem ipsum "  # the answer everywhere else, without end
_MIN_MATCH_BYTES, _MAX_MATCH_BYTES = 8, 64


@dataclass
class _Sequence:
    sampler: Sampler
    computed: int


class ScriptedBackend:
    def __init__(self, model, draft, settings, progress):
        self._vocabulary = vocabulary = load_vocabulary(model.path)
        self._bytes = {piece: token for token, piece in enumerate(vocabulary.pieces) if len(piece) == 1}
        context, cache = settings.sizes(model.context_limit)
        self.info = BackendInfo(
            "llamacpp", "a script", False, context, cache * (settings.sequences or 2), "off", isolates=True
        )
        self.reset()

    def forward(self):
        """One pass. Tests count, hold or break these."""
        time.sleep(0.0002)

    def wait_for_a_command(self):
        """Holds a pass until the engine has been told something more."""
        hold_until(self._running[0].sampler.job.interrupted)

    def has_room(self, job):
        jobs = {each.sampler.job for each in self._running}
        return not jobs or sum(each.max_cache_tokens for each in jobs | {job}) <= self.info.cache_size

    def submit(self, job):
        prompts = (tokens for owner, tokens in self._cached if owner == job.owner)
        job.usage.cached_tokens = max((common_length(list(job.prompt), tokens) for tokens in prompts), default=0)
        self._running += [_Sequence(Sampler(job, index), job.usage.cached_tokens) for index in range(job.sampling.n)]

    def step(self):
        self.forward()
        events = []
        for each in [each for each in self._running if not each.sampler.job.background] or list(self._running):
            job, sampler = each.sampler.job, each.sampler
            each.computed = job.prefilled = min(len(job.prompt), each.computed + CHUNK_TOKENS)
            if each.computed < len(job.prompt):
                continue
            token = sampler.sample(self._logits(job, sampler.generated)) if job.sampling.max_tokens else None
            stops = token and token.id in job.end_tokens
            events += [token] if token and not stops else []
            if stops or len(sampler.generated) >= job.sampling.max_tokens:
                events.append(Ended(job, sampler.choice, "stop" if stops else "length"))
                self.cancel(job, sampler.choice)
        return events

    def cancel(self, job, choice=None):
        for each in [each for each in self._running if each.sampler.job is job]:
            if choice in (None, each.sampler.choice):
                self._running.remove(each)
                self._cached = [*self._cached[-63:], (job.owner, list(job.prompt[: each.computed]))]

    def reset(self):
        self._running, self._cached = [], []

    def close(self):
        pass

    def _logits(self, job, generated):
        ids, tokens = self._vocabulary.ids, [*job.prompt, *generated]
        if ids["<fim_middle>"] in tokens:
            tokens = tokens[: tokens.index(ids["<fim_suffix>"])] + tokens[tokens.index(ids["<fim_middle>"]) :]
        following = _next_byte(self._vocabulary.decode(tokens[-_MAX_MATCH_BYTES:]))
        if job.old_text:
            following = self._vocabulary.decode(job.old_text).replace(*MISSPELT)[len(generated) :][:1]
        row = np.zeros(len(self._vocabulary.pieces), np.float32)
        row[self._bytes[following] if following else ids["<|endoftext|>"]] = 20
        return row


def hold_until(condition):
    """For the engine's thread, where a test that has failed must not hang."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)


def _next_byte(text):
    """Empty at the end of a scripted text."""
    for length in range(len(text), _MIN_MATCH_BYTES - 1, -1):
        for known in map(str.encode, SCRIPT):
            if (at := known.find(text[-length:])) >= 0:
                return known[at + length : at + length + 1]
    at = next((n for n in range(len(_FILLER) - 1, 0, -1) if text.endswith(_FILLER[:n])), 0)
    return _FILLER[at : at + 1]


if __name__ == "__main__":
    from copilot_server.cli.main import main

    loader.load_backend = ScriptedBackend
    main()
