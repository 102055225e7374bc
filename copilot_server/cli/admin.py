"""`copilot-server admin`: a running server's models."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import local_server
from copilot_server.local.client import Endpoint
from copilot_server.settings import from_home, is_loopback

app = typer.Typer(help="Show, load, swap and unload a running server's model.", rich_markup_mode=None)

Server = Annotated[str | None, typer.Option(metavar="URL", help="Default: your own server on this machine.")]
AdminKey = Annotated[
    str | None, typer.Option(metavar="KEY", help="Default: from the settings. Your own server needs none.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The server's TOML file.")]


@app.command()
def status(server: Server = None, admin_key: AdminKey = None, config: Config = None) -> None:
    """Show the models and the queue."""
    _Target(server, admin_key, config).ask("/admin/status")


@app.command()
def load(
    model: Annotated[str | None, typer.Argument(help="As for --model. Default: the last one again.")] = None,
    backend: Annotated[str | None, typer.Option(help="Default: by the model's format and the hardware.")] = None,
    family: Annotated[str | None, typer.Option(help="Default: from the vocabulary.")] = None,
    draft_model: Annotated[str | None, typer.Option(help="Default: n-gram lookup.")] = None,
    remote_model: Annotated[str | None, typer.Option(help="With remote engines. Default: their first.")] = None,
    server: Server = None,
    admin_key: AdminKey = None,
    config: Config = None,
) -> None:
    """Load a model in place of the present one. No request is lost, and a failure changes nothing."""
    files = {"model": _findable(model), "draft_model": _findable(draft_model)}
    body = {**files, "backend": backend, "family": family, "remote_model": remote_model}
    _Target(server, admin_key, config).ask("/admin/load", body)


@app.command()
def unload(server: Server = None, admin_key: AdminKey = None, config: Config = None) -> None:
    """Free the models' memory. Completions are refused until the next load."""
    _Target(server, admin_key, config).ask("/admin/unload", {})


@dataclass(frozen=True)
class _Target:
    server: str | None
    admin_key: str | None
    config: Path | None

    def ask(self, path: str, body: object = None) -> None:
        reply = self._endpoint().ask(path, body, timeout=10 if body is None else None)  # a load may take an hour
        if "models" not in reply:
            raise UserError("what answers there is not a copilot-server")
        for model in reply["models"]:
            where = f", {model['backend']} on {model['device']}" if model["status"] == "ready" else ""
            typer.echo(
                f"{model['model']}: {model['status']}{where}" + (f" ({model['stage']})" if model["stage"] else "")
            )
        typer.echo(f"{reply['running']} requests running, {reply['waiting']} waiting")

    def _endpoint(self) -> Endpoint:
        sources = SettingSources({"admin_key": self.admin_key} if self.admin_key else {}, self.config)
        settings = sources.load()
        if not self.server:
            if own := local_server.for_editors(sources):
                return replace(own.endpoint, key=self.admin_key or own.key)
            raise UserError(f"no server of yours is running; {local_server.USE_ANOTHER} and the admin key")
        if settings.admin_key:
            url = self.server if "://" in self.server else f"http://{self.server}"
            is_here = is_loopback(urlsplit(url).hostname or "")
            return Endpoint(url, settings.admin_key, settings.tls_cert if is_here else None)
        raise UserError("the admin key is missing; set COPILOT_SERVER_ADMIN_KEY, or pass --admin-key or --config")


def _findable(model: str | None) -> str | None:
    """Returns a model's path as an absolute one, since the server has another working directory."""
    return str(from_home(model).absolute()) if model and os.path.exists(from_home(model)) else model  # noqa: PTH110
