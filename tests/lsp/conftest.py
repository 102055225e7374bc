import pytest

from copilot_lsp.options import Options
from tests.lsp.editor import PATIENT, Editor, private_environment
from tests.lsp.scripted import ScriptedServer

DEFAULTS = dict.fromkeys(Options.model_json_schema()["properties"])


@pytest.fixture(scope="session")
def _scripted():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def scripted(request, _scripted):
    """A test that starts its own adapters gets its own server, which hears no late warm-up from the shared ones."""
    if "new_editor" in request.fixturenames and "shared_editor" not in request.fixturenames:
        with ScriptedServer() as server:
            yield server
    else:
        _scripted.reset()
        yield _scripted


@pytest.fixture(scope="session")
def _shared_editors(_scripted, tmp_path_factory):
    """One adapter of each kind serves many tests, since starting one takes a second."""
    env = private_environment(tmp_path_factory.mktemp("home"), _scripted.port)
    started = {}

    def get(inline, encoding):
        if (inline, encoding) not in started:
            editor = Editor("--server", _scripted.url, env=env, inline=inline, encoding=encoding, **PATIENT)
            started[inline, encoding] = editor.initialized()
        return started[inline, encoding]

    yield get
    assert [editor.close() for editor in started.values()] == [""] * len(started)


@pytest.fixture
def shared_editor(_shared_editors, scripted):
    def get(inline=True, encoding="utf-16"):
        editor = _shared_editors(inline, encoding)
        for uri in list(editor.versions):  # or they would be snippets, and their changes history
            editor.close_document(uri)
        editor.configure(DEFAULTS)
        assert editor.suggest("▮", "reset.py") == ["answer"]
        editor.received.clear()
        scripted.reset()
        return editor

    return get


@pytest.fixture
def editor(shared_editor):
    return shared_editor()


@pytest.fixture
def menu_editor(shared_editor):
    return shared_editor(inline=False, encoding="utf-8")


@pytest.fixture
def new_editor(tmp_path):
    """Starts an adapter whose local server is on the given port; call `initialized()` on the result."""
    started = []

    def start(port, *flags, env=None, **keywords):
        started.append(Editor(*flags, env=private_environment(tmp_path, port, **(env or {})), **PATIENT | keywords))
        return started[-1]

    yield start
    assert [editor.close() for editor in started] == [""] * len(started)
