from unittest.mock import Mock

import pytest

from copilot_server.errors import UserError


@pytest.mark.parametrize(("features", "repacks"), [(b"AVX2 = 1 | ", True), (b"AVX2 = 1 | AMX_INT8 = 1 | ", False)])
@pytest.mark.usefixtures("llama_cpp")
def test_no_weights_go_to_the_amx_code_which_gcc_12_breaks(tiny, monkeypatch, features, repacks):
    from copilot_server.backends.llamacpp.weights import Offload, Weights
    from copilot_server.machine.llama_library import api

    load = Mock(side_effect=UserError("far enough"))
    monkeypatch.setattr(api, "llama_print_system_info", lambda: features)
    monkeypatch.setattr("copilot_server.backends.llamacpp.weights.load_model", load)
    with pytest.raises(UserError, match="far enough"):
        Weights.acquire(tiny.first, Offload(cpu_tensors="not loaded yet"), Mock())
    assert load.call_args.args[1].use_extra_bufts is repacks
