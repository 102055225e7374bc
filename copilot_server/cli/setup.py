"""`copilot-server setup`: an editor's shipped config, with this installation's paths filled in."""

from contextlib import suppress
from typing import Annotated

import typer

from copilot_lsp.address import Address
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import local_server
from copilot_server.local.editors import EDITORS, VSIX, config_for, find_editor
from copilot_server.local.vsix import write_vsix


def setup(
    editor: Annotated[str | None, typer.Argument(help="Leave it out for the list.")] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Use this server, not the local one. End it with /k/KEY if it has a key."),
    ] = None,
) -> None:
    """Print the config that connects an editor."""
    if editor is None:
        for name, each in EDITORS.items():
            typer.echo(f"copilot-server setup {name:<16}{each.title}")
        return
    chosen = find_editor(editor)
    config = config_for(chosen, lambda: _server_url(server), pinned=server is not None)
    if chosen is EDITORS["vscode"]:
        write_vsix(VSIX)
    # Apart from the config, so that the output can be appended to a file.
    typer.echo(f"{chosen.instructions}\n", err=True)
    with suppress(UserError):  # an editor will say what is wrong with the settings
        if server is None and (own := local_server.for_editors(SettingSources({}))) and own.detour:
            typer.echo(f"Note: {own.detour}.\n", err=True)
    typer.echo(config, nl=False)


def _server_url(given: str | None) -> str:
    address = _own_address() if given is None else Address.parse(given)
    return f"{address.url}/k/{address.key}" if address.key else address.url


def _own_address() -> Address:
    """Returns where the user's server is, or will be. A plug-in sends code to whatever listens there."""
    sources = SettingSources({})
    settings = sources.load()
    if own := local_server.for_editors(sources):
        return Address(own.url, settings.api_key)
    if local_server.is_taken(settings):
        raise UserError(
            f"port {settings.port} is taken, and not by a server of yours; set another `port` in {sources.file}; "
            f"{local_server.USE_ANOTHER}"
        )
    return Address(settings.url(), settings.api_key)
