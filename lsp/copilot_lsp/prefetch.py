"""Requests that nobody asked for yet, so that the server is ahead when the editor does."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from copilot_lsp.cursor import Cursor
from copilot_server.analysis.text import changed_span

# An editor that asks on every key does so within this time, and then needs no warm-up. Neovim takes 200 ms.
AFTER_EDIT_SECONDS = 0.03
AFTER_OPEN_SECONDS = 0.2  # a restored session opens many files at once; only the last is warmed
AFTER_TYPING_SECONDS = 3  # until then, the server has better things to do than the rest of the file
_MAX_EDIT_CHARS = 1000  # more is a formatter's work or a reload
_PAIRS = ("()", "[]", "{}", '""', "''", "``")
_ADDED_LINE = re.compile(r"\r?\n[ \t]*\Z")


class DelayedTask:
    """A task that starts after a delay, and that the next one replaces."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    def schedule(self, seconds: float, send: Callable[[], Awaitable[None]]) -> None:
        async def later() -> None:
            await asyncio.sleep(seconds)
            await send()

        self.cancel()
        self._task = asyncio.create_task(later())

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()


def cursor_after(old: str, new: str, last: Cursor | None) -> Cursor | None:
    """Returns where the cursor most likely is after an edit, if that was typing. `last` is where it was before."""
    start, old_end, end = changed_span(old, new)
    if old == new or max(end, old_end) - start > _MAX_EDIT_CHARS:
        return None
    # Among repeated characters an edit could be at several places. Typing goes on where it was.
    if last and (typed := last.typed_in(new)) and old == last.prefix + last.suffix:
        end = len(last.prefix) + len(typed)
    elif (line_break := _ADDED_LINE.search(new, start, end)) and new[:start].endswith(line_break[0]):
        end = line_break.start()  # Enter was pressed at the end of the line above
    end -= len(new) == len(old) + 2 and new[end - 2 : end] in _PAIRS
    return Cursor(new[:end], new[end:])
