"""The extension that `setup vscode` writes, in real VS Code: code-server, driven in Chromium.

Run by `make test-vscode`; the file's name keeps it out of `make test`. It leaves screenshots in dist/.
"""

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.analysis.retrieval.planted import write
from tests.editors.cases import (
    CASES,
    LIBRARIES,
    LIBRARY_USERS,
    NEW_PARAMETER,
    THROUGH_CLOSERS,
    TWO_PARTS,
    counting,
    every_case,
    keep_apart,
    through_closers,
    two_parts,
    type_errors,
    write_through_closers,
    write_two_parts,
)
from tests.lsp.editor import CURSOR, private_environment, wait_for
from tests.lsp.scripted import ScriptedServer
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
    "search.useIgnoreFiles": False,  # or Go to File would miss the cases
}
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE_MS = 40_000
RENAMES = ["rename", "undo", "all", "quick", "dismiss", "stale"]
CELLS = ["first = 1", "second = "]


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name, case in (CASES | THROUGH_CLOSERS | {"menu": CASES["mid-word"]}).items():
        (folder / f"{name}.py").write_bytes(case.before)
    for name, case in TWO_PARTS.items():
        (folder / f"{name}.py").write_bytes(case.file(case.marked))
    for name in RENAMES:
        (folder / f"{name}.py").write_bytes(counting("total"))
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": [text]} for text in CELLS]
    (folder / "cells.ipynb").write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}))
    (folder / "quiet.py").write_text("quiet =")
    NEW_PARAMETER["typescript"].write(folder / "shop")
    (folder / "shop/last.ts").write_text("export const limit = 1;\n\nMath.abs(limit);\n")
    write(folder.parent, LIBRARIES)
    write(folder, dict([LIBRARY_USERS["typescript"]]))
    keep_apart(folder)
    return folder


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("vscode")


def set_up(home, env, *flags):
    """Runs `setup`, saves the settings that it prints, and returns its instructions."""
    command = [sys.executable, "-m", "copilot_server", "setup", "vscode", *flags]
    printed = subprocess.run(command, env=env, check=True, capture_output=True, text=True)
    # code-server is a remote VS Code, which takes the paths of programs from the remote machine's settings.
    (home / "user/Machine/settings.json").write_text(printed.stdout)
    return printed.stderr


@pytest.fixture(scope="module")
def code_server(home, eager_server):
    port, binary = free_port(), program("code-server")
    for scope in ("User", "Machine"):
        (home / "user" / scope).mkdir(parents=True)
    (home / "user/User/settings.json").write_text(json.dumps(OWN_SETTINGS))
    path = f"{binary.parent}{os.pathsep}{os.environ['PATH']}"  # for its own Node.js
    env = private_environment(home, eager_server.port, PATH=path, EXTENSIONS_GALLERY="{}")
    command = [binary, "--user-data-dir", home / "user", "--extensions-dir", home / "extensions"]
    install = shlex.split(re.search(r"`code (.*?)`", set_up(home, env))[1])
    subprocess.run([*command, *install], env=env, check=True)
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
        page = browser.new_page(viewport={"width": 1000, "height": 640})
        page.set_default_timeout(PATIENCE_MS)
        page.route(lambda url: url.startswith("http") and not url.startswith(code_server), lambda route: route.abort())
        page.goto(f"{code_server}/?folder={project}")
        expect(status_item(page, "ready")).to_be_visible()
        open_file(page, "end-of-line.py")
        page.wait_for_timeout(6000)  # VS Code sets ghost text up within 5 s of its first editor, and gives no sign
        yield page
        browser.close()


def status_item(page, state):
    return page.locator(f'.statusbar-item[aria-label^="Copilot Server, {state}"]')


def ghost_text(page):
    return page.locator(".ghost-text-decoration, .ghost-text-decoration-preview")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def run_command(page, title):
    page.keyboard.press("F1")
    page.keyboard.type(title)
    page.locator(".quick-input-list .monaco-list-row", has_text=title).first.click()


def choose_file(page, name):
    page.keyboard.press("Control+p")
    page.keyboard.type(name)
    # Until the list is sorted for the whole name, another file may move under the click.
    page.locator(".quick-input-list .monaco-list-row.focused", has_text=re.compile(f"^{re.escape(name)}")).click()


