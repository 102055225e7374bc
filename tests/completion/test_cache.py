from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_server.completion.cache import SuggestionCache
from copilot_server.request import CompletionRequest, Edit, Sampling, Snippet, Suggestion
from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX

LONG = "".join(f"line {n}\n" for n in range(5000))
TEXT = st.text("ab\n", max_size=3)
REQUESTS = st.builds(
    CompletionRequest,
    prefix=st.builds(str.__add__, st.sampled_from(["", "a" * 300, "b" + "a" * 299, LONG]), TEXT),
    suffix=st.sampled_from(["", "\n", ")\n"]),
    path=st.sampled_from([None, "a.py"]),
    snippets=st.sampled_from([(), (Snippet("b.py", "b"),)]),
    overwrites_closers=st.booleans(),
    session=st.sampled_from([None, "other"]),
)


def said(*texts):
    return Suggestion(tuple(Edit(index, text, "stop") for index, text in enumerate(texts)))


def texts(suggestion):
    return suggestion and [choice.text for choice in suggestion.edits]


@settings(max_examples=300)
@given(
    REQUESTS,
    st.lists(st.tuples(REQUESTS, st.sets(st.sampled_from(list(vars(CompletionRequest("")))), max_size=2), TEXT, TEXT)),
)
def test_no_request_gets_a_suggestion_that_belongs_to_other_text(request, steps):
    """Each step types a little and changes up to two things: the text above, the file, the client and so on."""
    cache, given_out = SuggestionCache(), []
    for other, changed, typed, answer in steps:
        request = replace(request, prefix=request.prefix + typed[:1])
        request = replace(request, **{name: getattr(other, name) for name in changed})
        if recalled := cache.recall(request):
            assert any(
                replace(asked, prefix=request.prefix, suffix=request.suffix, session=request.session) == request
                and request.prefix.startswith(asked.prefix)
                and asked.prefix + text + asked.suffix == request.prefix + recalled.edits[0].text + request.suffix
                for asked, text in given_out
            )
        else:
            cache.remember(request, said(answer))
            given_out.append((request, answer))


def test_typing_along_and_deleting_back_are_recalled_even_as_the_client_slides():
    cache = SuggestionCache()

    def after(typed):
        return CompletionRequest((LONG + typed)[-31_537:], "\n")

    cache.remember(after("x"), said(" = one", " = other"))
    assert texts(cache.recall(after("x = o"))) == ["ne", "ther"]
    assert texts(cache.recall(after("x = ot"))) == ["her"]
    assert texts(cache.recall(after("x"))) == [" = one", " = other"]
    assert [cache.recall(after(typed)) for typed in ("", "x = one", "x = z")] == [None] * 3


def test_typing_along_survives_closers_that_the_editor_adds_and_types_over():
    cache, request = SuggestionCache(), CompletionRequest('log("', '")\nnext()', can_replace=True)
    cache.remember(request, Suggestion((Edit(0, 'a %s", f(b), c)', "stop", end=2),)))

    def after(typed, closers):
        suggestion = cache.recall(replace(request, prefix='log("' + typed, suffix=closers + "\nnext()"))
        return suggestion and (suggestion.edits[0].text, suggestion.edits[0].end)

    assert after("a", '")') == (' %s", f(b), c)', 2)
    assert after('a %s"', ")") == (", f(b), c", 0)
    assert after('a %s", f(', "))") == ("b), c)", 2)
    assert [after("a", "]"), after("b", '")'), after('a %s", f(b), c', ")")] == [None] * 3


def test_an_edit_through_closers_that_have_code_after_them_is_not_followed():
    cache, request = SuggestionCache(), CompletionRequest('if (has("', '")) {', can_replace=True)
    cache.remember(request, Suggestion((Edit(0, 'ab", user))', "stop", end=3),)))
    assert cache.recall(request).edits[0].end == 3
    assert cache.recall(replace(request, prefix='if (has("a')) is None


def test_what_a_deadline_cut_is_not_remembered():
    cache, request = SuggestionCache(), CompletionRequest("a", "")
    cache.remember(request, Suggestion((Edit(0, "b", "length", cut_by="deadline"),)))
    assert cache.recall(request) is None


def test_a_sample_is_drawn_afresh():
    cache, request = SuggestionCache(), CompletionRequest("a", "", sampling=Sampling(temperature=1))
    cache.remember(request, said("b"))
    assert cache.recall(request) is None


async def test_following_the_suggestion_needs_no_pass_even_from_another_client(load, passes):
    service = load()
    request = CompletionRequest(BOX_PREFIX, BOX_SUFFIX, stop=("\n",))
    await service.complete(request)
    passes.clear()
    for typed in [*range(len(BOX_ANSWER)), 3]:
        for options in ({}, {"sampling": Sampling(max_tokens=50)}):  # the second misses the text, but not the logits
            suggestion = await service.complete(replace(request, prefix=BOX_PREFIX + BOX_ANSWER[:typed], **options))
            assert texts(suggestion) == [BOX_ANSWER[typed:]]
    assert not passes


def test_an_edit_through_closers_is_followed_in_front_of_a_comment():
    cache, request = SuggestionCache(), CompletionRequest('f("', '")  # note\n', language="python", can_replace=True)
    cache.remember(request, Suggestion((Edit(0, 'a", g(b))', "stop", end=2),)))
    suffix = "))  # note\n"
    (edit,) = cache.recall(replace(request, prefix='f("a", g(', suffix=suffix)).edits
    assert edit.text + suffix[edit.end :] == "b))  # note\n"


def test_members_that_come_late_ask_the_model_again_but_do_not_end_typing_along():
    cache, request = SuggestionCache(), CompletionRequest("np.", "\n")
    cache.remember(request, said("zeros"))
    assert cache.recall(replace(request, members=("ones",))) is None
    assert texts(cache.recall(replace(request, prefix="np.z", members=("zeros",)))) == ["eros"]
