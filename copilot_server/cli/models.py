"""`copilot-server models`."""

import typer

from copilot_server.cli.options import with_flags
from copilot_server.config import SettingSources
from copilot_server.machine.gpus import GIB


@with_flags("backend", "gpu_layers", "context_size")
def models(sources: SettingSources) -> None:
    """List the preset models, and which fit this machine."""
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
        size = f"{copy.footprint.weights / GIB:4.1f} GiB"
        rows.append((name + " *" * (name == default), size, "yes" if copy.on_disk else "no", fits, preset.licence))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    chosen = f" Your settings choose {settings.model}." if settings.model else ""
    typer.echo(f'\n* is the default for this machine.{chosen}\nTo choose one, put model = "NAME" in {sources.file}')
