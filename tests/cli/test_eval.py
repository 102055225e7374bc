import json
import subprocess
import sys

import pytest

from tests.support.repository import commit
from tests.support.samples import table
from tests.support.server import clean_environment

BOX = """\
class Box:
    def __init__(self, width, height, depth):
        self.width = width
        self.height = height
        self.depth = depth
"""


def run(*arguments, python=()):
    command = [sys.executable, *python, "-m", "copilot_server", "eval", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=clean_environment(), timeout=200)


def evaluate(standin, path, *flags):
    result = run(path, "--model", standin.gguf, "--threads", 1, *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_folder_is_scored_by_kind_with_the_settings_given(standin, tmp_path):
    (tmp_path / "rows.py").write_text(table("rows", 6))
    report = json.loads(evaluate(standin, tmp_path, "--json", "--samples", 6, "--confidence", 1, "--window", 256))

    total = report["total"]
    assert (report["confidence"], report["window"], report["heal"]) == (1, 256, True)
    assert total["holes"] == sum(kind["holes"] for kind in report["kinds"].values()) == 6
    assert {"line", "mid-line", "mid-word"} <= report["kinds"].keys()
    assert total["keys_saved"] == 0  # nothing is that sure
    assert total["fitted"]["exact_match"] > total["raw"]["exact_match"]
    assert total["fitted"]["new_syntax_errors"] < total["raw"]["new_syntax_errors"]
    assert total["served"]["shown"] < total["fitted"]["shown"]
    assert total["cost"]["latency_p95_ms"] >= total["cost"]["latency_p50_ms"] > 0


def test_a_task_file_gives_a_table_and_its_tests_are_not_run(standin, tmp_path):
    marker, tasks = tmp_path / "ran", tmp_path / "tasks.jsonl"
    row = {"prompt": BOX.removesuffix("depth = depth\n"), "canonical_solution": "depth = depth", "suffix": "\n"}
    tasks.write_text(json.dumps(row | {"test": f"open({str(marker)!r}, 'w')"}))

    lines = evaluate(standin, tasks).splitlines()
    assert ["served", *["100.0%"] * 4, "0", "13", "0"] in [line.split() for line in lines]
    assert ["1", "92.3%"] in [line.split()[1:3] for line in lines]  # one key for 13 characters
    assert not any("depth" in line for line in lines)
    assert not marker.exists()


@pytest.mark.parametrize(("flags", "cause"), [((), "no code to hide"), (("--samples", 0), "--samples")])
def test_bad_input_is_one_line_before_any_model_is_looked_for(tmp_path, flags, cause):
    result = run(tmp_path, "--model", tmp_path / "missing.gguf", *flags)
    assert result.returncode
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def test_a_repository_s_commits_are_replayed_without_a_model_and_none_of_its_code_is_printed(tmp_path):
    source = "def f(width):\n    a()\n    g(width)\n    b()\n    return width\n"
    renamed = source.replace("width", "breadth")
    commit(tmp_path, {"box.py": source}, {"box.py": renamed}, {"box.py": renamed.replace("breadth", "size", 1)})

    printed = run("--edits", tmp_path, "--model", tmp_path / "missing.gguf").stdout
    assert "4 hunks in 2 commits" in printed
    assert "66.7% (2 of 3)" in printed
    assert not any(word in printed for word in ("width", "breadth", "size", "box"))
    latest = json.loads(run("--edits", tmp_path, "--json", "--commits", 1).stdout)
    assert latest["silent_when_finished"] == latest["right_offers"]["total"] == {"count": 0, "of": 1, "share": 0}


def test_commits_are_typed_again_and_a_recording_answers_in_the_model_s_place(standin, tmp_path):
    rows, recording = [f"total_{n} = add_tax(price_{n})\n" for n in range(8)], tmp_path / "outputs.jsonl"
    project = tmp_path / "project"
    project.mkdir()
    commit(project, {"cart.py": "".join(rows[:6])}, {"cart.py": "".join(rows)})
    flags = "--replay", "--recording", recording
    total = json.loads(evaluate(standin, project, *flags, "--json"))["total"]
    assert (total["blocks"], total["characters"]) == (1, 2 * len(rows[0].strip()))
    assert total["by_completions"]["value"] > 0.7
    recorded = recording.read_text()
    printed = evaluate(standin, project, *flags)
    assert f"{total['keys_saved']['value']:.1%}" in printed
    assert "tax" not in printed
    assert recording.read_text() == recorded

    recording.write_text("".join(json.dumps([json.loads(line)[0], ["stop"]]) + "\n" for line in recorded.splitlines()))
    spoilt = json.loads(evaluate(standin, project, *flags, "--json"))["total"]
    assert spoilt["by_completions"]["value"] < total["by_completions"]["value"]


def test_a_file_that_is_no_recording_is_named_and_left_alone(standin, tmp_path):
    commit(tmp_path, {"box.py": BOX}, {"box.py": BOX + "        self.volume = 0\n"})
    before = (tmp_path / "box.py").read_text()
    result = run(tmp_path, "--replay", "--model", standin.gguf, "--recording", tmp_path / "box.py")
    assert result.returncode
    assert "box.py is not a recording" in result.stderr
    assert (tmp_path / "box.py").read_text() == before


def test_a_repository_with_nothing_to_replay_is_one_line(tmp_path):
    result = run("--edits", commit(tmp_path, {"box.py": BOX}))
    assert result.returncode
    assert len(result.stderr.splitlines()) == 1
    assert "modifies source files" in result.stderr


def test_help_imports_no_model_library():
    result = run("--help", python=("-X", "importtime"))
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--samples" in result.stdout
    assert "copilot_server.cli.eval" in imported
    assert not imported & {"numpy", "llama_cpp", "torch", "tree_sitter"}
