"""What the benchmarks share: the model's file, the machine's name and a table."""

import platform
import re
from contextlib import suppress
from pathlib import Path

from copilot_server.cli.console import TerminalProgress
from copilot_server.errors import UserError
from copilot_server.serving.loader import choose_models
from copilot_server.settings import Settings


def gguf_of(model: str) -> Path:
    try:
        with TerminalProgress() as progress:
            return choose_models(Settings(model=model, backend="onnx"), progress)[0].path
    except UserError as error:
        raise SystemExit(f"error: {error}") from None


def processor() -> str:
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return name[1]
    return platform.processor()


def print_table(rows: dict[str, dict[str, float | str]]) -> None:
    """As Markdown."""
    columns = list(next(iter(rows.values()), ()))
    print("\n| | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for name, row in rows.items():
        cells = map(_cell, row.values())
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def _cell(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if isinstance(value, int) or value >= 100 else f"{value:.3g}"
