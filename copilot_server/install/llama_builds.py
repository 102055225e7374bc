"""Tells which builds of llama.cpp suit a card, and installs one only once it has run on that card."""

import ctypes.util
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from copilot_server.install.requirements import declared
from copilot_server.machine.gpus import Gpu

_HERE = Path(__file__).resolve().parent
TOOLKITS = ("cuda", "rocm", "vulkan")
CPU = "cpu"  # in place of a toolkit, for the models that only llama.cpp runs

_MAKERS_WHEELS = "https://abetlen.github.io/llama-cpp-python/whl"
# CUDA 12, like ExLlama's torch. Its wheel covers compute capability 6.0 and later, and CUDA 13's only 7.5.
_WHEELS = {CPU: "cpu", "cuda": "cu125", "rocm": "rocm72", "vulkan": "vulkan"}
_CUDA_LIBRARIES = ("nvidia-cuda-runtime-cu12", "nvidia-cublas-cu12")  # the wheel leaves them out
_OLDEST_CUDA_WHEEL_CARD = (6, 0)
_ROCM_RUNTIME = Path("/opt/rocm/lib/libamdhip64.so.7")
_SWITCHES = {CPU: "GGML_CPU", "cuda": "GGML_CUDA", "rocm": "GGML_HIP", "vulkan": "GGML_VULKAN"}
_COMPILERS = {
    "cuda": ("nvcc", "nvcc, from NVIDIA's CUDA toolkit"),
    "rocm": ("hipconfig", "AMD's ROCm"),
    "vulkan": ("glslc", "glslc and Vulkan's headers (on Debian and Ubuntu: glslc libvulkan-dev spirv-headers)"),
}
# llama.cpp uses this extension's types, and would fail for want of them only minutes into its compile.
_VULKAN_PROBE = "#include <vulkan/vulkan_core.h>\nVkLayerSettingEXT setting;\n"
_NEWER_VULKAN = "Vulkan's headers 1.3.272 or later (Debian 13 and Ubuntu 24.04 have them; or set VULKAN_SDK)"
_CAUSE = re.compile(r"\berror(:| at )(?! subprocess-exited)|Could NOT find", re.IGNORECASE)
_TOOLKIT_FOLDERS = ("/usr/local/cuda/bin", "/opt/cuda/bin", "/opt/rocm/bin")
_UNTRIED = Path(sys.prefix, "llama-cpp-is-untried")  # the CUDA wheel is built for its builder's processor
_PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


@dataclass(frozen=True)
class Build:
    toolkit: str
    compiled: bool
    missing: str = ""  # what this machine lacks for it

    @property
    def title(self) -> str:
        return f"llama.cpp compiled for {self.toolkit}" if self.compiled else f"the maker's {self.toolkit} wheel"

    def command(self, folder: str) -> list[str]:
        """Leaves one wheel in the folder. pip's cache would give back a CPU build, whatever CMAKE_ARGS says."""
        if self.compiled:
            source = ["--no-cache-dir", "--no-binary", "llama-cpp-python"]
        else:
            source = [
                "--only-binary",
                ":all:",
                "--retries",
                "1",
                "--index-url",
                f"{_MAKERS_WHEELS}/{_WHEELS[self.toolkit]}",
            ]
        return [*_PIP, "wheel", "--no-deps", "--wheel-dir", folder, *source, requirement()]

    def environment(self) -> dict[str, str]:
        lean = f'-DLLAVA_BUILD=OFF "-DCMAKE_PROJECT_llama.cpp_INCLUDE={(_HERE / "lean.cmake").as_posix()}"'
        flags = f"{lean} -D{_SWITCHES[self.toolkit]}=ON {os.environ.get('CMAKE_ARGS', '')}"
        return os.environ | {"CMAKE_ARGS": flags, "PATH": _path()}


def requirement() -> str:
    return next(line for line in declared("llamacpp") if line.startswith("llama-cpp-python"))


def toolkits_for(gpus: Sequence[Gpu]) -> list[str]:
    """Returns the toolkits for the largest card, quickest first.

    Vulkan runs on all of them; a Mac's usual build has Metal.
    """
    gpu = min(gpus, key=lambda gpu: (gpu.integrated, gpu.maker != "NVIDIA", -gpu.memory), default=None)
    if _on_windows():  # only NVIDIA's cards are listed there, so Vulkan is tried in any case
        return ["cuda", "vulkan"] if gpu and gpu.compute else ["vulkan"]
    if not gpu or gpu.maker == "Apple":
        return []
    if gpu.maker == "NVIDIA" and gpu.compute:
        return ["cuda", "vulkan"]
    return ["rocm", "vulkan"] if gpu.maker == "AMD" and not gpu.integrated else ["vulkan"]


def builds(toolkits: Sequence[str], gpus: Sequence[Gpu], only_compiled: bool) -> Iterator[Build]:
    for toolkit in toolkits:
        if not only_compiled:
            yield Build(toolkit, False, _wheel_needs(toolkit, gpus))
        yield Build(toolkit, True, _compiling_needs(toolkit))


