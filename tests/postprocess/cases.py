"""The case files. Outputs are written, unless a case names a model, and expected documents are model-labelled."""

import json
import re
from pathlib import Path

from copilot_server.postprocess import Postprocessor

CASES = [
    json.loads(line)
    for path in sorted(Path(__file__).parent.glob("*suggestions.jsonl"))
    for line in path.read_text(encoding="utf-8").split("\n")
    if line
]


def hole_at(document, language, **options):
    """A hole at the ▮."""
    prefix, suffix = document.split("▮")
    return Postprocessor(prefix, suffix, language=language, **options)


def written(hole, raw):
    """As much of `raw` as the engine would write, in token-sized pieces, before it is told to stop."""
    ends = (piece.end() for piece in re.finditer(r" ?\w{1,5}|\s+|\W", raw))
    return next((raw[:end] for end in ends if hole.is_whole(raw[:end])), raw)


def passes(case):
    hole = Postprocessor(case["prefix"], case["suffix"], language=case["language"])
    return case["prefix"] + hole.fit(case["raw"], case["finish"]).text + case["suffix"] in case["documents"]
