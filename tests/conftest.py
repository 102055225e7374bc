import compileall
import gc
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from tests.support import needs
from tests.support.needs import ROOT
from tests.support.server import SCRIPTED, Server, clean_environment, free_port

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

LARGER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

# The slow tier: tests that load a trained model, drive another program, start many processes, or compile.
SLOW_FIXTURES = {"standin", "code_model", "browser", "llama_cpp"}
SLOW_PATHS = (
    *(
        "backends/exllama",
        "backends/remote",
        "backends/test_contract",
    ),
    *("backends/llamacpp/test_hybrid", "benchmarks", "editors", "selftest", "models/test_hub"),
    *("lsp/test_local_server", "lsp/test_connection", "lsp/test_snippets", "api/test_openapi.py::test_schemathesis"),
    *("cli/test_commands", "cli/test_doctor", "cli/test_serving"),
)


def pytest_collection_modifyitems(items):
    for item in items:
        is_slow = SLOW_FIXTURES & set(item.fixturenames) or item.nodeid.removeprefix("tests/").startswith(SLOW_PATHS)
        if is_slow:
            item.add_marker(pytest.mark.slow)


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, each of the hundreds of processes that tests start would compile the source."""
    for folder in ("copilot_server", "lsp", "tests/support"):
        compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_collection_finish():
    """A collection that walked all imported modules would stall every thread for up to a second."""
    gc.freeze()


def _fail_if_skipped_in_ci(report):
    """Without ../shared, the tests that need its data may skip."""
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if (ROOT.parent / "shared").exists() or "../shared" not in reason:
            report.outcome, report.longrepr = "failed", f"skipped in CI: {reason}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu"):
        _fail_if_skipped_in_ci(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _fail_if_skipped_in_ci(report)
    return report


@pytest.fixture(autouse=True)
def imagined_speed(monkeypatch):
    """The default model must not depend on the processor that runs the tests. Eight of these cores earn the 1.5B."""
    monkeypatch.setattr("copilot_server.machine.speed.products_a_second", lambda threads: 25e9 * threads)
    monkeypatch.setattr("copilot_server.machine.speed.bytes_a_second", lambda threads: min(6e9 * threads, 40e9))


@pytest.fixture(scope="session")
def llama_cpp():
    return needs.llama_cpp()


@pytest.fixture(scope="session")
def standin():
    """The stand-in FIM model: `.folder` holds its safetensors and `.gguf` is their conversion."""
    from copilot_server.errors import UserError
    from standin.build import build

    try:
        return build()
    except UserError as error:
        pytest.skip(f"needs the hub to build the stand-in model: {error}")


@pytest.fixture(scope="session", params=["standin", LARGER_MODEL], ids=["stand-in", "360M"])
def code_model(request):
    """Each trained model in turn, as `--model` takes it. Only the stand-in fills in the middle."""
    from unittest.mock import Mock

    from copilot_server.errors import UserError
    from copilot_server.serving.loader import choose_models
    from copilot_server.settings import Settings

    if request.param == "standin":
        return request.getfixturevalue("standin").gguf
    try:
        choose_models(Settings(model=request.param), Mock())
    except UserError as error:
        pytest.skip(f"needs the hub to fetch {request.param}: {error}")
    return request.param


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Two GGUF files of random weights, `first` and `second`: a real runtime, and quick enough for a crowd."""
    from unittest.mock import Mock

    from copilot_server.selftest.random_model import write_random_model
    from copilot_server.serving.loader import choose_models
    from copilot_server.settings import Settings

    folder = tmp_path_factory.mktemp("tiny")

    def converted(name, seed):
        settings = Settings(model=str(write_random_model(folder / name, seed)), backend="onnx", cache_dir=folder)
        return choose_models(settings, Mock())[0].path.rename(folder / f"{name}.gguf")

    return SimpleNamespace(first=converted("first", 0), second=converted("second", 1))


@pytest.fixture(scope="session")
def server(tiny):
    """One server on the scripted backend, shared by the tests that do not stop it."""
    with Server("--model", tiny.first, command=SCRIPTED) as running:
        yield running


@pytest.fixture(scope="session")
def standin_server(standin):
    """The same on the stand-in model, for what depends on a trained model or on a real cache."""
    with Server("--model", standin.gguf) as running:
        yield running


@pytest.fixture
def scripted_model(tiny, monkeypatch):
    """A model's path. Whatever this process loads runs on the scripted backend."""
    from tests.support.scripted_backend import ScriptedBackend

    monkeypatch.setattr("copilot_server.serving.loader.load_backend", ScriptedBackend)
    return tiny.first


@pytest.fixture(scope="session")
def printed_config():
    def run(editor):
        command = [sys.executable, "-m", "copilot_server", "setup", editor]
        env = clean_environment(COPILOT_SERVER_PORT=str(free_port()))
        return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout

    return run
