"""What each machine gets, through the whole of resolving. The hub has every preset's repositories, with tiny files."""

from dataclasses import replace

import pytest

from copilot_server.errors import UserError
from copilot_server.machine.gpus import GIB, Gpu
from copilot_server.machine.hardware import Hardware
from copilot_server.models.footprint import working_bytes
from copilot_server.models.presets import PRESETS
from copilot_server.models.sources import HubName
from copilot_server.settings import Settings
from tests.models import tiny

V2, V3, LLAMA = "exllamav2", "exllamav3", "llamacpp"


def card(name, gib, used=0.5, compute=(8, 6), maker="NVIDIA"):
    return Gpu(name, int(gib * GIB), compute if maker == "NVIDIA" else None, int(used * GIB), maker)


def pc(*gpus, cores=8, ram=32, exllama=V2, llama_sees=True):
    """By default, as `copilot-server install-gpu` leaves it."""
    nvidia = any(gpu.maker == "NVIDIA" for gpu in gpus)
    return {
        "hardware": Hardware(cores, ram * GIB, gpus),
        "backends": [exllama, LLAMA] if exllama and nvidia else [LLAMA],
        "llama_gpus": tuple(replace(gpu, compute=None) for gpu in gpus) if llama_sees else (),
    }


def mac(ram):
    return pc(
        Gpu("Apple M3 Max" if ram > 24 else "Apple M3", ram * GIB * 2 // 3, maker="Apple", integrated=True), ram=ram
    )


RADEON, ARC = card("Radeon RX 7800 XT", 16, maker="AMD"), card("Intel Arc B580", 12, maker="Intel")
IRIS = Gpu("Intel Iris Xe", 16 * GIB, maker="Intel", integrated=True)
MACHINES = {
    "laptop, no card": pc(cores=4, ram=8),
    "workstation, no card": pc(cores=16, ram=64),
    "GTX 1650, 4": pc(card("GTX 1650", 4, compute=(7, 5))),
    "RTX 2060, 6": pc(card("RTX 2060", 6, compute=(7, 5))),
    "GTX 1080, 8": pc(card("GTX 1080", 8, compute=(6, 1)), exllama=None),
    "RTX 4060, 8": pc(card("RTX 4060", 8)),
    "RTX 3060, 12": pc(card("RTX 3060", 12)),
    "RTX 4080, 16": pc(card("RTX 4080", 16)),
    "RTX 3090, 24": pc(card("RTX 3090", 24)),
    "RTX 3090, 24, V3": pc(card("RTX 3090", 24), exllama=V3),
    "RTX 3090, 5 free": pc(card("RTX 3090", 24, used=19)),
    "RTX 3090, full": pc(card("RTX 3090", 24, used=23.5), cores=4),
    "RTX 3090, CPU build": pc(card("RTX 3090", 24), exllama=None, llama_sees=False),
    "RTX 3060, only ExLlama": pc(card("RTX 3060", 12), llama_sees=False),
    "H100, 80": pc(card("H100", 80, used=0, compute=(9, 0)), ram=128),
    "two of 8": pc(card("RTX 3070", 8), card("RTX 3070", 8, used=0)),
    "two of 12": pc(card("RTX 3060", 12), card("RTX 3060", 12, used=0)),
    "Radeon, 16": pc(RADEON),
    "Radeon, CPU build": pc(RADEON, llama_sees=False),
    "Arc, 12": pc(ARC),
    "Arc, CPU build": pc(replace(ARC, memory=0, used=0), llama_sees=False),
    "Iris": pc(IRIS, cores=4),
    "Iris, CPU build": pc(IRIS, cores=4, llama_sees=False),
    "Mac, 8": mac(8),
    "Mac, 16": mac(16),
    "Mac, 36": mac(36),
}
TINY, SMALL = "Qwen2.5-Coder-0.5B-Q8_0-GGUF:Q8_0", "Qwen2.5-Coder-1.5B-Q8_0-GGUF:Q8_0"
Q8, Q4 = "Qwen2.5-Coder-7B-Q8_0-GGUF:Q8_0", "Qwen2.5-Coder-7B-GGUF:Q4_K_M"
GPTQ = "CodeLlama-7B-GPTQ@gptq-4bit-32g-actorder_True"
NO_GPU, INSTALL, LAYERS = "No GPU was found", "`copilot-server install-gpu`", "some of its layers will run on the CPU"
EXPERTS = "some of its experts will run on the CPU"


@pytest.fixture
def stocked(hub, gguf_bytes, tmp_path):
    original = tiny.make(tmp_path / "original")
    gptq = tiny.make(tmp_path / "gptq", quantization_config={"quant_method": "gptq", "bits": 4})
    for preset in PRESETS.values():
        if preset.original:
            hub.add(preset.original, original)
        names = [*map(HubName.parse, preset.ggufs)]
        for name in names:
            hub.add(name.repository, {f"m.{other.quant}.gguf": gguf_bytes for other in names})
        if preset.gptq:
            hub.add(preset.gptq.partition("@")[0], gptq, branch=preset.gptq.partition("@")[2])
    return hub


def resolve(hub, cache, name, machine, **settings):
    """The model, and what was said of the CPU before the first byte of weights."""
    progress, said = tiny.Recorder(), []
    started = len(hub.transfers)
    progress.note = progress.warn = lambda text: said.append(text) if len(hub.transfers) == started else None
    model = tiny.resolve(name, cache, progress=progress, **MACHINES[machine], **settings)
    return model, " ".join(text for text in said if "on the CPU" in text)


@pytest.mark.parametrize(
    ("machine", "asked", "backend", "copy", "message"),
    [
        ("laptop, no card", None, LLAMA, TINY, NO_GPU),
        ("workstation, no card", None, LLAMA, SMALL, NO_GPU),
        ("GTX 1650, 4", None, LLAMA, SMALL, ""),
        ("RTX 2060, 6", None, LLAMA, SMALL, ""),
        ("GTX 1080, 8", None, LLAMA, SMALL, ""),
        ("RTX 4060, 8", None, LLAMA, Q4, ""),
        ("RTX 3060, 12", None, LLAMA, Q8, ""),
        ("RTX 3090, 24", None, LLAMA, Q8, ""),
        ("H100, 80", None, LLAMA, Q8, ""),
        ("two of 8", None, LLAMA, Q4, ""),
        ("RTX 3090, 5 free", None, LLAMA, SMALL, ""),
        ("RTX 3090, full", None, LLAMA, TINY, "has 0.5 GiB free, so it will run on the CPU"),
        ("RTX 3090, CPU build", None, LLAMA, SMALL, INSTALL),
        ("RTX 3060, only ExLlama", None, V2, "Qwen2.5-Coder-1.5B", ""),
        ("Radeon, 16", None, LLAMA, Q8, ""),
        ("Radeon, CPU build", None, LLAMA, SMALL, f"cannot use the Radeon RX 7800 XT; {INSTALL}"),
        ("Arc, 12", None, LLAMA, Q8, ""),
        ("Arc, CPU build", None, LLAMA, SMALL, INSTALL),
        ("Iris", None, LLAMA, TINY, ""),
        ("Iris, CPU build", None, LLAMA, TINY, INSTALL),
        ("Mac, 8", None, LLAMA, SMALL, ""),
        ("Mac, 16", None, LLAMA, SMALL, ""),
        ("Mac, 36", None, LLAMA, Q8, ""),
        ("workstation, no card", "qwen2.5-coder-7b", LLAMA, Q8, "lag behind typing there. --model qwen2.5-coder-1.5b"),
        ("GTX 1650, 4", "qwen2.5-coder-7b", LLAMA, Q4, LAYERS),
        ("RTX 4060, 8", "qwen2.5-coder-7b", LLAMA, Q4, ""),
        ("RTX 3060, 12", "qwen2.5-coder-7b", LLAMA, Q8, ""),
        ("RTX 3060, only ExLlama", "qwen2.5-coder-7b", LLAMA, Q8, INSTALL),
        ("Mac, 16", "qwen2.5-coder-7b", LLAMA, Q8, ""),
        ("RTX 4060, 8", "qwen2.5-coder-7b:q8_0", LLAMA, Q8, LAYERS),
        ("RTX 4080, 16", "qwen2.5-coder-14b", LLAMA, "Qwen2.5-Coder-14B-GGUF:Q4_K_M", ""),
        ("two of 12", "qwen2.5-coder-14b", LLAMA, "Qwen2.5-Coder-14B-Q8_0-GGUF:Q8_0", ""),
        ("RTX 3090, 24", "qwen2.5-coder-32b", LLAMA, "Qwen2.5-Coder-32B-GGUF:Q4_K_M", ""),
        ("RTX 3060, 12", "qwen3-coder-30b", LLAMA, "Qwen3-Coder-30B-A3B-Instruct-GGUF:Q4_K_M", EXPERTS),
        ("RTX 3090, 24", "qwen3-coder-30b", LLAMA, "Qwen3-Coder-30B-A3B-Instruct-GGUF:Q4_K_M", ""),
        ("H100, 80", "qwen3-coder-30b", LLAMA, "Qwen3-Coder-30B-A3B-Instruct-Q8_0-GGUF:Q8_0", ""),
        ("RTX 3060, 12", "mellum2-12b", LLAMA, "Mellum2-12B-A2.5B-Base-GGUF:Q4_K_M", ""),
        ("RTX 4060, 8", "mellum-4b", LLAMA, "Mellum-4b-dpo-all-gguf:Q8_0", ""),
        ("RTX 4060, 8", "seed-coder-8b", LLAMA, "Seed-Coder-8B-Base-GGUF:Q4_K_M", ""),
        ("RTX 2060, 6", "codellama-7b", LLAMA, "CodeLlama-7B-GGUF:Q4_K_M", LAYERS),
        ("RTX 4060, 8", "codellama-7b", V2, GPTQ, ""),
        ("RTX 3090, 24", "codellama-7b", V2, GPTQ, ""),
        ("RTX 3090, 24, V3", "codellama-7b", LLAMA, "CodeLlama-7B-GGUF:Q4_K_M", ""),
        ("Radeon, 16", "codellama-7b", LLAMA, "CodeLlama-7B-GGUF:Q4_K_M", ""),
    ],
)
def test_each_machine_gets_what_suits_it(stocked, tmp_path, machine, asked, backend, copy, message):
    model, said = resolve(stocked, tmp_path, asked, machine)
    assert (model.backend, model.name.partition("/")[2]) == (backend, copy)
    assert message in said and bool(said) == bool(message)


def test_only_a_surprise_stays_as_a_warning(stocked, tmp_path):
    machines = ("laptop, no card", "Iris, CPU build", "Radeon, CPU build")
    assert [bool(resolve(stocked, tmp_path, None, machine)[0].warning) for machine in machines] == [False, False, True]


def test_the_cache_counts(stocked, tmp_path):
    assert resolve(stocked, tmp_path, "qwen2.5-coder-7b", "RTX 3060, 12", context_size=32768, sequences=2)[
        0
    ].name.endswith(Q4)


def test_what_cannot_run_is_refused_before_the_hub_is_asked(stocked, tmp_path):
    with pytest.raises(
        UserError, match=r"needs about 2\d\.\d GiB.* has 8\.0 GiB.*cannot run\. --model qwen2.5-coder-0.5b"
    ):
        resolve(stocked, tmp_path, "qwen2.5-coder-32b", "laptop, no card")
    with pytest.raises(UserError, match=r"the RTX 4060 has 7\.5 GiB free, so it cannot run"):
        tiny.resolve("qwen2.5-coder-7b", tmp_path, **MACHINES["RTX 4060, 8"] | {"backends": [V2]})
    assert not stocked.requests


def test_a_little_less_free_memory_starts_no_download(stocked, tmp_path):
    resolve(stocked, tmp_path, None, "RTX 3060, 12")
    stocked.requests.clear()
    assert tiny.resolve(None, tmp_path, **pc(card("RTX 3060", 12, used=2.8))).name.endswith(Q8)
    assert not stocked.requests


@pytest.mark.parametrize("asked", [None, "codellama-7b"])
def test_without_the_hub_the_copy_from_before_a_gpu_build_still_serves(stocked, tmp_path, asked):
    before, _ = resolve(stocked, tmp_path, asked, "RTX 3090, CPU build")
    stocked.status = 503
    assert resolve(stocked, tmp_path, asked, "RTX 3090, 24")[0] == replace(before, warning=None)


def test_a_preset_that_was_converted_is_not_downloaded_again(stocked, tmp_path):
    converted = tiny.resolve(PRESETS["qwen2.5-coder-32b"].original, tmp_path)
    stocked.requests.clear()
    assert resolve(stocked, tmp_path, "qwen2.5-coder-32b", "workstation, no card")[0].path == converted.path
    assert not stocked.requests


@pytest.mark.parametrize(
    ("machine", "asked", "settings", "backend", "ending"),
    [
        ("RTX 3090, 24", "qwen2.5-coder-7b", {"cache_type": "q6"}, V2, "Coder-7B"),
        ("two of 12", "qwen2.5-coder-7b", {"gpu_split": "10,10"}, V2, "Coder-7B"),
        ("RTX 4060, 8", "qwen2.5-coder-7b", {"gpu_layers": 99}, LLAMA, Q4),
        ("GTX 1650, 4", "qwen2.5-coder-7b", {"gpu_layers": 10}, LLAMA, Q4),
    ],
)
def test_a_backends_own_flags_are_obeyed(stocked, tmp_path, machine, asked, settings, backend, ending):
    model, said = resolve(stocked, tmp_path, asked, machine, **settings)
    assert (model.backend, model.name.endswith(ending), said) == (backend, True, "")


def test_codellama_stays_on_exllama_as_free_memory_varies(stocked, tmp_path):
    machines = [pc(card("RTX 3080", 10, used=used / 4)) for used in range(10)]
    assert {tiny.resolve("codellama-7b", tmp_path, **machine).backend for machine in machines} == {V2}


def test_half_a_download_is_not_taken_for_a_copy(stocked, tmp_path):
    name = PRESETS["qwen2.5-coder-7b"].original
    stocked.add(name, tiny.make(tmp_path / "sharded", shards=2))
    folder = tiny.resolve(name, tmp_path, **MACHINES["RTX 3090, 24"]).path
    (folder / "model-00002-of-00002.safetensors").unlink()
    assert resolve(stocked, tmp_path, "qwen2.5-coder-7b", "RTX 3090, 24")[0].name.endswith(Q8)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("as_folder", [False, True])
def test_embeddings_need_no_room_on_the_card_unless_they_are_the_output_layer(tmp_path, is_tied, as_folder):
    model = tiny.resolve(tiny.make(tmp_path / "model", tie_word_embeddings=is_tied), tmp_path)
    (tmp_path / "copy").mkdir()
    file = model.path.rename(tmp_path / "copy/model-Q8_0.gguf")
    needed = working_bytes(LLAMA) + model.footprint.total(Settings(), 1)
    machine = pc(Gpu("card", int(needed) - 20_000), exllama=None)  # the embeddings take 43,520 bytes
    assert (LAYERS in (tiny.resolve(file.parent if as_folder else file, tmp_path, **machine).warning or "")) == is_tied
