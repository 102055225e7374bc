"""Adds a config to the text of an editor's own file, and takes it out again. Each module is for one syntax."""

from typing import Protocol


class Merger(Protocol):
    """Adds a config to a file's text, and removes it again.

    Both functions leave the rest of the text as it is, and raise ValueError, with the cause, if they cannot.
    """

    def add(self, text: str, config: str) -> str:
        """Returns the text with the config in it. An earlier one is brought up to date, and keeps its options."""

    def remove(self, text: str, config: str, before: str) -> str:
        """Returns the text without the config, which was added to `before`. The user may have changed it since."""


def appended(text: str, more: str) -> str:
    """Returns the text with more after a blank line."""
    return text.removesuffix("\n") + "\n\n" + more if text and more else text + more
