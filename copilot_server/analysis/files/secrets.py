"""Tells the files that hold keys or passwords, by their names and by their text."""

import fnmatch
import re
from functools import lru_cache
from pathlib import PurePath

from pathspec import GitIgnoreSpec

from copilot_server.settings import APP_NAME

SECRET_LANGUAGES = ("dotenv", "env")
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
    *("keys.toml", "*[._-]keys.toml", "team.toml"),
    *(name + suffix for name in _SECRET_DATA for suffix in _DATA_SUFFIXES),
    *(name + suffix for name in _SECRET_VARIANTS for suffix in _DATA_SUFFIXES if suffix),
]
_SECRET_NAME = re.compile("|".join(map(fnmatch.translate, _SECRET_GLOBS)))  # linear, unlike a GitIgnoreSpec
_SECRET_PLACES = GitIgnoreSpec.from_lines(
    [
        *(".ssh/", ".gnupg/", ".aws/", ".azure/", ".kube/", ".secrets/", ".password-store/", "**/.config/gcloud/"),
        *("**/.docker/config.json", "**/.config/gh/hosts.yml", "/etc/shadow", "/run/secrets/", "/dev/shm/pass.*/"),
        *(f"**/{APP_NAME}/config.toml*", f"**/{APP_NAME}/servers/*.json", f"**/{APP_NAME}/editors.json"),
        *("**/huggingface/token", *(f"**/secrets/*{suffix}" for suffix in _DATA_SUFFIXES if suffix)),
    ]
)
_BACKUP_MARKS = ("~", ".bak", ".backup", ".old", ".orig", ".save", ".tmp", ".local")
# The body is required, so that code which only names the header still gets suggestions.
_KEY_MARK = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,40}(?=-----)")
_KEY_BODY = re.compile(r"-----[\s\S]{0,200}?(?:[A-Za-z0-9+/][\r\n]?){40}")
_KEY_LAST_LINE = re.compile(r"[A-Za-z0-9+/]{64}")
_KEY_END_CHARS = 200


@lru_cache(maxsize=1024)  # the same files are asked about on every key
def is_secret(path: PurePath) -> bool:
    """Returns whether a file's name or folder marks it as holding keys or passwords."""
    name = path.name.lower()
    while name.endswith(_BACKUP_MARKS):
        name = name.rstrip("~") if name.endswith("~") else name.rpartition(".")[0]
    return bool(_SECRET_NAME.match(name)) or _SECRET_PLACES.match_file(path.as_posix().lower())


def holds_private_key(text: str) -> bool:
    """Returns whether the text has a PEM key's start, or its end, which is all that a client's window may show."""
    return any(_borders_a_key(text, mark) for mark in _KEY_MARK.finditer(text))  # other threads can run in between


def _borders_a_key(text: str, mark: re.Match[str]) -> bool:
    if mark[1] == "BEGIN":
        return bool(_KEY_BODY.match(text, mark.end()))
    return bool(_KEY_LAST_LINE.search(text, max(0, mark.start() - _KEY_END_CHARS), mark.start()))
