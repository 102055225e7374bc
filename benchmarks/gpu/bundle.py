"""The folder that travels to a GPU machine: wheels, llama.cpp's source, and kernels once they are compiled.

Only the standard library is used here, since nothing else is installed yet.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BACKENDS = ("llamacpp", "exllamav3", "exllamav2")
MAX_BYTES = 64 * 2**20  # with the checkout

# What comes with any PyTorch image, and what no step imports.
_LEFT_OUT = re.compile(
    r"(torch|triton|numpy|pillow|pip\b|setuptools|hf.xet|llama.cpp.python|onnx|pygls|tree.sitter.(?!python)[a-z])"
)
# What the libraries declare and really use. They are fetched without their dependencies, which include torch.
_LIBRARY_NEEDS = ("diskcache", "jinja2", "llguidance>=1.7", "marisa-trie", "ninja", "pyyaml")
_PLATFORMS = ("manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 36)))
_LLAMA_SOURCE = "llamacpp-source.tar.xz"
_LLAMA_PARTS = re.compile(
    r"llama_cpp/.*\.py|vendor/llama\.cpp/(CMakeLists\.txt|LICENSE|(cmake|include|src|ggml|vendor)/.*)"
)
_OTHER_DEVICES = re.compile(r"/ggml/src/ggml-(?!cpu/|cuda/)[^/]+/")


def gather(folder: Path, python: str, backends: list[str]) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for backend in backends for line in project["optional-dependencies"].get(backend, ())]
    needs = (*project["dependencies"], *extras, *_LIBRARY_NEEDS)
    wanted = [line for line in needs if not _LEFT_OUT.match(line)]
    libraries = [line for line in wanted if line.startswith(BACKENDS)]
    download = ["download", "--dest", folder, "--only-binary", ":all:", "--python-version", python]
    download += [f"--platform={platform}" for platform in _PLATFORMS]
    _pip(*download, *(line for line in wanted if line not in libraries))
    if libraries:
        _pip(*download, "--no-deps", *libraries)
    for wheel in filter(lambda wheel: _LEFT_OUT.match(wheel.name), folder.glob("*.whl")):
        wheel.unlink()
    if "llamacpp" in backends:
        _gather_llama(*project["optional-dependencies"]["llamacpp"], folder / _LLAMA_SOURCE)


def travelling_bytes(folder: Path) -> int:
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    return sum(
        file.stat().st_size for file in (*folder.iterdir(), *(ROOT / name for name in tracked)) if file.is_file()
    )


def install(folder: Path, work: Path) -> dict[str, str]:
    """An environment that has the folder's wheels and kernels ahead of the machine's own packages."""
    site = work / "site"
    site.mkdir(parents=True, exist_ok=True)
    wheels = [file for file in sorted(folder.glob("*.whl")) if not (site / f".{file.name}").exists()]
    if wheels:
        _pip("install", "--no-index", "--no-deps", "--no-compile", "--upgrade", "--target", site, *wheels)
    kernels = [file for file in folder.glob("*-kernels.tar.xz") if not (site / f".{file.name}").exists()]
    for file in kernels:
        with tarfile.open(file) as archive:
            archive.extractall(site, filter="data")
    for file in (*wheels, *kernels):
        (site / f".{file.name}").touch()
    return os.environ | {
        "PATH": os.pathsep.join([str(site / "bin"), os.environ.get("PATH", "")]),
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "lsp", site))),
        "PYTHONUNBUFFERED": "1",
        "TORCH_EXTENSIONS_DIR": str(work / "build"),
        "TRITON_CACHE_DIR": str(work / "triton"),
    }


def kernels_of(backend: str, folder: Path) -> Path:
    return folder / f"{backend}-kernels.tar.xz"


def build(backend: str, folder: Path, work: Path, compute: str | None) -> None:
    """Compile for one compute capability, or this machine's, into the folder. An interrupted build goes on later."""
    environment = install(folder, work)
    if backend == "llamacpp":
        files = _build_llama(folder, work / "build" / backend, compute, environment)
    else:
        home = work / "build" / f"{backend}_ext"
        (home / "lock").unlink(missing_ok=True)  # torch would wait for ever on that of an interrupted build
        environment |= {"TORCH_CUDA_ARCH_LIST": compute} if compute else {}
        subprocess.run([sys.executable, "-c", f"import {backend}"], env=environment, check=True)
        files = {f"{home.name}.so": home / f"{home.name}.so"}
    pack(files, kernels_of(backend, folder))


def pack(files: dict[str, Path], target: Path) -> None:
    partial = target.with_suffix(".partial")
    with tarfile.open(partial, "w:xz") as archive:
        for name, file in files.items():
            archive.add(file, name)
    partial.replace(target)


def _gather_llama(requirement: str, target: Path) -> None:
    """A tenth of the source package is needed."""
    with tempfile.TemporaryDirectory() as temporary:
        _pip("download", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", temporary, requirement)
        (package,) = Path(temporary).glob("*.tar.gz")
        with tarfile.open(package) as source, tarfile.open(target, "w:xz") as archive:
            for member in source:
                content, member.name = source.extractfile(member), member.name.partition("/")[2]
                if _LLAMA_PARTS.fullmatch(member.name) and not _OTHER_DEVICES.search(member.name):
                    member.pax_headers = {}
                    archive.addfile(member, content)


def _build_llama(folder: Path, home: Path, compute: str | None, environment: dict[str, str]) -> dict[str, Path]:
    source, output = home / "source", home / "output"
    if not output.exists():
        with tarfile.open(folder / _LLAMA_SOURCE) as archive:
            archive.extractall(source, filter="data")
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
        "CMAKE_INSTALL_RPATH": "$ORIGIN",
        "CMAKE_CUDA_ARCHITECTURES": f"{compute.replace('.', '')}-real" if compute else "native",
        "GGML_CUDA": "ON",
        "GGML_CUDA_NCCL": "OFF",
        "GGML_NATIVE": "OFF",
        **{f"LLAMA_BUILD_{part}": "OFF" for part in ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")},
    }
    if not shutil.which("cmake", path=environment["PATH"]):
        sys.exit("error: cmake is needed to compile llama.cpp")
    configure = [
        "-S",
        source / "vendor/llama.cpp",
        "-B",
        output,
        *(f"-D{name}={value}" for name, value in options.items()),
    ]
    for arguments in (configure, ["--build", output, "--target", "llama", "--parallel", os.cpu_count()]):
        subprocess.run(["cmake", *map(str, arguments)], env=environment, check=True)
    return {"llama_cpp": source / "llama_cpp"} | {
        f"llama_cpp/lib/{file.name}": file for file in output.glob("bin/*.so*")
    }


def _pip(*arguments: object) -> None:
    if subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=False).returncode:
        sys.exit("error: pip failed, as it says above; wheels must be gathered for the GPU machine's version of Python")
