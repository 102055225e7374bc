"""A model with recurrent layers, in Qwen3.5's architecture, whose cache cannot be rewound."""

import random
from contextlib import closing

import pytest

from benchmarks.gpu import random_weights
from benchmarks.gpu.random_weights import SHAPES, write
from copilot_server.backends.registry import load_backend
from copilot_server.errors import UserError
from copilot_server.models import gguf_file
from copilot_server.selftest.contract import CHECKS, CODE, Baseline, greedy
from copilot_server.selftest.harness import ContractViolation, Run, generate, require_same
from copilot_server.settings import Settings
from copilot_server.vocabulary import load_vocabulary
from tests.backends.exllama.loaded import Heard
from tests.support.server import Server

pytestmark = pytest.mark.usefixtures("llama_cpp")


def written(shape, folder):
    return gguf_file.describe(write(shape, "F32", folder / "coder") / "coder.gguf")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return written(SHAPES["hybrid"], tmp_path_factory.mktemp("hybrid"))


def load(model, draft=None):
    return load_backend(model, draft, Settings(context_size=512, threads=1, speculation="always"), Heard())


@pytest.fixture(scope="module")
def backend(model):
    backend = load(model)
    yield backend
    backend.close()


@pytest.fixture(scope="module")
def reference(backend, model):
    return Baseline.record(backend, load_vocabulary(model.path).encode(CODE))


@pytest.mark.parametrize("check", CHECKS)
def test_contract(backend, reference, check):
    CHECKS[check](backend, reference)


def test_the_recurrent_layers_alone_show_up_a_state_from_the_wrong_place(tmp_path, reference, monkeypatch):
    monkeypatch.setitem(random_weights._GAINS, "attn_output", 0)
    model = written(SHAPES["hybrid"], tmp_path)
    with closing(load(model)) as backend:
        wanted = generate(backend, greedy([*reference.prompt, 7])).tokens

        def resumed():
            generate(backend, greedy(reference.prompt, max_tokens=0))
            return generate(backend, greedy([*reference.prompt, 7])).tokens

        backend.reset()
        require_same(resumed(), wanted, "from a saved state")
        backend.reset()
        generate(backend, greedy(reference.prompt[::-1], max_tokens=0))
        wrong, share = backend._slots._slots[-1].sequence, backend._runner.share
        monkeypatch.setattr(backend._runner, "share", lambda source, target, length: share(wrong, target, length))
        with pytest.raises(ContractViolation, match="token"):
            require_same(resumed(), wanted, "from another prompt's state")


def test_random_edits_and_cancels_never_change_an_output(backend, reference):
    dice, run = random.Random(0), Run(backend)
    backend.reset()
    for _ in range(250):
        running = [job for job, outputs in run.outputs.items() if not all(output.reason for output in outputs)]
        if len(running) < 5 and dice.random() < 0.3:
            start = dice.choice([reference.prompt[:40], reference.prompt[:90], reference.prompt[7:60]])
            job = greedy(
                start + reference.prompt[: dice.randrange(4)], max_tokens=dice.randrange(8), n=dice.choice([1, 4])
            )
            job.checkpoints, job.background = (20, len(start)), dice.random() < 0.25
            job.owner, job.interrupted = dice.choice("ab"), lambda: True
            run.add(job)
        if running and dice.random() < 0.1:
            run.cancel(dice.choice(running), dice.choice([None, 0]))
        run.step()
    done = run.finish()
    assert sum(job.usage.cached_tokens >= 20 for job in done) > len(done) / 2 > 10
    for job, outputs in done.items():
        backend.reset()
        alone = generate(backend, greedy(job.prompt, max_tokens=job.sampling.max_tokens)).tokens
        for output in outputs:
            require_same(output.tokens, alone[: len(output.tokens)], "among other jobs")


def test_typing_computes_only_the_tail(model):
    above, line = CODE[: CODE.index("    def set_city")], "    def set_city(self, city):"
    with Server("--model", model.path, "--threads", 1, "--latency-budget", 0, "--confidence", 0) as server:

        def press(prefix, suffix="\n\nprint(Contact())\n"):
            reply = server.complete(prompt=prefix, suffix=suffix, max_tokens=4)
            return reply["timings"]["computed_tokens"], reply["usage"]["prompt_tokens"]

        first, whole = press(above + line[:4])
        typed = [press(above + line[:end])[0] for end in range(5, len(line))]
        deleted = [press(above + line[:end] + "x")[0] for end in (20, 12, 6)]
        press("import os\n" * 30, "")
        back, _ = press(above + line)
        further_down, _ = press(f"{above}{line}\n        pass\n    ", "\n\nprint(1)\n")
    tail = len(load_vocabulary(model.path).encode("\n" + line))
    assert first == whole > 10 * tail
    assert max(*typed, *deleted, back) <= tail and sorted(typed)[len(typed) // 2] <= 2
    assert further_down < whole / 4


def test_a_draft_model_is_refused_and_its_state_is_counted(model):
    with pytest.raises(UserError, match="coder has recurrent layers, which cannot take back a draft"):
        load(model, model)
    # One layer of four attends; each of the others has four heads of 64 by 64, and its last inputs.
    assert model.footprint.cache_per_token == 2 * 64 * 2 * 2
    assert model.footprint.state == pytest.approx(3 * 4 * 64 * 64 * 4, rel=0.2)


def test_a_move_up_the_file_keeps_to_the_latency_budget(model):
    lines = CODE.splitlines(keepends=True)
    with Server("--model", model.path, "--threads", 1, "--latency-budget", 0.0001) as server:
        server.complete(prompt="".join(lines) + "x", suffix="\n", max_tokens=1, seed=0)  # which takes the whole window
        above = server.complete(prompt="".join(lines[:-3]) + "x", suffix="\n", max_tokens=1)
    assert above["timings"]["computed_tokens"] <= 256 < len(load_vocabulary(model.path).encode(CODE)) / 1.5
