"""The page, in Chromium, against the real server."""

import json

from playwright.sync_api import expect

from copilot_server.local.editors import EDITORS
from tests.api.playground import document, ghost
from tests.support.server import Server

MARKUP = '<img src="x" onerror="document.title = 1"><b>bold</b>'


def test_typing_shows_ghost_text_and_tab_accepts_it(page, standin_server):
    addresses, complaints = [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("console", lambda message: message.type in ("error", "warning") and complaints.append(message.text))
    page.on("pageerror", complaints.append)
    assert "default-src 'none'" in page.goto(standin_server.url).headers["content-security-policy"]
    expect(ghost(page)).to_have_text("self.depth = depth")
    expect(page.locator("#model")).to_have_text(json.loads(standin_server.send("/health")[1])["model"])

    page.keyboard.press("Escape")
    expect(ghost(page)).to_have_count(0)
    page.keyboard.type("dep")
    expect(page.locator("#written mark")).to_have_text("th = depth")
    expect(ghost(page)).to_have_text("self.depth = depth")
    expect(page.locator("#written span")).to_have_text("dep")  # healed, and so missing from the prompt
    expect(page.locator("#prompt")).to_contain_text("<fim_suffix>")
    assert int(page.inner_text("#cached")) > int(page.inner_text("#computed"))
    assert "        self.dep\n" in document(page)
    page.keyboard.press("Tab")
    assert "        self.depth = depth\n" in document(page)

    page.select_option("#language", "rust")
    expect(ghost(page)).to_have_text("self.z *= factor;")
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(page.locator("#history")).to_be_focused()
    assert complaints == []
    assert [address for address in addresses if not address.startswith(standin_server.url)] == []


def test_the_json_samples_suggestion_closes_its_object(page, standin_server):
    page.goto(standin_server.url)
    expect(ghost(page)).to_have_count(1)
    page.select_option("#language", "json")
    expect(ghost(page)).to_contain_text('"name"')
    page.keyboard.press("Tab")
    assert json.loads(document(page).splitlines()[3].rstrip(",")).keys() == {"id", "name"}


def test_snippets_from_other_files_are_shown_with_their_reasons(page, standin_server):
    page.goto(standin_server.url)
    expect(ghost(page)).to_have_count(1)
    expect(page.locator("#context")).to_be_hidden()
    page.select_option("#language", "project")
    expect(page.locator("#snippets")).to_contain_text("shop/stock.py (units_left: in the module before the dot)")
    expect(page.locator("#snippets")).to_contain_text("def units_left(product):")
    expect(page.locator("#prompt")).to_contain_text("def units_left(product):")


def test_markup_stays_text_and_failures_are_shown(page, standin_server):
    page.goto(standin_server.url)
    expect(ghost(page)).to_have_count(1)
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(f"a = '{MARKUP}'\nb = '{MARKUP}'\nc = ")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#prompt")).to_contain_text(MARKUP)
    expect(page.locator("#written")).to_contain_text("<img")
    expect(ghost(page)).to_contain_text("<img")
    assert page.locator("main img, main b").count() == 0
    assert page.title() == "copilot-server playground"

    trimmed = {"text": "<b>", "untrimmed": "<b>😀<i>", "reasons": ["the model was unsure"], "prompt": ""}
    times = dict.fromkeys(["prefill_ms", "decode_ms", "cached_tokens", "computed_tokens"], 1)
    page.route(
        "**/suggest", lambda route: route.fulfill(json=trimmed | times | {"drafted_tokens": 4, "accepted_tokens": 3})
    )
    page.keyboard.press("Control+Enter")
    expect(page.locator("#written del")).to_have_text("😀<i>")
    expect(page.locator("#reasons")).to_have_text("Trimmed: the model was unsure.")
    expect(page.locator("#drafts")).to_have_text("3 of 4")

    page.route("**/suggest", lambda route: route.fulfill(status=503, json={"error": {"message": MARKUP}}))
    page.keyboard.press("Control+Enter")
    expect(page.locator("#error")).to_have_text(MARKUP)


def test_the_page_shows_loading_takes_the_key_as_a_password_and_notices_a_stop(browser, standin):
    loading = {"status": "loading", "stage": "Downloading a.gguf", "progress": 0.25}
    typed_at_the_prompt = {"username": "", "password": "sesame"}
    context = browser.new_context(
        permissions=["clipboard-read", "clipboard-write"], http_credentials=typed_at_the_prompt
    )
    page = context.new_page()
    with Server("--model", standin.gguf, "--api-key", "sesame", "--threads", 1) as server:
        page.route("**/health", lambda route: route.fulfill(status=503, json=loading))
        page.goto(server.url)
        expect(page.get_by_label("Downloading a.gguf")).to_have_attribute("value", "0.25")
        page.unroute("**/health")
        expect(ghost(page)).to_have_text("self.depth = depth")

        expect(page.get_by_role("radio")).to_have_count(len(EDITORS))
        page.get_by_label("Zed").check()
        page.click("#copy")
        expect(page.locator("#copy")).to_have_text("Copied")
        config = json.loads(page.evaluate("navigator.clipboard.readText()"))
        assert (
            config["edit_predictions"]["open_ai_compatible_api"]["api_url"] == f"{server.url}/k/sesame/v1/completions"
        )
        assert server.send("/playground/suggest", {})[0] == server.send("/playground/editors", {})[0] == 401
    page.click("#ask")
    expect(page.locator("#error")).to_contain_text("does not answer")


def test_only_the_pages_own_files_are_served(server):
    assert server.send("/playground/static/main.js")[0] == 200
    assert server.send("/playground/static/missing.js")[0] == 404
    assert server.send("/playground/static/vs/..%2F__init__.py")[0] == 404


def test_a_browser_on_another_machine_gets_its_own_address_and_no_local_paths(server):
    reply = server.send("/playground/editors", {"address": "https://gpu.example/code/"})[1]
    configs = {editor["name"]: editor["config"] for editor in json.loads(reply)}
    assert configs["neovim"] == "copilot-server setup neovim --server https://gpu.example/code\n"
    assert not any("127.0.0.1" in config for config in configs.values())
    twinny = json.loads(configs["twinny"])["copilot-server"]
    address = [twinny[f"api{part}"] for part in ("Protocol", "Hostname", "Port", "Path")]
    assert address == ["https", "gpu.example", 443, "/code/api/generate"]
