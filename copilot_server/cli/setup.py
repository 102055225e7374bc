"""`copilot-server setup`: an editor's shipped config, with this installation's paths filled in."""

from contextlib import suppress
from typing import Annotated

import typer

from copilot_lsp.address import Address
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import local_server
from copilot_server.local.editors import EDITORS, VSIX, config_for, find_editor
from copilot_server.local.vsix import run_code, write_vsix


def setup(
    editor: Annotated[str | None, typer.Argument(help="Leave it out for the list.")] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Use this server, not the local one. End it with /k/KEY if it has a key."),
    ] = None,
    install: Annotated[bool, typer.Option("--install", help="Put it in the editor's own settings.")] = False,
) -> None:
    """Print the config that connects an editor, or install it."""
    if editor is None:
        for name, each in EDITORS.items():
            typer.echo(f"copilot-server setup {name:<16}{each.title}")
        return
    chosen = EDITORS[name := find_editor(editor)]
    if install and not chosen.place:
        raise UserError(f"{chosen.title} has no file that is safe to write; leave out --install to print its config")
    config = config_for(chosen, lambda: _server_url(server), pinned=server is not None)
    if name == "vscode":
        write_vsix(VSIX)
    if not install:  # apart from the config, so that the output can go to a file
        typer.echo(f"{chosen.instructions}\n", err=True)
    with suppress(UserError):  # an editor will say what is wrong with the settings
        if server is None and (own := local_server.for_editors(SettingSources({}))) and own.detour:
            typer.echo(f"Note: {own.detour}.\n", err=True)
    if not install:
        typer.echo(config, nl=False)
        return
    from copilot_server.local import installed

    typer.echo(installed.install(name, config))
    if name == "vscode":
        typer.echo(run_code("Installed the extension.", "--install-extension", str(VSIX), "--force"))
    elif name != "helix" and chosen.advice:
        typer.echo(chosen.advice)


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
            f"port {settings.port} is taken, and not by a server of yours; run `copilot-server start` first, "
            f"or set another `port` in {sources.file}; {local_server.USE_ANOTHER}"
        )
    return Address(settings.url(), settings.api_key)
