import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from copilot_server.errors import UserError
from tests.models import tiny


def converts(folder, cache):
    progress = tiny.Recorder()
    tiny.resolve(folder, cache, progress=progress)
    return (f"Converting {folder.name} to Q8_0", 1) in progress.updates


def test_a_model_is_converted_once_even_by_several_at_a_time(tmp_path):
    folder = tiny.make(tmp_path / "model")
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(converts, [folder] * 3, [tmp_path] * 3)) == [False, False, True]
    assert not converts(folder, tmp_path)


def test_a_changed_model_replaces_its_old_conversion(tmp_path):
    folder = tiny.make(tmp_path / "model")
    tiny.resolve(folder, tmp_path)
    changed = tiny.resolve(tiny.make(folder, max_position_embeddings=512), tmp_path)
    assert changed.context_limit == 512
    assert list(tmp_path.rglob("*.gguf")) == [changed.path]


def test_a_damaged_conversion_is_made_again(tmp_path):
    folder = tiny.make(tmp_path / "model")
    path = tiny.resolve(folder, tmp_path).path
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    assert tiny.resolve(folder, tmp_path).path.read_bytes() == whole


def test_an_interrupted_conversion_leaves_nothing_that_looks_whole(tmp_path):
    class Interrupter(tiny.Recorder):
        def update(self, stage, fraction=None):
            assert not list(tmp_path.rglob("*.gguf"))  # what a kill at this moment would leave
            if fraction > 0.5:
                raise KeyboardInterrupt

    folder = tiny.make(tmp_path / "model")
    with pytest.raises(KeyboardInterrupt):
        tiny.resolve(folder, tmp_path, progress=Interrupter())
    assert not list(tmp_path.rglob("*.gguf*"))
    assert converts(folder, tmp_path)


def test_conversion_never_holds_a_whole_tensor(tmp_path):
    folder = tiny.make(tmp_path / "model", intermediate_size=32768, num_hidden_layers=1, dtype="F16")
    tiny.resolve(tiny.make(tmp_path / "first"), tmp_path)  # the imports
    tracemalloc.start()
    try:
        tiny.resolve(folder, tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 32768 * 64 * 2
    finally:
        tracemalloc.stop()


def test_a_full_disk_is_found_before_converting(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match="free some space"):
        tiny.resolve(tiny.make(tmp_path / "model"), tmp_path)


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"file/converted.*Not a directory"):
        tiny.resolve(tiny.make(tmp_path / "model"), tmp_path / "file")
