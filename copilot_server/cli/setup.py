"""`copilot-server setup`: an editor's shipped config, with this installation's paths filled in."""

from typing import Annotated

import typer

from copilot_server.config import load_settings
from copilot_server.editors import EDITORS, config_for
from copilot_server.errors import UserError


def setup(editor: Annotated[str | None, typer.Argument(help="Leave it out for the list.")] = None) -> None:
    """Print the config that connects an editor to this installation."""
    if editor is None:
        for name, each in EDITORS.items():
            typer.echo(f"copilot-server setup {name:<16}{each.title}")
        return
    chosen = EDITORS.get(editor.lower())
    if chosen is None:
        raise UserError(f"there is no setup for {editor!r}; choose one of {', '.join(EDITORS)}")
    config = config_for(chosen, _server_url)
    # Apart from the config, so that the output can be appended to a file.
    typer.echo(f"{chosen.instructions}\n", err=True)
    typer.echo(config, nl=False)


def _server_url() -> str:
    settings = load_settings({})
    url = settings.url()
    return f"{url}/k/{settings.api_key}" if settings.api_key else url
