"""Run the self-test on a GPU machine that has no network, only this checkout, Python, a CUDA torch and nvcc.

    python -m benchmarks.gpu_selftest gather WHEELS --python 3.12    # where there is a network
    python -m benchmarks.gpu_selftest run WHEELS                     # on the GPU machine

`run` installs every wheel in the folder, so a flash-attn wheel for that machine's torch can be added to it. Without
one, ExLlamaV2 is tested unpaged. Only the standard library is used here, since nothing else is installed yet.
"""

import argparse
import hashlib
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BACKENDS = ("exllamav2", "exllamav3")
VARIANTS = ("", "--draft-model random", "--gpu-split 2", "--cache-type q8")
# The GPU machine's own, and the parts of the server that the self-test never imports.
LEFT_OUT = ("torch", "triton", "aiohttp", "llama-cpp-python", "pygls", "rocher", "tree-sitter")
# What the libraries declare and really use. They are fetched without their dependencies, which include torch.
LIBRARY_NEEDS = ("llguidance>=1.7", "marisa-trie", "ninja", "pyyaml")
PLATFORMS = ("manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 36)))

OBSTACLE = """
import sys
from copilot_server.backends.registry import obstacles
from copilot_server.hardware import detect
print(obstacles(detect())[sys.argv[1]] or "")
"""


def gather(wheels: Path, python: str, backends: list[str]) -> bool:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for backend in backends for line in project["optional-dependencies"][backend]]
    wanted = [line for line in (*project["dependencies"], *extras, *LIBRARY_NEEDS) if not line.startswith(LEFT_OUT)]
    libraries = [line for line in wanted if line.startswith(BACKENDS)]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", str(wheels), "--only-binary", ":all:"]
    download += ["--python-version", python, *(f"--platform={platform}" for platform in PLATFORMS)]
    for arguments in (["--no-deps", *libraries], [line for line in wanted if line not in libraries]):
        if subprocess.run([*download, *arguments], check=False).returncode:
            return False
    files = list(wheels.glob("*.whl"))
    print(f"{len(files)} wheels, {sum(file.stat().st_size for file in files) / 2**20:.0f} MiB, in {wheels}")
    return True


def install(wheels: Path) -> dict[str, str]:
    """An environment that has the wheels ahead of the machine's own packages. It and its kernels are kept."""
    files = sorted(wheels.glob("*.whl"))
    if not files:
        sys.exit(f"error: {wheels} has no wheels; fill it with the `gather` command")
    digest = hashlib.sha256(" ".join([sys.executable, *(file.name for file in files)]).encode()).hexdigest()[:12]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "copilot-server" / f"selftest-{digest}"
    site = home / "site"
    if not site.exists():
        flags = ("--quiet", "--no-index", "--no-deps", "--no-compile", "--target", site)
        if subprocess.run([sys.executable, "-m", "pip", "install", *flags, *files], check=False).returncode:
            sys.exit("error: pip could not install the wheels; were they gathered for this version of Python?")
    return os.environ | {
        "PATH": os.pathsep.join([str(site / "bin"), os.environ.get("PATH", "")]),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(site)]),
        "PYTHONUNBUFFERED": "1",
        "TORCH_EXTENSIONS_DIR": str(home / "kernels"),
    }


def run(backend: str, variants: list[str], environment: dict[str, str]) -> dict[str, bool]:
    def python(*arguments: str) -> bool:
        return not subprocess.run([sys.executable, *arguments], env=environment, check=False).returncode

    obstacle = subprocess.check_output([sys.executable, "-c", OBSTACLE, backend], env=environment, text=True).strip()
    if "no compiled kernels" in obstacle:
        print(f"Compiling {backend}'s kernels. If this is interrupted, the next run goes on from there.", flush=True)
        # torch would wait for ever on the lock of an interrupted build.
        Path(environment["TORCH_EXTENSIONS_DIR"], f"{backend}_ext", "lock").unlink(missing_ok=True)
        obstacle = "" if python("-c", f"import {backend}") else "its kernels did not compile"
    if obstacle:
        return {f"{backend}: {obstacle}": False}
    selftest = ("-m", "copilot_server", "doctor", "--selftest", "--backend", backend, "--model", "random")
    return {f"{backend} {flags}": python(*selftest, *shlex.split(flags)) for flags in variants}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("gather", "run"))
    parser.add_argument("wheels", type=Path)
    parser.add_argument("--backend", choices=BACKENDS, action="append", help="default: both")
    parser.add_argument("--python", default="{}.{}".format(*sys.version_info), help="the GPU machine's version")
    parser.add_argument("--flags", action="append", help="one run's flags for doctor: --flags='--model FOLDER'")
    arguments = parser.parse_args()
    backends = arguments.backend or list(BACKENDS)
    if arguments.command == "gather":
        sys.exit(not gather(arguments.wheels, arguments.python, backends))
    environment, results = install(arguments.wheels), {}
    for backend in backends:
        results |= run(backend, arguments.flags or list(VARIANTS), environment)
    for name, passed in results.items():
        print("ok  " if passed else "FAIL", name)
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
