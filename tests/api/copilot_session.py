"""Runs inside a network namespace: the server, and GitHub's client asking it about each case. JSON in and out."""

import json
import sys
import tempfile
from pathlib import Path

from tests.support.real_copilot import Client
from tests.support.server import Server


def accepted(client, path, document):
    """The document after accepting the ghost text at its ▮, as an editor applies the edit."""
    prefix, suffix = document.split("▮")
    line, column = prefix.count("\n"), len(prefix.rpartition("\n")[2])
    items = client.complete(client.open(path, prefix + suffix), line, column)
    if not items:
        return None
    text, start_of_line = prefix + suffix, len(prefix) - column
    start, end = (start_of_line + items[0]["range"][edge]["character"] for edge in ("start", "end"))
    return text[:start] + items[0]["insertText"] + text[end:]


def main(executable, model, vscode_settings, *flags):
    documents, results = json.load(sys.stdin), {}
    with Server("--model", model, "--api-key", "sesame", *flags) as server:
        url = server.url + "/k/sesame"
        # The settings that users are told to paste, in the nested shape in which an editor passes them on.
        settings = {}
        for key, value in json.loads(Path(vscode_settings).read_text().replace("http://127.0.0.1:5000", url)).items():
            *sections, name = key.split(".")
            table = settings
            for section in sections:
                table = table.setdefault(section, {})
            table[name] = value
        for engine in ("classic", "shared core"):
            with (
                tempfile.TemporaryDirectory() as folder,
                Client(executable, url, folder, shared_core=engine == "shared core", settings=settings) as client,
            ):
                results[engine] = {}
                for name, document in documents.items():
                    results[engine][name] = accepted(client, Path(folder) / name, document)
                    client.notify("textDocument/didClose", {"textDocument": {"uri": (Path(folder) / name).as_uri()}})
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
