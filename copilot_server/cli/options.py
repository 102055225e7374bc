"""Gives a command a flag for every setting."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from copilot_server.config import SettingSources, flag
from copilot_server.settings import Settings

Command = Callable[..., None]

_CONFIG_HELP = "A TOML file of settings. Every flag of `serve` is a key there, and a COPILOT_SERVER_<NAME> variable."


def with_flags(*shown: str, hide_rest: bool = True) -> Callable[[Command], Command]:
    """Returns a decorator that gives a command the settings' flags, in place of its `settings` or `sources`.

    Its help lists its own options, and then the settings in `shown`. The others work too.
    """

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command, eval_str=True).parameters)
        wants_sources = own.pop("sources", None)
        own.pop("settings", None)

        @functools.wraps(command)
        def run(config: Path | None, kernels: bool | None, **arguments: object) -> None:
            flags = {name: arguments.pop(name) for name in Settings.model_fields}
            sources = SettingSources({name: value for name, value in flags.items() if value is not None}, config)
            command(**arguments, **({"sources": sources} if wants_sources else {"settings": sources.load()}))

        parameters = [*(each.replace(kind=each.KEYWORD_ONLY) for each in own.values()), *_flags(shown, hide_rest)]
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


# For a command that loads a model and compares what it suggests.
with_settings = with_flags("model", "confidence", "window", "anchor", "heal", "backend", "family", "remote", "threads")


def _flags(shown: Sequence[str], hide_rest: bool) -> Iterator[inspect.Parameter]:
    yield from (_flag(name, hidden=False) for name in shown)
    text = _CONFIG_HELP + " Those that are not listed here work too." * hide_rest
    yield _parameter("config", Annotated[Path | None, typer.Option(help=text, metavar="FILE")])
    yield from (_flag(name, hidden=hide_rest) for name in Settings.model_fields if name not in shown)
    # It does nothing, but a service's command line may still hold it.
    yield _parameter("kernels", Annotated[bool | None, typer.Option("--kernels/--no-kernels", hidden=True)])


def _flag(name: str, hidden: bool) -> inspect.Parameter:
    """Values stay text here: the settings check them, the same way whichever source they come from."""
    field = Settings.model_fields[name]
    has_default = field.default not in (None, ()) and not field.default_factory
    kind: Any
    if field.annotation is bool:
        kind, names, metavar = bool, f"{flag(name)}/{flag('no_' + name)}", None
        default = "on" if field.default else "off"
    else:
        kind, names, metavar, default = str, flag(name), _metavar(field.annotation), field.default
    text = (field.description or "") + (f" Default: {default}." if has_default else "")
    option = typer.Option(names, help=text, metavar=metavar, show_default=False, hidden=hidden)
    return _parameter(name, Annotated[kind | None, option])


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _metavar(annotation: Any) -> str:
    kinds = (annotation, *get_args(annotation))
    if choices := next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), None):
        return "|".join(choices)
    return "N" if int in kinds or float in kinds else "PATH" if Path in kinds else "TEXT"
