import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from packaging.utils import parse_wheel_filename

from copilot_server.backends import registry
from copilot_server.backends.exllama.installation import LIBRARIES, numbers
from copilot_server.install import exllama_wheels, llama_builds
from copilot_server.install import gpu as install_gpu
from copilot_server.machine.gpus import GIB, Gpu
from copilot_server.machine.hardware import Hardware
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow

RTX, GTX = Gpu("RTX 3060", 12 * GIB, (8, 6)), Gpu("GTX 1080", 8 * GIB, (6, 1))
RADEON, ARC = Gpu("Radeon", 16 * GIB, maker="AMD"), Gpu("Arc", 0, maker="Intel")
WINDOWS = {"system": ("Windows", "AMD64"), "has": ["vulkan-1"]}
IRIS = Gpu("Iris", 0, maker="Intel", integrated=True)


@pytest.mark.parametrize(
    ("library", "python"), [(library, python) for library in LIBRARIES for python in exllama_wheels.PYTHONS[library]]
)
def test_the_wheels_fit_one_another_the_python_and_the_backend(library, python):
    lines = exllama_wheels.requirements(library, python)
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
    assert [command[3] for command in exllama_wheels.commands("exllamav2", (3, 12), installed)] == steps


@pytest.mark.parametrize(
    ("library", "system", "python", "cards", "cause"),
    [
        ("exllamav2", "Darwin arm64", (3, 12), [], "Linux x86_64"),
        (
            "exllamav2",
            "Linux x86_64",
            (3, 14),
            [],
            "Python 3.14 (to get it, install copilot-server again",
        ),
        ("exllamav2", "Linux x86_64", (3, 12), [(6, 1)], "not 6.1"),
        ("exllamav3", "Linux x86_64", (3, 12), [(7, 5)], "not 7.5"),
    ],
)
def test_a_machine_without_wheels_is_told_why(library, system, python, cards, cause):
    assert cause in exllama_wheels.obstacle(library, system, python, cards)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs the script on an imagined Linux machine, and returns what replaced or joined its packages."""

    def main(
        gpus,
        *flags,
        has=("vulkan",),
        unavailable=(),
        blind=(),
        python=(3, 12),
        already="",
        fresh=False,
        system=("Linux", "x86_64"),
    ):
        """Builds whose name holds a word of `unavailable` cannot be had, and those of `blind` see no card."""
        changes, trial = [], SimpleNamespace(build="")

        def pip(command, env=None, **_):
            if command[-1].endswith("try_llama.py"):
                sees = not any(word in trial.build for word in blind) if "trial" in env["PYTHONPATH"] else already
                return subprocess.CompletedProcess(command, 0, "card" if sees else "", "")
            if "wheel" in command:
                compiled = "--no-cache-dir" in command
                trial.build = env["CMAKE_ARGS"].split()[-1] if compiled else command[-2].rpartition("/")[2]
                Path(command[command.index("--wheel-dir") + 1], "llama.whl").touch()
                name = trial.build
            elif "--target" in command:
                name = ""
            else:
                name = (
                    trial.build
                    if command[-1].endswith("llama.whl")
                    else "exllama"
                    if "torch" in str(command)
                    else "cublas"
                )
                if command[-1].endswith("llama.whl"):  # a first installation needs the binding's dependencies
                    assert ("--force-reinstall" in command, "--no-deps" in command) == (not fresh, not fresh)
            failed = any(word in name for word in unavailable)
            changes.extend([name] if name and not failed and "wheel" not in command else [])
            return subprocess.CompletedProcess(command, int(failed), "ERROR: no such wheel")

        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["install_gpu.py", *flags])
            patch.setattr(install_gpu, "system_gpus", lambda: tuple(gpus))
            patch.setattr(install_gpu.sys, "version_info", python)
            patch.setattr(install_gpu.platform, "system", lambda: system[0])
            patch.setattr(install_gpu.platform, "machine", lambda: system[1])
            patch.setattr(exllama_wheels, "installed_torch", lambda: None)
            patch.setattr(llama_builds, "is_installed", lambda: not fresh)
            patch.setattr(llama_builds, "_has", lambda library, version="": library in has)
            patch.setattr(llama_builds, "_has_vulkan_headers", lambda compiler: True)
            patch.setattr(llama_builds, "_ROCM_RUNTIME", Path("/nowhere"))
            patch.setattr(llama_builds.shutil, "which", lambda program, path=None: program in (*has, "c++"))
            patch.setattr(subprocess, "run", pip)
            install_gpu.main()
        return changes

    monkeypatch.setattr(sys, "base_prefix", "/elsewhere")
    monkeypatch.setattr(llama_builds, "_UNTRIED", tmp_path / "untried")
    for variable in ("CXX", "CMAKE_ARGS"):
        monkeypatch.delenv(variable, raising=False)
    return main


@pytest.mark.parametrize(
    ("gpus", "flags", "machine", "changes"),
    [
        ([IRIS, RTX], [], {}, ["exllama", "cublas", "cu125"]),
        ([RTX], ["--no-exllama"], {}, ["cublas", "cu125"]),
        ([GTX], [], {}, ["cublas", "cu125"]),
        ([RTX], [], {"python": (3, 14)}, ["cublas", "cu125"]),
        ([RTX], ["--v3"], {"python": (3, 14)}, ["exllama", "cublas", "cu125"]),
        ([RTX], [], {"already": True}, ["exllama"]),
        ([RTX], ["--compile"], {"already": True, "has": ["nvcc"]}, ["exllama", "-DGGML_CUDA=ON"]),
        ([GTX], [], {"unavailable": ["cu125"], "has": ["nvcc"]}, ["-DGGML_CUDA=ON"]),
        ([GTX], [], {"blind": ["cu125"]}, ["cublas", "vulkan"]),
        ([RADEON], [], {}, ["vulkan"]),
        ([RADEON], [], {"has": ["amdhip64", "vulkan"]}, ["rocm72"]),
        ([RADEON], [], {"has": ["hipconfig", "vulkan"]}, ["-DGGML_HIP=ON"]),
        ([IRIS, ARC], [], {"unavailable": ["vulkan"], "has": ["vulkan", "glslc"]}, ["-DGGML_VULKAN=ON"]),
        ([], [], {}, ["exllama"]),
        ([], ["--llama", "cuda", "--no-check"], {"blind": ["cu125"]}, ["exllama", "cublas", "cu125"]),
        ([IRIS], ["--llama", "cuda", "--no-check"], {}, ["exllama", "cublas", "cu125"]),
        ([RTX], ["--dry-run"], {}, []),
        ([RTX], [], WINDOWS, ["cublas", "cu125"]),
        ([RTX], [], WINDOWS | {"blind": ["cu125"]}, ["cublas", "vulkan"]),
        ([], [], WINDOWS, ["vulkan"]),
        ([], [], WINDOWS | {"blind": ["vulkan"], "fresh": True}, ["cpu"]),
        ([], [], WINDOWS | {"unavailable": ["vulkan"], "has": ["cl", "glslc"]}, ["-DGGML_VULKAN=ON"]),
    ],
)
def test_each_machine_gets_the_best_build_that_works(run, gpus, flags, machine, changes):
    assert run(gpus, *flags, **machine) == changes


@pytest.mark.parametrize(("flags", "is_left_out"), [(["--no-check"], True), ([], False)])
def test_an_untried_build_is_left_out_where_it_crashes(run, monkeypatch, flags, is_left_out):
    run([RTX], "--llama", "cuda", *flags)
    monkeypatch.setattr(llama_builds, "_try_llama", lambda _: SimpleNamespace(returncode=-signal.SIGILL))
    monkeypatch.setattr(registry, "crashes_here", llama_builds.crashes_here.__wrapped__)
    assert ("processor lacks" in str(registry.obstacles(Hardware(1, GIB))["llamacpp"])) == is_left_out


def test_when_no_build_works_it_says_what_each_lacks(run, capsys):
    with pytest.raises(SystemExit, match=r"no build of llama\.cpp could use the GPU"):
        run([RADEON], has=[])
    said = capsys.readouterr().out
    assert [word for word in ("ROCm 7", "libvulkan1", "glslc") if word not in said] == []


@pytest.mark.parametrize(("header", "refused"), [("struct VkLayerSettingEXT {};", False), ("", True)])
def test_old_vulkan_headers_are_named_before_the_compile(tmp_path, monkeypatch, header, refused):
    (tmp_path / "include/vulkan").mkdir(parents=True)
    (tmp_path / "include/vulkan/vulkan_core.h").write_text(header)
    monkeypatch.setenv("VULKAN_SDK", str(tmp_path))
    monkeypatch.setattr(llama_builds.shutil, "which", lambda program, path=None: program)
    (build,) = llama_builds.builds(["vulkan"], [ARC], only_compiled=True)
    assert ("1.3.272" in build.missing) is refused


def test_a_failed_compile_shows_the_compilers_message(monkeypatch, capsys):
    cause = "ggml-vulkan.cpp:59:21: error: 'Thing' is not a member of 'vk'"
    noise = ["error: subprocess-exited-with-error", *["[2/425] gcc -Werror=implicit-int -c ggml.c"] * 5]
    output = "\n".join([*noise, "/long" * 60 + cause, "ninja: build stopped"])
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 1, output))
    assert not llama_builds.install(llama_builds.Build("vulkan", compiled=True), check=True)
    _, said = capsys.readouterr().out.splitlines()
    assert said.endswith(cause)


def test_llama_cpp_is_installed_though_exllama_failed(run, capsys):
    with pytest.raises(SystemExit, match=r"^error: pip failed on exllamav2, as it says above\. "):
        run([RTX], unavailable=["exllama"])
    assert "It computes on the card" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("gpus", "unavailable", "changes"),
    [([], [], ["cpu"]), ([], ["cpu"], ["-DGGML_CPU=ON"]), ([ARC], [], ["vulkan"])],
)
def test_a_first_llama_cpp_is_installed_with_or_without_a_gpu(run, gpus, unavailable, changes):
    assert run(gpus, "--no-exllama", fresh=True, unavailable=unavailable) == changes


def test_a_card_that_no_build_can_use_still_gets_llama_cpp_for_the_cpu(run, capsys):
    with pytest.raises(SystemExit, match="could use the GPU"):
        run([ARC], fresh=True, blind=["vulkan"])
    assert "Trying the maker's cpu wheel" in capsys.readouterr().out


def test_the_systems_python_is_left_alone(run, monkeypatch):
    monkeypatch.setattr(sys, "base_prefix", sys.prefix)
    with pytest.raises(SystemExit, match="not a virtual environment"):
        run([RTX])


def test_it_starts_with_nothing_installed():
    command = [sys.executable, "-S", "-m", "copilot_server.install", "--dry-run", "--llama", "cuda"]
    assert "Would try the maker's cuda wheel" in subprocess.check_output(command, text=True, cwd=ROOT)


def test_the_command_passes_its_flags_on():
    command = [sys.executable, "-m", "copilot_server", "install-gpu", "--dry-run", "--llama", "cuda"]
    assert "Would try the maker's cuda wheel" in subprocess.check_output(command, text=True)


@pytest.mark.usefixtures("llama_cpp")
def test_the_trial_really_computes(monkeypatch):
    from copilot_server.install import try_llama

    processor = try_llama.pointer("backend_dev_by_type", try_llama.CPU)
    assert try_llama.computes(processor)
    real = try_llama.ggml
    monkeypatch.setattr(try_llama, "ggml", lambda name, *more: name == "backend_graph_compute" or real(name, *more))
    assert not try_llama.computes(processor)
