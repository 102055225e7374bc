from contextlib import ExitStack, closing
from functools import partial

import pytest

from copilot_server.backends.onnx.runner import OnnxRunner
from copilot_server.cli.console import TerminalProgress
from copilot_server.serving.loader import load_service
from copilot_server.settings import Settings


@pytest.fixture
def _load():
    with ExitStack() as services:

        def load(model, **settings):
            plain = {"model": str(model), "threads": 1, "speculation": "off", "prefetch": False, "deadline": 0}
            plain["idle_budget"] = 600  # so that work ahead is finished however slow the machine is
            return services.enter_context(closing(load_service(Settings(**plain | settings), TerminalProgress())))

        yield load


@pytest.fixture
def load(_load, standin):
    """Loads the pipeline on the stand-in model, with nothing cached."""
    return partial(_load, standin.gguf)


@pytest.fixture
def scripted(_load, scripted_model):
    """The same on the scripted backend."""
    return partial(_load, scripted_model)


@pytest.fixture
def passes(monkeypatch):
    """The spans of each forward pass."""
    seen, decode = [], OnnxRunner.decode
    monkeypatch.setattr(
        OnnxRunner, "decode", lambda self, spans, *more: (decode(self, spans, *more), seen.append(spans))[0]
    )
    return seen
