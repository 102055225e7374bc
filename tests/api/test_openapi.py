import json
import subprocess
import sys
from pathlib import Path

import pytest
import schemathesis

from copilot_server.selftest import random_model
from tests.support.needs import ROOT
from tests.support.server import Server, clean_environment
from tests.support.team import unloaded_app


@pytest.fixture
def description(server):
    return json.loads(server.send("/openapi.json")[1])


def test_the_description_is_valid_and_has_every_public_route(description):
    schemathesis.openapi.from_dict(description).validate()
    served = {resource.canonical for resource in unloaded_app().router.resources()}
    public = {path for path in served if not path.startswith(("/k/", "/playground/"))} - {"", "/", "/openapi.json"}
    assert set(description["paths"]) == public


def test_the_manual_names_every_route_and_field(description):
    manual = (ROOT / "docs/api.md").read_text()
    fields = {name for schema in description["components"]["schemas"].values() for name in schema["properties"]}
    assert [path for path in description["paths"] if f" {path}`" not in manual] == []
    assert [name for name in fields if f"`{name}`" not in manual] == []


def test_schemathesis_finds_no_server_error(description, tmp_path):
    """On a tiny model, so that it can ask for as many tokens and choices as it likes."""
    model = random_model.write_random_model(tmp_path / "model")
    flags = ("--model", model, "--backend", "onnx", "--cache-dir", tmp_path, "--context-size", 256, "--threads", 1)
    with Server(*flags) as server:
        program = Path(sys.executable).with_name("schemathesis")
        options = ["--checks=not_a_server_error", "--phases=fuzzing", "--max-examples=30", "--seed=1", "--no-color"]
        options += ["--request-timeout=120", "--suppress-health-check=too_slow"]  # the machine's speed is not tested
        run = subprocess.run(
            [program, "run", server.url + "/openapi.json", *options],
            cwd=tmp_path,
            env=clean_environment(no_proxy="127.0.0.1"),
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout + server.output
        assert f"Tested: {len(description['paths'])}" in run.stdout
        assert "a request failed" not in server.output  # inside a stream, a fault has the status 200
