"""What the pipeline relies on, for any output at all."""

from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, note, settings
from hypothesis import strategies as st

from copilot_server.postprocess import Postprocessor
from tests.postprocess.cases import CASES

FINISHES = ("stop", "length", "unsure", "deadline")
SCRAPS = [
    *"\n\n\n\t (){}[]\"'`,;:\\#\0\ud800\ufffd",
    "\r\n",
    "    ",
    "end",
    "/*",
    "*/",
    '"""',
    "```",
    "<|endoftext|>",
    "x",
]


@st.composite
def scenes(draw):
    """A case's file, with output spliced from its own output, its own lines and awkward scraps."""
    case = draw(st.sampled_from(CASES))
    prefix, suffix, raw = case["prefix"], case["suffix"], case["raw"]
    lines = ["\n" + line for line in (prefix + raw + suffix).split("\n")]
    piece = st.one_of(st.sampled_from([raw, suffix, prefix]), st.sampled_from(lines), st.sampled_from(SCRAPS))
    pieces = draw(st.lists(st.tuples(piece, st.sampled_from([1, 1, 1, 2, 8])), max_size=5))
    output = (raw * draw(st.booleans()) + "".join(text * times for text, times in pieces))[:400]
    copilot = draw(st.booleans()) and suffix.startswith("\n")
    note(repr((case["language"], prefix, suffix, copilot)))
    return (lambda: Postprocessor(prefix, suffix, language=case["language"], overwrites_closers=copilot)), output


@settings(max_examples=500)
@given(scenes())
def test_nothing_after_whole_changes_the_result(scene):
    make, raw = scene
    hole = make()
    end = next((end for end in range(len(raw) + 1) if hole.is_whole(raw[:end])), None)
    if end is not None:
        text = hole.fit(raw[:end], "stop").text
        assert [make().fit(raw, finish).text for finish in FINISHES] == [text] * len(FINISHES)


@settings(max_examples=500)
@given(scenes(), st.integers(0, 400))
def test_settled_text_is_never_taken_back(scene, cut):
    make, raw = scene
    hole, sent = make(), ""
    for end in [at + 1 for at, character in enumerate(raw) if character == "\n"]:
        sent = max(sent, hole.settled(raw[:end]), key=len)
        for later in (raw[:end], raw[: end + cut % 40], raw):
            for finish in FINISHES:
                assert hole.fit(later, finish).text.startswith(sent)


@settings(max_examples=200)
@given(scenes(), st.sampled_from(FINISHES))
def test_earlier_questions_do_not_change_the_answer(scene, finish):
    make, raw = scene
    hole = make()
    for end in range(0, len(raw), 3):
        hole.is_whole(raw[:end])
        hole.is_whole(raw[::-1][:end])  # another choice, written side by side
    assert hole.fit(raw, finish) == make().fit(raw, finish)


junk = st.lists(st.sampled_from(SCRAPS), max_size=25).map("".join)


@settings(max_examples=400)
@given(junk, junk, junk, st.sampled_from(sorted({case["language"] for case in CASES})), st.sampled_from(FINISHES))
def test_any_text_is_accepted(prefix, suffix, raw, language, finish):
    hole = Postprocessor(prefix, suffix, language=language, explicit=True)
    assert hole.hole.extent != "nothing"
    assert suffix.startswith(hole.hole.closers)
    assert hole.fit(raw, finish).text.startswith(hole.settled(raw))


def test_holes_can_be_fitted_on_several_threads_at_once():
    def fit_all(_):
        return [Postprocessor(c["prefix"], c["suffix"], language=c["language"]).fit(c["raw"], "unsure") for c in CASES]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fit_all, range(3))) == [fit_all(None)] * 3
