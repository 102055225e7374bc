import json
import signal
import socket
import subprocess
import sys

import pytest

from tests.lsp.editor import wait_for
from tests.support.needs import ROOT, shared
from tests.support.recorded import cases
from tests.support.samples import BOX_ANSWER, BOX_PREFIX, BOX_SUFFIX
from tests.support.server import Server, clean_environment


def run(*arguments, rows=(), python=()):
    return subprocess.run(
        [sys.executable, *python, "-m", "copilot_server", *map(str, arguments)],
        input="".join(json.dumps(row) + "\n" for row in rows),
        capture_output=True,
        text=True,
        env=clean_environment(),
    )


def assert_one_line(result, message):
    assert result.returncode
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line


def test_help_imports_no_model_library():
    result = run("serve", "--help", python=["-X", "importtime"])
    assert "--draft-model" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"llama_cpp", "torch", "numpy", "huggingface_hub", "tree_sitter"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "--prot", "1"], "--port"),
        (["serve", "--port", "many"], "--port: "),
        (["serve", "--port", "0", "--model", "missing.gguf"], "missing.gguf"),
        (["serve", "--port", "0", "--family", "lama"], "codellama"),
        (["serve", "--config", "missing.toml"], "missing.toml"),
        (["serve", "--config", "~nobody-at-all/a.toml"], "a.toml"),
        (["complete", "a.py"], "FILE:LINE:COL"),
        (["complete", "missing.py:1:1"], "missing.py"),
        (["complete", f"{__file__}:1:99"], "columns 1 to 12"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message):
    assert_one_line(run(*arguments), message)


def test_a_port_in_use_gives_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_line(run("serve", "--port", taken.getsockname()[1]), "already in use")


def test_a_truncated_model_gives_one_line(standin, tmp_path):
    with standin.gguf.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(5_000_000))
    assert_one_line(run("serve", "--port", 0, "--model", tmp_path / "cut.gguf"), "cut.gguf")


def test_a_missing_compiler_gives_one_line(tmp_path):
    environment = clean_environment(PYTHON=sys.executable, CC="no-such-compiler")
    command = [ROOT / "scripts/install.sh", tmp_path / "venv", ".[llamacpp]"]
    assert_one_line(subprocess.run(command, capture_output=True, text=True, env=environment), "compiler")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_complete(standin, tmp_path, encoding, newline):
    (tmp_path / "box.py").write_bytes((BOX_PREFIX + BOX_SUFFIX).replace("\n", newline).encode(encoding))
    assert run("complete", f"{tmp_path}/box.py:5:14", "--model", standin.gguf).stdout == BOX_ANSWER + "\n"


@pytest.mark.parametrize(
    ("file", "family", "flags"),
    [
        ("codellama-rebuilt.gguf", "codellama", ["--order", "psm"]),
        ("codestral-v3.model", "codestral", ["--family", "codestral", "--order", "spm"]),
        ("qwen2.5-tokenizer.json.gz", "qwen2.5-coder", ["--order", "psm"]),
    ],
)
def test_debug_prompt(file, family, flags):
    rows = [r for r in cases("fim-golden") if (r["family"], r["order"], r["match"]) == (family, flags[-1], "exact")]
    result = run("debug", "prompt", "--model", shared(f"tokenizers/{file}"), *flags, rows=rows)
    assert [json.loads(line)["ids"] for line in result.stdout.splitlines()] == [row["ids"] for row in rows] != []


def test_debug_fit_answers_until_a_bad_row():
    row = {"language": "python", "prefix": "print(", "suffix": ")\n", "raw": "x)", "finish": "stop"}
    result = run("debug", "fit", rows=[row, {"prefix": ""}])
    assert json.loads(result.stdout) == {"document": "print(x)\n"}
    assert_one_line(result, "line 2: suffix")


def test_start_up_says_how_to_connect(server):
    shipped = (ROOT / "editor-configs/copilot/vscode-settings.json").read_text()
    wait_for(lambda: "is ready" in server.output)  # /health may say so first
    assert "Model    first\n  Family   starcoder (PSM)\n  Backend  llamacpp" in server.output
    assert shipped.replace("http://127.0.0.1:5000", server.url) in server.output


def test_a_model_without_fim_says_so_serves_and_stops_cleanly(standin):
    with Server("--model", standin.gguf, "--family", "none") as server:
        health = json.loads(server.send("/health")[1])
        assert health["fim"] is False
        assert "without fill-in-the-middle" in health["warnings"][0]
        assert server.complete(prompt=BOX_PREFIX, suffix=BOX_SUFFIX)["choices"][0]["text"] == BOX_ANSWER
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0
        assert health["warnings"][0] in server.output
        assert "width" not in server.output
        assert "Traceback" not in server.output


def test_an_idle_server_exits_when_asked_to(tiny):
    result = run("serve", "--port", 0, "--model", tiny.first, "--idle-exit", 0.1)
    assert (result.returncode, "is ready" in result.stdout) == (0, True)


def test_ctrl_c_gives_no_traceback():
    command = [sys.executable, "-m", "copilot_server", "debug", "fit"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b'{"prefix": "a", "suffix": "", "raw": "b"}\n')
        process.stdin.flush()
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (130, b"")


def test_an_instruct_model_is_warned_of_at_start_up_and_in_health(tiny, tmp_path):
    (model := tmp_path / "coder-1b-instruct.gguf").write_bytes(tiny.first.read_bytes())
    with Server("--model", model) as server:
        (warning,) = json.loads(server.send("/health")[1])["warnings"]
        assert "instruction-tuned" in warning
        assert warning in server.output
