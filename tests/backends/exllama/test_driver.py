"""The traps of both libraries' generators. The truth is the model run without any cache or generator."""

import inspect
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import pytest

from copilot_server.backends.base import Job
from copilot_server.backends.drafting import PassCosts
from copilot_server.backends.sampling import Sampler
from copilot_server.request import Sampling
from copilot_server.selftest.contract import greedy
from copilot_server.selftest.harness import Run, generate
from tests.backends.exllama import without_gpu
from tests.backends.exllama.loaded import load

FUZZ_STEPS = 100
REAL_TOKENS = 260  # of the random model's 384 rows


def true_logits(model, prompt, output):
    """One row for each token of the output."""
    from tests.backends.exllama.llama import llama

    return llama(str(model)).logits_without_a_cache([*prompt, *output.ids])[len(prompt) - 1 : -1, :REAL_TOKENS]


def assert_true(model, job, output):
    """Every token is the model's own choice, with the model's own log-probability."""
    for token, row in zip(output.tokens, true_logits(model, job.prompt, output).log_softmax(1), strict=True):
        assert token.logprob == pytest.approx(row[token.id].item(), abs=0.1)
        assert job.sampling.temperature or token.logprob == pytest.approx(row.max().item(), abs=0.1)


def widths(model):
    return [len(ids[0]) for folder, ids in without_gpu.passes if folder == str(model)]


@pytest.fixture
def start(name, model, cold):
    return lambda **settings: load(name, model, **settings)


def test_the_defaults_are_greedy_with_true_log_probabilities(start, model, code):
    """The libraries' own defaults sample and penalise, and ExLlamaV2 reports 1.0 for every greedy token."""
    job = Job(code[:100], Sampling(max_tokens=40), frozenset())
    output = generate(start(), job)
    assert_true(model, job, output)
    assert min(token.logprob for token in output.tokens) < -0.5


@pytest.mark.parametrize(
    "sampling",
    [
        Sampling(temperature=3.0, top_k=20, top_p=0.9, min_p=0.01, seed=7, n=2),
        Sampling(repetition_penalty=1.8, logprobs=3),
        Sampling(frequency_penalty=2.0, presence_penalty=1.0),
    ],
)
def test_every_setting_means_what_it_means_on_the_cpu(start, model, code, sampling):
    """With drafts too: a position that was drafted in vain must not use up a random number or count as output."""
    job = Job([*code[:60], *range(216, 224), *range(216, 220)], replace(sampling, max_tokens=40), frozenset())
    for choice, output in enumerate(Run(start(speculation="always"), job).finish()[job]):
        sampler = Sampler(job, choice)
        rows = true_logits(model, job.prompt, output).half().float().numpy()
        assert output.ids == [sampler.sample(row).id for row in rows]
    assert job.usage.drafted_tokens > job.usage.accepted_tokens


def test_the_prompt_reaches_the_model_as_given_and_no_tokenizer_is_loaded(name, start, monkeypatch):
    library = without_gpu.import_library(name)
    tokenizer = library.ExLlamaV2Tokenizer if name == "exllamav2" else library.Tokenizer
    monkeypatch.setattr(tokenizer, "__init__", lambda *_: pytest.fail("the library's tokenizer was loaded"))
    # Control tokens, their spelling as text, and half of a character: none is added, dropped or held back.
    prompt = [257, *b"<fim_suffix>", 0xE2, 0x82, 259, 256, 258]
    assert len(generate(start(speculation="off"), greedy(prompt, max_tokens=1)).tokens) == 1
    assert [token for _, (row,) in without_gpu.passes for token in row] == prompt


def test_each_token_is_reported_in_the_step_that_chose_it(start, code):
    """The libraries hold back tokens that end in part of a character, as most of this model's do."""
    job = greedy(code[:20], max_tokens=20, temperature=5.0, seed=0)
    run = Run(start(speculation="off"), job)
    for steps in range(1, 21):
        run.step()
        assert len(run.outputs[job][0].tokens) == steps


