import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.server import Server

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def _fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[2]}"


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


@pytest.fixture(scope="session")
def standin():
    """The stand-in FIM model: `.folder` holds its safetensors and `.gguf` is their conversion."""
    from copilot_server.errors import UserError
    from standin.build import build

    try:
        return build()
    except UserError as error:
        pytest.skip(f"needs the hub to build the stand-in model: {error}")


@pytest.fixture(scope="session")
def server(standin):
    """One server with default settings, shared by the tests that do not stop it."""
    with Server("--model", standin.gguf) as running:
        yield running
