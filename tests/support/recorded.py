"""Requests recorded from GitHub's Copilot client, and the other outside cases."""

import json

from tests.support.needs import shared


def cases(name):
    return [json.loads(line) for line in shared(f"cases/{name}.jsonl").read_text().split("\n") if line]


def sendable(headers):
    return {name: value for name, value in headers.items() if name.lower() not in ("host", "connection")}


def typing_runs():
    """Each run's path, headers and bodies, with the prompts and suffixes put back together."""
    runs, last = {}, {}
    for row in cases("copilot-typing"):
        for field in ("prompt", "suffix"):
            pieces = row[f"{field}_pieces"]
            last[field] = "".join(p if isinstance(p, str) else last[field][p[0] : p[1]] for p in pieces)
        if "path" in row:
            runs[row["run"]] = row["path"], sendable(row["headers"]), []
        runs[row["run"]][2].append(row["body"] | last)
    return runs
