import time

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from copilot_server.backends.base import Failed
from copilot_server.selftest.contract import greedy
from tests.backends.remote.mocks import SIZE

PROMPT = list(range(300, 340))
CONTROL = ("<|endoftext|>", "<fim_prefix>", "<fim_middle>", "<fim_suffix>")


def write_tokenizer(folder, *, control=CONTROL, word="w"):
    """Bytes, control tokens, and made-up words."""
    folder.mkdir(exist_ok=True)
    spellings = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *control]
    spellings += [f"{word}{token}" for token in range(len(spellings), SIZE)]
    tokenizer = Tokenizer(models.BPE({spelling: token for token, spelling in enumerate(spellings)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(control))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def job(prompt=PROMPT, *, editor=None, owner="", background=False, ends=(), allowed=(), **sampling):
    """`allowed` holds a set for each of the first tokens."""
    made = greedy(prompt, **{"max_tokens": 6} | sampling)
    made.editor, made.owner, made.background, made.end_tokens = editor, owner, background, frozenset(ends)
    made.constraint = _Steps(allowed)
    return made


class _Steps:
    def __init__(self, sets):
        self._sets = sets

    def allowed(self, generated):
        return np.array(self._sets[len(generated)]) if len(generated) < len(self._sets) else None


def until(condition, step=lambda: time.sleep(0.005)):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        step()


def failure(backend, doomed):
    """Why a job fails."""
    events = []
    backend.submit(doomed)
    until(lambda: any(isinstance(event, Failed) for event in events), lambda: events.extend(backend.step()))
    return events[-1].reason
