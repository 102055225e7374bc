"""Start-up progress on standard error: a bar on a terminal, plain lines in a log."""

import sys
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text


class TerminalProgress:
    """The bar shows only inside a `with` block."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True, highlight=False)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        self._bar = Progress(*columns, console=self._console, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("", total=None, visible=False)
        self._stage = ""
        self._tenths = 0

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._bar.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def update(self, stage: str, fraction: float | None = None) -> None:
        if stage != self._stage:
            self._stage, self._tenths = stage, 0
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(stage, total=None)
        if fraction is not None:
            self._bar.update(self._task, total=1, completed=fraction)
        # A log gets lines only for work that takes a while, so that a quick failure is still one line.
        slow = (self._bar.tasks[0].elapsed or 0) > 2
        if slow and not self._bar.live.is_started and fraction and int(fraction * 10) > self._tenths:
            self._tenths = int(fraction * 10)
            self.note(f"{stage}: {fraction:.0%}")

    def note(self, message: str) -> None:
        self._console.print(Text(message))

    def warn(self, message: str) -> None:
        self._console.print(Text(f"WARNING: {message}", style="bold yellow"))
