"""The CPU kernels, on nodes that ggml builds and runs, against numpy."""

import ctypes
import platform
from contextlib import closing
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from unittest.mock import Mock

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind

from copilot_server.backends.llamacpp import backend
from copilot_server.backends.llamacpp.context import LlamaContext, Shape, Span
from copilot_server.backends.llamacpp.kernels import KernelsUnavailableError, load_kernels
from copilot_server.backends.llamacpp.weights import Offload, Weights
from copilot_server.errors import UserError
from copilot_server.machine.llama_devices import ggml
from copilot_server.machine.llama_library import api
from copilot_server.models.gguf_file import describe
from copilot_server.settings import Settings

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernels are for x86")

BUILDS = {"native": ("-march=native",), "avx2": ("-march=haswell",)}
BUILDS["8 lanes"] = (*BUILDS["native"], "-DLANES=8")
TYPES = [Kind.Q4_0, Kind.Q5_0, Kind.Q8_0, Kind.Q4_K, Kind.Q5_K, Kind.Q6_K]


class InitParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class Graph:
    def __init__(self, kernels):
        self.kernels = kernels
        self.context = c_void_p(ggml("init", c_void_p, InitParams(2**26, None, False)))

    def node(self, name, *arguments):
        return c_void_p(ggml(name, c_void_p, self.context, *arguments))

    def tensor(self, kind, data, shape=None):
        sizes = [*(shape or data.shape)[::-1], 1, 1, 1][:4]
        tensor = self.node("new_tensor_4d", c_int(kind), *map(c_int64, sizes))
        ctypes.memmove(ggml("get_data", c_void_p, tensor), np.ascontiguousarray(data).tobytes(), data.nbytes)
        return tensor

    def compute(self, node, shape, threads=3):
        """Also whether the kernels took the node."""
        params = api.llama_context_default_params()
        params.n_threads = threads
        workspace, graph = self.kernels.attach(params), self.node("new_graph")
        ggml("build_forward_expand", None, graph, node)
        params.cb_eval(node, True, workspace)
        ggml("graph_compute_with_ctx", c_int, self.context, graph, c_int(threads))
        self.kernels.release(workspace)
        data = ctypes.cast(ggml("get_data", c_void_p, node), ctypes.POINTER(c_float))
        return np.ctypeslib.as_array(data, shape).copy(), ggml("op_desc", ctypes.c_char_p, node) == b"CUSTOM"

    def multiply(self, kind, weights, inputs):
        matrix = self.tensor(kind, weights, (len(weights), inputs.shape[1]))
        return self.compute(self.node("mul_mat", matrix, self.tensor(Kind.F32, inputs)), (len(inputs), len(weights)))


@pytest.fixture(scope="module", params=BUILDS)
def kernels(request):
    return load_kernels(Settings().cache_dir, BUILDS[request.param])


@pytest.fixture
def graph(kernels):
    graph = Graph(kernels)
    yield graph
    ggml("free", None, graph.context)


