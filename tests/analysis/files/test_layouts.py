"""Random folder layouts, ignore files and encodings, judged by real git and by what the real adapter lets out."""

import os
import random
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from copilot_server.analysis.files.walk import ProjectFiles
from tests.analysis.retrieval.planted import write
from tests.lsp.editor import Editor, private_environment
from tests.lsp.scripted import READY, ScriptedServer
from tests.support.repository import commit, git

SEEDS = int(os.environ.get("TEST_LAYOUTS", 12))
FOLDERS = ["", "src/", "src/deep/", "Build/", "a b/", "秘密/", "тайна/", "inner/", "inner/src/"]
NAMES = ["a.py", "local.py", "Local_1.py", "[id].py", ":top.py", "größe.py"]
PATTERNS = [
    *("local.py", "/a.py", "*.py", "!a.py", "!local.py", "src/", "src/*", "!src/deep/", "src/**", "**/deep", "build/"),
    *(
        "local_?.py",
        "Local_[[:digit:]].py",
        "\\[id].py",
        "a\\ b/",
        "秘密/",
        "тайна/",
        "größe.py",
        "inner/",
        "a.py  ",
        "[a",
    ),
]
OWN_PATTERNS = ["local.py", "deep/", "秘密/", "тайна/", "größe.py"]  # each names one thing, at any depth
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "shift_jis", "gbk", "cp1251"]
CALL = "conn = connect(host='db', password='CHANGE_ME', port=5432)\n"


@dataclass
class Layout:
    root: Path
    files: list[str]
    git_ignored: set[str]  # by `git check-ignore`
    private: set[str]  # by a .copilotignore
    in_foreign_gitignore: set[str]  # by a .gitignore that git cannot read


def check_ignore(top, path):
    return subprocess.run(["git", "-C", top, "check-ignore", "-q", f"./{path}"], capture_output=True).returncode == 0


def named(rng, root, files, folder, name, encodings):
    """Writes an ignore file, and returns the files that it names."""
    encoding = rng.choice(encodings)
    lines = [each for each in rng.sample(OWN_PATTERNS, 2) if each.encode(encoding, "ignore").decode(encoding) == each]
    stray = b"# caf\xe9\n" if "utf-8" in encoding else b""
    write(root, {folder + name: "\r\n".join(["# mine", *lines, ""]).encode(encoding) + stray})
    inside = {path: "/" + path.removeprefix(folder) for path in files if path.startswith(folder)}
    return {path for path, rest in inside.items() if any(f"/{line}" in rest for line in lines)}


def lay_out(rng, top, home, foreign_gitignore=False):
    def patterns():
        return rng.choice(["\n", "\r\n"]).join(rng.sample(PATTERNS, 2)).encode(rng.choice(ENCODINGS[:2]))

    main = root = commit(write(top / "main", {"README": ""}), {"README": ""})
    if rng.random() < 0.3:
        git(main, "worktree", "add", root := top / "linked")
    git(main, "config", "core.ignorecase", rng.choice(["true", "false"]))
    files = rng.sample([folder + name for folder in FOLDERS for name in NAMES], 16)
    write(root, {path: f"def connect(host, mark_{number}_): ...\n" for number, path in enumerate(files)})
    is_nested = rng.random() < 0.6
    if is_nested:
        elsewhere = ["--separate-git-dir", top / "module"] * rng.randrange(2)  # as a submodule has it
        git(root, "init", *elsewhere, "inner")
    write(home, {".gitconfig": rng.choice(["", "[core]\nexcludesFile = ~/list\n"])})
    write(home, {"list": patterns(), ".config/git/ignore": patterns()})
    write(main, {".git/info/exclude": patterns()})
    write(root, {folder + ".gitignore": patterns() for folder in rng.sample(FOLDERS, 2)})
    git(root, "--literal-pathspecs", "add", "--force", *rng.sample([f for f in files if "inner/" not in f], 2))
    private = named(rng, root, files, rng.choice(["", "", "src/"]), ".copilotignore", ENCODINGS)
    foreign = named(rng, root, files, "src/deep/", ".gitignore", ["utf-16"]) if foreign_gitignore else set()

    def is_ignored(path):
        if is_nested and path.startswith("inner/"):
            return check_ignore(root, "inner") or check_ignore(root / "inner", path.removeprefix("inner/"))
        return check_ignore(root, path)

    return Layout(root, files, set(filter(is_ignored, files)), private, foreign)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_policy_agrees_with_git(tmp_path, home, seed):
    layout = lay_out(random.Random(seed), tmp_path, home)
    folder, allowed = ProjectFiles(layout.root), set(layout.files) - layout.git_ignored - layout.private
    assert set(filter(folder.admits, layout.files)) == allowed
    assert {path for path, _ in folder.walk(layout.files[0])} == allowed


def marks_in(value, files):
    return {files[int(number)] for number in re.findall(r"mark_(\d+)_", str(value))}


def test_no_protected_text_is_in_any_request_or_offer(tmp_path, home):
    sent, offered = set(), set()
    with ScriptedServer() as server:
        server.health = (200, READY | {"edit_model": "scripted"})
        env = private_environment(home, server.port) | {"HOME": str(home), "XDG_CONFIG_HOME": str(home / ".config")}
        editor = Editor("--server", server.url, env=env, rootUri=None).initialized()
        try:
            for seed in range(SEEDS // 2):
                layout = lay_out(random.Random(1000 + seed), tmp_path / str(seed), home, foreign_gitignore=True)
                protected = layout.git_ignored | layout.private | layout.in_foreign_gitignore
                requests, offers = work_in(layout, editor, server)
                assert not protected & (requests | offers), seed
                sent, offered = sent | requests, offered | offers
        finally:
            assert editor.close() == ""
    assert len(sent) > 5 and len(offered) > 5


def work_in(layout, editor, server):
    """Makes one change in each file in turn, and asks in another. Returns the files that were sent, and offered."""
    for bodies in (server.bodies, server.warm_ups, server.edit_bodies):
        bodies.clear()
    folder = {"uri": layout.root.as_uri(), "name": layout.root.parent.name}
    editor.notify("workspace/didChangeWorkspaceFolders", event={"added": [folder], "removed": []})
    target, offers = (layout.root / "target.py").as_uri(), []
    for number, path in enumerate(layout.files):
        uri = editor.write(CALL, (layout.root / path).as_uri())
        editor.write(CALL.replace("CHANGE_ME", f"mark_{number}_"), uri)
        offers += editor.next_edits(editor.write(CALL, target))
        assert editor.suggest(CALL + "connect(▮", target) == ["answer"]
        editor.close_document(uri)
        editor.close_document(target)
    return marks_in(server.everything, layout.files), marks_in(offers, layout.files)
