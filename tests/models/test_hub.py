import subprocess
import sys
import threading
from dataclasses import replace

import pytest
from huggingface_hub import constants, try_to_load_from_cache

from copilot_server.errors import UserError
from copilot_server.machine.gpus import Gpu
from copilot_server.models import downloads, resolve
from copilot_server.models.footprint import working_bytes
from tests.lsp.editor import wait_for
from tests.models import tiny
from tests.models.test_gguf_file import write_split
from tests.support.needs import ROOT

# Prints the model's path, then the slow modules that finding it imported.
RESOLVE = """
import sys
from pathlib import Path
from unittest.mock import Mock
from copilot_server.machine.hardware import Hardware
from copilot_server.models.machine import Machine
from copilot_server.models.resolve import resolve_model
from copilot_server.settings import Settings
machine = Machine(Hardware(1, 2**30), ["llamacpp"], (), Settings(cache_dir=Path(sys.argv[2])))
print(resolve_model(sys.argv[1], machine, Mock()).path)
print(*{"numpy", "gguf", "filelock", "huggingface_hub.file_download"} & set(sys.modules))
"""


def start(name, cache):
    command = [sys.executable, "-c", RESOLVE, name, cache]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture
def coder(hub, gguf_bytes):
    hub.add("acme/coder", {"coder-q8_0.gguf": gguf_bytes})
    return "acme/coder"


def test_a_download_reports_progress_and_prints_nothing(hub, coder, gguf_bytes, tmp_path, capfd):
    progress = tiny.Recorder()
    model = tiny.resolve(coder, tmp_path, progress=progress)
    fractions = [fraction for stage, fraction in progress.updates if stage == "Downloading coder-q8_0.gguf"]
    assert (model.name, model.path.read_bytes()) == (coder, gguf_bytes)
    assert fractions == sorted(fractions)
    assert fractions[0] < fractions[-1] == 1
    assert capfd.readouterr() == ("", "")
    assert try_to_load_from_cache(coder, "coder-q8_0.gguf") == str(model.path)


def test_the_token_goes_to_the_hub_but_not_to_its_storage(hub, coder, tmp_path):
    tiny.resolve(coder, tmp_path)
    sent = {(path.startswith("/storage"), headers["Authorization"]) for _, path, headers in hub.requests}
    assert sent == {(False, "Bearer hf_test"), (True, None)}


def test_a_dropped_connection_resumes(hub, coder, gguf_bytes, tmp_path):
    hub.most_bytes = 100_000
    assert tiny.resolve(coder, tmp_path).path.read_bytes() == gguf_bytes
    assert hub.transfers == list(range(0, len(gguf_bytes), 100_000))


def test_a_killed_download_leaves_no_model_and_blocks_no_later_one(hub, coder, gguf_bytes, tmp_path):
    hub.most_bytes, hub.stall = 200_000, threading.Event()
    with start(coder, tmp_path) as process:
        wait_for(lambda: hub.transfers)
        downloads.clear_partial_files(tmp_path)  # it is still being written
        process.kill()
    assert list(tmp_path.rglob("*.incomplete"))
    assert not list(tmp_path.rglob("*.gguf"))
    hub.stall.set()
    hub.most_bytes = None
    assert tiny.resolve(coder, tmp_path).path.read_bytes() == gguf_bytes
    assert not list(tmp_path.rglob("*.incomplete"))


