"""Obstacles are judged from files, so each test lays out an installation of its own."""

import ast
import os
import re
import sys
import tomllib
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path

import pytest

from copilot_server.backends.exllama import installation
from copilot_server.backends.exllama.installation import LIBRARIES, V2, V3, obstacle
from copilot_server.machine.hardware import Gpu, Hardware
from tests.backends.exllama import without_gpu
from tests.support.needs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def machine(*computes):
    return Hardware(4, 2**34, tuple(Gpu("Some GPU", 2**34, compute) for compute in computes))


class Site:
    def __init__(self, folder):
        self.folder, self.versions = folder, {"tokenizers": "0.23.3"}
        self.torch("2.8.0+cu128", cuda="12.8")
        for library in LIBRARIES.values():
            self.versions[library.name] = f"{library.version}+cu128.torch2.8.0"
            for module in (library.name, library.extension, *dict(library.imports)):
                (folder / f"{module}.py").touch()

    def torch(self, version, cuda=None, hip=None):
        (self.folder / "torch").mkdir(exist_ok=True)
        (self.folder / "torch/__init__.py").write_text("raise SystemExit('torch was imported')")
        lines = f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\nhip: Optional[str] = {hip!r}\n"
        (self.folder / "torch/version.py").write_text(lines)

    def find_spec(self, module):
        PathFinder.invalidate_caches()
        return PathFinder.find_spec(module, [str(self.folder)])


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path)
    monkeypatch.setattr(installation, "find_spec", site.find_spec)
    monkeypatch.setattr(installation, "version_of", site.versions.get)
    monkeypatch.setattr(installation, "_AMD_DEVICE", tmp_path / "kfd")
    monkeypatch.setattr(installation, "_PYTHON_HEADER", tmp_path / "Python.h")
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("CC", "cc")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("TORCH_EXTENSIONS_DIR", raising=False)
    return site


@pytest.mark.parametrize("library", [V2, V3], ids=lambda library: library.name)
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda site, name: site.versions.pop(name), "is not installed; run `copilot-server install-gpu"),
        (lambda site, name: site.versions.update({name: "0.2.9"}), "0.2.9 is installed, but .* is needed"),
        (lambda site, name: site.torch("2.1.2", cuda="12.1"), "torch 2.1.2 is too old"),
        (lambda site, name: site.torch("2.8.0+cpu"), "not built for this GPU"),
        (lambda site, name: site.torch("2.10.0", cuda="12.8"), "built for torch 2.8, but 2.10.0 is installed"),
        (lambda site, name: site.versions.update(tokenizers="1.0.0"), "pip install 'tokenizers<1'"),
        (lambda site, name: (site.folder / "PIL.py").unlink(), "pip install pillow`"),
        (lambda site, name: (site.folder / f"{name}_ext.py").unlink(), "no compiled kernels.*-c 'import exllama"),
    ],
)
def test_each_obstacle_is_one_line_with_its_remedy(site, library, damage, message):
    assert obstacle(library, machine((8, 6))) is None
    damage(site, library.name)
    assert re.fullmatch(f".*{message}.*", obstacle(library, machine((8, 6))))


def test_the_cards_decide(site):
    assert "no NVIDIA GPU" in obstacle(V2, machine())
    assert obstacle(V2, machine((7, 5))) is None
    assert "compute capability 8.0" in obstacle(V3, machine((7, 5)))
    assert obstacle(V3, machine((7, 5), (9, 0))) is None


def test_only_v3_needs_pythons_headers_and_a_compiler(site, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    (site.folder / "Python.h").unlink()
    assert re.search(r"Python's headers.*python3\.\d+-dev", obstacle(V3, machine((8, 6))))
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(site.folder))
    assert "install gcc" in obstacle(V3, machine((8, 6)))
    assert obstacle(V2, machine((8, 6))) is None


def test_an_amd_card_needs_a_rocm_torch(site):
    (site.folder / "kfd").touch()
    assert "not built for this GPU" in obstacle(V2, machine())
    site.torch("2.8.0+rocm6.4", hip="6.4.1")
    assert obstacle(V2, machine()) is None


def test_kernels_compiled_here_count_only_for_the_same_cuda_and_library(site):
    (site.folder / "exllamav2_ext.py").unlink()
    built = site.folder / f"cache/torch_extensions/py3{sys.version_info.minor}_cu128/exllamav2_ext"
    built.mkdir(parents=True)
    kernels = built / f"exllamav2_ext{EXTENSION_SUFFIXES[-1]}"
    kernels.touch()
    os.utime(kernels, (0, 0))
    assert "no compiled kernels" in obstacle(V2, machine((8, 6)))
    kernels.touch()
    assert obstacle(V2, machine((8, 6))) is None
    site.torch("2.8.0+cu126", cuda="12.6")
    assert "no compiled kernels" in obstacle(V2, machine((8, 6)))


def names(requirements):
    kept = (line for line in requirements if "extra ==" not in line and "Windows" not in line)
    return {re.match(r"[\w.-]+", line)[0].lower().replace("_", "-") for line in kept}


def imported_by(library):
    """The outside modules that the loaded files of a library import whatever happens."""
    files = [module.__file__ for name, module in sys.modules.items() if name.partition(".")[0] == library]
    found = set()
    for node in (node for file in filter(None, files) for node in ast.parse(Path(file).read_text()).body):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found.add(node.module)
    return {name.partition(".")[0] for name in found} - sys.stdlib_module_names - {library}


@pytest.mark.parametrize("library", [V2, V3], ids=lambda library: library.name)
def test_the_extra_installs_what_is_really_imported(library):
    without_gpu.require(library.name)
    without_gpu.import_library(library.name)
    extra, owners = PROJECT["optional-dependencies"][library.name], metadata.packages_distributions()
    imported = names(owners.get(module, [module])[0] for module in imported_by(library.name))
    assert {"torch", "tokenizers"} <= imported
    assert imported <= names([*extra, *PROJECT["dependencies"], *metadata.requires(library.name)])
    assert f"{library.name}=={library.version}" in extra
    assert metadata.version(library.name).startswith(library.version)
    # The check for missing packages must know each one that neither the server nor torch brings.
    brought = names([*PROJECT["dependencies"], *metadata.requires("rich"), *metadata.requires("torch"), "torch"])
    assert imported - brought <= names(dict(library.imports).values())
