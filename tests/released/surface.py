"""Lists what users and their programs can depend on, as a set of lines, by asking the installed product.

`python -m tests.released.surface MODEL > tests/released/COMMIT.txt` records a release, from a checkout of it.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import typer

from copilot_lsp.options import Options
from copilot_server.cli.app import app
from copilot_server.local.editors import EDITORS, config_for
from copilot_server.settings import Settings
from tests.lsp.editor import Editor, private_environment
from tests.support.needs import ROOT
from tests.support.server import Server, events

TEXT = {"prompt": "a = ", "suffix": "\n", "max_tokens": 2}
RAW = {"prompt": "a = ", "max_tokens": 2, "ignore_eos": True}
REQUESTS = [
    ("/v1/completions", TEXT),
    ("/v1/completions", RAW | {"logprobs": 0}),
    ("/v1/completions", RAW | {"stream": True, "stream_options": {"include_usage": True}}),
    ("/v1/completions", {"segments": {"prefix": "a = "}}),
    ("/v1/engines/any/completions", TEXT),
    ("/v1/fim/completions", TEXT),
    ("/v1/fim/completions", RAW | {"stream": True}),
    ("/api/generate", TEXT | {"stream": False}),
    ("/api/show", {}),
    ("/infill", {"input_prefix": "a = ", "input_suffix": "\n", "n_predict": 2}),
    ("/completion", RAW | {"stream": True}),
    *((route, {"prompt": 1}) for route in ("/v1/completions", "/v1/fim/completions", "/api/generate", "/completion")),
    *((route, None) for route in ("/health", "/admin/status", "/v1/models", "/v1/health", "/api/tags", "/api/version")),
]


def commands(command, name="copilot-server"):
    for parameter in command.params:
        yield from (f"command {name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for inner, each in getattr(command, "commands", {}).items():
        yield f"command {name} {inner}"
        yield from commands(each, f"{name} {inner}")


def fields(kind, schema):
    for name, field in schema.get("properties", {}).items():
        yield f"{kind} {name}"
        if field.get("default") is not None:
            yield f"{kind} {name} = {json.dumps(field['default'])}"
        for option in (field, *field.get("anyOf", ())):
            yield from (f"{kind} {name} may be {value}" for value in option.get("enum", ()))


def paths_in(value, path=""):
    yield path
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from paths_in(inner, f"{path}.{name}") if name != "top_logprobs" else [f"{path}.{name}"]
    elif isinstance(value, list):
        for inner in value:
            yield from paths_in(inner, path)


def request_fields(schema, schemas, kind):
    for reference in re.findall(r'"#/components/schemas/(\w+)"', json.dumps(schema)):
        yield from fields(kind, schemas[reference])
        for name, field in schemas[reference]["properties"].items():
            yield from request_fields(field, schemas, f"{kind} {name}")


def http(server):
    def send(route, body=None):
        return server.send(route, body, {"Authorization": "Bearer admin"})

    described = json.loads(send("/openapi.json")[1])
    for route, operations in described["paths"].items():
        for method, operation in operations.items():
            yield f"route {method} {route}"
            yield from request_fields(operation, described["components"]["schemas"], f"request {route}")
    for route, body in REQUESTS:
        status, text = send(route, body)
        for reply in events(text) or [json.loads(text)]:
            yield from (f"reply {route} {status} {path}".rstrip() for path in paths_in(reply))
    for name, labels in re.findall(r"(?m)^(copilot_server_\w+)(\{.*\})?", send("/metrics")[1]):
        yield " ".join(["metric", name, *re.findall(r"(\w+)=", labels)])


def lsp(server):
    yield from fields("lsp option", Options.model_json_schema())
    with tempfile.TemporaryDirectory() as home:
        editor = Editor("--server", server.url, env=private_environment(home, server.port)).initialized()
        editor.wait_until("ready")
        editor.close()
    yield from (f"lsp command {name}" for name in editor.capabilities["executeCommandProvider"]["commands"])
    yield from (f"lsp capability {name}" for name in editor.capabilities)
    yield from (f"lsp status {name}" for name in editor.told("$/copilot-server/status")[-1])


def editor_configs():
    """A config that was printed once stays in the user's files, with the paths and modules that it names."""
    for name, editor in EDITORS.items():
        yield f"setup {name}"
        text = config_for(editor, lambda: "http://127.0.0.1:5000")
        for path in map(Path, re.findall(r'"(/[^"]*(?:copilot-lsp|editor-configs[^"]*))"', text)):
            shown = path.name if path.is_file() else path.relative_to(ROOT).as_posix()
            yield f"setup {name} path {shown}"
            for module in re.findall(r"require\('(\w+)'\)", text):
                if (path / "lua" / module / "init.lua").exists():
                    yield f"setup {name} module {module}"
    offered = json.loads((ROOT / "editor-configs/vscode/package.json").read_text())["contributes"]
    yield from (f"vscode setting {name}" for name in offered["configuration"]["properties"])
    yield from (f"vscode command {each['command']}" for each in offered["commands"])


def surface(model):
    with Server("--model", model, "--admin-key", "admin") as server:
        served = {*http(server), *lsp(server)}
    declared = {*commands(typer.main.get_command(app)), *fields("setting", Settings.model_json_schema())}
    return served | declared | set(editor_configs())


if __name__ == "__main__":
    print(*sorted(surface(sys.argv[1])), sep="\n")
