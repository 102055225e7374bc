"""Loading order, splits and caches. Each replaced call is bound to the installed library's real signature."""

import json
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import SimpleNamespace

import pytest

from copilot_server.errors import UserError
from copilot_server.models.footprint import working_bytes
from copilot_server.selftest.contract import greedy
from copilot_server.selftest.harness import generate
from copilot_server.selftest.random_model import write_random_model
from tests.backends.exllama import without_gpu
from tests.backends.exllama.loaded import Heard, load
from tests.backends.exllama.without_gpu import CARD, calls

TURING = SimpleNamespace(name="Old GPU", compute=(7, 5))
RADEON = SimpleNamespace(name="AMD GPU", compute=None)


def loads():
    return [(name, call) for name, call in calls if name.startswith("load")]


def altered(folder, **config):
    write_random_model(folder)
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    return folder


def test_loading_reports_progress_warms_up_every_width_and_leaves_an_empty_cache(name, model):
    heard = Heard()
    backend = load(name, model, progress=heard)
    assert ("Loading target", 1) in heard.stages
    assert heard.stages[-1] == ("Warming up", None)
    assert not heard.notes + heard.warnings
    assert {len(ids[0]) for _, ids in without_gpu.passes} >= set(range(1, 18))
    assert backend.info.prefill_speed > 0 and backend.speculation.costs
    assert (backend.info.device, backend.info.on_gpu, backend.info.context_size) == (CARD.name, True, 768)
    job = greedy([1, 2, 3, 4] * 4)
    generate(backend, job)
    assert job.usage.cached_tokens == 0


def test_the_smallest_context_loads(name, model):
    assert len(generate(load(name, model, context_size=64), greedy([1] * 40)).tokens) == 24


def test_the_draft_model_loads_first_and_both_are_freed(name, model, draft_model, cold):
    load(name, model, draft_model).close()
    configs = [call.self.config for _, call in loads()]
    assert [getattr(c, "model_dir", None) or c.directory for c in configs] == [str(draft_model), str(model)]
    assert [called for called, _ in calls].count("unload") == 2


def test_a_draft_model_is_not_loaded_without_speculation(name, model, draft_model, cold):
    assert load(name, model, draft_model, speculation="off").info.speculation == "off"
    assert len(loads()) == 1


def test_a_draft_model_must_cover_the_ids_but_may_be_padded_differently(name, model, tmp_path, cold):
    assert load(name, model, altered(tmp_path / "trim", vocab_size=260)).info.speculation == "draft model"
    with pytest.raises(UserError, match="small knows 256 tokens, but target uses 260"):
        load(name, model, altered(tmp_path / "small", vocab_size=256))


def test_sizes_are_rounded_with_a_notice(name, model, cold):
    heard = Heard()
    backend = load(name, model, progress=heard, context_size=None, cache_size=1000, chunk_size=300, sequences=3)
    assert (backend.info.context_size, backend.info.cache_size) == (1000, 3 * 1024)
    assert ["1024 tokens" in heard.notes[0], "is 512, not 300" in heard.notes[1]] == [True, True]


def test_the_context_is_held_to_the_models_limit(name, tmp_path, cold):
    assert load(name, altered(tmp_path / "short", max_position_embeddings=512)).info.context_size == 512


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gpu_split": "1,1"}, "names 2 GPUs, but there are only 1"),
        ({"gpu_split": "0"}, "gives no GPU any memory"),
        ({"tensor_parallel": "native"}, "needs at least two GPUs"),
    ],
)
def test_a_split_must_suit_the_cards(name, model, settings, message):
    with pytest.raises(UserError, match=message):
        load(name, model, **settings)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("Insufficient VRAM for model and cache"), "do not fit .* --cache-type q8"),
        (AssertionError("Insufficient space in device allocation"), "do not fit"),
        (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), "do not fit"),
        (RuntimeError("CUDA error: no kernel image\nmany more lines"), "target: CUDA error: no kernel image; see"),
    ],
)
def test_a_failure_on_the_device_is_one_line(name, model, monkeypatch, error, message):
    def fail(*_):
        raise error

    monkeypatch.setattr(without_gpu, "_forward", fail)
    with pytest.raises(UserError, match=message):
        load(name, model)


def test_a_load_that_runs_out_of_memory_half_way_frees_both_models(name, model, draft_model):
    class Full(Heard):
        def update(self, stage, fraction=None):
            if stage == "Loading target":
                raise RuntimeError("CUDA out of memory")

    with pytest.raises(UserError, match="do not fit") as held:
        load(name, model, draft_model, Full())
    assert [called for called, _ in calls].count("unload") == 2
    assert not held.value.__context__, "its frames would hold the tensors"