def test_a_transfer_that_gets_nowhere_gives_up(hub, coder, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.most_bytes = 0
    with pytest.raises(UserError, match="dropped the connection: cannot download acme/coder"):
        tiny.resolve(coder, tmp_path)


def test_damage_in_transit_is_discarded(hub, coder, gguf_bytes, tmp_path):
    (digest,) = hub.blobs
    hub.blobs[digest] = gguf_bytes[:-4] + b"junk"
    with pytest.raises(UserError, match="arrived damaged"):
        tiny.resolve(coder, tmp_path)
    hub.blobs[digest] = gguf_bytes
    assert tiny.resolve(coder, tmp_path).path.read_bytes() == gguf_bytes


def test_a_truncated_cached_file_is_downloaded_again(hub, coder, gguf_bytes, tmp_path):
    tiny.resolve(coder, tmp_path).path.write_bytes(gguf_bytes[:5000])
    assert tiny.resolve(coder, tmp_path).path.read_bytes() == gguf_bytes


def test_two_processes_share_one_download_and_a_third_needs_no_network_or_slow_import(hub, tmp_path):
    hub.add("acme/coder", tiny.make(tmp_path / "source", shards=2))
    first, second = (process.communicate()[0] for process in [start("acme/coder", tmp_path) for _ in range(2)])
    (converted,) = tmp_path.rglob("*.gguf")
    assert first.split("\n")[0] == second.split("\n")[0] == str(converted)
    assert hub.transfers == [0, 0]
    assert [path for _, path, _ in hub.requests if "acme/coder" not in path and "/storage/" not in path] == []
    hub.requests.clear()
    assert start("acme/coder", tmp_path).communicate()[0] == f"{converted}\n\n"
    assert not hub.requests


def test_a_process_that_is_overtaken_does_not_download_the_file_again(hub, coder, tmp_path, monkeypatch):
    rival = threading.Thread(target=tiny.resolve, args=(coder, tmp_path))

    def let_the_rival_overtake(*_):
        if threading.current_thread() is not rival:
            rival.start()
            rival.join(timeout=1)

    monkeypatch.setattr("copilot_server.models.hub.require_space", let_the_rival_overtake)
    tiny.resolve(coder, tmp_path)
    rival.join()
    assert hub.transfers == [0]


def test_only_the_chosen_quantisation_is_downloaded(hub, gguf_bytes, tmp_path):
    hub.add("acme/coder", {f"coder.{quant}.gguf": gguf_bytes + quant.encode() for quant in ("F16", "Q4_K_M", "Q8_0")})
    assert tiny.resolve("acme/coder", tmp_path).path.name == "coder.Q8_0.gguf"
    assert tiny.resolve("acme/coder:q4_k_m", tmp_path).path.name == "coder.Q4_K_M.gguf"
    assert tiny.resolve("acme/coder:coder.Q8_0.gguf", tmp_path).path.name == "coder.Q8_0.gguf"
    assert len(hub.transfers) == 2
    with pytest.raises(UserError, match="no Q2_K file; choose one of Q8_0, Q4_K_M, F16"):
        tiny.resolve("acme/coder:Q2_K", tmp_path)


def test_every_part_of_a_split_model_is_downloaded(hub, tmp_path):
    parts = write_split(tmp_path)
    hub.add("acme/coder", {f"F32/{part.name}": part.read_bytes() for part in parts})
    folder = tiny.resolve("acme/coder", tmp_path).path.parent
    assert [file.name for file in sorted(folder.iterdir())] == [part.name for part in parts]


def test_branches_and_commits(hub, tmp_path):
    hub.add("acme/coder", {"README.md": b"Bit widths are branches."})
    commit = hub.add("acme/coder", tiny.make(tmp_path / "a", max_position_embeddings=100), "4.0bpw")
    hub.add("acme/coder", tiny.make(tmp_path / "b", max_position_embeddings=200), "refs/pr/1")
    with pytest.raises(UserError, match="@BRANCH"):
        tiny.resolve("acme/coder", tmp_path)
    names = {"acme/coder@4.0bpw": 100, f"acme/coder@{commit}": 100, "acme/coder:F16@refs/pr/1": 200}
    for hub.status in (None, 500):
        assert {name: tiny.resolve(name, tmp_path).context_limit for name in names} == names


@pytest.mark.parametrize(
    ("settings", "suffix", "cause"),
    [
        ({"quantization_config": {"quant_method": "exl2"}}, "", "only ExLlamaV2"),
        ({"model_type": "bert"}, "", "bert architecture"),
        ({}, ":Q4_K_M", "cannot be converted to Q4_K_M; choose one of Q8_0"),
    ],
)
def test_an_unusable_model_is_refused_before_its_weights_are_downloaded(hub, tmp_path, settings, suffix, cause):
    hub.add("acme/coder", tiny.make(tmp_path / "source", **settings))
    with pytest.raises(UserError, match=cause):
        tiny.resolve(f"acme/coder{suffix}", tmp_path)
    assert not hub.transfers


def test_weights_too_large_for_the_gpu_are_refused_or_warned_of_before_they_are_downloaded(hub, tmp_path):
    hub.add("acme/coder", tiny.make(tmp_path / "source"))
    size, warned = (tmp_path / "source/model.safetensors").stat().st_size, []
    progress = tiny.Recorder()
    progress.warn = lambda message: warned.append(("will probably not load" in message, list(hub.transfers)))

    def on_card(memory, used):
        hardware = replace(tiny.CPU, gpus=(Gpu("card", memory, (8, 6), used),))
        tiny.resolve("acme/coder", tmp_path, backends=["exllamav2"], hardware=hardware, progress=progress)

    with pytest.raises(UserError, match="cannot run"):
        on_card(size // 2, 0)
    on_card(2**33, 2**33 - size)
    on_card(2**33, 0)
    assert warned == [(True, [])]


def test_of_several_ggufs_the_finest_that_fits_is_taken(hub, gguf_bytes, tmp_path):
    sizes = {"F16": 40, "Q8_0": 30, "Q6_K": 20, "Q4_K_M": 10, "Q2_K": 0}
    files = {f"m.{quant}.gguf": gguf_bytes + bytes(size * 10_000) for quant, size in sizes.items()}
    chosen = []
    for room in (35, 25, 15, 5):
        hub.add(f"acme/coder{room}", files)
        gpu = Gpu("card", int(working_bytes("llamacpp")) + len(gguf_bytes) + room * 10_000)
        chosen.append(tiny.resolve(f"acme/coder{room}", tmp_path, llama_gpus=(gpu,)).path.name.split(".")[1])
    assert chosen == ["Q8_0", "Q6_K", "Q4_K_M", "Q4_K_M"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.replace(b"llama", b"lemur"), "'lemur' architecture, which this llama.cpp does not know"),
        (lambda data: data.replace(b"llama.context_length", b"llama.contest_length"), "not a language model"),
        (lambda data: data.replace(b"llama.attention.value_length", b"llama.decoder_start_token_id"), "an encoder"),
    ],
)
def test_a_large_gguf_that_cannot_run_is_refused_from_its_header(hub, gguf_bytes, tmp_path, monkeypatch, change, cause):
    monkeypatch.setattr(resolve, "_MAX_UNSEEN_BYTES", 0)
    hub.add("acme/good", {"m.gguf": gguf_bytes})
    assert tiny.resolve("acme/good", tmp_path).architecture == "llama"
    hub.add("acme/coder", {"m.gguf": change(gguf_bytes)})
    with pytest.raises(UserError, match=cause):
        tiny.resolve("acme/coder", tmp_path)
    assert not list(tmp_path.glob("hub/models--acme--coder/blobs/*"))


