"""The playground's keys, memory and layout, in Chromium. Where a test needs a certain suggestion, it supplies it."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.api.playground import PATIENCE_MS, document, ghost

FIGURES = ("prefill_ms", "decode_ms", "cached_tokens", "computed_tokens", "drafted_tokens", "accepted_tokens")


@pytest.fixture(scope="module")
def page(browser, server):
    """One serves all these tests, since loading the editor takes a second."""
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto(server.url)
        expect(page.locator("#history option")).to_have_count(1)
        yield page


@pytest.fixture
def opened(page):
    """Opens the first sample with `answer(request)` giving each suggestion's fields. Returns the requests so far."""

    def open_sample(answer):
        asked = []

        def reply(route):
            asked.append(route.request.post_data_json)
            fields = {"text": "", "reasons": [], "prompt": str(len(asked)), **dict.fromkeys(FIGURES, 1)}
            fields |= answer(asked[-1])
            route.fulfill(json={"untrimmed": fields["text"]} | fields)

        if page.input_value("#language") != "python":
            page.select_option("#language", "python")
        page.click("#reset")
        expect(page.locator("#activity")).not_to_have_text("Thinking…")
        page.route("**/suggest", reply)
        page.click("#reset")
        expect(page.locator("#prompt")).to_have_text("1")
        return asked

    yield open_sample
    page.unroute_all(behavior="ignoreErrors")


def test_suggest_now_asks_again_where_the_answer_was_empty(page, opened):
    asked = opened(lambda request: {})
    expect(page.locator("#activity")).to_have_text("No suggestion here")
    for count, act in enumerate(
        [lambda: page.click("#ask"), lambda: page.keyboard.press("Control+Enter"), lambda: page.keyboard.type("d")], 2
    ):
        act()
        expect(page.locator("#prompt")).to_have_text(str(count))
    assert [request["explicit"] for request in asked] == [False, True, True, False]


def test_tab_accepts_indentation_and_text_that_replaces_closers(page, opened):
    answers = {"\n": {"text": "        pass"}, '😀("': {"text": 'a %s", path)', "replaces": 2}}
    opened(lambda request: next((each for end, each in answers.items() if request["prefix"].endswith(end)), {}))
    page.keyboard.press("Control+End")
    page.keyboard.press("Control+Enter")
    expect(ghost(page)).to_have_text("pass")
    page.keyboard.press("Tab")
    assert document(page).endswith("self.depth\n        pass")

    page.keyboard.press("Control+a")
    page.keyboard.insert_text("😀")
    page.keyboard.type('("')
    expect(ghost(page)).to_have_text('😀("a %s", path)')
    assert document(page) == '😀("")'
    page.keyboard.press("Tab")
    assert document(page) == '😀("a %s", path)'


def test_reload_and_back_keep_the_text_until_it_is_reset(page, opened, server):
    opened(lambda request: {})
    page.select_option("#language", "go")
    sample = document(page)
    page.keyboard.type("ed")
    page.reload()
    expect(page.locator("#activity")).to_contain_text(re.compile("No suggestion|Next edit"))
    page.keyboard.type("it")
    page.goto(f"{server.url}/health")
    page.go_back()
    expect(page.locator(".view-lines").first).to_contain_text("v.Zedit")  # a next edit is drawn in a second editor
    expect(page.locator("#language")).to_have_value("go")
    page.click("#reset")
    assert document(page) == sample


def test_the_keyboard_reaches_the_picker_and_tab_accepts_after_a_pick(page, opened):
    opened(lambda request: {"text": f"_{request['language']}"})
    before = document(page)
    for _ in range(3):
        page.keyboard.press("Shift+Tab")
    expect(page.locator("#language")).to_be_focused()
    assert document(page) == before
    page.keyboard.press("End")
    page.keyboard.press("ArrowUp")
    expect(ghost(page)).to_have_text("margin-_css")
    page.keyboard.press("Tab")
    assert "margin-_css\n" in document(page)

    page.select_option("#language", "lua")
    expect(ghost(page)).to_have_text("box._lua")
    page.keyboard.press("Tab")
    assert "box._lua\n" in document(page)


