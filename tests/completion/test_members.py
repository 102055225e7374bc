from dataclasses import replace

import pytest

from copilot_server.request import CompletionRequest
from tests.completion.test_trimming import trimmer, whole
from tests.support import scripted_backend

UNSURE = [("add", 0.44), ("_row", 0.9), ("(cells", 0.2), (")", 0.9)]


@pytest.mark.parametrize(
    ("typed", "members", "pieces", "wanted"),
    [
        ("", (), UNSURE, ""),
        ("", ("render",), UNSURE, ""),
        ("", ("render", "add_row"), UNSURE, "add_row"),
        ("do_", ("do_add_row",), UNSURE, "add_row"),
        ("do_", ("add_row",), UNSURE, ""),
        ("", ("add_row",), [("add", 0.05), *UNSURE[1:]], ""),
    ],
)
def test_a_name_needs_less_certainty_if_it_is_a_likely_member(typed, members, pieces, wanted):
    trimming = trimmer(prefix=f"row = table.{typed}", members=members)
    assert trimming.fit(whole(trimming, pieces)).text == wanted


async def test_the_list_of_members_is_not_copied(scripted, monkeypatch):
    monkeypatch.setattr(scripted_backend, "SCRIPT", ["reply = conn.send, conn.recv\n"])
    service, request = scripted(), CompletionRequest("reply = conn.", "\n", language="python")
    assert (await service.complete(request)).edits[0].text == "send, conn.recv"
    assert (await service.complete(replace(request, members=("send", "recv")))).edits[0].text == "send"
