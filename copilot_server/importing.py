"""Keeps the garbage collector away from what a program's start builds, nearly all of which stays for good."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Surrounds imports. Collections would add a fifth to their time, and would later walk them during a key."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
