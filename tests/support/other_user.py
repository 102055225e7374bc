"""Runs a command under a user id that has no account, in a mount namespace of its own, so that nothing is left behind.

Python or the checkout may lie in a folder that only root can enter. In the namespace such a folder is covered by an
empty one, and only what the command needs is mounted back.
"""

import os
import subprocess
import sys
from pathlib import Path


def as_uid(uid, *needed):
    """Returns the words to put before a command. `needed` are more paths that it must be able to read."""
    import pytest

    can_mount = sys.platform == "linux" and os.geteuid() == 0
    if not can_mount or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs root on Linux, with the right to mount, to act as other users")
    paths = [sys.base_prefix, sys.prefix, Path(__file__).parents[2], *filter(os.path.isabs, sys.path), *needed]
    return ["unshare", "--mount", sys.executable, "-I", __file__, str(uid), os.pathsep.join(map(str, paths))]


def _open_up(paths):
    handles = {path: os.open(path, os.O_PATH) for path in sorted(paths) if path.exists()}
    for path, handle in handles.items():
        is_folder = Path(f"/proc/self/fd/{handle}").is_dir()
        for closed in reversed(path.parents):
            if closed.exists() and not closed.stat().st_mode & 0o001:
                subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", closed], check=True)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.mkdir() if is_folder else path.touch()
            bind = ["mount", "--no-canonicalize", "--bind", f"/proc/self/fd/{handle}", path]
            subprocess.run(bind, check=True, pass_fds=[handle])


if __name__ == "__main__":
    uid, paths, *command = sys.argv[1:]
    os.umask(0o022)
    _open_up({Path(path).resolve() for path in paths.split(os.pathsep)})
    os.chdir("/")
    os.setgroups([])
    os.setgid(int(uid))
    os.setuid(int(uid))
    os.execv(command[0], command)
