import subprocess
import sys
from urllib.parse import unquote

import pytest
from packaging.utils import parse_wheel_filename

from copilot_server.backends.exllama.installation import LIBRARIES, numbers
from scripts import install_gpu


@pytest.mark.parametrize("python", install_gpu.PYTHONS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_wheels_fit_one_another_the_python_and_the_backend(library, python):
    lines = install_gpu.requirements(library, python)
    (torch,) = (line.removeprefix("torch==") for line in lines if line.startswith("torch"))
    wheels = [parse_wheel_filename(unquote(line.rpartition("/")[2])) for line in lines if line.endswith(".whl")]
    assert [wheel[0] for wheel in wheels] == ([library, "flash-attn"] if library == "exllamav2" else [library])
    assert wheels[0][1].public == LIBRARIES[library].version
    assert numbers(torch) >= LIBRARIES[library].oldest_torch
    for _, version, _, tags in wheels:
        assert numbers(version.local.partition("torch")[2])[:2] == numbers(torch)[:2]
        assert {tag.abi for tag in tags} == {f"cp3{python[1]}"}


@pytest.mark.parametrize(
    ("installed", "steps"),
    [(None, ["install"]), ("2.8.0", ["install"]), ("2.13.0+cpu", ["install"]), ("2.8.0+cpu", ["uninstall", "install"])],
)
def test_a_torch_that_pip_would_wrongly_keep_is_removed_first(installed, steps):
    assert [command[3] for command in install_gpu.commands("exllamav2", (3, 12), installed)] == steps


@pytest.mark.parametrize(
    ("library", "system", "python", "cards", "cause"),
    [
        ("exllamav2", "Darwin arm64", (3, 12), [], "Linux x86_64"),
        ("exllamav2", "Linux x86_64", (3, 14), [], "Python 3.14"),
        ("exllamav2", "Linux x86_64", (3, 12), [6.1], "not 6.1"),
        ("exllamav3", "Linux x86_64", (3, 12), [7.5], "not 7.5"),
    ],
)
def test_a_machine_without_wheels_is_told_why(library, system, python, cards, cause):
    assert cause in install_gpu.obstacle(library, system, python, cards)


@pytest.fixture
def run(monkeypatch):
    """Runs the script as on a Linux machine whose pip fails, and records what it starts."""
    started = []

    def failing_pip(command, check):
        started.append(command)
        return subprocess.CompletedProcess(command, 1)

    def main(*flags):
        monkeypatch.setattr(sys, "argv", ["install_gpu.py", *flags])
        install_gpu.main()
        return started

    monkeypatch.setattr(install_gpu.platform, "system", lambda: "Linux")
    monkeypatch.setattr(install_gpu.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(install_gpu, "PYTHONS", [sys.version_info[:2]])
    monkeypatch.setattr(install_gpu, "_cards", list)
    monkeypatch.setattr(install_gpu.subprocess, "run", failing_pip)
    monkeypatch.setattr(sys, "base_prefix", "/elsewhere")
    return main


def test_a_dry_run_only_prints(run, capsys):
    assert run("--dry-run", "--v3") == []
    assert "pip install --only-binary :all: torch==2.10.0 " in capsys.readouterr().out


def test_a_failure_of_pip_is_a_failure(run):
    with pytest.raises(SystemExit, match="pip failed"):
        run()


def test_the_systems_python_is_left_alone(run, monkeypatch):
    monkeypatch.setattr(sys, "base_prefix", sys.prefix)
    with pytest.raises(SystemExit, match="not a virtual environment"):
        run()
