"""The quick tier's one look at a trained model, the stand-in."""

from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX
from tests.support.server import Server


def test_a_trained_model_finishes_a_half_typed_line(request):
    model = request.getfixturevalue("standin").gguf  # as an argument, it would move this test to the slow tier
    with Server("--model", model) as server:
        reply = server.complete(prompt=BOX_PREFIX + "de", suffix=BOX_SUFFIX, language="python")
    assert "de" + reply["choices"][0]["text"] == BOX_ANSWER
