"""How slow start-up work tells a terminal or an editor what it is doing."""

from typing import Protocol


class Progress(Protocol):
    """The receiver of news about long work. It may be called from any thread."""

    def update(self, stage: str, fraction: float | None = None) -> None:
        """Names the work in hand, such as "Downloading model.gguf", and how far it is, from 0 to 1."""

    def note(self, message: str) -> None:
        """Explains a choice that was made for the user."""

    def warn(self, message: str) -> None:
        """Says prominently that the user gets less than they would expect, and what to do about it."""
