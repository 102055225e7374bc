"""The guard that keeps finer arithmetic for the matrices that need it."""

import math

import numpy as np
import pytest

from copilot_server.backends.onnx import preparation, prepared
from copilot_server.backends.onnx.prepared import MAX_DIVERGENCE
from copilot_server.backends.registry import load_backend
from copilot_server.errors import UserError
from copilot_server.settings import Settings
from tests.backends.onnx.prepared_models import converted, onnx_logits, prepare
from tests.models import tiny
from tests.models.convert.test_architecture import TOKENS
from tests.models.forward import folder_logits, relative_error


def scaled(source, target, factor, channels=slice(5, 6)):
    """Some channels of a matrix's input grow and its columns shrink alike, so the exact result stays as it was."""

    def edit(weights):
        weights[f"model.{source}.weight"][channels] *= factor
        for name in target:
            weights[f"{name}.weight"][:, channels] /= factor

    return edit


OUTLIERS = {
    "before the down matrix": scaled("layers.0.mlp.up_proj", ["model.layers.0.mlp.down_proj"], 3000),
    "in a norm": scaled("layers.1.input_layernorm", [f"model.layers.1.self_attn.{x}_proj" for x in "qkv"], 1000),
    "before the output layer": scaled("norm", ["lm_head"], 500),
    "in a column of weights": scaled("layers.0.mlp.up_proj", ["model.layers.0.mlp.down_proj"], 1 / 3000),
}


def error(path, folder, cache):
    return relative_error(onnx_logits(path, folder / cache, TOKENS), folder_logits(folder / "model", TOKENS))


@pytest.mark.parametrize("edit", OUTLIERS.values(), ids=OUTLIERS)
def test_only_the_matrix_with_outliers_is_kept_exact(tmp_path, monkeypatch, edit):
    path = converted(tmp_path, edit=edit)
    _, report = prepare(path, tmp_path / "guarded")
    assert report.forms == {"rotated": 8, "exact": 1}
    assert report.divergence <= MAX_DIVERGENCE
    assert error(path, tmp_path, "guarded") < 0.06
    monkeypatch.setattr(preparation, "MAX_DIVERGENCE", math.inf)
    assert error(path, tmp_path, "unguarded") > 0.2


def test_outliers_that_the_files_own_blocks_contain_cost_no_more_memory_than_those(tmp_path):
    edit = scaled("layers.0.mlp.up_proj", ["model.layers.0.mlp.down_proj"], 1000, slice(32, 64))
    path = converted(tmp_path, "Q8_0", edit=edit)
    assert prepare(path, tmp_path)[1].forms == {"rotated": 8, "blocks": 1}
    assert error(path, tmp_path, ".") < 0.06


def test_values_beyond_16_bits_get_a_cache_of_32(tmp_path):
    def edit(weights):
        weights["model.layers.0.self_attn.v_proj.weight"] *= 1e6
        weights["model.layers.0.self_attn.o_proj.weight"] /= 1e6

    path = converted(tmp_path, edit=edit)
    assert prepare(path, tmp_path)[1].forms == {"rotated": 9}
    assert error(path, tmp_path, ".") < 0.06


def test_seven_bits_serve_a_processor_that_overflows_at_eight(tmp_path, monkeypatch):
    monkeypatch.setattr(prepared, "weight_bits", lambda folder: 7)
    path = converted(tmp_path)
    graph, _ = prepare(path, tmp_path)
    first_matrix = np.fromfile(graph.with_name(prepared.WEIGHTS_FILE), np.int8, 64 * 128)
    assert np.abs(first_matrix).max() == 63
    assert error(path, tmp_path, ".") < 0.06


def test_a_model_that_cannot_be_made_accurate_in_its_memory_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "_MAX_GROWTH", 1)
    monkeypatch.setattr(preparation, "_NEGLIGIBLE_BYTES", 0)
    model = tiny.resolve(converted(tmp_path, edit=OUTLIERS["in a norm"]), tmp_path, backends=["onnx"])
    progress = tiny.Recorder()
    load_backend(model, None, Settings(cache_dir=tmp_path, threads=1), progress).close()
    assert "loses accuracy" in progress.warnings[0]


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    path = converted(tmp_path, edit=lambda weights: weights["model.layers.0.mlp.up_proj.weight"].fill(np.nan))
    with pytest.raises(UserError, match="not numbers"):
        prepare(path, tmp_path)
    assert not list(tmp_path.rglob("*.bin"))


def test_a_trained_model_keeps_the_fastest_form_for_most_matrices(standin):
    _, report = prepare(standin.gguf, Settings().cache_dir)
    assert 0 < report.divergence <= MAX_DIVERGENCE
    assert report.forms["rotated"] >= 0.8 * sum(report.forms.values())