@pytest.mark.parametrize(
    ("fitting", "settings", "sequences"),
    [
        (0.5, {}, 1),
        (1.9, {}, 1),
        (2.5, {}, 2),
        (7, {}, 3),
        (500, {}, 8),
        (500, {"sequences": 3}, 3),
        (500, {"models": "other"}, 2),
        (500, {"gpu_split": "2"}, 2),
    ],
)
def test_the_pool_is_sized_from_free_memory(name, model, cold, monkeypatch, fitting, settings, sequences):
    each = 1024 * 2 * 2 * 128 * 2  # tokens, layers, keys and values, their width, bytes
    free = working_bytes(name) + (model / "model.safetensors").stat().st_size + fitting * each
    without_gpu.pretend(monkeypatch, name, free=free)
    assert load(name, model, **{"sequences": None} | settings).info.cache_size == sequences * 1024


def test_without_a_usable_gpu_nothing_is_loaded(model):
    without_gpu.require("exllamav2")
    import torch

    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="cannot use any GPU"):
        patch.setattr(torch.cuda, "is_available", lambda: False)
        load("exllamav2", model)


def test_missing_or_foreign_kernels_are_refused_before_the_library_can_compile(name, model, monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, f"{name}_ext")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    with pytest.raises(UserError, match=f"no compiled kernels.*import {name}"):
        load(name, model)
    (tmp_path / f"{name}_ext").mkdir()
    (tmp_path / f"{name}_ext" / f"{name}_ext{EXTENSION_SUFFIXES[-1]}").write_text("not for this torch")
    with pytest.raises(UserError, match="kernels were not built for torch"):
        load(name, model)


# ExLlamaV2


def test_v2_splits_automatically_into_a_lazy_cache(v2, model):
    load("exllamav2", model)
    ((called, call),) = loads()
    assert (called, call.cache.max_seq_len) == ("load_autosplit", 2048)


def test_v2_splits_by_hand_before_it_makes_the_cache(v2, model, monkeypatch):
    without_gpu.pretend(monkeypatch, "exllamav2", [TURING, CARD])
    real = v2.ExLlamaV2Cache.create_state_tensors

    def only_after_loading(cache, copy_from, lazy):
        assert cache.model.cache_map and not lazy, "the cache would land on the CPU"
        real(cache, copy_from, lazy)

    monkeypatch.setattr(v2.ExLlamaV2Cache, "create_state_tensors", only_after_loading)
    assert load("exllamav2", model, gpu_split="0,22").info.device == CARD.name
    ((called, call),) = loads()
    assert (called, call.gpu_split) == ("load", [0, 22])


@pytest.mark.parametrize("cache_type", ["q4", "q6", "q8"])
def test_v2_quantised_caches(v2, model, draft_model, cold, cache_type):
    load("exllamav2", model, draft_model, cache_type=cache_type)
    assert [call.cache.wbits for _, call in loads()] == [int(cache_type[1])] * 2


def test_v2_is_told_a_rotary_base_that_it_would_overlook(v2, tmp_path, cold):
    load("exllamav2", altered(tmp_path / "new", rope_parameters={"rope_type": "default", "rope_theta": 1000000}))
    assert loads()[0][1].self.config.rotary_embedding_base == 1e6
    scaled = altered(tmp_path / "scaled", rope_parameters={"rope_type": "linear", "rope_theta": 1e4, "factor": 4})
    with pytest.raises(UserError, match="linear rope_parameters"):
        load("exllamav2", scaled)


def test_v2_tensor_parallel(monkeypatch, model, draft_model, tmp_path, cold):
    v2 = without_gpu.pretend(monkeypatch, "exllamav2", [CARD, CARD])
    exl2 = altered(tmp_path / "exl2", quantization_config={"quant_method": "exl2"})
    backend = load("exllamav2", exl2, draft_model, tensor_parallel="native")
    assert len(generate(backend, greedy([1, 2, 3])).tokens) == 24
    (draft_called, _), (called, call) = loads()
    assert (draft_called, called) == ("load_autosplit", "load_tp")
    assert (call.gpu_split, call.expect_cache_tokens, call.expect_cache_base) == (None, 2048, v2.ExLlamaV2Cache)
    with pytest.raises(UserError, match="no NCCL mode"):
        load("exllamav2", exl2, tensor_parallel="nccl")
    with pytest.raises(UserError, match="only EXL2 models"):
        load("exllamav2", model, tensor_parallel="native")


@pytest.mark.parametrize(
    ("cards", "flash_attn", "why"),
    [
        ([CARD], False, "flash-attn 2.5.7 or later is not installed"),
        ([CARD, TURING], True, "the Old GPU is not"),
        ([RADEON], True, "AMD cards"),
    ],
)
def test_v2_falls_back_to_unpaged_and_says_why_once(monkeypatch, model, code, cold, cards, flash_attn, why):
    v2 = without_gpu.pretend(monkeypatch, "exllamav2", cards)
    monkeypatch.setattr(v2.attn, "has_flash_attn_with_paged", flash_attn)
    heard = Heard()
    backend = load("exllamav2", model, progress=heard)
    (warning,) = heard.warnings
    assert why in warning and "only the last prompt stays cached" in warning
    assert loads()[0][1].self.config.no_flash_attn
    jobs = [greedy(prompt, max_tokens=0) for prompt in (code[:50], code[:50], code[9:50], code[:50])]
    for job in jobs:
        generate(backend, job)
    assert [job.usage.cached_tokens for job in jobs] == [0, 49, 0, 0]
    backend.submit(jobs[0])
    assert not backend.has_room(jobs[1])