def test_nothing_overflows_or_is_cut_at_any_width(page, opened):
    opened(lambda request: {})
    expect(page.locator("#activity")).to_have_text("No suggestion here")
    expect(page.locator("#command")).to_contain_text("--server")
    cut = """() => [document.documentElement, ...document.querySelectorAll("header, .bar, .card, #activity, button")]
        .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.id || each.className)"""
    for width in (320, 360, 444, 540, 768, 1024, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(
            "() => document.querySelector('.monaco-editor').clientWidth <= window.editor.clientWidth"
        )
        assert page.evaluate(cut) == [], width


def test_the_inspector_says_what_became_of_the_models_text(page, opened):
    answer = {}
    opened(lambda request: answer)
    expect(page.locator("#reasons")).to_contain_text("The model wrote nothing")
    answer |= {"untrimmed": " a + b\nc", "text": "a + b", "reasons": ["a space was doubled"]}
    page.click("#ask")
    expect(page.locator("#written mark")).to_have_text("a + b")
    assert page.locator("#written del").all_text_contents() == [" ", "↵\nc"]


def test_a_rename_is_followed_with_tab_and_a_dismissed_edit_stays_away(page, opened):
    complaints = []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    opened(lambda request: {})
    page.select_option("#language", "rename")
    offered = page.locator("#activity")
    drawn = page.locator(".inline-edits-view-gutter-indicator .icon")
    for done in ("subtotal += item.price", "tax = subtotal * rate"):
        expect(drawn).to_be_visible()
        page.keyboard.press("Tab")
        assert done in document(page)
    expect(drawn).to_be_visible()
    expect(offered).to_contain_text("Next edit")
    page.keyboard.press("Escape")
    page.keyboard.type(" ")
    expect(offered).to_have_text("No suggestion here")
    assert "return amount + tax\n\n\ndef pay(amount)" in document(page)
    assert complaints == []


def pick(page, sample):
    page.select_option("#language", sample)
    page.click("#reset")
    expect(page.locator("#activity")).to_contain_text("Next edit")


def retype(page, line, old, new):
    column = document(page).split("\n")[line - 1].index(old) + 1
    place = {"startLineNumber": line, "endLineNumber": line, "startColumn": column, "endColumn": column + len(old)}
    page.evaluate("(place) => monaco.editor.getEditors()[0].setSelection(place)", place)
    page.keyboard.type(new)


def tab_through(page, count):
    for _ in range(count):
        expect(page.locator("#activity")).to_contain_text("Next edit")
        page.keyboard.press("Tab")
    expect(page.locator("#activity")).not_to_contain_text(re.compile("Thinking|Next edit"))


@pytest.mark.parametrize(("line", "name", "is_finished"), [(2, "x", False), (4, "cost", True), (6, "net", True)])
def test_a_typed_rename_takes_one_tab_for_each_use_though_the_model_has_text(page, opened, line, name, is_finished):
    opened(lambda request: {"text": " += item"})
    pick(page, "rename")
    head, tail = document(page).split("def pay")
    if is_finished:
        tab_through(page, 3)
    retype(page, line, "subtotal", name)
    expect(page.locator("#instead")).to_contain_text(f"`{name}`")
    tab_through(page, 3)
    assert document(page) == re.sub("subtotal|amount", name, head) + "def pay" + tail


@pytest.mark.parametrize("by_keyboard", [False, True])
def test_quick_tabs_wait_for_the_next_edits_and_insert_no_spaces(page, opened, by_keyboard):
    opened(lambda request: {})
    pick(page, "rename")
    head, tail = document(page).split("def pay")
    if by_keyboard:
        page.focus("#language")
        page.keyboard.press("ArrowUp")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#activity")).to_contain_text("Next edit")
    held = []
    page.route("**/playground/edit", lambda route: held.append(route), times=1)
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.locator("#activity")).to_have_text("Thinking…")
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.locator("#activity")).to_have_text("No suggestion here")
    assert document(page) == head.replace("amount", "subtotal") + "def pay" + tail


def test_a_new_field_is_carried_to_its_lists_and_the_panel_says_why(page, opened):
    opened(lambda request: {})
    pick(page, "field")
    expect(page.locator("#instead")).to_contain_text("`year` is a new field")
    expect(page.locator("#report")).to_be_hidden()
    tab_through(page, 2)
    assert all(each in document(page) for each in ('"year": self.year,\n', ', year=data["year"])'))


def test_enter_after_an_accepted_call_starts_a_new_line(page, opened):
    opened(lambda request: {"text": 'done")', "replaces": 2} if request["prefix"].endswith('("') else {})
    page.keyboard.press("Control+a")
    page.keyboard.type('print("')
    expect(ghost(page)).to_have_text('print("done")')
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert document(page) == 'print("done")\n'


def test_a_typed_quote_goes_over_the_samples_own(page, opened):
    opened(lambda request: {})
    page.select_option("#language", "closers")
    page.click("#reset")
    page.keyboard.type('saving %s", path)')
    assert '    log.info("saving %s", path)\n' in document(page)


def test_a_failure_of_next_edits_is_shown(page, opened):
    opened(lambda request: {})
    page.route("**/playground/edit", lambda route: route.fulfill(status=500, json={"error": {"message": "it broke"}}))
    page.keyboard.type("d")
    expect(page.locator("#error")).to_have_text("it broke")


def test_no_name_of_a_sample_is_cut_on_a_phone(page, opened):
    page.set_viewport_size({"width": 360, "height": 800})
    spare = """(picker) => {
        const pen = document.createElement("canvas").getContext("2d");
        pen.font = getComputedStyle(picker).font;
        return picker.clientWidth - Math.max(...[...picker.options].map((each) => pen.measureText(each.text).width));
    }"""
    assert page.locator("#language").evaluate(spare) > 40
    page.set_viewport_size({"width": 1280, "height": 720})


@pytest.mark.parametrize("fragment", ["/*", "(", '"', "import a."])
def test_hostile_files_are_answered_and_huge_text_is_dropped(server, fragment):
    files = [{"path": f"{number}.py", "text": fragment * 50_000} for number in range(2)]
    body = {"prefix": fragment * 500_000, "suffix": fragment * 50_000, "language": "python", "session": "a"}
    status, reply = server.send("/playground/suggest", body | {"path": "a.py", "files": files})
    assert (status, len(json.loads(reply)["prompt"]) < 50_000) == (200, True)
