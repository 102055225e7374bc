import itertools
import math
import random
import re
from dataclasses import replace

import pytest

from copilot_server.backends.base import Token
from copilot_server.completion import trimming as trimming_module
from copilot_server.completion.cut_blocks import CutBlocks
from copilot_server.completion.ranking import filter_and_rank
from copilot_server.completion.trimming import Trimmer
from copilot_server.engine.generation import Output
from copilot_server.request import Chunk, CompletionRequest, Edit, Mode, Sampling, ScoredToken, Suggestion
from tests.postprocess.cases import CASES
from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX

REQUEST = CompletionRequest("def area(box):\n    check(box)\n    ", "\n", language="python")
GUESS = [("return", 0.95), (" box", 0.99), (".", 0.8), ("width", 0.8), (" *", 0.2), (" 2", 0.9)]


def trimmer(threshold=0.05, accepted="", **changes):
    return Trimmer(replace(REQUEST, **changes), (), threshold, accepted)


def decoded(trimming, pieces, finish="stop"):
    """The parts that the engine would send for these (text, chance) tokens, stopping when it is told to."""
    output = Output(0, lambda index: pieces[index][0].encode(), limit=10_000)
    for index, (_, chance) in enumerate(pieces):
        output.add(Token(None, 0, index, math.log(chance)))
        output.finish = trimming.enough(output)
        if part := output.take():
            yield part
        if output.finish:
            return
    output.finish = finish
    yield output.take()


def whole(trimming, pieces, finish="stop"):
    parts = list(decoded(trimming, pieces, finish))
    tokens = tuple(token for part in parts for token in part.tokens)
    return Chunk(0, "".join(part.text for part in parts), parts[-1].finish, tokens)


async def streamed(trimming, pieces, finish):
    """The text that is sent ahead of the whole suggestion."""
    sent = []

    async def send(chunk):
        sent.append(chunk.text)

    receive = trimming.by_lines(send)
    for part in decoded(trimming, pieces, finish):
        if not part.finish:
            await receive(part)
    return sent


def test_doubt_stops_decoding_and_leaves_the_sure_start():
    trimming = trimmer()
    choice = trimming.fit(whole(trimming, GUESS))
    assert (choice.text, choice.untrimmed) == ("return box", "return box.width *")
    assert "the model was unsure" in choice.reasons
    assert choice.has_rest


@pytest.mark.parametrize("pieces", [[("junk", 0.01)], [("return 1", 1)], [("a = 1\n", 1), ("    b = 2", 0.01)]])
def test_neither_silence_nor_a_whole_line_has_a_rest(pieces):
    trimming = trimmer()
    assert not trimming.fit(whole(trimming, pieces)).has_rest


@pytest.mark.parametrize(
    "changes", [{"confidence": 0}, {"mode": Mode.EXPLICIT}, {"mode": Mode.EXPLICIT, "confidence": 1}]
)
def test_a_request_can_lift_the_threshold(changes):
    trimming = trimmer(**changes)
    assert trimming.fit(whole(trimming, GUESS)).text == "return box.width * 2"


@pytest.mark.parametrize(
    ("prefix", "word", "shows"),
    [
        ('def f():\n    """Doc."""\n    ', "pass", False),
        ("x = 1\n# ", "TODO", False),
        ("x = 1\n# Count the ", "rows", True),
        ("for x in xs:\n    if x:\n        ", "break", True),
    ],
)
def test_one_word_is_no_whole_body_or_comment(prefix, word, shows):
    trimming = trimmer(prefix=prefix)
    assert trimming.fit(whole(trimming, [(word, 0.9)])).text == word * shows


@pytest.mark.parametrize(
    ("language", "document", "body", "shows"),
    [
        ("python", 'def f(xs):\n    """Doc."""\n    ▮\n', "# Your code here", False),
        ("python", "def f(xs):\r\n    ▮\r\n", "# TODO: implement the function\n    pass", False),
        ("python", "# Sort the rows by date\n▮\n", "# Write your solution here.", False),
        ("go", "func f() {\n\t▮\n}\n", "// Implementation goes here", False),
        ("c", "void f(void) {\n  ▮\n}\n", "/* FIXME */", False),
        ("lua", "local function f()\n  ▮\nend\n", "-- TODO", False),
        ("python", "def f(xs):\n    ▮\n", "# TODO: cache this\n    return sorted(xs)", True),
        ("python", "def f(xs):\n    # ▮\n", "TODO: implement", True),
        ("python", "def f(xs):\n    xs.sort()\n    ▮\n", "# TODO: cache this", True),
        ("python", "class Sized(Protocol):\n    def size(self) -> int:\n        ▮\n", "...", True),
        ("go", "func f() {\n\t▮\n}\n", "// Nothing to close here", True),
        ("markdown", "Some text.\n\n▮\n", "# TODO list", True),
    ],
)
async def test_a_placeholder_is_no_body_unless_it_is_asked_for(language, document, body, shows):
    prefix, suffix = document.split("▮")
    place, pieces = {"prefix": prefix, "suffix": suffix, "language": language}, [(c, 1) for c in body + "\n"]
    typing, asked = trimmer(**place), trimmer(**place, mode=Mode.EXPLICIT)
    assert typing.fit(whole(typing, pieces)).text.split() == body.split() * shows
    assert shows or not await streamed(trimmer(**place), pieces, "stop")
    assert asked.fit(whole(asked, pieces)).text.split() == body.split()