def test_v2_does_without_a_flash_attn_that_cannot_be_imported(v2, model, cold, monkeypatch, tmp_path):
    (tmp_path / "flash_attn.py").write_text("raise ImportError('undefined symbol: _ZN3c10')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "flash_attn", raising=False)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    heard = Heard()
    load("exllamav2", model, progress=heard)
    assert "flash-attn is built for another torch" in heard.warnings[0]


def test_v2_attention_without_flash_attn_is_causal(v2, model, cold, monkeypatch):
    """The library's own attention, given the parameters of a real pass. With its own, it looks ahead."""
    import torch

    monkeypatch.setattr(v2.attn, "has_flash_attn_with_paged", False)
    generator = load("exllamav2", model)._generator
    attention, config = generator.model.modules[1], generator.model.config
    q, k, v = torch.randn(1, 3, 4, 64), torch.randn(1, 5, 2, 64), torch.randn(1, 5, 2, 64)

    def first_token_depends_on_last(params):
        later = torch.cat((v[:, :-1], v[:, -1:] + 1), 1)
        before, after = (attention._attn_torch(1, 3, q, k, values, params, config) for values in (v, later))
        assert not torch.allclose(before[0, 2], after[0, 2])
        return not torch.allclose(before[0, 0], after[0, 0])

    shape = (1, None, torch.tensor([2]), 3)
    assert first_token_depends_on_last(v2.generator.ExLlamaV2DynamicGenerator.get_paged_params(generator, *shape))
    assert not first_token_depends_on_last(generator.get_paged_params(*shape))


# ExLlamaV3


@pytest.mark.parametrize(
    ("cards", "settings", "wanted"),
    [
        ([CARD], {}, {"reserve_per_device": [0.5], "use_per_device": None, "tensor_p": False}),
        ([TURING, CARD], {}, {"reserve_per_device": [-1, 0.5]}),
        ([CARD, CARD], {"gpu_split": "10,22"}, {"reserve_per_device": None, "use_per_device": [10, 22]}),
        ([CARD, CARD], {"tensor_parallel": "native"}, {"tensor_p": True, "tp_backend": "native"}),
        ([CARD, CARD], {"tensor_parallel": "nccl"}, {"tensor_p": True, "tp_backend": "nccl"}),
    ],
)
def test_v3_placement(monkeypatch, model, draft_model, cold, cards, settings, wanted):
    without_gpu.pretend(monkeypatch, "exllamav3", cards)
    load("exllamav3", model, draft_model, **settings)
    (_, draft_call), (_, call) = loads()
    assert {key: getattr(call, key) for key in wanted} == wanted
    assert not draft_call.tensor_p
    assert [called for called, _ in calls] == ["load", "warmup"] * 2


def test_v3_prefills_with_one_length_of_page_table(v3, model, code, cold, monkeypatch):
    real, lengths = without_gpu._forward, set()
    monkeypatch.setattr(without_gpu, "_forward", lambda *args: lengths.add(args[3].shape[1]) or real(*args))
    backend = load("exllamav3", model)
    for length in (9, 300, 700):
        generate(backend, greedy(code[:length], max_tokens=2))
    assert lengths == {16}


def test_v3_refuses_a_card_before_ampere(monkeypatch, model):
    without_gpu.pretend(monkeypatch, "exllamav3", [TURING])
    with pytest.raises(UserError, match="the Old GPU is not; use ExLlamaV2"):
        load("exllamav3", model)


@pytest.mark.parametrize("cache_type", ["q4", "q6", "q8"])
def test_v3_quantised_caches(v3, model, cold, cache_type):
    load("exllamav3", model, cache_type=cache_type)
    (warmup,) = (call for called, call in calls if called == "warmup")
    bits = int(cache_type[1])
    assert {(layer.k_bits, layer.v_bits) for layer in warmup.cache.layers.values()} == {(bits, bits)}


def test_v2_keeps_room_to_unpack_each_layer_but_not_the_output_layer(v2, tmp_path, cold):
    load("exllamav2", altered(tmp_path / "wide", vocab_size=152064))
    ((_, call),) = loads()
    _, *layers, _, head = call.self.modules
    for matrix in (each for layer in layers for each in layer.submodules if hasattr(each, "in_features")):
        assert matrix.temp_dq_size() == 2 * matrix.numel()
    assert head.temp_dq_size() < head.numel() / 10


def test_v3_cuts_each_padded_result_back_to_the_width_of_smollm2(v3, tmp_path, cold):
    load("exllamav3", altered(tmp_path / "uneven", hidden_size=576, head_dim=64))
    ((_, call),) = loads()
    last = [each for each in call.self if each.key.endswith(("o_proj", "down_proj"))]
    assert [(each.out_features, each.trim_padded_out) for each in last] == [(640, True)] * 4