def test_no_keyword_falls_into_the_libraries_catch_all(name, start, draft_model, monkeypatch):
    library = without_gpu.import_library(name)
    owners = (
        (library.generator.ExLlamaV2DynamicGenerator, library.generator.ExLlamaV2DynamicJob)
        if name == "exllamav2"
        else (library.Generator, library.Job)
    )
    seen = {}
    for owner in owners:

        def spy(*args, _real=owner.__init__, **kwargs):
            seen[_real] = inspect.signature(_real).bind(*args, **kwargs).arguments.get("kwargs")
            _real(*args, **kwargs)

        monkeypatch.setattr(owner, "__init__", spy)
    generate(start(draft=draft_model), greedy([1, 2, 3], max_tokens=2))
    assert list(seen.values()) == [None, None]


def test_padding_rows_are_never_chosen(start, code):
    output = generate(start(), greedy(code[:20], max_tokens=60, temperature=1000.0, seed=1))
    assert max(output.ids) < REAL_TOKENS


def test_reuse_is_exact_to_the_token_and_older_prompts_stay(start, code):
    backend, prompt = start(context_size=1024, sequences=4), code[:700]

    def cached(tokens):
        job = greedy(tokens, max_tokens=0)
        generate(backend, job)
        return job.usage.cached_tokens

    edits = [prompt, prompt, [*prompt[:600], 5, *prompt[600:]], [*prompt[:100], 5, *prompt[100:]], prompt[1:], prompt]
    assert [cached(tokens) for tokens in edits] == [0, 699, 600, 100, 0, 699]


@pytest.mark.parametrize("steps", [1, 2])
def test_chunks_computed_before_a_cancel_are_kept(start, model, code, steps):
    backend, first, second = start(chunk_size=256), greedy(code[:700]), greedy(code[:700], max_tokens=3)
    backend.submit(first)
    assert [backend.step() for _ in range(steps)] == [[]] * steps
    backend.cancel(first)
    assert_true(model, second, generate(backend, second))
    assert second.usage.cached_tokens == 256 * steps


def test_jobs_share_a_pass(start, code):
    jobs = [greedy(code[n : n + 30], max_tokens=5) for n in range(3)]
    Run(start(speculation="off"), *jobs).finish()
    assert [len(ids) for _, ids in without_gpu.passes] == [1, 1, 1, 3, 3, 3, 3, 3]


def test_room_is_bounded_by_pages_and_by_the_batch(start, code):
    backend = start(sequences=1)
    backend.submit(greedy(code[:600]))
    assert backend.has_room(greedy(code[:100]))
    assert not backend.has_room(greedy(code[:300]))
    backend = start(sequences=8)
    for _ in range(2):
        backend.submit(greedy([1], n=8))
    assert not backend.has_room(greedy([1]))


def test_choices_that_cannot_all_fit_take_turns_and_none_is_cut_short(start, model, code):
    """ExLlamaV2 refuses a job that outgrows the cache, and ExLlamaV3 silently lowers its limit."""
    job = greedy(code[:740], max_tokens=28, n=3)
    for output in Run(start(sequences=1), job).finish()[job]:
        assert len(output.tokens) == 28
        assert_true(model, job, output)


def test_a_background_job_waits_and_resumes_where_it_was(start, model, code):
    backend, prefetch, typed = start(speculation="off"), greedy(code[:280]), greedy(code[50:90], max_tokens=5)
    prefetch.background = True
    behind = Run(backend, prefetch)
    while not behind.outputs[prefetch][0].tokens:
        behind.step()
    generate(backend, typed)  # refuses an event of any other job
    without_gpu.passes.clear()
    assert_true(model, prefetch, behind.finish()[prefetch][0])
    assert widths(model) == [1] * 23
    assert prefetch.usage.cached_tokens == 0


def test_a_prompt_may_contain_what_a_running_job_is_about_to_write(start, model, code):
    """With its default scheduling, ExLlamaV3 fails an assertion when the first job completes the page."""
    backend, writer = start(speculation="off", chunk_size=256, sequences=4), greedy(code[:252], max_tokens=20)
    future = generate(backend, greedy(writer.prompt, max_tokens=12)).ids
    backend.reset()
    bystander, follower = greedy(code[5:705], max_tokens=2), greedy([*writer.prompt, *future], max_tokens=4)
    run = Run(backend, writer)
    run.step()
    run.add(bystander)
    run.add(follower)
    assert_true(model, follower, run.finish()[follower][0])


