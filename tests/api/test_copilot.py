import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lsp.editor import wait_for
from tests.support.recorded import cases, sendable, typing_runs
from tests.support.samples import BOX, BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX, table
from tests.support.server import SCRIPTED, Server, events, holding

ROUTE = "/v1/engines/gpt-41-copilot/completions"


def ask(server, prompt, headers=None, **body):
    extra = {"language": "python", "next_indent": 4}
    fields = {"prompt": prompt, "suffix": BOX_SUFFIX.lstrip(), "max_tokens": 500, "stream": True, "extra": extra}
    status, stream = server.send(ROUTE, fields | body, headers)
    assert status == 200
    return "".join(choice["text"] for chunk in events(stream) for choice in chunk["choices"])


def test_the_routes_that_the_client_probes(server):
    assert server.send("/models") == (200, '{"models":[]}')
    assert server.send("/_ping")[0] == 200


def test_a_blank_line_gets_its_indent(server):
    assert ask(server, BOX, stop=["\n"]) == "        self." + BOX_ANSWER


def test_a_superseded_request_gets_an_empty_200(tiny, tmp_path):
    session = {"VScode-SessionId": "one-editor"}
    command = holding(hold := tmp_path / "hold", SCRIPTED[-1])
    with ThreadPoolExecutor() as pool, Server("--model", tiny.first, command=command) as server:
        hold.touch()
        older = pool.submit(ask, server, table("superseded", 3), session, max_tokens=3000, ignore_eos=True)
        wait_for(lambda: "queue_running 1" in server.send("/metrics")[1])
        newer = pool.submit(ask, server, BOX_PREFIX, session)
        assert older.result() == ""
        hold.unlink()
        assert newer.result() == BOX_ANSWER


def test_every_recorded_request_is_answered(standin_server):
    shown = 0
    for row in cases("copilot-requests"):
        status, stream = standin_server.send(row["path"], row["body"], sendable(row["headers"]))
        chunks = events(stream)
        assert status == 200, row["name"]
        assert stream.endswith("data: [DONE]\n\n")
        assert {chunk["id"] for chunk in chunks} == {row["headers"]["X-Request-Id"]}
        assert chunks[-1]["usage"]["prompt_tokens"] > 0, row["name"]
        choices = [choice for chunk in chunks for choice in chunk["choices"]]
        assert all(choice["finish_reason"] for choice in choices)
        assert not any(stop in choice["text"] for choice in choices for stop in row["body"]["stop"])
        shown += any(choice["text"] for choice in choices)
    assert shown >= 10


@pytest.mark.parametrize("run", ["long/classic", "long/shared-core", "short/classic", "short/shared-core"])
def test_a_keystroke_computes_only_a_few_prompt_tokens(standin_server, run):
    path, headers, bodies = typing_runs()[run]
    last_chunks = [events(standin_server.send(path, body, headers)[1])[-1] for body in bodies][1:]
    assert min(chunk["usage"]["prompt_tokens"] for chunk in last_chunks) > 150
    computed = [chunk["timings"]["computed_tokens"] for chunk in last_chunks]
    print(f"{run}: median {statistics.median(computed)}, most {max(computed)}")
    assert statistics.median(computed) <= 8
    assert sum(count <= 32 for count in computed) >= 0.9 * len(computed)
