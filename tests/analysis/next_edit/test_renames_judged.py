import pytest

from benchmarks import renames
from tests.support.needs import program

pytestmark = pytest.mark.slow
SAMPLES = {"python": 12, "typescript": 24, "go": 24, "rust": 24}


@pytest.mark.parametrize("language", SAMPLES)
def test_the_languages_own_server_finds_random_renames_right(language):
    if not program(renames.SERVERS[language][1]).is_relative_to(renames.TOOLS):
        pytest.skip("needs the language servers that `make tools` installs")
    made = list(renames.run(language, renames.CODE[language], SAMPLES[language], seed=1))
    assert [(each.document.path, each.old, each.faults) for each in made if each.faults] == []
    fresh = [each.references <= each.edited for each in made if each.is_fresh]
    assert sum(fresh) >= 0.8 * len(fresh) > 0
