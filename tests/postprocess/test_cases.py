import pytest

from copilot_server.postprocess import Postprocessor
from tests.postprocess.cases import CASES, written

KNOWN_MISSES = {
    "keep-repeat-bash-1": "a last line that starts the next one reads as a copy that was cut short",
}


def parameter(case):
    marks = [pytest.mark.xfail(reason=KNOWN_MISSES[case["id"]], strict=True)] if case["id"] in KNOWN_MISSES else []
    return pytest.param(case, id=case["id"], marks=marks)


@pytest.mark.parametrize("case", [parameter(case) for case in CASES])
def test_accepting_leaves_an_expected_document(case):
    def hole():
        return Postprocessor(case["prefix"], case["suffix"], language=case["language"])

    fit = hole().fit(case["raw"], case["finish"])
    assert case["prefix"] + fit.text + case["suffix"] in case["documents"]
    assert fit.reasons or fit.text.replace("\r", "") == case["raw"].replace("\r", "")

    live = hole()
    raw = written(live, case["raw"])
    assert live.hole.extent != "nothing" or not (case["prefix"] + case["suffix"]).strip()
    assert live.fit(raw, "stop" if live.is_whole(raw) else case["finish"]).text == fit.text
