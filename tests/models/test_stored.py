"""Removing a model from a hub cache that other programs use too."""

import pytest
from huggingface_hub import constants

from copilot_server.models import downloads
from copilot_server.models.presets import PRESETS
from copilot_server.models.sources import HubName
from copilot_server.models.stored import stored_models


@pytest.mark.parametrize(
    ("fetched_by", "left"),
    [("others", {"a.gguf", "b.gguf"}), ("both", {"b.gguf"}), ("an earlier version", set())],
)
def test_removing_a_model_twice_keeps_other_programs_files(tmp_path, monkeypatch, fetched_by, left):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = HubName(next(name for preset in PRESETS.values() for name in preset.repositories)).cache
    assert repository.is_relative_to(tmp_path)
    (snapshot := repository / "snapshots/1").mkdir(parents=True)
    for name in ("a.gguf", "b.gguf"):
        (snapshot / name).write_text("weights")
    if fetched_by != "others":
        (repository / "refs.lock").touch()
    if fetched_by == "both":
        downloads.note(repository, snapshot / "a.gguf")
    for _ in range(2):
        for model in stored_models(tmp_path / "cache"):
            model.remove()
        assert {file.name for file in downloads.files_of(repository)} == left