def open_file(page, name):
    def opens():
        """The list may be sorted again under the click."""
        choose_file(page, name)
        with contextlib.suppress(AssertionError):
            expect(page.locator(f'.monaco-editor.focused[data-uri$="/{name}"]')).to_be_visible(timeout=10_000)
            return True

    wait_for(opens)
    page.keyboard.press("Control+k")
    page.keyboard.press("Enter")  # or the next file would take its tab


def open_at_the_mark(page, name, case):
    open_file(page, f"{name}.py")
    press(page, "Control+Home", *["ArrowDown"] * (case.line - 1), "End", *["ArrowLeft"] * len(case.closers))


def expect_saved(page, file, expected):
    page.keyboard.press("Control+s")
    wait_for(lambda: file.read_bytes() == expected, file.read_bytes)


def accept_and_save(page, file, expected):
    page.keyboard.press("Tab")
    expect_saved(page, file, expected)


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


@pytest.fixture(scope="module")
def scripted(page, home):
    """From here on, the settings name a scripted server and its key."""
    with ScriptedServer() as server:
        server.key, server.choices = "k3y", write_through_closers
        set_up(home, private_environment(home, free_port()), "--server", f"{server.url}/k/k3y")
        expect(status_item(page, "ready: scripted")).to_be_visible()
        yield server


@through_closers
def test_writing_through_closers(page, project, scripted, name):
    case, scripted.choices = THROUGH_CLOSERS[name], write_through_closers
    scripted.events.clear()
    open_at_the_mark(page, name, case)
    page.keyboard.type(case.typed)
    expect(ghost_text(page).first).to_be_visible()
    page.keyboard.type(case.then_typed)
    accept_and_save(page, project / f"{name}.py", case.after)
    wait_for(lambda: any(event["type"] == "select" for event in scripted.events))


def decorations(page):
    """The texts that the extension draws, which are in no element."""
    read = "spans => spans.map(span => getComputedStyle(span, '::after').content)"
    drawn = page.locator('.monaco-editor.focused .view-line span[class*="ced-"]').evaluate_all(read)
    return [text.strip('"') for text in drawn if text != "none"]


def start_two_parts(page, project, scripted, name):
    """Types until both parts show, in a file as it first was. Returns what is drawn faintly."""
    case, scripted.choices = TWO_PARTS[name], write_two_parts
    open_file(page, f"{name}.py")
    press(page, "Control+Home", "ArrowDown", "Shift+End")
    page.keyboard.insert_text(case.marked.replace(CURSOR, ""))
    press(page, *["ArrowLeft"] * len(case.closers))
    page.keyboard.type(case.typed)
    expect(ghost_text(page).first).to_be_visible()
    return wait_for(lambda: decorations(page))


@two_parts
@pytest.mark.parametrize("tabs", [1, 2])
def test_one_tab_takes_the_sure_part_and_the_next_the_rest(page, project, scripted, name, tabs):
    case = TWO_PARTS[name]
    faint = start_two_parts(page, project, scripted, name)
    if (name, tabs) == ("parts-closers", 1):
        page.screenshot(path=ROOT / "dist/vscode-two-parts.png")
    page.keyboard.type(case.along_sure)
    wait_for(lambda: decorations(page) == faint)
    page.keyboard.press("Tab")
    if name == "parts-at-a-closer":  # no ghost text can start after the closer, so the rest stays faint
        expect(ghost_text(page)).to_have_count(0)
        expect(status_item(page, "ready")).to_have_attribute("aria-label", re.compile("; no suggestion"))
        assert decorations(page) == faint
    else:
        wait_for(lambda: not decorations(page))
        expect(ghost_text(page).first).to_be_visible()
    if tabs == 2:
        page.keyboard.type(case.along_rest)
        page.keyboard.press("Tab")
        if name == "parts-at-a-closer":  # the extension makes this edit, a moment later
            expect(page.locator(".statusbar-item", has_text="Ln 2, Col 12")).to_be_visible()
    page.keyboard.type("!")
    line = (case.sure, case.whole)[tabs - 1].replace(CURSOR, "!")
    line = re.sub(r"(pâth|ab)\)!", r"\1!)", line)  # VS Code leaves the cursor before a last closer that was there
    expect_saved(page, project / f"{name}.py", case.file(line))