def install(build: Build, check: bool) -> bool:
    """Replaces whatever build is installed, unless this one cannot be had or fails on the GPU."""
    print(f"Trying {build.title}." + " That takes 5 to 30 minutes." * build.compiled, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        if not _succeeds(build.command(folder), build.environment()):
            return False
        (wheel,) = map(str, Path(folder).glob("*.whl"))
        libraries = _CUDA_LIBRARIES if build.toolkit == "cuda" and not build.compiled else ()
        if libraries and not _succeeds([*_PIP, "install", *libraries]):
            return False
        if check and build.toolkit != CPU:
            trial = str(Path(folder, "trial"))
            if not (_succeeds([*_PIP, "install", "--target", trial, wheel]) and (names := visible_gpus(trial))):
                print(f"Leaving out {build.title}, which cannot compute on a GPU here.", flush=True)
                return False
            print(f"It computes on the {names}.", flush=True)
        if not build.compiled and build.toolkit == "rocm":
            print("This wheel is slow on the CPU. If a model only partly fits the GPU, pass --compile.", flush=True)
        replacing = ["--force-reinstall", "--no-deps"] if is_installed() else []
        if not _succeeds([*_PIP, "install", *replacing, wheel]):
            return False
    _UNTRIED.unlink(missing_ok=True) if check else _UNTRIED.touch()
    return True


@cache
def crashes_here() -> bool:
    """Returns whether a build that was installed untried, as in an image, needs instructions that this CPU lacks."""
    return _UNTRIED.exists() and _try_llama(None).returncode == -signal.SIGILL


def is_installed() -> bool:
    return find_spec("llama_cpp") is not None


def visible_gpus(trial: str | None = None) -> str:
    """Returns the names of the GPUs on which the installed llama.cpp, or one in the folder `trial`, computes."""
    done = _try_llama(trial)
    if done.returncode and trial:
        print(done.stderr.strip().rpartition("\n")[2], flush=True)
    return "" if done.returncode else done.stdout.strip()


def _try_llama(trial: str | None) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", str(_HERE / "try_llama.py")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [trial, str(_HERE.parents[1])]))}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def _wheel_needs(toolkit: str, gpus: Sequence[Gpu]) -> str:
    if toolkit != CPU and (platform.system(), platform.machine()) not in (("Linux", "x86_64"), ("Windows", "AMD64")):
        return "Linux or Windows on x86-64"
    cards = [gpu.compute for gpu in gpus if gpu.compute]
    if toolkit == "cuda" and cards and max(cards) < _OLDEST_CUDA_WHEEL_CARD:
        return "compute capability 6.0"
    if toolkit == "rocm" and not (_ROCM_RUNTIME.exists() or _has("amdhip64", ".7")):
        return "AMD's ROCm 7"
    if toolkit == "vulkan" and not _has("vulkan-1" if _on_windows() else "vulkan"):
        return "Vulkan's loader and a driver (on Debian and Ubuntu: libvulkan1 mesa-vulkan-drivers)"
    return ""


def _compiling_needs(toolkit: str) -> str:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if _on_windows():  # CMake finds Visual Studio, which puts no compiler on the PATH
        if not (shutil.which("cl") or Path(os.getenv("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio").is_dir()):
            return "Visual Studio's C++ build tools"
    elif not shutil.which(compiler[0]):
        return "a C++ compiler"
    if toolkit == CPU:
        return ""
    program, needed = _COMPILERS[toolkit]
    if not shutil.which(program, path=_path()):
        return needed
    return _NEWER_VULKAN if toolkit == "vulkan" and not (_on_windows() or _has_vulkan_headers(compiler)) else ""


def _has_vulkan_headers(compiler: list[str]) -> bool:
    sdk = [f"-I{folder}/include"] if (folder := os.environ.get("VULKAN_SDK")) else []
    command = [*compiler, *sdk, "-fsyntax-only", "-x", "c++", "-"]
    return not subprocess.run(command, input=_VULKAN_PROBE, capture_output=True, text=True, check=False).returncode


def _on_windows() -> bool:
    return platform.system() == "Windows"


def _has(library: str, version: str = "") -> bool:
    found = ctypes.util.find_library(library)
    return bool(found and found.endswith(version))


def _path() -> str:
    return os.pathsep.join([os.environ.get("PATH", ""), *_TOOLKIT_FOLDERS])


def _succeeds(command: Sequence[str], environment: dict[str, str] | None = None) -> bool:
    """Runs a command quietly, since a failure here only leads to the next build."""
    done = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    if done.returncode:
        lines = done.stdout.splitlines()
        for line in (list(filter(_CAUSE.search, lines)) or lines[-1:])[:4]:
            print(f"  {line.strip()[-200:]}", flush=True)  # a compiler's message starts with a long path
    return not done.returncode
