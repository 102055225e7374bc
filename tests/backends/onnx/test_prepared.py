"""The cache of prepared graphs."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from copilot_server.backends.onnx import accuracy, runtime
from copilot_server.backends.onnx.byte_products import pairs_overflow
from copilot_server.backends.onnx.network import Network
from copilot_server.errors import UserError
from tests.backends.onnx.prepared_models import converted, onnx_logits, prepare
from tests.models import tiny


@pytest.fixture
def model(tmp_path):
    return converted(tmp_path)


def fractions(model, cache_dir):
    """How far the preparation said that it had come. Nothing, if there was none."""
    progress = tiny.Recorder()
    prepare(model, cache_dir, progress)
    return [fraction for stage, fraction in progress.updates if stage.startswith("Preparing")]


def test_a_model_is_prepared_once_and_with_progress(model, tmp_path):
    first = fractions(model, tmp_path)
    assert (first[0], first[-1], len(first)) == (0, 1, 10)
    assert first == sorted(first)
    assert not fractions(model, tmp_path)


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 4] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("damage", [flip_a_bit, os.remove, lambda file: os.truncate(file, file.stat().st_size // 2)])
@pytest.mark.parametrize("name", ["graph.onnx", "weights.bin", "record.json"])
def test_a_damaged_file_is_made_again(model, tmp_path, name, damage):
    before = onnx_logits(model, tmp_path, [1, 2, 3])
    damage(prepare(model, tmp_path)[0].with_name(name))
    assert fractions(model, tmp_path)
    assert (onnx_logits(model, tmp_path, [1, 2, 3]) == before).all()


def test_a_changed_model_replaces_its_graph(model, tmp_path):
    old, _ = prepare(model, tmp_path)
    shutil.copy(converted(tmp_path / "other", num_hidden_layers=1), model)
    assert prepare(model, tmp_path)[1].forms == {"rotated": 5}
    assert not old.exists()


def test_the_graph_of_a_deleted_model_goes_when_another_is_prepared(model, tmp_path):
    deleted, third = (shutil.copy(model, tmp_path / name) for name in ("deleted.gguf", "third.gguf"))
    graphs = [prepare(each, tmp_path)[0] for each in (model, deleted)]
    deleted.unlink()
    prepare(third, tmp_path)
    assert [graph.exists() for graph in graphs] == [True, False]


def test_of_two_that_start_together_one_prepares(model, tmp_path):
    with ThreadPoolExecutor() as pool:
        assert sorted(map(bool, pool.map(fractions, [model] * 2, [tmp_path] * 2))) == [False, True]


def test_a_damaged_probe_is_made_again(tmp_path):
    answer = pairs_overflow(tmp_path)
    (probe,) = tmp_path.iterdir()
    whole = probe.read_bytes()
    flip_a_bit(probe)
    assert (pairs_overflow(tmp_path), probe.read_bytes()) == (answer, whole)


@pytest.mark.parametrize("shared", [False, True])
def test_workers_map_one_copy_of_the_weights(tmp_path, shared):
    model, tokens = converted(tmp_path, hidden_size=256, intermediate_size=1024), [1, 2, 3]
    graph, report = prepare(model, tmp_path, shared=shared)
    assert accuracy.divergence(graph, Network(model), tokens, onnx_logits(model, tmp_path, tokens), 1) < 1e-4
    session = runtime.open_session(graph, 1)
    mapped = sum(each.size for each in psutil.Process().memory_maps() if each.path.startswith(str(graph.parent)))
    assert (mapped >= report.size) == shared
    del session


def test_a_cache_that_cannot_be_written_is_named(model, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="--cache-dir"):
        prepare(model, tmp_path / "file")