def random_weights(random, kind, rows, columns):
    """Every bit is random, but for the 16-bit scales, which must be numbers."""
    count, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows * columns // count, size), np.uint8)
    scales = {Kind.Q4_K: slice(0, 2), Kind.Q5_K: slice(0, 2), Kind.Q6_K: slice(-1, None)}.get(kind, slice(0, 1))
    blocks.view(np.float16)[:, scales] = random.normal(0, 0.01, blocks.view(np.float16)[:, scales].shape)
    return blocks.reshape(rows, -1)


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: kind.name)
@pytest.mark.parametrize(("rows", "tokens"), [(32, 1), (45, 2), (257, 3), (64, 5), (100, 6), (96, 22)])
def test_products_are_exact_for_inputs_that_fit_eight_bits(graph, kind, rows, tokens):
    random = np.random.default_rng(rows)
    columns = 768 if kind.name.endswith("K") else 608
    weights, inputs = (
        random_weights(random, kind, rows, columns),
        random.integers(-127, 128, (tokens, columns // 32, 32)),
    )
    inputs[..., 7] = -127
    inputs = (inputs * random.uniform(0.1, 2, (tokens, columns // 32, 1))).reshape(tokens, -1).astype(np.float32)
    expected = inputs.astype(np.float64) @ gguf.dequantize(weights, kind).T
    result, taken = graph.multiply(kind, weights, inputs)
    assert taken
    np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())


def test_a_token_gets_the_same_bits_in_any_batch(graph):
    random = np.random.default_rng(0)
    weights, inputs = random_weights(random, Kind.Q4_K, 64, 512), random.standard_normal((11, 512), np.float32)
    alone = [graph.multiply(Kind.Q4_K, weights, row[None])[0][0] for row in inputs]
    assert np.array_equal(graph.multiply(Kind.Q4_K, weights, inputs)[0], alone)


def test_zeros_stay_zeros_and_a_nan_is_not_hidden(graph):
    inputs = np.zeros((2, 64), np.float32)
    inputs[1, 40] = np.nan
    result, _ = graph.multiply(Kind.Q8_0, random_weights(np.random.default_rng(0), Kind.Q8_0, 32, 64), inputs)
    assert not result[0].any() and np.isnan(result[1]).all()


@pytest.mark.parametrize(("kind", "rows"), [(Kind.IQ4_NL, 64), (Kind.Q8_0, 4)])
def test_other_matrices_are_left_to_ggml(graph, kind, rows):
    weights, inputs = random_weights(np.random.default_rng(0), kind, rows, 64), np.ones((1, 64), np.float32)
    result, taken = graph.multiply(kind, weights, inputs)
    assert not taken
    np.testing.assert_allclose(result, inputs @ gguf.dequantize(weights, kind).T, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("listed_rows", [False, True])
@pytest.mark.parametrize(
    ("tokens", "heads", "kv_heads", "width", "slices"),
    [(1, 14, 2, 64, 1), (23, 14, 2, 64, 1), (70, 2, 2, 128, 1), (3, 8, 1, 256, 2), (5, 6, 2, 80, 3)],
)
def test_attention_matches_its_definition(graph, tokens, heads, kv_heads, width, slices, listed_rows):
    random, cells = np.random.default_rng(tokens), 136
    q = 3 * random.standard_normal((slices, heads, tokens, width), np.float32)
    k, v = random.standard_normal((2, 1, kv_heads, cells, width)).astype(np.float16)
    mask = np.where(random.random((slices, 1, tokens, cells)) < 0.3, -np.inf, 0).astype(np.float16)
    mask[..., :40], mask[..., 50:70], mask[..., 100] = 0, -np.inf, -1.5
    rows = np.array([random.permutation(cells) if listed_rows else range(cells) for _ in range(slices)], np.int32)
    rows[:, 50:70] = -1
    caches = (each if listed_rows else each.repeat(slices, 0) for each in (k, v))
    sources = [graph.tensor(Kind.F32, q), *(graph.tensor(Kind.F16, each) for each in (*caches, mask))]
    sources += [graph.tensor(Kind.I32, rows)] if listed_rows else []
    node = graph.node("flash_attn_ext" + "_rows" * listed_rows, *sources, c_float(0.125), c_float(0), c_float(0))

    keys, values = (each[0][:, rows].swapaxes(0, 1).repeat(heads // kv_heads, 1).astype(float) for each in (k, v))
    weights = np.exp(0.125 * q @ keys.swapaxes(2, 3) + mask)
    expected = (weights / weights.sum(-1, keepdims=True) @ values).swapaxes(1, 2)
    result, taken = graph.compute(node, expected.shape)
    assert taken
    np.testing.assert_allclose(result, expected, atol=1e-4)


def test_a_model_predicts_the_same_with_them(standin, kernels):
    def chances(kernels):
        with closing(LlamaContext(standin.gguf, Shape(512, 1, 64, 64, 2, Offload(), kernels=kernels))) as context:
            weights = np.exp(context.decode([Span(0, 0, [*range(300, 316)] * 3, 48)])[0])
        return weights / weights.sum(1, keepdims=True)

    ours, theirs = chances(kernels), chances(None)
    assert 0 < np.abs(ours - theirs).sum(1).mean() < 0.1


@pytest.mark.parametrize(("compiler", "cause"), [("/no/such/cc", "No such file"), ("false", "could not compile")])
def test_without_a_compiler_the_model_still_loads_and_the_cause_is_named(tiny, tmp_path, monkeypatch, compiler, cause):
    monkeypatch.setenv("CC", compiler)
    progress = Mock()
    backend.load(describe(tiny.first), None, Settings(cache_dir=tmp_path), progress).close()
    assert cause in progress.note.call_args.args[0]


def test_they_are_compiled_once_and_not_at_all_when_turned_off(tiny, tmp_path):
    backend.load(describe(tiny.first), None, Settings(cache_dir=tmp_path, kernels=False), Mock()).close()
    assert not list(tmp_path.iterdir())
    load_kernels(tmp_path)
    (library,) = tmp_path.glob("kernels/*")
    made = library.stat().st_ino, library.stat().st_mtime_ns
    load_kernels.__wrapped__(tmp_path)
    assert (library.stat().st_ino, library.stat().st_mtime_ns) == made


@pytest.mark.parametrize(("features", "repacks"), [(b"AVX2 = 1 | ", True), (b"AVX2 = 1 | AMX_INT8 = 1 | ", False)])
def test_no_weights_go_to_the_amx_code_which_gcc_12_breaks(tiny, monkeypatch, features, repacks):
    load = Mock(side_effect=UserError("far enough"))
    monkeypatch.setattr(api, "llama_print_system_info", lambda: features)
    monkeypatch.setattr("copilot_server.backends.llamacpp.weights.load_model", load)
    with pytest.raises(UserError, match="far enough"):
        Weights.acquire(tiny.first, Offload(cpu_tensors="not loaded yet"), Mock())
    assert load.call_args.args[1].use_extra_bufts is repacks


def test_an_older_processor_is_named():
    with pytest.raises(KernelsUnavailableError, match="no AVX2"):
        load_kernels(Path("unused"), ("-march=x86-64",))
