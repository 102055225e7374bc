"""The policy's faults and changes, with real git."""

import os
import shutil
import subprocess

import pytest

from copilot_server.analysis.files import git as git_module
from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.roots import project_root
from copilot_server.analysis.files.walk import ProjectFiles
from copilot_server.config import SettingSources
from copilot_server.local.local_server import LocalServer
from copilot_server.settings import Settings
from tests.analysis.retrieval.planted import write
from tests.support.repository import commit, git


@pytest.fixture
def repo(tmp_path):
    root = write(tmp_path / "repo", {"kept.py": ""})
    return write(commit(root, {"kept.py": "x = 1\n"}), {"local.py": "", "private/a.py": ""})


@pytest.fixture
def told():
    return []


@pytest.fixture
def policy(told):
    return FilePolicy(warn=told.append)


def walked(root, policy):
    return {path for path, _ in ProjectFiles(root, policy).walk()}


def in_place_of_git(folder, monkeypatch, script):
    write(folder, {"git": f"#!/bin/sh\n{script}\n"})
    (folder / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("name", [".copilotignore", ".gitignore"])
@pytest.mark.parametrize(
    ("folder", "data"),
    [
        ("秘密", "秘密/\n".encode() + b"# caf\xe9\n"),
        ("private", b"\xef\xbb\xbfprivate/\n# caf\xe9\n"),
        ("données", "données/\r\n".encode("cp1252")),
        ("„groß“", "„groß“/\n".encode("cp1252")),
        ("秘密", "秘密/\r\n".encode("utf-16")),
        ("private", "private/\r\n".encode("utf-16-be")),
        ("private", b"x\rprivate/\r"),
        ("private", "other/\r\n".encode("utf-16") + b"private/\n"),
        ("表", "表/\n".encode("shift_jis")),
        ("ゼータ", "ゼータ/\n".encode("shift_jis")),
        ("秘密", "秘密/\n".encode("gbk")),
        ("тайна", "тайна/\n".encode("cp1251")),
    ],
)
def test_an_ignore_file_holds_in_any_encoding(repo, policy, name, folder, data):
    shutil.rmtree(repo / "private")
    write(repo, {name: data, f"{folder}/a.py": "", "größe.py": ""})
    assert walked(repo, policy) == {"kept.py", "local.py", "größe.py"}
    assert bool(policy.refusal(repo / folder / "a.py")) == (name == ".copilotignore")


@pytest.mark.parametrize("name", [".copilotignore", ".gitignore"])
@pytest.mark.parametrize("fault", ["folder", "broken link", "binary"])
def test_an_unreadable_ignore_file_protects_its_folder_and_is_named_once(repo, policy, told, name, fault):
    file = repo / "private" / name
    {"folder": file.mkdir, "broken link": lambda: file.symlink_to("gone"), "binary": lambda: file.write_text("abcd\0")}[
        fault
    ]()
    assert walked(repo, policy) == walked(repo, policy) == {"kept.py", "local.py"}
    assert bool(policy.refusal(repo / "private/a.py")) == (name == ".copilotignore")
    [message] = told
    assert str(file) in message


@pytest.mark.parametrize("pattern", ["priv[ate/", "private\\", "private/[z-a].py", "pr[[:alpha:]]vate/"])
def test_a_malformed_pattern_protects_more_and_is_named(repo, policy, told, pattern):
    write(repo, {".copilotignore": f"# first\n{pattern}\n"})
    assert walked(repo, policy) == {"kept.py", "local.py"}
    [message] = told
    assert f"line 2 of {repo / '.copilotignore'}" in message


@pytest.mark.parametrize("script", [None, "echo 'fatal: detected dubious ownership' >&2; exit 128", "exec sleep 30"])
def test_without_gits_answer_all_of_its_files_still_hold(repo, home, policy, told, monkeypatch, script):
    write(home, {".gitconfig": "[include]\npath = more\n", "more": '[core]\n\texcludesFile = "~/list" # mine\n'})
    write(home, {"list": "local.py\n"})
    write(repo, {".git/info/exclude": "private/\n"})
    monkeypatch.setattr(git_module, "_SECONDS", 0.2)
    in_place_of_git(home / "bin", monkeypatch, script) if script else monkeypatch.setenv("PATH", str(home))
    assert walked(repo, policy) == walked(repo, policy) == {"kept.py"}
    [message] = told
    assert str(repo) in message


def test_a_repositorys_config_runs_no_program(repo, policy, tmp_path):
    git(repo, "config", "core.fsmonitor", f"touch {tmp_path / 'ran'};")
    write(repo, {".gitignore": "local.py\n"})
    assert walked(repo, policy) == {"kept.py", "private/a.py"}
    assert not (tmp_path / "ran").exists()
    subprocess.run(["git", "-C", repo, "ls-files"], capture_output=True, check=True)
    assert (tmp_path / "ran").exists()


def test_git_runs_again_only_after_a_change_and_each_holds_at_once(repo, home, policy, monkeypatch):
    in_place_of_git(home / "bin", monkeypatch, f'echo >> {home / "runs"}; exec {shutil.which("git")} "$@"')
    monkeypatch.setenv("GIT_DIR", str(home))  # as in an editor that git started
    folder = ProjectFiles(repo, policy)
    write(home, {".gitconfig": "[include]\npath = later\n", "list": "local.py\n"})
    changes = [(repo, ".gitignore"), (repo, ".git/info/exclude"), (home, ".config/git/ignore")]
    for place, name, text in [
        *((*each, "local.py\n") for each in changes),
        (home, "later", "[core]\nexcludesfile=~/list"),
    ]:
        write(place, {name: "#" * len(text)})
        assert folder.admits("local.py")
        write(place, {name: text})
        assert not folder.admits("local.py")
        runs = (home / "runs").read_text()
        assert not folder.admits("local.py")
        assert (home / "runs").read_text() == runs
        (place / name).unlink()
    write(repo, {".gitignore": "local.py\n"})
    assert not folder.admits("local.py")
    monkeypatch.delenv("GIT_DIR")
    git(repo, "add", "--force", "local.py")
    assert folder.admits("local.py")


def test_the_files_that_the_settings_name_are_secret(repo, home, monkeypatch):
    monkeypatch.setenv("COPILOT_SERVER_CONFIG", str(repo / "mine.toml"))
    policy = FilePolicy()

    def secret():
        return {
            name for name in ("mine", "people", "served", "staff", "other") if policy.refusal(repo / f"{name}.toml")
        }

    assert secret() == {"mine"}
    write(
        repo, {"mine.toml": "half = \nkeys-file = 'people.toml'\n", "served.toml": f'keys_file = "{repo}/staff.toml"'}
    )
    assert secret() == {"mine", "people"}
    LocalServer.this_process(Settings(), SettingSources({}, repo / "served.toml"), 1, "key").announce()
    assert secret() == {"mine", "people", "served", "staff"}


def test_a_workspace_that_only_stands_above_projects_does_not_join_them(repo, home):
    write(home, {"a/pyproject.toml": "", "a/src/a.py": ""})
    assert project_root(home / "a/src/a.py", home) == home / "a"
    assert project_root(repo / "private/a.py", repo.parent) == repo
    assert project_root(repo / "private/a.py", repo / "private") == repo / "private"
