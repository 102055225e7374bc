from pathlib import Path

import pytest

from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.secrets import holds_private_key, is_secret

SECRET = """
.env .env.local .env.production.bak .ENV prod.env .env~ .envrc certs/server.key server.key.orig tls.PEM id_ed25519
/home/me/.ssh/config /home/me/.aws/credentials credentials.json .git-credentials config/secrets.yml app.secrets.json
.netrc .npmrc .pypirc .pgpass prod.tfvars terraform.tfstate.backup /home/me/.kube/config /home/me/.docker/config.json
service-account-1.json client_secret_1.json /dev/shm/pass.x1/y-bank.txt /run/secrets/db
secrets.prod.yaml secrets-dev.yml credentials.prod.json k8s/db-secret.yaml secrets/db.yaml app.env.production
/home/me/.cache/huggingface/token rclone.conf keys.toml team.toml /home/me/.config/copilot-server/config.toml
"""
ORDINARY = """
secrets.py credentials.go secrets/store.rs credentials/index.ts environment.py env.js src/keys.c keyboard.json
config.toml monkeys.toml config.json key.h token.py Dockerfile .gitignore README.md secrets_test.py secret-santa.js
"""


@pytest.mark.parametrize("name", SECRET.split())
def test_secret_files(name):
    assert is_secret(Path("/project", name))


@pytest.mark.parametrize("name", ORDINARY.split())
def test_code_about_secrets_is_not_secret(name):
    assert not is_secret(Path("/project", name))


@pytest.mark.parametrize(
    ("patterns", "name", "excluded"),
    [
        (["vendor/"], "a/vendor/b.go", True),
        (["tmp/"], "a.py", False),
        (["/build"], "build/a.js", True),
        (["/build"], "src/build/a.js", False),
        (["docs/*.md"], "docs/a.md", True),
        (["*.js", "!main.js"], "main.js", False),
        (["*.js"], "/elsewhere/a.js", True),
        (["/tmp/project/private"], "private/a.py", True),
        (["~/diary/"], "~/diary/a.md", True),
        (["C:\\Users\\me\\diary"], "/C:/Users/me/diary/a.md", True),
        (["!.env"], ".env", True),
    ],
)
def test_patterns_are_relative_to_the_project(patterns, name, excluded):
    root = Path("/tmp/project")
    assert bool(FilePolicy(patterns, [root]).refusal(root / Path(name).expanduser(), root)) is excluded


def test_a_link_is_judged_by_its_target_too(tmp_path):
    for link, target in {"a.txt": ".env", "b.txt": "private/b.txt", "c.txt": "d.txt", "loop": "loop"}.items():
        (tmp_path / link).symlink_to(target)
    policy = FilePolicy(["/private"], [tmp_path])
    assert sorted(path.name for path in tmp_path.iterdir() if policy.refusal(path, tmp_path)) == ["a.txt", "b.txt"]


def test_a_private_key_is_found_by_its_content():
    header = "-----BEGIN RSA PRIVATE KEY-----"
    assert holds_private_key(f"{header}\n{'Ab+/' * 16}\n")
    assert holds_private_key(f'{{"private_key": "{header}\\n{"Ab+/" * 16}"}}')
    assert not holds_private_key(f'if line == "{header}":\n    return parse(rest)\n')
