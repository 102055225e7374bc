from collections import Counter

import numpy as np
import pytest

from copilot_server.backends.base import Job
from copilot_server.backends.sampling import Sampler
from copilot_server.request import Sampling

CHANCES = [0.5, 0.25, 0.15, 0.07, 0.03]
LOGITS = np.log(np.array(CHANCES, np.float32)) + 10


def draw(count, prompt=(4,), end=(), constraint=None, choice=0, logits=LOGITS, **sampling):
    sampler = Sampler(Job(prompt, Sampling(**sampling), frozenset(end), constraint), choice)
    return [sampler.sample(logits) for _ in range(count)]


def ids(count, **options):
    return [token.id for token in draw(count, **options)]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, CHANCES),
        ({"temperature": 0.5}, np.square(CHANCES)),
        ({"top_k": 2}, CHANCES[:2]),
        ({"top_k": 99}, CHANCES),
        ({"top_p": 0.8}, CHANCES[:3]),
        ({"top_p": 0}, CHANCES[:1]),
        ({"top_k": 2, "top_p": 0.6}, CHANCES[:1]),
        ({"min_p": 0.1}, CHANCES[:4]),
        ({"min_p": 0.4, "top_p": 0.95}, CHANCES[:2]),
    ],
)
def test_tokens_are_drawn_as_often_as_the_settings_say(options, weights):
    counts = Counter(ids(2000, **{"temperature": 1, "seed": 1} | options))
    assert sorted(counts) == list(range(len(weights)))
    assert [counts[token] / 2000 for token in sorted(counts)] == pytest.approx(weights / np.sum(weights), abs=0.03)


def test_a_wide_nucleus_is_not_cut_short():
    assert len(set(ids(1500, logits=np.zeros(2000, np.float32), temperature=1, top_p=0.9, seed=1))) > 900


def test_tied_tokens_share_their_chance_and_top_k_still_counts_them():
    counts = Counter(ids(1500, logits=np.array([0, 1, 0, 1, 0], np.float32), temperature=1, top_k=3, seed=1))
    assert len(counts) == 3
    assert [counts[1] / 1500, counts[3] / 1500] == pytest.approx([np.e / (2 * np.e + 1)] * 2, abs=0.03)


def test_a_seed_repeats_and_choices_differ():
    assert (
        ids(30, temperature=1, seed=-5) == ids(30, temperature=1, seed=-5) != ids(30, temperature=1, seed=-5, choice=1)
    )
    assert ids(30, temperature=1) != ids(30, temperature=1)


def test_penalties():
    assert ids(3) == [0, 0, 0]
    assert ids(3, prompt=[0], repetition_penalty=2) == [1, 2, 3]
    assert ids(4, prompt=[0], presence_penalty=1) == [0, 1, 0, 0]
    assert ids(4, prompt=[0], frequency_penalty=0.5) == [0, 0, 1, 0]


def test_end_tokens_wait_for_min_tokens_and_ignore_eos():
    assert ids(3, end=[0], min_tokens=2) == [1, 1, 0]
    assert ids(3, end=[0, 1], ignore_eos=True) == [2, 2, 2]


def test_logprobs_are_the_models_own_whatever_the_sampling():
    (token,) = draw(1, prompt=[0], repetition_penalty=2, temperature=0.01, logprobs=2, seed=1)
    assert (token.id, np.exp(token.logprob)) == (1, pytest.approx(0.25))
    assert [(other, np.exp(logprob)) for other, logprob in token.alternatives] == [
        (0, pytest.approx(0.5)),
        (1, pytest.approx(0.25)),
    ]


def test_a_constraint_renormalises():
    class OnlyRare:
        def allowed(self, generated):
            return None if generated else np.array([4, 3])

    assert [(token.id, np.exp(token.logprob)) for token in draw(2, constraint=OnlyRare())] == [
        (3, pytest.approx(0.7)),
        (0, pytest.approx(0.5)),
    ]


@pytest.mark.parametrize("options", [{}, {"temperature": 1}, {"temperature": 1, "top_p": 0.9}])
def test_broken_logits_are_an_error_not_a_token(options):
    with pytest.raises(FloatingPointError):
        draw(1, logits=np.full(5, np.nan, np.float32), **options)


def test_a_draw_from_a_large_vocabulary_keeps_each_tokens_chance():
    logits, likely = np.full(5000, -np.inf, np.float32), [0, 511, 512, 3000, 4999]
    logits[likely] = LOGITS
    counts = Counter(ids(2000, logits=logits, temperature=1, seed=1))
    assert sorted(counts) == likely
    assert [counts[token] / 2000 for token in likely] == pytest.approx(CHANCES, abs=0.03)