def test_two_quick_tabs_take_both_parts(page, project, scripted):
    case = TWO_PARTS["parts-closers"]
    assert start_two_parts(page, project, scripted, "parts-closers") == [",\xa0pâth"]
    press(page, "Tab", "Tab")
    expect(page.locator(".monaco-editor.focused .view-lines")).to_contain_text("pâth")
    expect(ghost_text(page)).to_have_count(0)
    expect_saved(page, project / "parts-closers.py", case.file(case.whole))


@pytest.mark.parametrize("key", ["Escape", "ArrowLeft", "ArrowUp", "Z"])
def test_the_rest_goes_with_the_sure_part(page, project, scripted, key):
    start_two_parts(page, project, scripted, "parts")
    page.keyboard.press(key)
    wait_for(lambda: not decorations(page))
    expect(ghost_text(page)).to_have_count(0)
    page.keyboard.press("Control+s")


def tab_after(page, *hints):
    for hint in hints:
        wait_for(
            lambda hint=hint: any(each.startswith(f"Tab: {hint}") for each in decorations(page)),
            lambda: decorations(page),
        )
        page.keyboard.press("Tab")


def rename_first_use(page, name):
    open_file(page, f"{name}.py")
    press(page, "Control+Home", "ArrowDown", "End", "Home", "Control+Shift+ArrowRight")
    page.keyboard.type("amount")
    wait_for(lambda: decorations(page) == ["amount", "Tab: apply, Shift+Tab: all"], lambda: decorations(page))


def test_one_tab_applies_what_is_on_screen_and_two_what_is_not(page, project, scripted):
    rename_first_use(page, "rename")
    page.screenshot(path=ROOT / "dist/vscode-next-edit.png")
    press(page, "Tab", "Tab")
    tab_after(page, "edit at line 66 ↓", "apply")
    expect_saved(page, project / "rename.py", counting("amount"))


def test_one_undo_takes_one_edit_back(page, project, scripted):
    rename_first_use(page, "undo")
    press(page, "Tab", "Tab")
    wait_for(lambda: "Tab: edit at line 66 ↓" in decorations(page))
    page.keyboard.press("Control+z")
    expect_saved(page, project / "undo.py", counting("amount", uses=1))


def test_one_key_takes_all_and_one_undo_takes_them_back(page, project, scripted):
    rename_first_use(page, "all")
    page.keyboard.press("Shift+Tab")
    expect(page.locator(".monaco-editor.focused .view-lines")).not_to_contain_text("total")
    expect_saved(page, project / "all.py", counting("amount"))
    page.keyboard.press("Control+z")
    expect_saved(page, project / "all.py", counting("amount", uses=0))


def test_quick_tabs_wait_for_their_edits_and_insert_nothing(page, project, scripted):
    rename_first_use(page, "quick")
    press(page, *["Tab"] * 5)
    expect(page.locator(".monaco-editor.focused .view-lines")).to_contain_text("return amount")
    expect_saved(page, project / "quick.py", counting("amount"))


def test_escape_dismisses_until_it_is_recalled_and_tab_indents_again(page, project, scripted):
    rename_first_use(page, "dismiss")
    page.keyboard.press("Escape")
    wait_for(lambda: not decorations(page))
    page.keyboard.press("Alt+]")
    wait_for(lambda: decorations(page))
    page.keyboard.press("Escape")
    wait_for(lambda: not decorations(page))
    press(page, "Home", "Tab")
    expect_saved(page, project / "dismiss.py", counting("amount", uses=0).replace(b"amount", b"    amount"))


def test_a_stale_offer_is_not_applied(page, project, scripted):
    rename_first_use(page, "stale")
    press(page, "ArrowDown", "ArrowDown")
    press(page, "Control+Shift+k", "Tab", "Control+s")  # the line is gone, perhaps before the extension has heard
    file = project / "stale.py"
    wait_for(lambda: b"amount" in file.read_bytes())
    expected = counting("amount", uses=0).replace(b"        total += item\r\n", b"")
    assert file.read_bytes().replace(b" ", b"") == expected.replace(b" ", b"")  # Tab may have indented


