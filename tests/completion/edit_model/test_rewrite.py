import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_server.analysis.next_edit import changes_between
from copilot_server.completion.edit_model.layouts import choose_layout
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.completion.edit_model.rewrite import WindowRewrite
from copilot_server.completion.edit_model.window import Window
from copilot_server.request import Chunk

WINDOW = """def send(messages):
    check(message)
    for retry in range(3):
        log(retry)
        wait(retry)
    close()
    return True
"""
BELOW = "\ndef close():\n    link.drop()\n    link.free()\n"
BEFORE = WINDOW.replace("messages", "message")


def rewriting(text=WINDOW + BELOW, before=BEFORE + BELOW, layout="sweep", rows=(0, 6), cursor=0):
    request = EditRequest(text[:cursor], text[cursor:], path="a.py", changes=(*changes_between("a.py", before, text),))
    return WindowRewrite(choose_layout("", layout), request, Window.around(request, rows))


def outcome(written, finish="stop", text=WINDOW + BELOW, cursor=0, **given):
    """The file after the edit, or why there is none."""
    edit = rewriting(text, cursor=cursor, **given).edit(Chunk(0, written, finish))
    return edit.reasons[0] if edit.reasons else text[: cursor + edit.start] + edit.text + text[cursor + edit.end :]


FIXED = WINDOW.replace("check(message)", "check(messages)")
LIKE_A_LATER_BLOCK = WINDOW.replace(
    "    check", "    for retry in range(9):\n        log(retry)\n        wait(retry)\n    check"
)


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        (FIXED, FIXED),
        (FIXED.rstrip(), FIXED),
        (FIXED + "\n\n", FIXED),
        (FIXED.replace("(messages)\n", "(messages<|user_cursor|>)\n"), FIXED),
        (FIXED.partition("        log")[0], FIXED),
        (WINDOW.replace("True", "False") + "\ndef close():\n", None),
        (WINDOW.replace("close()", "shut()") + "\ndef close():\n", WINDOW.replace("close()", "shut()")),
        (WINDOW.replace("True", "False") + BELOW, WINDOW.replace("True", "False")),
        (WINDOW + "    done()\n", None),
        (WINDOW.replace("        log(retry)\n", ""), None),
        (LIKE_A_LATER_BLOCK, None),
        (WINDOW.replace("    close", "        close"), None),
        (FIXED.replace("True", "False"), FIXED),
    ],
    ids=[
        *("a word", "no last newline", "blank lines after", "the new cursor", "ends early", "last line and beyond"),
        *("writes on", "writes far on", "appends", "deletes", "like a later block", "indents", "the first of two"),
    ],
)
def test_the_file_that_a_rewrite_leaves(written, wanted):
    assert outcome(written) == (wanted or written.removesuffix("\ndef close():\n")) + BELOW


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        (WINDOW, "spacing"),
        (WINDOW + BELOW, "spacing"),
        ("", "spacing"),
        ("NO_EDITS\n", "spacing"),
        (WINDOW[:40].rpartition("\n")[0], "spacing"),
        (WINDOW.replace("    close", "\n    close"), "spacing"),
        (WINDOW.replace("True", "True  "), "spacing"),
        (BEFORE, "undoes"),
        (WINDOW.replace("messages", ""), "undoes"),
        (WINDOW.replace("    close", "<|marker_1|>    close"), "marker"),
        (WINDOW.replace("    close()\n", "    more()\n" * 30), "too many lines"),
        ("```python\n" + WINDOW, "marker"),
        ("Here is the code.\n", "not whole"),
    ],
)
def test_a_rewrite_is_dropped(written, reason):
    assert reason in outcome(written)


def test_a_rewrite_that_ran_out_of_tokens_counts_only_if_it_had_rejoined():
    assert outcome(FIXED[:50], "length") == "the rewrite is not whole"
    assert outcome(FIXED[:-5], "length") == FIXED + BELOW


def test_the_model_is_stopped_three_lines_after_its_change():
    lines, rewrite = FIXED.splitlines(True), rewriting()
    assert [rewrite.is_enough("".join(lines[:count])) for count in range(1, 6)] == [False] * 4 + [True]


@pytest.mark.parametrize("line", ["\n", "    more()\n"])
def test_a_model_that_runs_on_is_stopped_and_makes_no_edit(line):
    texts = ("def send(messages):\n" + line * count for count in range(40))
    assert "def" not in outcome(next(filter(rewriting().is_enough, texts)))


def test_the_edit_is_only_the_word_that_changes():
    edit = rewriting().edit(Chunk(0, FIXED, "stop"))
    assert (WINDOW[edit.start : edit.end], edit.text) == ("message", "messages")


def test_zeta_2_1_answers_between_markers():
    assert outcome("<|marker_1|>" + FIXED, layout="zeta-2.1") == FIXED + BELOW
    assert "def" not in outcome("<|marker_1|><|marker_1|>", layout="zeta-2.1")


@given(
    size=st.integers(1, 8),
    place=st.tuples(st.integers(0, 8), st.integers(0, 2)),
    added=st.lists(st.sampled_from(["new(é)", "    😀 = 1"]), min_size=1, max_size=3),
    newline=st.sampled_from(["\n", "\r\n"]),
    ends_line=st.booleans(),
    cursor=st.integers(0, 100),
)
def test_any_change_of_lines_is_applied_with_the_files_own_line_ends(size, place, added, newline, ends_line, cursor):
    old = [f"line_{n}('😀')" for n in range(size)]
    start = min(place[0], size)
    new = [*old[:start], *added, *old[start + min(place[1], len(added)) :]]
    text, wanted = (newline.join(lines) + newline * ends_line for lines in (old, new))
    cursor = min(cursor, len(text.rstrip()))
    got = outcome("\n".join(new) + "\n", text=text, before=text, rows=(10, 10), cursor=cursor)
    assert got == (wanted if "\n" in text else wanted.replace("\r", ""))
