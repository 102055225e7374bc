"""How often next edits interrupt real typing with an offer that the author did not go on to make.

    python -m benchmarks.next_edit_typing TRACE.json.gz... [--show]

The traces are Joseph Gentle's, in `sequential_traces` of josephg/editing-traces (CC BY 4.0). An edit is asked for after
every key, and none is accepted or dismissed. An offer counts each time that it appears, and not again while it stays.
It was made if it leads to the text as it is after one of the next 500 keys, of which every tenth is looked at.

The adapter holds back some offers until a second has passed with no key. The traces' times are whole seconds, so the
figure has two bounds. "At most" counts such an offer whenever the next key falls in another second, which takes in many
shorter pauses. "At least" counts it when a whole second lies between the two keys.
"""

import argparse
import gzip
import json
import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from benchmarks.report import print_table
from copilot_server.analysis.next_edit import Document, EditSession, NextEdit
from copilot_server.evaluation.replay import moved
from copilot_server.evaluation.token_diff import leads_to

_FILE_NAMES = {"rustcode": "skiplist.rs", "sveltecomponent": "App.svelte", "automerge-paper": "paper.tex"}
_KEYS_AHEAD, _STRIDE = 500, 10
_PAUSES = {"at most": 1, "at least": 2}  # the difference of two keys' times that counts as one

Key = list[NextEdit]  # one patch for each cursor, from the bottom up


def typed(text: str, key: Key) -> str:
    for patch in key:
        text = patch.applied(text)
    return text


def new_offers(
    path: str, text: str, keys: Sequence[Key], times: Sequence[float]
) -> Iterator[tuple[str, int, Document, NextEdit]]:
    """Yields each offer with the bound for which it counts, and the number of keys before it."""
    session = EditSession()
    shown: dict[str, NextEdit | None] = dict.fromkeys(_PAUSES)
    for count, key in enumerate(keys, 1):
        document = Document(path, typed(text, key))
        session.record(path, text, document.text)
        text = document.text
        for patch in key:
            shown = {bound: each and moved(each, patch) for bound, each in shown.items()}
        found = next(session.offers(document, key[-1].start + len(key[-1].text)), None)
        gap = times[count] - times[count - 1] if count < len(times) else math.inf
        for bound, pause in _PAUSES.items():
            edit = None if found and found.needs_pause and gap < pause else found
            place = edit and NextEdit(edit.start, edit.end, edit.text)
            if edit and place != shown[bound]:
                yield bound, count, document, edit
            shown[bound] = place


def is_made(text: str, edit: NextEdit, keys: Sequence[Key]) -> bool:
    later = text
    for count, key in enumerate(keys, 1):
        later = typed(later, key)
        if (count % _STRIDE == 0 or count == len(keys)) and leads_to(text, edit, later):
            return True
    return False


def measure(trace: Path, show: bool) -> dict[str, float]:
    recorded = json.loads(gzip.decompress(trace.read_bytes()))
    keys = [[NextEdit(at, at + gone, new) for at, gone, new in each["patches"]] for each in recorded["txns"]]
    path = _FILE_NAMES.get(trace.name.partition(".")[0], "text.md")
    times = [datetime.fromisoformat(each["time"]).timestamp() for each in recorded["txns"]]
    unwanted = dict.fromkeys(_PAUSES, 0)
    for bound, count, document, edit in new_offers(path, recorded["startContent"], keys, times):
        if not is_made(document.text, edit, keys[count : count + _KEYS_AHEAD]):
            unwanted[bound] += 1
            if show:
                change = edit.as_change(document)
                print(f"key {count}, {bound}: {edit.rule!r}\n  - {change.before!r}\n  + {change.after!r}")
    return {"keys": len(keys)} | {
        f"not made in 200 keys, {bound}": 200 * n / len(keys) for bound, n in unwanted.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true", help="print the offers that were not made")
    arguments = parser.parse_args()
    print_table({trace.name: measure(trace, arguments.show) for trace in arguments.traces})


if __name__ == "__main__":
    main()
