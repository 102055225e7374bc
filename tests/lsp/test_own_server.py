"""An editor uses only its own user's server, whoever has the port, with real adapters and servers."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from tests.editors.cases import CASES
from tests.editors.neovim import Neovim
from tests.lsp.editor import Editor, private_environment, wait_for
from tests.lsp.test_local_server import ANSWER, SURE
from tests.support.other_user import as_uid
from tests.support.server import Server, free_port
from tests.support.strangers import Stranger


class User:
    """One user's home, settings, editors and commands."""

    def __init__(self, home, port, model, through=()):
        self.home, self.through, self.editors = home, through, []
        self.config = home / "config.toml"
        table = {"port": port, "model": str(model), "threads": 1, "confidence": 0, "deadline": 0}
        table |= {"prefetch": False, "idle_exit": 120}
        self.config.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in table.items()))
        (home / "run").mkdir(mode=0o700)
        own = {"HOME": home, "XDG_RUNTIME_DIR": home / "run", "COPILOT_SERVER_CONFIG": self.config}
        self.env = private_environment(home, 0, **{name: str(path) for name, path in own.items()})
        del self.env["COPILOT_SERVER_PORT"]

    def add_setting(self, line):
        self.config.write_text(f"{self.config.read_text()}{line}\n")

    def editor(self):
        self.editors.append(Editor(env=self.env, through=self.through).initialized())
        return self.editors[-1]

    def run(self, *arguments):
        command = [*self.through, sys.executable, "-m", "copilot_server", *map(str, arguments)]
        return subprocess.run(command, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

    @property
    def records(self):
        records = [json.loads(file.read_text()) for file in self.home.glob("*/copilot-server/**/[0-9]*.json")]
        return [record for record in records if psutil.pid_exists(record["pid"])]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        complaints = [editor.close() for editor in self.editors]
        for record in self.records:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(record["pid"]).kill()
        assert not any(complaints)


def ready(*editors):
    for editor in editors:
        editor.wait_until("ready")
    return editors


def test_windows_share_a_server_on_a_free_port_which_the_commands_find(standin, tmp_path):
    (file := tmp_path / "a.py").write_text("def add(a, b):\n    return a")
    with Stranger() as stranger, User(tmp_path, stranger.port, standin.gguf) as user:
        user.add_setting('api_key = "sesame"\nadmin_key = "root"')
        for command in (["status"], ["setup", "llama.vim"], ["serve"], ["admin", "status"]):
            assert "--server URL" in user.run(*command), command
        first, second = ready(user.editor(), user.editor())
        assert first.suggest(SURE) == second.suggest(SURE) == ANSWER
        [record] = user.records
        [told] = {*first.messages, *second.messages}
        assert told.endswith(f"port {stranger.port} is taken; using {record['port']}, unless you pass --server URL")
        for command in (["status"], ["setup", "llama.vim"], ["setup", "neovim"], ["restart"]):
            assert record["url"] in user.run(*command), command
        assert record["url"] in user.run("complete", f"{file}:2:13", "--explain", "--no-context")
        assert (first.suggest(SURE), {*first.messages} - {told}) == (ANSWER, set())

        assert f"Stopped the server at {record['url']}" in user.run("stop", "--port", stranger.port)
        wait_for(lambda: second.suggest(SURE) == ANSWER)
        assert [each["port"] for each in user.records] == [record["port"]]
        assert stranger.heard_nothing_private


def test_a_stranger_that_takes_the_port_of_a_dead_server_hears_nothing(standin, tmp_path):
    with User(tmp_path, port := free_port(), standin.gguf) as user:
        [editor] = ready(user.editor())
        assert editor.suggest(SURE) == ANSWER
        psutil.Process(user.records[0]["pid"]).kill()
        wait_for(lambda: not user.records)
        with Stranger("silent", port) as stranger:
            wait_for(lambda: editor.suggest(SURE) == ANSWER)
            assert stranger.heard == b""


def test_a_server_whose_port_is_taken_while_it_restarts_moves_and_is_followed(standin, tmp_path):
    with User(tmp_path, port := free_port(), standin.gguf) as user, ExitStack() as strangers:
        [editor] = ready(user.editor())
        [before] = user.records

        def take_port():
            with suppress(OSError):
                return strangers.enter_context(Stranger(port=port))

        user.add_setting("context_size = 2000")
        stranger = wait_for(take_port)
        wait_for(lambda: editor.suggest(SURE) == ANSWER)
        [after] = user.records
        assert (after["pid"], after["port"] != port) == (before["pid"], True)
        assert stranger.heard_nothing_private


def test_a_new_window_uses_the_running_server_while_the_settings_file_is_broken(standin, tmp_path):
    with User(tmp_path, free_port(), standin.gguf) as user:
        ready(user.editor())
        user.add_setting("modle = 1")
        [late] = ready(user.editor())
        assert late.suggest(SURE) == ANSWER
        assert len(user.records) == 1


def test_a_state_folder_that_takes_no_file_is_worked_around_or_named(standin, tmp_path):
    (tmp_path / "state").write_text("")  # root can write in a read-only folder, but not in a file
    with Stranger() as stranger, User(tmp_path, stranger.port, standin.gguf) as user:
        [editor] = ready(user.editor())
        assert editor.suggest(SURE) == ANSWER
        assert "Stopped the server" in user.run("stop")

        shutil.rmtree(tmp_path / "run/copilot-server")
        (tmp_path / "run/copilot-server").write_text("")
        editor = user.editor()
        assert "Not a directory" in wait_for(lambda: editor.messages)[0]
        assert editor.suggest(SURE) == []
        assert "Not a directory" in user.run("stop")
        assert stranger.heard_nothing_private


@pytest.mark.parametrize("options", ["size=4k", "ro"], ids=["full", "read-only"])
def test_a_full_or_read_only_disk_for_the_state_folder_is_worked_around(standin, tmp_path, options):
    as_uid(0)  # skips without the right to mount
    (state := tmp_path / "state").mkdir()
    mounted = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o {options} none {state} && exec "$@"', "sh"]
    with User(tmp_path, free_port(), standin.gguf, mounted) as user:
        [editor] = ready(user.editor())
        assert editor.suggest(SURE) == ANSWER
        assert "Stopped the server" in user.run("stop")


def test_neovim_gets_a_suggestion_while_anothers_server_has_the_port(standin, tiny, printed_config, tmp_path):
    elsewhere = {"XDG_STATE_HOME": str(tmp_path / "theirs")}
    with Server("--model", tiny.first, env=elsewhere) as theirs, User(tmp_path, theirs.port, standin.gguf) as user:
        config = f"vim.env.COPILOT_SERVER_CONFIG = {json.dumps(str(user.config))}\n{printed_config('neovim')}"
        with Neovim(config, tmp_path, theirs.port) as neovim:
            case = next(iter(CASES.values()))
            neovim.append("first", b"")
            wait_for(lambda: "server            ready" in user.run("status") and user.records)
            neovim.append("case", case.before, case.line, case.typed)
            neovim.wait_until(case.is_suggested_on)
            neovim.type(case.then_typed + "\t")
            assert neovim.saved() == case.after
        assert "INFO request" not in theirs.output


_ASK = """
import json, sys, urllib.request as u
reply = u.build_opener(u.ProxyHandler({})).open(sys.argv[1] + "/v1/completions", sys.argv[2].encode())
print(json.load(reply)["timings"]["cached_tokens"])
"""


@pytest.fixture
def two_users(standin):
    port = free_port()
    with ExitStack() as stack:
        users = []
        for uid in (1_900_001, 1_900_002):
            through = as_uid(uid, standin.gguf)
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            users.append(stack.enter_context(User(home, port, standin.gguf.resolve(), through)))
            for path in (home, *home.iterdir()):
                os.chown(path, uid, uid)
        yield users


def test_two_system_users_each_get_their_own_server_and_cache(two_users):
    ann, bob = two_users
    editors = ready(ann.editor(), bob.editor())
    assert [editor.suggest(SURE) for editor in editors] == [ANSWER] * 2
    [anns], [bobs] = ann.records, bob.records
    assert anns["port"] != bobs["port"]
    assert [psutil.Process(each["pid"]).uids().real for each in (anns, bobs)] == [1_900_001, 1_900_002]
    for user, record in ((ann, anns), (bob, bobs)):
        assert re.findall(r"ready at (\S+)", user.run("status")) == [record["url"]]

    def cached(user):
        prefix, suffix = SURE.split("▮")
        body = json.dumps({"prompt": prefix, "suffix": suffix, "path": "a.py", "language": "python"})
        command = [*user.through, sys.executable, "-c", _ASK, anns["url"], body]
        return int(subprocess.run(command, check=True, capture_output=True).stdout)

    # At Ann's server, with no key: her plug-in and Bob each start cold, and then find only their own.
    assert [cached(user) > 0 for user in (ann, bob, ann, bob)] == [False, False, True, True]
    bob.run("stop", "--all")
    assert ann.records == [anns]
