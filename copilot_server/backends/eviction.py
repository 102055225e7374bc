"""This module chooses what a cache that users share gives up first."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol, TypeVar


class Owned(Protocol):
    owner: str


Entry = TypeVar("Entry", bound=Owned)


def eviction_victim(oldest_first: Sequence[Entry]) -> Entry:
    """Returns the entry to evict, which is the oldest.

    But a user who holds more than half gives up their own, so that a batch job spares the typists.
    """
    ((owner, count),) = Counter(entry.owner for entry in oldest_first).most_common(1)
    return next(entry for entry in oldest_first if entry.owner == owner or 2 * count <= len(oldest_first))
