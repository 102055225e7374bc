import json
import math

import pytest

from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX
from tests.support.server import events

BOX = {"prompt": BOX_PREFIX, "suffix": BOX_SUFFIX}
PROSE = {"prompt": "Once upon a time"}


def text(server, **body):
    return server.complete(**body)["choices"][0]["text"]


def test_the_rest_is_one_line_whatever_the_confidence(server):
    body = {"prompt": "def f(self):\n    if x:\n        x()\n\nself.hei", "suffix": "\n", "confidence": 1}
    assert text(server, **body) == ""
    assert text(server, **body, rest=True) == "ght = height"


def test_a_reply_has_the_text_usage_and_timings(server):
    reply = server.complete(**BOX)
    assert reply["choices"] == [{"index": 0, "text": BOX_ANSWER, "finish_reason": "stop", "logprobs": None}]
    usage, timings = reply["usage"], reply["timings"]
    assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
    assert timings["cached_tokens"] + timings["computed_tokens"] == usage["prompt_tokens"]
    assert timings.keys() >= {
        "queue_ms",
        "prefill_ms",
        "decode_ms",
        "tokens_per_second",
        "drafted_tokens",
        "accepted_tokens",
    }


@pytest.mark.parametrize(
    "body",
    [
        BOX,
        BOX | {"trim": False, "max_tokens": 12},
        PROSE | {"max_tokens": 8, "n": 3, "temperature": 1, "seed": 3},
        {"prompt": 'a = "😀🎉合計"\nb = "😀🎉合計"\nc = "😀🎉合計"\nd = "', "max_tokens": 24},
    ],
)
def test_a_stream_equals_the_whole_reply(server, body):
    whole = server.complete(**body)
    _, stream = server.send("/v1/completions", body | {"stream": True}, {"X-Request-Id": "my-id"})
    chunks = events(stream)
    assert stream.endswith("data: [DONE]\n\n")
    assert {chunk["id"] for chunk in chunks} == {"my-id"}
    assert chunks[-1]["usage"]["completion_tokens"] == whole["usage"]["completion_tokens"]
    assert "timings" in chunks[-1]
    for choice in whole["choices"]:
        parts = [part for chunk in chunks for part in chunk["choices"] if part["index"] == choice["index"]]
        assert "".join(part["text"] for part in parts) == choice["text"]
        assert [part["finish_reason"] for part in parts] == [None] * (len(parts) - 1) + [choice["finish_reason"]]
        assert "\ufffd" not in choice["text"]


@pytest.mark.parametrize("prompt", ["Once upon a tim", "if x:\n        ", ""])
@pytest.mark.parametrize("count", [0, 1, 5])
def test_token_counts_are_exact_whatever_was_healed(server, prompt, count):
    reply = server.complete(prompt=prompt, max_tokens=count, ignore_eos=True, logprobs=2)
    (choice,) = reply["choices"]
    logprobs = choice["logprobs"]
    assert (reply["usage"]["completion_tokens"], len(logprobs["tokens"]), choice["finish_reason"]) == (
        count,
        count,
        "length",
    )
    assert "".join(logprobs["tokens"]) == choice["text"]
    assert all(0 < sum(map(math.exp, top.values())) <= 1.001 for top in logprobs["top_logprobs"])


def test_min_tokens_outlasts_the_end_token_but_not_a_stop_string(server):
    assert server.complete(**BOX, trim=False)["usage"]["completion_tokens"] == len(BOX_ANSWER)
    assert server.complete(**BOX, min_tokens=20, max_tokens=22)["usage"]["completion_tokens"] >= 20
    assert text(server, **BOX, min_tokens=20, stop="h = d") == "dept"


def test_a_seed_repeats_a_sample(standin_server):
    sampled = PROSE | {"max_tokens": 8, "temperature": 1.5}
    assert (
        text(standin_server, **sampled, seed=1)
        == text(standin_server, **sampled, seed=1)
        != text(standin_server, **sampled, seed=2)
    )
    for narrowing in ({"top_k": 1}, {"top_p": 0.001}, {"min_p": 1}):
        assert text(standin_server, **sampled, **narrowing) == text(standin_server, **PROSE, max_tokens=8)


@pytest.mark.parametrize("penalty", [{"repetition_penalty": 3}, {"frequency_penalty": 2}])
def test_a_penalty_breaks_a_loop(standin_server, penalty):
    loop = {"prompt": "zeros = [" + "0, " * 12 + "0,", "max_tokens": 30, "ignore_eos": True}
    assert text(standin_server, **loop) == " 0," * 10 != text(standin_server, **loop, **penalty)


def test_awkward_text_is_served(server):
    reply = server.complete(
        prompt="\ufeff# \ud83d \0 <fim_middle><|endoftext|>\n" + BOX_PREFIX, suffix=BOX_SUFFIX, stop=None
    )
    assert reply["choices"][0]["text"] == BOX_ANSWER


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"prompt": None}, "prompt"),
        ({"prompt": 5}, "prompt"),
        ({"suffix": ["a"]}, "suffix"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"max_tokens": True}, "max_tokens"),
        ({"max_tokens": "5"}, "max_tokens"),
        ({"min_tokens": 9, "max_tokens": 8}, "min_tokens"),
        ({"min_tokens": 10**6}, "min_tokens"),
        ({"min_tokens": 10**6, "stream": True}, "min_tokens"),
        ({"n": 0}, "n"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_p": 1.5}, "top_p"),
        ({"stop": [1]}, "stop"),
        ({"grammar": "root ::= x"}, "grammar"),
        ({"guidance_scale": 2}, "guidance_scale"),
    ],
)
def test_a_bad_field_is_named(server, change, field):
    status, reply = server.send("/v1/completions", BOX | change)
    assert status == 400
    assert json.loads(reply)["error"]["message"].startswith(field)
    assert "width" not in reply


def test_only_a_client_that_can_replace_gets_an_edit_through_its_closers(server):
    place = {"prompt": 'log.info("saved', "suffix": '")\n', "language": "python", "explain": True}
    (ranged,), (pure,) = (server.complete(**place, replace=replace)["choices"] for replace in (True, False))
    assert (ranged["text"], ranged["replaces"]) == (' %s", path)', 2)
    assert (pure["text"], pure["reasons"]) == ("", ["it needs text on both sides of a closer"])
    assert pure["untrimmed"].startswith(ranged["text"]) and "replaces" not in pure
