"""How often next edits interrupt real typing with an offer that the author did not go on to make.

    python -m benchmarks.next_edit_typing TRACE.json.gz... [--show]

The traces are Joseph Gentle's, in `sequential_traces` of josephg/editing-traces (CC BY 4.0). An edit is asked for after
every key, and none is accepted or dismissed. An offer counts each time that it appears, and not again while it stays.
It was made if it leads to the text as it is after one of the next 500 keys, of which every tenth is looked at.

The adapter holds back some renames until a second has passed with no key. The traces' times are whole seconds, so such
an offer counts whenever the next key falls in another second. That is every such pause, and many shorter ones.
"""

import argparse
import gzip
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.report import print_table
from copilot_server.analysis.next_edit import Document, EditSession, NextEdit
from copilot_server.evaluation.replay import moved
from copilot_server.evaluation.token_diff import leads_to

_FILE_NAMES = {"rustcode": "skiplist.rs", "sveltecomponent": "App.svelte", "automerge-paper": "paper.tex"}
_KEYS_AHEAD, _STRIDE = 500, 10

Key = list[NextEdit]  # one patch for each cursor, from the bottom up


def typed(text: str, key: Key) -> str:
    for patch in key:
        text = patch.applied(text)
    return text


def new_offers(
    path: str, text: str, keys: Sequence[Key], times: Sequence[str]
) -> Iterator[tuple[int, Document, NextEdit]]:
    """Each with the number of keys before it."""
    session = EditSession()
    shown: NextEdit | None = None
    for count, key in enumerate(keys, 1):
        document = Document(path, typed(text, key))
        session.record(path, text, document.text)
        text = document.text
        for patch in key:
            shown = shown and moved(shown, patch)
        edit = next(session.offers(document, key[-1].start + len(key[-1].text)), None)
        if edit and edit.needs_pause and count < len(times) and times[count] == times[count - 1]:
            edit = None
        place = edit and NextEdit(edit.start, edit.end, edit.text)
        if edit and place != shown:
            yield count, document, edit
        shown = place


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
    offers = unwanted = 0
    for count, document, edit in new_offers(
        path, recorded["startContent"], keys, [each["time"] for each in recorded["txns"]]
    ):
        offers += 1
        if not is_made(document.text, edit, keys[count : count + _KEYS_AHEAD]):
            unwanted += 1
            if show:
                change = edit.as_change(document)
                print(f"key {count}: {edit.rule!r}\n  - {change.before!r}\n  + {change.after!r}")
    return {"keys": len(keys), "offers": offers, "not made": unwanted, "in 200 keys": 200 * unwanted / len(keys)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true", help="print the offers that were not made")
    arguments = parser.parse_args()
    print_table({trace.name: measure(trace, arguments.show) for trace in arguments.traces})


if __name__ == "__main__":
    main()
