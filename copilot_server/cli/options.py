"""Gives a command a flag for every setting."""

import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from copilot_server.config import flag, load_settings
from copilot_server.settings import Settings

_CONFIG_HELP = "A TOML file. Each flag below is also a key there, and a COPILOT_SERVER_<NAME> variable."


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's `settings` parameter with the flags, and pass it the settings that they give."""

    @functools.wraps(command)
    def run(config: Path | None, **arguments: object) -> None:
        flags = {name: arguments.pop(name) for name in Settings.model_fields}
        given = {name: value for name, value in flags.items() if value is not None}
        command(settings=load_settings(given, config), **arguments)

    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [*(p.replace(kind=p.KEYWORD_ONLY) for p in own if p.name != "settings"), *_flags()]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flags() -> Iterator[inspect.Parameter]:
    """Values stay text here: the settings check them, the same way whichever source they come from."""

    def parameter(name: str, annotation: Any) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    yield parameter("config", Annotated[Path | None, typer.Option(help=_CONFIG_HELP, metavar="FILE")])
    for name, field in Settings.model_fields.items():
        shown = field.default not in (None, ()) and not field.default_factory
        kind: Any
        if field.annotation is bool:
            kind, names, metavar = bool, f"{flag(name)}/{flag('no_' + name)}", None
            default = "on" if field.default else "off"
        else:
            kind, names, metavar, default = str, flag(name), _metavar(field.annotation), field.default
        text = (field.description or "") + (f" Default: {default}." if shown else "")
        option = typer.Option(names, help=text, metavar=metavar, show_default=False)
        yield parameter(name, Annotated[kind | None, option])


def _metavar(annotation: Any) -> str:
    kinds = (annotation, *get_args(annotation))
    if choices := next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None):
        return "|".join(choices)
    return "N" if int in kinds or float in kinds else "PATH" if Path in kinds else "TEXT"
