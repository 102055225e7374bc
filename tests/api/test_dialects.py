"""Each plug-in's request as it sends it, its way of reading the reply, and the document after it accepts."""

import json

import pytest

from tests.support.server import events
from tests.support.team import hosted

# Each is the document with the cursor, and with what belongs there.
PLACES = [
    ("self.width = width\nself.height = height\nself.de▌\nself.ready = True\n", "pth = depth"),
    ("print(max(width, height))\nprint(min(wi▌))\nprint(width)\n", "dth, height"),
]
MINUET_HEADER = "# language: python\n# indentation: use 4 spaces for a tab\n"
TWINNY_HEADER = "\n# Language: Python (python) \n# File uri: file:///box.py (python) \n"


async def post(client, path, **body):
    reply = await client.post(path, json=body)
    assert reply.status == 200
    return await reply.text()


def texts(stream):
    return "".join(chunk["choices"][0]["text"] for chunk in events(stream))


def responses(stream):
    return "".join(json.loads(line)["response"] for line in stream.split("\n")[:-1])


async def copilot(client, prefix, suffix):
    """Never sends the rest of the line, and types over those of its closers that the reply has."""
    closers, _, below = suffix.partition("\n")
    body = {"prompt": prefix, "suffix": below.lstrip(), "stop": ["\n"], "extra": {"language": "python"}}
    text = texts(await post(client, "/v1/engines/any/completions", **body))
    return text.removesuffix(closers)


async def llama_vim(client, prefix, suffix):
    above, _, line = prefix.rpartition("\n")
    body = {"input_prefix": above + "\n", "prompt": line, "input_suffix": suffix, "samplers": ["top_k"], "id_slot": 0}
    return json.loads(await post(client, "/infill", **body, top_k=40, top_p=0.9))["content"].rstrip("\n")


async def minuet(client, prefix, suffix):
    return texts(await post(client, "/v1/completions", prompt=MINUET_HEADER + prefix, suffix=suffix, stream=True))


async def zed(client, prefix, suffix):
    prompt = f"<|fim_prefix|>{prefix}<|fim_suffix|>{suffix}<|fim_middle|>"
    reply = json.loads(await post(client, "/v1/completions", prompt=prompt, stop=[f"<{n}>" for n in range(14)]))
    assert reply.keys() >= {"id", "object", "created", "model"} and reply["usage"]["total_tokens"] > 0
    return reply["choices"][0]["text"]


async def zed_ollama(client, prefix, suffix):
    body = {"prompt": f"[SUFFIX]{suffix}[PREFIX]{prefix}", "raw": True, "stream": False, "options": {"num_predict": 64}}
    reply = json.loads(await post(client, "/api/generate", **body))
    assert isinstance(reply["created_at"], str)
    return reply["response"]


async def continue_mistral(client, prefix, suffix):
    body = {"prompt": prefix, "suffix": suffix, "max_tokens": 4096, "temperature": 0.01, "stream": True}
    stream = await post(client, "/v1/fim/completions", **body)
    return "".join(chunk["choices"][0]["delta"]["content"] for chunk in events(stream))


async def continue_llamacpp(client, prefix, suffix):
    stream = await post(
        client, "/completion", prompt=f"<PRE> {prefix} <SUF>{suffix} <MID>", n_predict=4096, stream=True
    )
    assert events(stream)[-1]["stop"] is True
    return "".join(chunk["content"] for chunk in events(stream))


async def continue_deepseek(client, prefix, suffix):
    return texts(await post(client, "/beta/completions", prompt=prefix, suffix=suffix, stream=True))


async def continue_ollama(client, prefix, suffix):
    """Asks about the model first, and keeps only as much code as leaves 4,096 tokens for the answer."""
    about = json.loads(await post(client, "/api/show", name="qwen2.5-coder"))
    parameters = dict(line.split() for line in about["parameters"].splitlines())
    assert ".Suffix" in about["template"] and int(parameters.get("num_ctx", 32_768)) - 4096 >= 1024
    prompt = f"<|repo_name|>shop\n<|file_sep|>box.py<|system_separator_istruction_repository_level|>{prefix}"
    return responses(await post(client, "/api/generate", prompt=prompt, suffix=suffix, options={"num_predict": 4096}))


async def ollama_with_neutral_fields(client, prefix, suffix):
    prompt = f"<fim_prefix>{prefix}<fim_suffix>{suffix}<fim_middle>"
    return responses(await post(client, "/api/generate", prompt=prompt, suffix="", system="", options={"top_k": -1}))


async def twinny(client, prefix, suffix):
    prompt = f"<fim_prefix>\n{TWINNY_HEADER}{prefix}<fim_suffix>{suffix}<fim_middle>"
    return responses(await post(client, "/api/generate", prompt=prompt, keep_alive="5m", options={"num_predict": 512}))


async def tabby(client, prefix, suffix):
    reply = await post(client, "/v1/completions", language="python", segments={"prefix": prefix, "suffix": suffix})
    return json.loads(reply)["choices"][0]["text"]


@pytest.fixture
async def fresh(scripted_model):
    async with hosted(scripted_model, threads=1, deadline=0) as client:
        yield client


@pytest.mark.parametrize(
    "plugin",
    [
        copilot,
        llama_vim,
        minuet,
        zed,
        zed_ollama,
        continue_mistral,
        continue_llamacpp,
        continue_deepseek,
        continue_ollama,
        ollama_with_neutral_fields,
        twinny,
        tabby,
    ],
)
async def test_every_dialect_leaves_the_same_document(fresh, plugin):
    for document, missing in PLACES:
        prefix, suffix = document.split("▌")
        assert prefix + await plugin(fresh, prefix, suffix) + suffix == document.replace("▌", missing)


@pytest.mark.parametrize(
    ("path", "body", "message_of"),
    [
        ("/v1/completions", {"prompt": "a", "guided_regex": "a"}, lambda reply: reply["error"]["message"]),
        ("/v1/completions", {"segments": {"prefix": ""}, "mode": "next_edit"}, lambda reply: reply["error"]["message"]),
        ("/v1/fim/completions", {"prompt": "a", "logprobs": 1}, lambda reply: reply["message"]),
        ("/k/key/api/generate", {"prompt": "a", "system": "b"}, lambda reply: reply["error"]),
        ("/completion", {"prompt": "a", "mirostat": 2}, lambda reply: reply["error"]["message"]),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused_in_the_dialects_shape(server, path, body, message_of):
    status, reply = server.send(path, body)
    assert status == 400
    assert message_of(json.loads(reply)).startswith(f"{list(body)[-1]}: is not supported")


def test_tabbys_plugin_becomes_ready_and_reports_events(server):
    assert json.loads(server.send("/v1/health")[1])["version"]["git_describe"] == "v0.9.0"
    assert json.loads(server.send("/v1beta/server_setting")[1]) == {"disable_client_side_telemetry": True}
    assert server.send("/v1/events", {"type": "select", "completion_id": "cmpl-1", "choice_index": 0})[0] == 200


def test_tabbys_snippets_reach_the_model(standin_server):
    declaration = {"filepath": "limits.py", "body": "MAX_ZEBRAS_PER_BOAT = 3\n"}
    segments = {"prefix": "from limits import MAX_ZEBRAS_P", "filepath": "boat.py", "declarations": [declaration]}
    assert standin_server.complete(segments=segments, language="python")["choices"][0]["text"].startswith("ER_BOAT")
