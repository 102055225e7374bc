"""The packaged extension in real VS Code: code-server, driven in Chromium.

Run by `make test-vscode`; the file's name keeps it out of `make test`. It leaves a screenshot in dist/vscode.png.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.editors.cases import CASES, every_case, keep_apart
from tests.lsp.editor import private_environment, wait_for
from tests.support.needs import ROOT, program
from tests.support.server import free_port

OWN_SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "telemetry.telemetryLevel": "off",  # --disable-telemetry does not reach the built-in extensions
    "editor.quickSuggestions": {"other": "off"},  # the menu takes the first Tab; it has a test of its own
    "files.autoSave": "off",
}
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE_MS = 40_000


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name, case in (CASES | {"menu": CASES["mid-word"]}).items():
        (folder / f"{name}.py").write_bytes(case.before)
    keep_apart(folder)
    return folder


@pytest.fixture(scope="module")
def code_server(printed_config, eager_server, tmp_path_factory):
    home, port, binary = tmp_path_factory.mktemp("vscode"), free_port(), program("code-server")
    # code-server is a remote VS Code, which takes the paths of programs from the remote machine's settings.
    for scope, settings in {"User": json.dumps(OWN_SETTINGS), "Machine": printed_config("vscode")}.items():
        (home / "user" / scope).mkdir(parents=True)
        (home / "user" / scope / "settings.json").write_text(settings)
    path = f"{binary.parent}{os.pathsep}{os.environ['PATH']}"  # for its own Node.js
    env = private_environment(home, eager_server.port, PATH=path, EXTENSIONS_GALLERY="{}")
    command = [binary, "--user-data-dir", home / "user", "--extensions-dir", home / "extensions"]
    subprocess.run([*command, "--install-extension", ROOT / "dist/copilot-server.vsix"], env=env, check=True)
    flags = ["--auth", "none", "--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    with subprocess.Popen(
        [*command, *flags, "--bind-addr", f"127.0.0.1:{port}"], env=env, start_new_session=True
    ) as process:
        try:
            wait_for(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def page(code_server, project):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1000, "height": 560})
        page.set_default_timeout(PATIENCE_MS)
        page.route(lambda url: url.startswith("http") and not url.startswith(code_server), lambda route: route.abort())
        page.goto(f"{code_server}/?folder={project}")
        expect(status_item(page, "ready")).to_be_visible()
        open_at_the_mark(page, "end-of-line", CASES["end-of-line"])
        page.wait_for_timeout(6000)  # VS Code sets ghost text up within 5 s of its first editor, and gives no sign
        yield page
        browser.close()


def status_item(page, state):
    return page.locator(f'.statusbar-item[aria-label^="Copilot Server, {state}"]')


def ghost_text(page):
    return page.locator(".ghost-text-decoration, .ghost-text-decoration-preview")


def open_at_the_mark(page, name, case):
    page.get_by_role("treeitem", name=f"{name}.py").dblclick()
    expect(page.locator(f'.monaco-editor.focused[data-uri$="/{name}.py"]')).to_be_visible()
    for key in ["Control+Home", *["ArrowDown"] * (case.line - 1), "End"]:
        page.keyboard.press(key)


def accept_and_save(page, file, expected):
    page.keyboard.press("Tab")
    page.keyboard.press("Control+s")
    wait_for(lambda: file.read_bytes() == expected, file.read_bytes)


@every_case
def test_accepting_saves_the_right_bytes(page, project, name):
    case, file = CASES[name], project / f"{name}.py"
    open_at_the_mark(page, name, case)
    page.keyboard.type(case.typed)
    expect(ghost_text(page).first).to_be_visible()
    if name == "several-lines":
        page.screenshot(path=ROOT / "dist/vscode.png")
    page.keyboard.type(case.then_typed)
    accept_and_save(page, file, case.after)


def test_ghost_text_continues_the_entry_selected_in_the_menu(page, project):
    case, file = CASES["mid-word"], project / "menu.py"
    open_at_the_mark(page, "menu", case)
    page.keyboard.type(case.typed)
    page.keyboard.press("Control+Space")
    expect(page.locator(".suggest-widget.visible .focused")).to_contain_text("depth")
    expect(ghost_text(page).first).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.locator(".suggest-widget.visible")).to_have_count(0)
    expect(ghost_text(page).first).to_be_visible()
    accept_and_save(page, file, case.after)


def test_the_status_item_switches_suggestions_off_and_on(page):
    status_item(page, "ready").click()
    status_item(page, "off").click()
    expect(status_item(page, "ready")).to_be_visible()
