"""The pipeline where the answer depends on a trained model, or on llama.cpp's batching and cache."""

from dataclasses import replace

import pytest

from copilot_server.errors import UserError
from copilot_server.request import CompletionRequest, Mode
from tests.completion.test_pipeline import raw
from tests.models import tiny
from tests.support.samples import table


async def test_changing_only_the_suffix_changes_the_suggestion(load):
    service = load()
    for module in ("json", "random"):
        request = CompletionRequest("import ", f"\n\nprint({module}.__name__)\n", language="python", mode=Mode.EXPLICIT)
        assert (await service.complete(request)).edits[0].text == module


async def test_an_explicit_request_gets_text_where_the_likeliest_is_none(load):
    service = load()
    request = CompletionRequest("import os\nimport sys", "\n\nprint(sys.argv)\n", language="python", confidence=0)
    assert (await service.complete(request)).edits[0].text == ""
    (choice,) = (await service.complete(replace(request, mode=Mode.EXPLICIT))).edits
    assert choice.text.strip()


@pytest.mark.parametrize("draft", [False, True], ids=["n-gram", "draft model"])
async def test_speculation_changes_nothing_but_the_number_of_passes(load, standin, passes, draft):
    request = raw(table("rows", 3), 40)
    plain = await load().complete(request)
    service = load(speculation="always", draft_model=str(standin.gguf) if draft else None)
    passes.clear()
    drafted = await service.complete(request)
    assert drafted.edits[0].text == plain.edits[0].text
    assert plain.usage.drafted_tokens == 0
    assert 20 < drafted.usage.accepted_tokens <= drafted.usage.drafted_tokens
    assert drafted.usage.completion_tokens == 40


def test_a_draft_model_with_another_vocabulary_is_refused(load, tmp_path):
    folder = tmp_path / "tiny"
    tiny.make(folder)
    with pytest.raises(UserError, match="another vocabulary"):
        load(speculation="auto", draft_model=str(folder), cache_dir=tmp_path)


async def test_choices_share_the_prompt_and_decode_together(load, passes):
    service = load()
    passes.clear()
    suggestion = await service.complete(raw(table("rows", 2) + "# Then", 8, n=3))
    assert len({choice.text for choice in suggestion.edits}) == 3
    computed = sum(len(span.tokens) for spans in passes for span in spans)
    assert computed <= suggestion.usage.prompt_tokens + 3 * 8
    assert max(map(len, passes)) == 3


async def test_switching_back_to_a_file_is_warm(load):
    service = load()
    for name in ("first", "second", "third"):
        await service.complete(raw(table(name, 5), 1))
    assert (await service.complete(raw(table("first", 5) + "print(", 1))).usage.computed_tokens <= 3
