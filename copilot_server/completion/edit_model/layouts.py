"""The prompt formats of next-edit models, one row each, and how a model's name gives its own away."""

import re
from dataclasses import dataclass
from typing import Literal

# A section is written once, or for each other file or recent change, or once if there is any of those.
Each = Literal["once", "file", "change", "any file", "any change"]


@dataclass(frozen=True)
class EditLayout:
    """The window is the lines that the model rewrites. `prompt.py` lists the fields of each kind of section."""

    name: str
    named: str  # a pattern for the names of the models that were tuned on it
    sections: tuple[tuple[Each, str], ...]
    rows: tuple[int, int]  # of the window, above and below the cursor's
    changes: int  # the most that are shown
    change_context: int = 3  # lines on each side of one
    undone: int = 1  # the most changes that are taken back for the `earlier` window
    nothing_below: str = ""  # stands for the text below a window that ends the file
    opening: str = ""  # what the answer starts with
    stop: tuple[str, ...] = ()  # or it ends with a control token


_CURSOR = re.compile(r"<\|(?:cursor|user_cursor|user_cursor_is_here)\|>")
# Each is a control token in some models and plain text in others.
MARKER = re.compile(
    r"(<\|(?:file_sep|cursor|user_cursor|user_cursor_is_here|marker_\d{1,3}|editable_region_(?:start|end)|start_of_file)\|>"
    r"|<\[fim-(?:prefix|suffix|middle)\]>|<filename>)"
)

_ZETA_CONTEXT: tuple[tuple[Each, str], ...] = (
    ("once", "<[fim-suffix]>{below}<[fim-prefix]>"),
    ("file", "<filename>{path}\n{text}"),
    ("any file", "\n"),
    ("any change", "<filename>edit_history\n"),
    ("change", "--- a/{path}\n+++ b/{path}\n{hunk}"),
    ("any change", "\n"),
)

# Detection takes the first row that fits.
LAYOUTS = (
    EditLayout(
        "sweep",
        r"sweep-next-edit-1\.5b",
        (
            ("file", "<|file_sep|>{path}\n{text}"),
            ("change", "<|file_sep|>{path}.diff\noriginal:\n{old}updated:\n{new}"),
            ("once", "<|file_sep|>original/{path}\n{earlier}<|file_sep|>current/{path}\n{head}{tail}"),
            ("once", "<|file_sep|>updated/{path}\n"),
        ),
        rows=(10, 10),
        changes=3,
        stop=("</s>",),
    ),
    EditLayout(
        "sweep-2",
        r"sweep-next-edit",
        (
            ("file", "<|file_sep|>{path}\n{text}"),
            ("once", "<|file_sep|>{path}\n{above}{earlier}{below}"),
            ("change", "<|file_sep|>{path}:{first}:{last}\noriginal:\n{old}updated:\n{new}"),
            ("once", "<|file_sep|>original/{path}:{first}:{last}\n{earlier}"),
            ("once", "<|file_sep|>current/{path}:{first}:{last}\n{head}<|cursor|>{tail}"),
            ("once", "<|file_sep|>updated/{path}:{first}:{last}\n"),
        ),
        rows=(2, 5),
        changes=6,
        change_context=1,
        undone=6,
    ),
    # A region of up to 11 lines is one block, so it needs no marker inside.
    EditLayout(
        "zeta-2.1",
        r"(?<![a-z])zeta[-_]?2[._]1(?!\d)",
        (
            *_ZETA_CONTEXT,
            ("once", "<filename>{path}\n{above}<|marker_1|>{head}<|user_cursor|>{tail}<|marker_2|>\n<[fim-middle]>"),
        ),
        rows=(3, 7),
        changes=6,
        nothing_below="\n",
        opening="<|marker_1|>",
        stop=("<|marker_2|>",),
    ),
    EditLayout(
        "zeta-2",
        r"(?<![a-z])zeta[-_]?2(?!\d)",
        (
            *_ZETA_CONTEXT,
            ("once", "<filename>{path}\n{above}<<<<<<< CURRENT\n{head}<|user_cursor|>{tail}=======\n<[fim-middle]>"),
        ),
        rows=(10, 15),
        changes=6,
        nothing_below="\n",
        stop=(">>>>>>> UPDATED",),
    ),
)


def choose_layout(model_name: str, override: str | None) -> EditLayout | None:
    if override:
        return next(layout for layout in LAYOUTS if layout.name == override)
    return next((layout for layout in LAYOUTS if re.search(layout.named, model_name, re.IGNORECASE)), None)


def without_cursor(text: str) -> str:
    return _CURSOR.sub("", text)
