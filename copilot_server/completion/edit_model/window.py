"""The lines that a model rewrites, and those around them. The model sees each with a plain line feed."""

from collections.abc import Sequence
from dataclasses import dataclass

from copilot_server.analysis.next_edit import Change
from copilot_server.analysis.next_edit.changes import split_lines
from copilot_server.completion.edit_model.request import EditRequest

_MAX_CHARS = 3000  # a rewrite of more would take too long


def lines_of(text: str) -> list[str]:
    return [line.removesuffix("\n").removesuffix("\r") + "\n" for line in split_lines(text)]


@dataclass(frozen=True)
class Window:
    path: str
    row: int  # of its first line, in the file
    lines: list[str]
    cursor: int  # characters into the lines
    above: list[str]
    below: list[str]

    @classmethod
    def around(cls, request: EditRequest, rows: tuple[int, int]) -> "Window | None":
        """Returns the window of so many rows above and below the cursor's, without blank edges.

        It is None if the cursor's own line is too long.
        """
        lines, at = lines_of(request.prefix + (request.suffix or "")), request.prefix.count("\n")
        lines += ["\n"] * (at == len(lines))  # the cursor is after the last line end
        first, last = max(0, at - rows[0]), min(len(lines) - 1, at + rows[1])
        while sum(map(len, lines[first : last + 1])) > _MAX_CHARS:
            if first == last:
                return None
            first, last = (first + 1, last) if at - first >= last - at else (first, last - 1)
        first = next(row for row in range(first, at + 1) if lines[row].strip() or row == at)
        last = next(row for row in range(last, at - 1, -1) if lines[row].strip() or row == at)
        column = min(len(request.prefix.rpartition("\n")[2]), len(lines[at]) - 1)
        cursor, row = sum(map(len, lines[first:at])) + column, request.first_row + first
        return cls(request.path or "", row, lines[first : last + 1], cursor, lines[:first], lines[last + 1 :])

    def earlier(self, changes: Sequence[Change]) -> str:
        """Returns the window's text before the newest changes, as far back as they lie within it."""
        lines, undone = list(self.lines), list[Change]()
        for change in reversed(changes):
            after = lines_of(change.after)
            # Rows are those of the file as it is now.
            grown = (each.end_row - each.row - len(lines_of(each.before)) for each in undone if each.row < change.row)
            start = change.row - self.row - sum(grown)
            if change.path != self.path or not 0 <= start <= len(lines) or lines[start : start + len(after)] != after:
                break
            before = [*lines[:start], *lines_of(change.before), *lines[start + len(after) :]]
            if sum(map(len, before)) > 2 * _MAX_CHARS:
                break
            lines, undone = before, [*undone, change]
        return "".join(lines)
