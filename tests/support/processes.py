"""Other processes, which may end at any moment."""

import psutil


def command_of(process):
    """Its words, or none once it has ended."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []
