from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.next_edit import Change

ABOVE = "def summarise(orders, tax_rate):\n    totals = {}\n    for order in orders:\n"
LINE = "        gross = round(order.net * (1 + tax_rate), 2)\n"
BELOW = [
    "        totals[order.customer] = gross\n",
    '    report = Report(title="Sales")\n',
    "    report.add_rows(totals.items())\n",
    '    logger.info("summarised %d orders", len(orders))\n',
    "    return report\n",
]


async def test_a_real_rewrite_is_drafted_stopped_at_the_rejoin_and_filtered(_load, real_model):
    """This model was not tuned for next edits, but it restores a line that was cut short."""
    service, cut = _load(real_model, edit_layout="sweep", speculation="always"), LINE.removesuffix("x_rate), 2)\n")
    change = Change("a.py", 3, LINE, f"{cut}\n")
    suggestion = await service.complete(EditRequest(ABOVE + cut, "\n" + "".join(BELOW), path="a.py", changes=(change,)))
    (edit,), usage = suggestion.edits, suggestion.usage
    assert edit.untrimmed == ABOVE + LINE + "".join(BELOW[:3])
    assert usage.completion_tokens / 2 < usage.accepted_tokens
    assert (edit.text, edit.reasons) == ("", ("it undoes the user's edit",))