def test_an_end_inside_a_draft_leaves_no_page_that_passes_for_a_beginning(start, model, code):
    """When a library ends a job itself, drafted tokens past a page's edge stay cached as if they opened a prompt."""
    backend = start(draft=model, speculation="always", draft_tokens=8)
    written = generate(backend, greedy(code[:254], max_tokens=9)).ids
    backend.reset()
    # The temperature parts the model from its draft at once, here onto an end token.
    others = frozenset(range(REAL_TOKENS)) - set(written)
    job = Job(code[:254], Sampling(max_tokens=20, temperature=1000.0, seed=1), others)
    assert (generate(backend, job).reason, job.usage.drafted_tokens) == ("stop", 8)
    lookalike = greedy([*written[2:8], 1], max_tokens=3)
    assert_true(model, lookalike, generate(backend, lookalike))
    assert lookalike.usage.cached_tokens == 0


@pytest.mark.parametrize("failing_pass", [0, 3], ids=["prefill", "decode"])
def test_after_an_exception_a_reset_gives_a_working_backend(start, model, code, monkeypatch, failing_pass):
    real, passes = without_gpu._forward, count()

    def faulty(*args):
        if next(passes) == failing_pass:
            raise RuntimeError("a kernel failed")
        return real(*args)

    def on_the_engines_thread():
        backend = start(speculation="off")
        with pytest.raises(RuntimeError, match="a kernel failed"):
            generate(backend, greedy(code[:300]))
        backend.reset()
        job = greedy(code[:300])
        assert_true(model, job, generate(backend, job))
        backend.close()

    monkeypatch.setattr(without_gpu, "_forward", faulty)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(on_the_engines_thread).result()


def test_after_a_cuda_fault_a_reset_fails_so_that_the_server_gives_up(name, start, monkeypatch):
    def poisoned():
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    backend = start()
    monkeypatch.setattr(f"copilot_server.backends.exllama.{name[-2:]}.cuda_sync_active", poisoned)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        backend.reset()


def test_a_background_prompt_goes_a_page_at_a_time_and_waits_for_each(name, start, model, code, monkeypatch):
    backend, job, waits = start(speculation="off"), greedy(code[:700], max_tokens=0), []
    monkeypatch.setattr(
        f"copilot_server.backends.exllama.{name[-2:]}.cuda_sync_active", lambda: waits.append(job.passes)
    )
    job.background = True
    generate(backend, job)
    assert (widths(model), waits) == ([256, 256, 187, 1], [0, 1])


def test_a_key_that_was_worked_ahead_reaches_no_kernel_and_goes_on_from_there(start, model, code):
    backend, ahead = start(), greedy(code[:300], max_tokens=6)
    ahead.background = True
    generate(backend, ahead)
    without_gpu.passes.clear()
    generate(backend, greedy(ahead.prompt, max_tokens=6))
    assert not without_gpu.passes
    longer, strangers = greedy(ahead.prompt, max_tokens=12), greedy(ahead.prompt, max_tokens=6)
    assert_true(model, longer, generate(backend, longer))
    strangers.owner = "another user"
    generate(backend, strangers)
    assert strangers.passes


@pytest.mark.parametrize("with_model", [False, True], ids=["n-gram", "draft model"])
@pytest.mark.parametrize(("cost_of_a_row", "drafts"), [(0.01, True), (1, False)], ids=["cheap", "dear"])
def test_drafts_are_made_only_where_they_pay(start, model, code, with_model, cost_of_a_row, drafts):
    backend, job = start(draft=model if with_model else None), greedy([1, 2, 3] * 5)
    costs = PassCosts(lambda rows: 1 + cost_of_a_row * (rows - 1), 8)
    costs.record = lambda rows, seconds: None
    backend.speculation = type(backend.speculation)(backend._plan, costs)
    assert_true(model, job, generate(backend, job))
    assert bool(job.usage.drafted_tokens) == drafts


def test_no_thread_is_started(start, code):
    """ExLlamaV2 would sample three or more jobs on a pool of its own."""
    before = threading.active_count()
    backend = start()
    Run(backend, greedy(code[:20], n=4, max_tokens=3)).finish()
    assert threading.active_count() <= before


