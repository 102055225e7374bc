"""What can be checked about the images without a Docker engine."""

import json
import re
import subprocess
import sys
import tomllib

import pytest

from copilot_server.settings import Settings
from tests.support import needs
from tests.support.server import clean_environment, free_port

DOCKERFILE = (needs.ROOT / "Dockerfile").read_text().replace("\\\n", "")
COMPOSE = (needs.ROOT / "compose.yaml").read_text()
STAGES = {stage.split()[2]: stage for stage in re.split("^FROM ", DOCKERFILE, flags=re.MULTILINE)[1:]}


@pytest.mark.slow
def test_the_dockerfile_passes_the_linter():
    result = subprocess.run([needs.program("hadolint"), "Dockerfile"], cwd=needs.ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_all_that_is_copied_is_in_the_build_context_and_covers_the_package():
    copied = {source for line in re.findall("^COPY (.*)", DOCKERFILE, re.MULTILINE) for source in line.split()[:-1]}
    allowed = set(re.findall("^!(.*)", (needs.ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert {source for source in copied if source.partition("/")[0] not in allowed - {source}} == allowed
    assert [source for source in copied if not (needs.ROOT / source).exists()] == []
    project = tomllib.loads((needs.ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    packages = [*wheel["packages"], *wheel.get("force-include", ())]
    assert {package.split("/")[0] for package in packages} | {project["project"]["readme"]} <= copied


def test_compose_builds_each_target_and_none_runs_as_root():
    targets = re.findall(r"target: ([\w-]+)", COMPOSE)
    assert targets == ["cpu", "cuda", "cuda-v3"]
    assert [STAGES[target].strip().splitlines()[-1] for target in targets] == ["USER 1000"] * 3


@pytest.mark.parametrize("text", [DOCKERFILE, COMPOSE], ids=["Dockerfile", "compose.yaml"])
def test_the_variables_are_real_settings(text):
    names = {name.lower() for name in re.findall(r"COPILOT_SERVER_(\w+)", text)}
    assert names
    assert names <= set(Settings.model_fields)


def test_the_health_check_tells_a_ready_server_from_none(server):
    _, *arguments = json.loads(re.search(r"^HEALTHCHECK .* CMD (\[.*\])$", DOCKERFILE, re.MULTILINE)[1])

    def status(port):
        environment = clean_environment(COPILOT_SERVER_PORT=str(port))
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True).returncode

    assert (status(server.port), status(free_port())) == (0, 1)