def test_exllama_gets_the_settings_files_that_it_opens_but_no_code(hub, tmp_path):
    files = {"preprocessor_config.json": {}, "processor_config.json": {}, "modeling.py": b"pass"}
    hub.add("acme/gemma", tiny.make(tmp_path / "source", files=files, model_type="gemma3"))
    folder = tiny.resolve("acme/gemma", tmp_path, backends=["exllamav2"]).path
    assert [(folder / file).exists() for file in files] == [True, True, False]


def test_a_file_name_cannot_lead_out_of_the_cache(hub, gguf_bytes, tmp_path):
    hub.add("acme/coder", {"../../../escaped.gguf": gguf_bytes})
    with pytest.raises(UserError, match="no GGUF or safetensors weights"):
        tiny.resolve("acme/coder", tmp_path)


@pytest.mark.parametrize("status", [429, 503])
def test_a_hub_that_is_busy_for_a_moment_is_asked_again(hub, coder, gguf_bytes, tmp_path, status):
    hub.busy = status
    assert tiny.resolve(coder, tmp_path).path.read_bytes() == gguf_bytes


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "HF_TOKEN"), (404, "no such repository"), (429, "HF_TOKEN"), (503, "503")]
)
def test_a_refusal_is_explained_in_one_line(hub, tmp_path, status, cause):
    hub.status = status
    with pytest.raises(UserError, match=rf"\A(?=.*: cannot download acme/coder; ).*{cause}.*\Z"):
        tiny.resolve("acme/coder", tmp_path)


def test_offline_mode_is_respected(hub, coder, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        tiny.resolve(coder, tmp_path)
    assert not hub.requests
