"""Keeps each owner's pages from the others, since a quick answer would tell one user what another had written.

Either library reuses a whole page by a hash that is chained from the prompt's first page, and part of a page by
comparing tokens with the pages that follow the same hash. So each owner's chain starts from a salt, and a first page,
which follows no hash, is compared only with its owner's.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from copilot_server.backends.exllama.sequence import ExLlamaSequence

_PageHash = Callable[[torch.Tensor, bytes | None], bytes]

_salt: ContextVar[bytes | None] = ContextVar("salt", default=None)


def salted(page_hash: _PageHash) -> _PageHash:
    """Returns a library's hash of a page, changed to start each chain from the salt of the job that is at work."""
    return lambda tokens, previous: page_hash(tokens, previous or _salt.get())


class OwnPagesOnly:
    """A mixin that goes ahead of either library's job, so that it reuses only what was computed for its owner."""

    identifier: ExLlamaSequence
    generator: Any
    sequences: list[Any]

    def prepare_for_queue(self, *args: Any, **kwargs: Any) -> Any:
        with self._salting():
            return super().prepare_for_queue(*args, **kwargs)  # type: ignore[misc]

    def receive_sample(self, *args: Any, **kwargs: Any) -> Any:
        with self._salting():  # a token may complete the first page
            return super().receive_sample(*args, **kwargs)  # type: ignore[misc]

    def prefill(self, *args: Any, **kwargs: Any) -> None:
        table = self.generator.pagetable
        everyones = table.all_pages
        if self.generator.recycler and not self.sequences[0].kv_position:
            table.all_pages = self._own_pages()
        try:
            super().prefill(*args, **kwargs)  # type: ignore[misc]
        finally:
            table.all_pages = everyones

    def _own_pages(self) -> list[Any]:
        owner = self.identifier.job.owner
        running = [job for job in self.generator.active_jobs if job.identifier.job.owner == owner]
        hashes = {page.phash for job in running for page in job.sequences[0].allocated_pages}
        hashes |= self.generator.recycler.hashes_of(owner)
        return [page for page in self.generator.pagetable.all_pages if page.phash in hashes]

    @contextmanager
    def _salting(self) -> Iterator[None]:
        token = _salt.set(hashlib.sha256(self.identifier.job.owner.encode(errors="surrogatepass")).digest())
        try:
            yield
        finally:
            _salt.reset(token)
