"""The guard that keeps finer arithmetic for the matrices that need it."""

import math

import numpy as np
import pytest

from copilot_server.backends.onnx import preparation, runtime
from copilot_server.backends.onnx.builder import Builder
from copilot_server.backends.onnx.byte_products import pairs_overflow
from copilot_server.backends.onnx.forms import Rotated
from copilot_server.backends.onnx.prepared import MAX_DIVERGENCE
from copilot_server.backends.registry import load_backend
from copilot_server.errors import UserError
from copilot_server.settings import Settings
from tests.backends.onnx.prepared_models import converted, onnx_logits, prepare
from tests.models import tiny
from tests.models.convert.test_architecture import TOKENS
from tests.models.forward import folder_logits, relative_error


def scaled(source, target, factor):
    """A channel of a matrix's input grows and its column shrinks alike, so the exact result stays as it was."""

    def edit(weights):
        weights[f"model.{source}.weight"][5] *= factor
        for name in target:
            weights[f"{name}.weight"][:, 5] /= factor

    return edit


OUTLIERS = {
    "before the down matrix": scaled("layers.0.mlp.up_proj", ["model.layers.0.mlp.down_proj"], 3000),
    "in a norm": scaled("layers.1.input_layernorm", [f"model.layers.1.self_attn.{x}_proj" for x in "qkv"], 1000),
    "before the output layer": scaled("norm", ["lm_head"], 500),
    "in a column of weights": scaled("layers.0.mlp.up_proj", ["model.layers.0.mlp.down_proj"], 1 / 3000),
}


def error(path, folder, cache):
    return relative_error(onnx_logits(path, folder / cache, TOKENS), folder_logits(folder / "model", TOKENS))


def cancelling(factor, start=4, count=1):
    """Pairs of large and equal inputs to a matrix cancel out. No scaling helps, since rounding errors do not cancel."""
    first, second = slice(start, start + count), slice(start + count, start + 2 * count)

    def edit(weights):
        gate, up, down = (weights[f"model.layers.0.mlp.{name}_proj.weight"] for name in ("gate", "up", "down"))
        up[first] *= factor
        gate[second], up[second], down[:, second] = gate[first], up[first], -down[:, first]

    return edit


@pytest.mark.parametrize("edit", OUTLIERS.values(), ids=OUTLIERS)
def test_a_model_with_outliers_stays_accurate(tmp_path, edit):
    path = converted(tmp_path, edit=edit)
    _, report = prepare(path, tmp_path)
    assert report.forms["rotated"] >= 8
    assert report.divergence <= MAX_DIVERGENCE
    assert error(path, tmp_path, ".") < 0.06


def test_an_input_that_is_always_large_needs_no_finer_form(tmp_path):
    path = converted(tmp_path, edit=scaled("norm", ["lm_head"], 100))
    assert prepare(path, tmp_path)[1].forms == {"rotated": 9}


def test_only_the_matrix_that_needs_it_is_kept_exact(tmp_path, monkeypatch):
    path = converted(tmp_path, edit=cancelling(3000))
    _, report = prepare(path, tmp_path / "guarded")
    assert report.forms == {"rotated": 8, "exact": 1}
    assert report.divergence <= MAX_DIVERGENCE
    assert error(path, tmp_path, "guarded") < 0.06
    monkeypatch.setattr(preparation, "MAX_DIVERGENCE", math.inf)
    assert error(path, tmp_path, "unguarded") > 0.2


def test_outliers_that_the_files_own_blocks_contain_cost_no_more_memory_than_those(tmp_path):
    path = converted(tmp_path, "Q8_0", edit=cancelling(1000, 32, 16))
    assert prepare(path, tmp_path)[1].forms == {"rotated": 8, "blocks": 1}
    assert error(path, tmp_path, ".") < 0.06


def test_values_beyond_16_bits_get_a_cache_of_32(tmp_path):
    def edit(weights):
        weights["model.layers.0.self_attn.v_proj.weight"] *= 1e6
        weights["model.layers.0.self_attn.o_proj.weight"] /= 1e6

    path = converted(tmp_path, edit=edit)
    assert prepare(path, tmp_path)[1].forms == {"rotated": 9}
    assert error(path, tmp_path, ".") < 0.06


@pytest.mark.parametrize("tokens", [1, 3, 64])
def test_the_worst_inputs_overflow_no_product_on_this_processor(tmp_path, tokens):
    draw, one = np.random.default_rng(0), np.float32(1)
    form = Rotated(np.ones((1, 448), np.float32), np.ones(448, np.float32), pairs_overflow(tmp_path))
    weights, _ = form.encode(draw.standard_normal((80, 448), np.float32))
    x = np.where(weights.T[:tokens] > 0, 255, 0).astype(np.uint8)
    graph = Builder()
    graph.op(
        "ms.MatMulIntegerToFloat",
        graph.input("x", np.uint8, *x.shape),
        weights,
        one,
        one,
        outputs=[graph.output("y", np.float32)],
    )
    assert (runtime.open_session(graph.serialised(), 1).run(None, {"x": x})[0] == x.astype(int) @ weights).all()
    assert np.abs(weights).max() > 100


@pytest.mark.parametrize("overflow", [False, True])
def test_pairs_of_weights_are_bounded_only_where_they_would_overflow(overflow):
    form = Rotated(np.ones((1, 448), np.float32), np.ones(448, np.float32), overflow)
    weights = form.encode(np.random.default_rng(0).standard_normal((80, 448), np.float32))[0].astype(int)
    assert (255 * np.abs(weights[::2] + weights[1::2]).max() < 2**15) == overflow


def test_a_model_that_cannot_be_made_accurate_in_its_memory_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "_MAX_GROWTH", 1)
    monkeypatch.setattr(preparation, "_NEGLIGIBLE_BYTES", 0)
    model = tiny.resolve(converted(tmp_path, edit=cancelling(3000)), tmp_path, backends=["onnx"])
    progress = tiny.Recorder()
    load_backend(model, None, Settings(cache_dir=tmp_path, threads=1), progress).close()
    assert "loses accuracy" in progress.warnings[0]


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    path = converted(tmp_path, edit=lambda weights: weights["model.layers.0.mlp.up_proj.weight"].fill(np.nan))
    with pytest.raises(UserError, match="not numbers"):
        prepare(path, tmp_path)
    assert not list(tmp_path.rglob("*.bin"))


def test_a_trained_model_keeps_the_fastest_form(code_model):
    _, report = prepare(tiny.resolve(code_model, cache := Settings().cache_dir, backends=["onnx"]).path, cache)
    assert 0 < report.divergence <= MAX_DIVERGENCE
    assert list(report.forms) == ["rotated"]
