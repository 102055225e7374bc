import json

from tests.support.samples import BOX, BOX_ANSWER, BOX_SUFFIX

# As llama.vim sends it.
REQUEST = {
    "input_prefix": BOX,
    "prompt": "        self.",
    "input_suffix": BOX_SUFFIX,
    "input_extra": [],
    "n_predict": 128,
    "n_indent": 8,
    "top_k": 40,
    "top_p": 0.9,
    "samplers": ["top_k", "top_p", "infill"],
    "id_slot": 0,
    "cache_prompt": True,
    "stream": False,
    "t_max_prompt_ms": 500,
    "t_max_predict_ms": 250,
}


def test_llama_vim_gets_compact_json_with_flat_timings(server):
    fields = ["content", "timings/prompt_n", "timings/predicted_ms", "tokens_cached"]
    _, reply = server.send("/infill", REQUEST | {"response_fields": fields}, {"Authorization": "Bearer "})
    assert f'"content":"{BOX_ANSWER}"' in reply
    assert list(json.loads(reply)) == fields


def test_llama_vscode_gets_what_its_status_bar_reads(server):
    reply = json.loads(server.send("/infill", REQUEST | {"prompt": "", "n_cmpl": 3})[1])
    assert reply["content"].split("\n")[0] == "        self." + BOX_ANSWER
    assert reply["generation_settings"]["n_ctx"] == 4096
    assert reply["timings"]["prompt_n"] + reply["tokens_cached"] == reply["tokens_evaluated"]


def test_a_warm_up_computes_the_context_for_the_next_request(server):
    extra = {
        "input_extra": [{"filename": "shapes.py", "text": "SIDES = {'cube': 6, 'prism': 5}\n" * 4, "time": [1, 2]}]
    }
    empty = {"input_prefix": "", "prompt": "", "input_suffix": "", "n_predict": 0, "response_fields": [""]}
    assert server.send("/infill", REQUEST | extra | empty) == (200, "{}")
    assert json.loads(server.send("/infill", REQUEST | extra)[1])["tokens_cached"] > 60
