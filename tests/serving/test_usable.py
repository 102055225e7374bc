import pickle
from dataclasses import replace

import pytest

from copilot_server.analysis.next_edit import Change
from copilot_server.cli.console import TerminalProgress
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.request import CompletionRequest, Mode, Sampling, Snippet
from copilot_server.serving.loader import load_service
from copilot_server.serving.usable import usable_part
from copilot_server.settings import Settings
from tests.support.samples import BOX_PREFIX, BOX_SUFFIX, table

LONG = table("rows", 3000)
FILES = tuple(Snippet(f"{name}.py", table(name, 700)) for name in "abcdefgh")
TYPED = CompletionRequest(LONG + BOX_PREFIX, BOX_SUFFIX + LONG, path="box.py", snippets=FILES, explain=True)
REQUESTS = {
    "typed": TYPED,
    "in a long string": replace(TYPED, prefix=f'{LONG}"""\n{LONG[:47_000]}{BOX_PREFIX}'),
    "raw": CompletionRequest(LONG, mode=Mode.RAW, sampling=Sampling(max_tokens=4), explain=True),
    "named as a secret at its start": CompletionRequest(f"# Path: .env\n{LONG}", ""),
}


@pytest.mark.parametrize("name", REQUESTS)
async def test_the_usable_part_gets_the_same_prompt_and_answer(scripted_model, name):
    settings, whole = Settings(model=str(scripted_model), prefetch=False, deadline=0, anchor=False), REQUESTS[name]
    service, part = load_service(settings, TerminalProgress()), usable_part(whole, settings)
    try:
        first, second = await service.complete(whole), await service.complete(part)
    finally:
        service.close()
    assert (first.edits, first.usage.prompt_text) == (second.edits, second.usage.prompt_text)
    assert len(pickle.dumps(part)) < len(pickle.dumps(whole)) / 2


def test_too_many_token_ids_are_still_too_many():
    part = usable_part(CompletionRequest("", token_ids=(1,) * 9000), Settings(context_size=512))
    assert len(part.token_ids) == 512


def test_a_question_for_the_edit_model_keeps_its_newest_changes_and_best_files():
    changes = tuple(Change("a.py", row, "😀" * 4000, "😁" * 4000, "😀" * 1000) for row in range(64))
    part = usable_part(EditRequest("a", "b", snippets=FILES, changes=changes), Settings())
    assert (part.prefix, part.changes, part.snippets[0].path) == ("a", changes[-6:], "a.py")
    assert sum(len(each.text) for each in part.snippets) <= 120_000
