"""Lone surrogates, NUL characters and byte-order marks are served: on every route, and in every text field."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.bodies import PREFIX, REQUESTS, SHORT, SUFFIX, each_text_changed
from tests.support.server import SCRIPTED, Server, events

BOM = "\ufeff"
ODD = f"{BOM}\udc00\0\ud83d"


@pytest.fixture(scope="module")
def steady(tiny):
    """Its answers depend on neither the clock nor earlier requests."""
    flags = ("--threads", 1, "--no-prefetch", "--no-anchor", "--deadline", 0, "--confidence", 0, "--latency-budget", 0)
    with Server("--model", tiny.first, *flags, command=SCRIPTED) as server:
        yield server


def post(server, route, data):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=120)) as connection:
        connection.request("POST", route, data, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        text = reply.read().decode()
    assert reply.status == 200, (data, text)
    return text


def text_of(reply):
    choice = reply["choices"][0] if "choices" in reply else reply
    choice = choice.get("message") or choice.get("delta") or choice
    return next((choice[name] for name in ("text", "content", "response") if name in choice), None)


def suggestion(server, route, body):
    return text_of(json.loads(post(server, route, body if isinstance(body, bytes) else json.dumps(body))))


def with_prefix(body, prefix):
    return json.loads(json.dumps(body).replace(json.dumps(PREFIX), json.dumps(prefix)))


def answers(server, route, body, lead):
    return [suggestion(server, route, odd) for odd in each_text_changed(body, lambda text: lead + text)]


@pytest.mark.parametrize("name", REQUESTS)
def test_every_text_field_may_hold_them_and_half_a_character_is_replaced(steady, name):
    found = answers(steady, *REQUESTS[name], ODD)
    assert found == answers(steady, *REQUESTS[name], f"{BOM}\ufffd\0\ufffd")
    assert any(found)  # not all: such text may leave the model with nothing to say


@pytest.mark.parametrize("name", REQUESTS)
def test_a_mark_before_the_json_changes_nothing(steady, name):
    route, body = REQUESTS[name]
    assert suggestion(steady, route, json.dumps(body).encode("utf-8-sig")) == suggestion(steady, route, body) != ""


@pytest.mark.parametrize("name", REQUESTS)
def test_they_need_not_be_escaped(steady, name):
    route, body = REQUESTS[name]
    odd = with_prefix(body, ODD + PREFIX)
    unescaped = json.dumps(odd, ensure_ascii=False).replace("\\u0000", "\0").encode(errors="surrogatepass")
    assert suggestion(steady, route, unescaped) == suggestion(steady, route, odd) != ""


@pytest.mark.parametrize("name", ["openai", "copilot classic", "mistral", "infill", "llama.cpp", "ollama"])
def test_a_stream_says_the_same(steady, name):
    route, body = REQUESTS[name]
    odd = with_prefix(body, ODD + PREFIX)
    stream = post(steady, route, json.dumps(odd | {"stream": True}))
    parts = map(json.loads, stream.splitlines()) if name == "ollama" else events(stream)
    assert "".join(map(text_of, parts)) == suggestion(steady, route, odd) != ""


def test_the_model_sees_the_text_after_a_nul(steady):
    body = {"prefix": f"# a\0b\ud83d\n{PREFIX}", "suffix": "\n# c\0d\n", "language": "python", "session": "nul"}
    prompt = json.loads(post(steady, "/playground/suggest", json.dumps(body)))["prompt"]
    assert "# a\0b\ufffd\ndef add" in prompt
    assert "# c\0d" in prompt


@pytest.mark.parametrize(
    ("route", "prompt"),
    [
        ("/v1/completions", f"<fim_prefix>{PREFIX}<fim_suffix>{SUFFIX}<fim_middle>"),
        ("/v1/engines/any/completions", f"# Path: a.py\n{PREFIX}"),
    ],
)
def test_a_mark_before_a_template_or_a_header_changes_nothing(steady, route, prompt):
    plain, marked = ({"prompt": lead + prompt, "stream": False, **SHORT} for lead in ("", BOM))
    replies = [json.loads(post(steady, route, json.dumps(body))) for body in (plain, marked)]
    assert replies[0]["choices"] == replies[1]["choices"]
    assert replies[0]["usage"]["prompt_tokens"] == replies[1]["usage"]["prompt_tokens"]
