"""The commands of `copilot-server`, and how their failures are shown."""

import sys
from typing import Annotated

import typer

from copilot_server import __version__
from copilot_server.cli import admin, debug
from copilot_server.cli.complete import complete
from copilot_server.cli.doctor import doctor
from copilot_server.cli.eval import evaluate
from copilot_server.cli.models import models
from copilot_server.cli.serve import serve
from copilot_server.cli.setup import setup
from copilot_server.cli.start import start
from copilot_server.cli.status import restart, status, stop
from copilot_server.cli.uninstall import uninstall
from copilot_server.errors import RequestError, UnavailableError, UserError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (setup, start, serve, status, restart, stop, models, complete, doctor, uninstall):
    app.command()(command)
app.command("eval")(evaluate)


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def install_gpu(context: typer.Context) -> None:
    """Install what runs on this machine's GPU."""
    from copilot_server.install.gpu import main

    main(context.args)


app.add_typer(admin.app, name="admin")
app.add_typer(debug.app, name="debug")


@app.callback(invoke_without_command=True)
def about(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Self-hosted code completion for editors."""
    if version:
        print(f"copilot-server {__version__}")
    elif not context.invoked_subcommand:
        print(context.get_help())


def run() -> None:
    try:
        sys.exit(app(prog_name="copilot-server", standalone_mode=False))
    except (UserError, RequestError, UnavailableError) as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(error.format_message(), 2)


def _fail(message: str, status: int) -> None:
    print("error:", *message.split(), file=sys.stderr)
    sys.exit(status)