def test_tab_and_the_arguments_alone_carry_a_new_parameter_through(page, project, scripted):
    case, lines = NEW_PARAMETER["typescript"], page.locator(".monaco-editor.focused .view-lines")
    for name in [*case.callers[:2], case.library]:
        open_file(page, name)
    press(page, "Control+Home", *["ArrowDown"] * 3, "End", *["ArrowLeft"] * len("): number {"))
    page.keyboard.type(case.typed)
    tab_after(page, "apply")  # the import
    for name in case.callers:
        tab_after(page, f"edit in shop/{name}", "apply")
        if name == case.callers[0]:  # the others get the same argument
            expect(lines).to_contain_text("total(order.items, )")
            page.keyboard.type(case.argument)
            wait_for(lambda: decorations(page))
            if page.locator(".suggest-widget.visible").count():  # the dot has opened VS Code's menu
                page.keyboard.press("Escape")
        expect(lines).to_contain_text(f"total(order.items, {case.argument})")
    page.screenshot(path=ROOT / "dist/vscode-new-parameter.png")
    run_command(page, "File: Save All Files")
    wait_for(lambda: all(case.argument in (project / "shop" / name).read_text() for name in case.callers))
    assert type_errors("typescript", project / "shop") == ""


def test_tab_goes_to_the_error_that_one_change_brought(page, scripted):
    open_file(page, "last.ts")
    page.wait_for_timeout(10_000)  # until it is known to have no errors
    press(page, "Control+Home", "End", "ArrowLeft", "Backspace")
    page.keyboard.type("[]")
    tab_after(page, "error at line 3")
    expect(page.locator(".statusbar-item", has_text="Ln 3, Col 10")).to_be_visible()


def test_the_language_servers_definition_brings_a_librarys_members(page, scripted):
    def are_sent():
        """No key waits for the language server, or for the library to be read."""
        press(page, "Backspace", ".")
        page.wait_for_timeout(500)
        return any(body.get("members") == ["add_row"] for body in scripted.bodies)

    open_file(page, "tables.ts")
    press(page, "Control+End", ".")
    wait_for(are_sent)
    press(page, "Escape", "Control+s")


def test_waiting_nothing_why_and_restart(page, scripted):
    open_file(page, "quiet.py")
    scripted.choices = lambda body: [{"text": "", "untrimmed": "[1](command:x)", "reasons": ["a scripted reason"]}]
    scripted.answering.clear()
    press(page, "End", "Space")
    expect(status_item(page, "ready")).to_have_attribute("aria-label", re.compile("; waiting"))
    scripted.answering.set()
    expect(status_item(page, "ready")).to_have_attribute("aria-label", re.compile("; no suggestion"))
    run_command(page, "Copilot Server: Why No Suggestion Here?")
    expect(page.locator(".notification-toast", has_text="a scripted reason")).to_be_visible()
    expect(page.locator(".notification-list-item-message a")).to_have_count(0)
    scripted.health = (200, scripted.health[1] | {"model": "another"})
    run_command(page, "Copilot Server: Restart")
    expect(status_item(page, "ready: another")).to_be_visible()


def test_a_notebooks_other_cells_are_sent(page, scripted):
    def typing_sends(start):
        """Each cell is an editor, whose ghost text is set up late."""
        page.keyboard.type("2")
        page.wait_for_timeout(500)
        return any(body["prompt"].startswith(start) for body in scripted.bodies)

    choose_file(page, "cells.ipynb")
    page.locator(".cell-editor-container .view-line", has_text="second").click()
    page.keyboard.press("End")
    wait_for(lambda: typing_sends("first = 1\n\nsecond = 2"))
    run_command(page, "Notebook: Insert Code Cell Above")
    expect(page.locator(".cell-editor-container .monaco-editor.focused .view-lines")).to_have_text("")
    wait_for(lambda: typing_sends("first = 1\n\n2"))
