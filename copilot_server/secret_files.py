"""Keeps secret and ignored files away from the model, whichever client sends them."""

import fnmatch
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from urllib.parse import unquote

from pathspec import GitIgnoreSpec

from copilot_server.request import MAX_LABEL_CHARS, CompletionRequest, Snippet

# Lower-case .gitignore patterns. Source that merely handles secrets, such as secrets.py, is not a secret.
_DATA_SUFFIXES = ("", ".cfg", ".conf", ".csv", ".ini", ".json", ".properties", ".toml", ".txt", ".xml", ".yaml", ".yml")
_SECRET_DATA = ("secret", "secrets", "*[._-]secrets", "credentials", "*[._-]credentials", "passwords", "kubeconfig")
_SECRET_VARIANTS = ("secret[._-]*", "secrets[._-]*", "credentials[._-]*", "*[._-]secret")  # only with a data suffix
_SECRET_GLOBS = [
    *(".env", ".env[._-]*", "*.env", "*.env.prod*", "*.env.stag*", ".envrc", ".flaskenv", ".dev.vars"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx", "*.ovpn"),
    *("*.gpg", "*.pgp", "*.asc", "*.age", "*.secret", "*.token"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "ssh_host_*_key"),
    *(".netrc", "_netrc", ".authinfo", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".s3cfg", ".boto"),
    *(".vault-token", ".vault_pass*", ".dockercfg", "wp-config.php", "*.kubeconfig", "rclone.conf"),
    *("*.tfvars", "*.tfvars.json", "*.tfstate", "client_secret*.json", "service*account*.json"),
    *(name + suffix for name in _SECRET_DATA for suffix in _DATA_SUFFIXES),
    *(name + suffix for name in _SECRET_VARIANTS for suffix in _DATA_SUFFIXES if suffix),
]
_SECRET_NAME = re.compile("|".join(map(fnmatch.translate, _SECRET_GLOBS)))  # linear, unlike a GitIgnoreSpec
_SECRET_PLACES = GitIgnoreSpec.from_lines(
    [
        *(".ssh/", ".gnupg/", ".aws/", ".azure/", ".kube/", ".secrets/", ".password-store/", "**/.config/gcloud/"),
        *("**/.docker/config.json", "**/.config/gh/hosts.yml", "/etc/shadow", "/run/secrets/", "/dev/shm/pass.*/"),
        *("**/huggingface/token", *(f"**/secrets/*{suffix}" for suffix in _DATA_SUFFIXES if suffix)),
    ]
)
_BACKUP_MARKS = ("~", ".bak", ".backup", ".old", ".orig", ".save", ".tmp", ".local")
# The body is required, so that code which only names the header still gets suggestions.
_KEY_HEADER = re.compile(r"-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,40}(?=-----)")
_KEY_BODY = re.compile(r"-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}")

# Some clients name the file only in a comment that they put above it.
_PATH_COMMENT = re.compile(
    r"\ufeff?\s{0,2}[^\w\s]{1,4} (?:Path|File|file|filepath): (\S[^\r\n]{0,1000}?)(?: [^\w\s]{2,4})?\r?\n"
)
_DRIVE = re.compile(r"^(!?)([A-Za-z]:[/\\].*)")
_SCHEME = re.compile(r"^[\w+.-]+://[^/]*")
_MAX_MATCHED_PATH_CHARS = 300  # characters of a path; the patterns take quadratic time
_SECRET_LANGUAGES = ("dotenv", "env")
# Far more than a prompt holds. The caches keep a request's snippets, to compare them with the next one's.
MAX_SNIPPETS, _MAX_SNIPPET_CHARS = 256, 256_000


@lru_cache(maxsize=1024)  # the same files are asked about on every key
def is_secret(path: PurePath) -> bool:
    """Whether a file's name or folder marks it as holding keys or passwords."""
    name = path.name.lower()
    while name.endswith(_BACKUP_MARKS):
        name = name.rstrip("~") if name.endswith("~") else name.rpartition(".")[0]
    return bool(_SECRET_NAME.match(name)) or _SECRET_PLACES.match_file(path.as_posix().lower())


def holds_private_key(text: str) -> bool:
    """For keys in files with innocent names, and in buffers with none. Other threads can run between headers."""
    return any(_KEY_BODY.match(text, header.end()) for header in _KEY_HEADER.finditer(text))


class _Patterns:
    """On Windows, case does not count."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._spec = GitIgnoreSpec.from_lines(line.lower() if os.name == "nt" else line for line in lines)
        self.patterns = self._spec.patterns

    def match_file(self, path: PurePath) -> bool:
        return self._spec.match_file(os.path.normcase(path))


class IgnoreRules:
    """The secret files, plus .gitignore-style patterns. No pattern can let a secret file back in."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        """Raises ValueError for a malformed pattern."""
        lines = [Path.home().as_posix() + line[1:] if line.startswith("~/") else line for line in patterns]
        lines = [_DRIVE.sub(lambda line: f"{line[1]}/{PureWindowsPath(line[2]).as_posix()}", line) for line in lines]
        self._in_project = _Patterns(lines)
        # "/x" may mean the project's x or the disk's. Reading it both ways errs on the private side.
        self._on_disk = _Patterns(line for line in lines if line.startswith(("/", "!/")))

    def excludes(self, path: Path, root: Path | None = None) -> bool:
        """Judges a link by its own name and by its target. `root` is the project that patterns are relative to."""
        return self._matches(path, root) or self._matches(_target(path), root and _target(root))

    def _matches(self, path: Path, root: Path | None) -> bool:
        relative = path.relative_to(root) if root and path.is_relative_to(root) else path
        return is_secret(path) or self._in_project.match_file(relative) or self._on_disk.match_file(path)


def _target(path: Path) -> Path:
    # Unlike Path.resolve, this does not raise at a loop of links.
    return Path(os.path.realpath(path)) if path.is_absolute() else path


def names_secret(request: CompletionRequest) -> bool:
    comment = _PATH_COMMENT.match(request.prefix)
    paths = filter(None, (request.path, comment and comment[1]))
    return (request.language or "").lower() in _SECRET_LANGUAGES or any(map(_is_secret, paths))


def screened(request: CompletionRequest) -> CompletionRequest:
    """Without the snippets of secret files, and with nothing in it that is kept and has no bound."""
    kept, room = list[Snippet](), _MAX_SNIPPET_CHARS
    for snippet in request.snippets[:MAX_SNIPPETS]:
        if room <= 0:
            break
        text = snippet.text[:room]
        room -= 1 + len(text) + len(snippet.path)
        if not (_is_secret(snippet.path) or holds_private_key(text)):
            kept.append(Snippet(snippet.path[-MAX_LABEL_CHARS:], text))
    path, language, repo = (
        label and label[-MAX_LABEL_CHARS:] for label in (request.path, request.language, request.repo)
    )
    return replace(request, snippets=tuple(kept), path=path, language=language, repo=repo)


def _is_secret(name: str) -> bool:
    """A client may give a URI, or a path of another system than this one."""
    name = name.strip()[-_MAX_MATCHED_PATH_CHARS:]
    readings = {name, unquote(name.partition("?")[0].partition("#")[0])}
    return any(is_secret(PurePosixPath(_SCHEME.sub("", each).replace("\\", "/"))) for each in readings if each)