def test_a_body_may_start_with_a_name_that_is_one_of_many():
    trimming = trimmer(prefix='def f(xs):\n    """Doc."""\n    ')
    pieces = [("found", 0.25), (" =", 1), (" []\n", 0.9), ("    return found", 0.9)]
    assert trimming.fit(whole(trimming, pieces)).text == "found = []\n    return found"


def test_a_key_press_gets_the_start_of_a_line_that_outran_the_token_limit():
    pieces = [("return box.width * scale(box.height, ", 1)]
    automatic, asked = trimmer(), trimmer(mode=Mode.EXPLICIT)
    assert not automatic.fit(whole(automatic, pieces, "length")).text
    assert asked.fit(whole(asked, pieces, "length")).text == "return box.width"


def test_a_deadline_keeps_every_finished_line_and_the_block_goes_on_once_they_are_accepted(monkeypatch):
    place = {"prefix": "int f(int a) {\n  ", "suffix": "\n}\n", "language": "c"}
    clock = itertools.count(1)
    monkeypatch.setattr(trimming_module.time, "monotonic", lambda: next(clock))
    lines = ["g();\n", "  if (a) {\n", "    h();\n", "    i(", ");\n"]
    late = trimmer(time_limit=3.5, **place)
    first = late.fit(whole(late, [(line, 0.9) for line in lines]))
    assert (first.text, first.cut_by) == ("g();\n  if (a) {\n    h();", "deadline")
    assert first.reasons == ("cut off by the deadline",)

    blocks, request = CutBlocks(), replace(REQUEST, **place)
    blocks.note(request, first)
    after = replace(request, prefix=request.prefix + first.text)
    assert not blocks.accepted_in(replace(after, user="other")) and not blocks.accepted_in(request)
    going_on = trimmer(accepted=blocks.accepted_in(after), **place | {"prefix": after.prefix})
    rest = "\n    i();\n  }\n  return a;"
    assert going_on.fit(whole(going_on, [(rest, 0.1), ("\n}\n\nint", 0.9)])).text == rest


def ranked(*choices, others=()):
    trimming = trimmer()
    proposals = [Suggestion(tuple(trimming.fit(whole(trimming, pieces)) for pieces in choices)), *others]
    result = filter_and_rank(replace(REQUEST, sampling=Sampling(n=8)), proposals).edits
    assert [edit.index for edit in result] == list(range(len(result)))
    return [edit.text for edit in result]


def test_providers_compete_by_score_and_a_replacement_is_not_inserted():
    def sure(text, start):
        return Suggestion((Edit(0, text, "stop", (ScoredToken(text, 0, -0.01),), start=start),))

    assert ranked([("pass", 0.8)], others=[sure("return 1", 0), sure("other", -3)]) == ["return 1", "pass"]


def test_choices_are_distinct_and_likeliest_first():
    low, high, spaced = [("pass", 0.7)], [("return 1", 0.9)], [("return 1", 0.8), ("\n", 0.6)]
    assert ranked(low, [], spaced, high, [("junk", 0.01)], low) == ["return 1", "pass"]


def test_a_choice_that_doubt_cut_to_the_start_of_another_is_dropped():
    longer = [("return", 0.95), (" box", 0.99), (".size", 0.92)]
    assert ranked(GUESS, longer) == ["return box.size"]
    assert ranked(GUESS[:2], longer) == ["return box", "return box.size"]  # here the model meant to stop


def test_no_suggestion_is_one_empty_choice():
    assert ranked([], [("junk", 0.01)]) == [""]


@pytest.mark.parametrize("threshold", [0, 0.05, 0.3, 0.7])
async def test_streamed_text_is_never_taken_back(threshold):
    chance, in_parts, doubted = random.Random(threshold), 0, 0
    for case in CASES:
        # Tokenizers join a line break to the indentation after it, or to the punctuation before it.
        pattern = chance.choice([r" ?\w{1,5}|\s+|\W", r" ?\w{1,5}|[^\w\s]*\n+|\W"])
        pieces = [(text, chance.choice([1] * 12 + [0.8, 0.4, 0.04])) for text in re.findall(pattern, case["raw"])]
        one, other = (
            trimmer(threshold, prefix=case["prefix"], suffix=case["suffix"], language=case["language"]) for _ in "12"
        )
        finish = case.get("finish", "stop")
        parts, choice = await streamed(one, pieces, finish), other.fit(whole(other, pieces, finish))
        assert choice.text.startswith("".join(parts)), case["id"]
        in_parts += bool(parts)
        doubted += "the model was unsure" in choice.reasons
    assert in_parts
    assert bool(doubted) == bool(threshold)


async def test_with_the_real_model_doubt_saves_tokens_and_a_key_press_overrules_it(load):
    service = load()
    sure = await service.complete(CompletionRequest(BOX_PREFIX, BOX_SUFFIX, language="python"))
    assert sure.edits[0].text == BOX_ANSWER

    blind = CompletionRequest(
        "import os\n\n\ndef ", "\n    pass\n", language="python", sampling=Sampling(max_tokens=24)
    )
    unsure, asked = await service.complete(blind), await service.complete(replace(blind, mode=Mode.EXPLICIT))
    assert not unsure.edits[0].text
    assert asked.edits[0].text
    assert unsure.usage.completion_tokens < asked.usage.completion_tokens
