"""What one owner has computed changes nothing for another, in counts or in work, and stays the first one's."""

import pytest

from copilot_server.selftest.contract import greedy
from copilot_server.selftest.harness import Run, generate
from tests.backends.exllama import without_gpu
from tests.backends.exllama.loaded import load


@pytest.fixture(params=["exllamav2", "exllamav2 unpaged", "exllamav3"])
def backend(request, monkeypatch, model, cold):
    name, _, unpaged = request.param.partition(" ")
    library = without_gpu.pretend(monkeypatch, name)
    if unpaged:
        monkeypatch.setattr(library.attn, "has_flash_attn_with_paged", False)
    return load(name, model, context_size=1024, sequences=4, speculation="off")


def job_of(owner, prompt, max_tokens=1):
    job = greedy(prompt, max_tokens=max_tokens)
    job.owner = owner
    return job


def computed_tokens():
    return sum(len(row) for _, rows in without_gpu.passes for row in rows)


def cost(backend, owner, prompt):
    """The tokens that the model was given, and those that were reported as cached."""
    without_gpu.passes.clear()
    generate(backend, job := job_of(owner, prompt))
    return computed_tokens(), job.usage.cached_tokens


@pytest.mark.parametrize("length", [2, 40, 256, 257, 600])
def test_a_guess_at_anothers_prompt_is_computed_whole(backend, code, length):
    assert backend.info.isolates
    generate(backend, job_of("ann", code[:600]))
    assert cost(backend, "bob", code[:length]) == (length, 0)
    if not backend.info.keeps_one_prompt:
        assert cost(backend, "ann", code[:605]) == (5, 600)


def test_a_first_page_that_output_completes_is_its_owners(backend, code):
    text = [*code[:250], *generate(backend, job_of("ann", code[:250], max_tokens=20)).ids, 5, 5]
    assert cost(backend, "ann", text)[1] >= 269
    assert cost(backend, "bob", text) == (len(text), 0)


@pytest.mark.parametrize("length", [100, 300])
def test_jobs_that_run_together_share_nothing_with_another_owner(backend, code, length):
    jobs = [job_of(owner, code[:length], max_tokens=3) for owner in ("ann", "bob")]
    without_gpu.passes.clear()
    Run(backend, *jobs).finish()
    assert computed_tokens() == 2 * (length + 2)


def test_a_job_that_was_cancelled_at_once_gains_no_page(backend, code):
    generate(backend, job_of("ann", code[:100]))
    backend.submit(doomed := job_of("bob", [7], max_tokens=9))
    backend.step()
    backend.cancel(doomed)
    assert cost(backend, "bob", code[:100]) == (100, 0)