@pytest.mark.parametrize("draft_tokens", [1, 8, 32])
@pytest.mark.parametrize("with_model", [False, True], ids=["n-gram", "draft model"])
def test_the_limit_is_exact_for_any_draft_length(start, model, code, draft_tokens, with_model):
    """ExLlamaV2 stops a draft's length early, and fails with a draft as wide as its buffer."""
    backend = start(draft=model if with_model else None, draft_tokens=draft_tokens, speculation="always")
    for prompt, limit in (([7], 2), ([7, 7], 3), (code[:255], 1), (code[:250], 37), (code[:760], 8)):
        job = greedy(prompt, max_tokens=limit)
        output = generate(backend, job)
        assert (len(output.tokens), output.reason) == (limit, "length")
        assert_true(model, job, output)


def test_a_perfect_draft_model_saves_passes_and_is_counted(start, model, code):
    job = greedy(code[:40], max_tokens=30)
    run, steps = Run(start(draft=model, speculation="always"), job), 0
    while not run.finished:
        run.step()
        steps += 1
    assert (steps, job.usage.accepted_tokens, job.usage.drafted_tokens) == (6, 24, 24)


def test_without_a_match_nothing_is_drafted(start, model):
    job = greedy(range(10, 40), max_tokens=2)
    generate(start(speculation="always"), job)
    assert (widths(model), job.usage.drafted_tokens) == ([29, 1, 1], 0)


def test_a_job_without_a_draft_does_not_cost_its_neighbour_one(start, model):
    looping, plain = greedy([1, 2, 3] * 5, max_tokens=20), greedy(range(10, 40), max_tokens=20)
    Run(start(), looping, plain).step()
    assert (looping.usage.drafted_tokens, plain.usage.drafted_tokens) == (7, 0)


def test_a_draft_stops_before_a_likely_last_token(start):
    job = greedy([1, 2, 3, 4, 5] * 3)
    job.likely_last = frozenset({4})
    Run(start(), job).step()
    assert job.usage.drafted_tokens == 3


@pytest.mark.parametrize(("speculation", "width"), [("auto", 4), ("always", 8)])
def test_a_wide_batch_drafts_less_unless_told_otherwise(start, model, speculation, width):
    Run(start(speculation=speculation, sequences=8), greedy([1, 2, 3] * 5, n=8)).step()
    assert widths(model)[-1] == width


@pytest.mark.parametrize("mode", ["n-gram", "draft model"])
@pytest.mark.parametrize("runtime", ["exllamav2", "exllamav2 unpaged", "exllamav3"])
def test_random_edits_cancels_and_pauses_never_change_an_output(
    runtime, mode, model, draft_model, code, monkeypatch, cold
):
    name, _, unpaged = runtime.partition(" ")
    library = without_gpu.pretend(monkeypatch, name)
    if unpaged:
        monkeypatch.setattr(library.attn, "has_flash_attn_with_paged", False)
    backend = load(name, model, draft_model if mode == "draft model" else None, chunk_size=256, sequences=3)
    dice, document, run, checked = random.Random(0), code[:500], Run(backend), 0
    for step in range(FUZZ_STEPS):
        if step % 20 == 0:
            run.finish()
            # Drafts of any length, a draft model's too, down to none.
            backend.speculation.window = lambda choices: dice.randrange(5)
        running = [job for job, outputs in run.outputs.items() if not all(output.reason for output in outputs)]
        if len(running) < 4 and dice.random() < 0.3:
            at = dice.randrange(len(document))
            document = dice.choice([document, [*document[:at], dice.randrange(256), *document[at:]][:560]])
            prompt = document[: dice.choice([3, 250, 255, 256, 257, 505, 560])]
            if run.outputs and dice.random() < 0.3:
                earlier = dice.choice(list(run.outputs))
                prompt = [*earlier.prompt, *run.outputs[earlier][0].ids][:700]
            job = greedy(prompt, max_tokens=dice.randrange(14), n=dice.choice([1, 1, 2]))
            job.background = dice.random() < 0.25
            run.add(job)
        if running and dice.random() < 0.1:
            run.cancel(dice.choice(running), dice.choice([None, 0]))
        run.step()
    for job, outputs in run.finish().items():
        for output in outputs:
            assert_true(model, job, output)
            assert output.reason == "cancelled" or len(output.tokens) == job.sampling.max_tokens
            checked += len(output.tokens)
    assert checked > FUZZ_STEPS / 2
