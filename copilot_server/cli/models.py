"""`copilot-server models`."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from copilot_server.cli.options import with_flags
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.machine.gpus import GIB

if TYPE_CHECKING:
    from copilot_server.models.stored import StoredModel


@with_flags("backend", "gpu_layers", "context_size")
def models(
    sources: SettingSources,
    remove: Annotated[str | None, typer.Option(metavar="NAME", help="Delete a model that is on disk.")] = None,
) -> None:
    """List the preset models, and the models on disk."""
    from copilot_server.models.stored import size_of, stored_models

    stored = stored_models(sources.load().cache_dir)
    if remove is not None:
        _remove(remove, stored)
        return
    _list_presets(sources)
    rows = [("on disk", "size", "folder")]
    for model in stored:
        for folder in model.folders:
            rows.append((model.name * (folder is model.folders[0]), megabytes(size_of([folder])), str(folder)))
    if stored:
        typer.echo(f"\n{_table(rows)}\n\n`copilot-server models --remove NAME` deletes one.")


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def _remove(name: str, stored: list["StoredModel"]) -> None:
    from copilot_server.models.presets import PRESETS
    from copilot_server.models.stored import size_of

    names = preset.repositories if (preset := PRESETS.get(name.lower())) else {re.split("[:@]", name)[0]}
    labels = {each.lower().replace("/", "-") for each in names}
    if not (chosen := [model for model in stored if model.name.lower().replace("/", "-") in labels]):
        raise UserError(f"no model on disk is called {name!r}; `copilot-server models` lists them")
    for model in chosen:
        size = size_of(model.folders)
        model.remove()
        if (left := size_of(model.folders)) < size:
            typer.echo(f"Removed {model.name}, which frees {megabytes(size - left)}.")
        if left:
            typer.echo(f"Kept {megabytes(left)} in {model.repository}, which may be another program's.")


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _list_presets(sources: SettingSources) -> None:
    from copilot_server.backends.registry import this_machine
    from copilot_server.models.advice import lags_on_cpu
    from copilot_server.models.presets import PRESETS, default_preset

    settings = sources.load()
    machine = this_machine(settings)
    default = default_preset(machine)[0]
    rows = [("preset", "size", "downloaded", "fits", "licence")]
    for name, preset in PRESETS.items():
        copy, device = machine.choose(preset.candidates(None, machine))
        on_cpu = "CPU, slowly" if lags_on_cpu(copy) else "CPU"
        fits = {"gpu": "GPU", "gpu and cpu": "GPU and CPU", "cpu": on_cpu, "nowhere": "no"}[device]
        if preset.beyond_onnx and copy.backend == "onnx":
            fits = "needs llama.cpp"
        size = f"{copy.footprint.weights / GIB:4.1f} GiB"
        rows.append((name + " *" * (name == default), size, "yes" if copy.on_disk else "no", fits, preset.licence))
    typer.echo(_table(rows))
    chosen = f" Your settings choose {settings.model}." if settings.model else ""
    typer.echo(f'\n* is the default for this machine.{chosen}\nTo choose one, put model = "NAME" in {sources.file}')
