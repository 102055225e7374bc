"""A config in Lua or Emacs Lisp: a block from its own first comment to a closing one."""

import re

from copilot_server.local.merge import appended

# These name the installation and the server. The user may change the others.
_OWN_LINES = (
    re.compile(r"^vim\.opt\.runtimepath:append\(.*\)$", re.MULTILINE),
    re.compile(r"^ *cmd = \{.*\},(\n *cmd_env = \{ COPILOT_SERVER_API_KEY = [^,]*\},)?$", re.MULTILINE),
    re.compile(r"^\(defvar copilot-server-command .*\)(\n\(setenv \"COPILOT_SERVER_API_KEY\".*)?$", re.MULTILINE),
)


def add(text: str, config: str) -> str:
    first, last = _marks(config)
    above, found, rest = text.partition(first)
    block, end, below = rest.partition(last.strip())
    if not found:
        return appended(text, f"{config}{last}")
    for lines in _OWN_LINES:
        if new := lines.search(config):
            if not (old := lines.search(block)):
                raise ValueError(f"its copy of this line has been rewritten: {new[0].split(chr(10))[0].strip()}")
            block = block[: old.start()] + new[0] + block[old.end() :]
    return above + first + block + end + below


def remove(text: str, config: str, before: str) -> str:
    first, last = _marks(config)
    if first in before or first not in text:
        return text
    above, _, rest = text.partition(first)
    _, found, below = rest.partition(last)
    if not found:
        raise ValueError(f"it has lost the line `{last.strip()}`")
    return (above[:-1] if above.endswith("\n\n") else above) + below


def _marks(config: str) -> tuple[str, str]:
    """Returns the block's first line and its last."""
    return config.partition("\n")[0], f"{config.split()[0]} End of copilot-server's config.\n"
