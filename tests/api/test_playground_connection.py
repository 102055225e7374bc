"""The playground of a server that has a key and its own port, and that comes and goes."""

import shlex
import subprocess
import sys
import time

from playwright.sync_api import expect

from tests.api.playground import document
from tests.editors.terminal import Terminal
from tests.editors.test_neovim import Neovim
from tests.lsp.editor import private_environment
from tests.support.needs import program
from tests.support.server import SCRIPTED, Server, clean_environment, free_port


def copied(page, title):
    page.get_by_label(title).first.check()
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_copied_configs_work_unchanged_in_neovim_and_helix(page, tiny, tmp_path):
    with Server("--model", tiny.first, "--api-key", "sesame", command=SCRIPTED) as server:
        page.goto(f"{server.url}/k/sesame")
        assert page.url == f"{server.url}/k/sesame/"
        neovim, helix = copied(page, "Neovim 0.12"), copied(page, "Helix")
        command = [sys.executable, "-m", "copilot_server", *shlex.split(page.inner_text("#command"))[1:]]
        assert subprocess.run(command, capture_output=True, text=True, env=clean_environment()).stdout == helix
        for choice in page.get_by_role("radio").all():
            choice.check()
            assert all(part in page.inner_text("#config") for part in (str(server.port), "sesame"))

        # Left to themselves, these editors would start a server on another port, with no model to load.
        with Neovim(neovim, tmp_path, free_port()) as editor:
            editor.append("add", b"def add(a, b):\n    return a\n", 2)
            editor.expect("return a + b")
            editor.press("Tab")
            assert editor.saved() == b"def add(a, b):\n    return a + b\n"
        (tmp_path / "config/helix").mkdir()
        (tmp_path / "config/helix/languages.toml").write_text(helix)
        environment = private_environment(tmp_path, free_port())
        with Terminal(["env", "PATH=", program("hx"), "add.py:2"], tmp_path, environment) as editor:
            editor.expect("NOR")
            editor.type("A ")

            def suggests(screen):
                """Helix drops requests until the adapter has answered `initialize`."""
                editor.press("C-x")
                time.sleep(0.3)
                return "+ b" in editor.screen

            editor.wait_until(suggests)


def test_configs_that_come_late_do_not_ask_for_the_first_suggestion_again(page, server):
    held = []
    page.route("**/playground/editors", lambda route: held.append(route))
    page.goto(server.url)
    expect(page.locator("#history option")).to_have_count(1)
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.locator("#connect")).to_be_visible()
    expect(page.locator("#activity")).not_to_have_text("Thinking…")
    assert page.locator("#history option").count() == 1


def test_a_wrong_password_leads_to_a_form(browser, tiny):
    with (
        Server("--model", tiny.first, "--api-key", "sesame", command=SCRIPTED) as server,
        browser.new_context(http_credentials={"username": "", "password": "wrong"}) as context,
    ):
        page = context.new_page()
        page.goto(server.url)
        for key in ("open/sesame", "sesame"):
            page.get_by_label("needs one of its keys").fill(key)
            page.keyboard.press("Enter")
            page.wait_for_url(f"**/k/{key.replace('/', '%2F')}/")
        expect(page.locator("#health")).to_have_text("Ready")


def test_the_page_follows_a_restart_and_takes_a_new_key(page, tiny):
    with Server("--model", tiny.first, "--api-key", "old", command=SCRIPTED) as server:
        page.goto(f"{server.url}/k/old/")
        expect(page.locator("#history option")).to_have_count(1)
        # A restart between two checks of its health.
        page.route("**/suggest", lambda route: route.abort(), times=1)
        with page.expect_event("requestfailed", lambda request: request.url.endswith("/suggest")):
            page.keyboard.type("d")
        expect(page.locator("#activity")).not_to_have_text("Thinking…")
        expect(page.locator("#health")).to_have_text("Ready")
        assert page.locator("#error").is_hidden()
    expect(page.locator("#error")).to_contain_text("does not answer")

    with Server("--model", tiny.first, "--api-key", "new", port=server.port, command=SCRIPTED):
        expect(page.locator("#health")).to_have_text("Needs a key")
        expect(page.locator("#error")).to_be_hidden()
        page.fill("#key", "wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_contain_text("does not know that key")
        page.fill("#key", "new")
        page.keyboard.press("Enter")
        page.wait_for_url(f"{server.url}/k/new/")
        expect(page.locator("#history option")).to_have_count(1)
        expect(page.locator("#config")).to_contain_text('"new"')
        assert "self.d\n" in document(page)
