"""Knows which prompts the cache's pages hold, and frees those that typing leaves behind.

Both libraries give each job a page of its own for the end of its prompt, and evict by age. Left alone, the near-copies
from a few keys push every other file's prompt out.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch

from copilot_server.backends.base import Job
from copilot_server.backends.exllama.plan import PAGE
from copilot_server.tokens import common_length, is_same_edit


@dataclass(frozen=True, eq=False)
class _Prompt:
    lasting: list[int]  # the part that later prompts may want
    pages: tuple[bytes, ...]  # in order, by hash, which changes when a page is put to another use
    owner: str
    computed: int


class PageRecycler:
    def __init__(self, table: Any) -> None:
        """Starts with no prompts. `table` is the library's owner of pages."""
        self._table = table
        self._prompts: deque[_Prompt] = deque(maxlen=len(table.all_pages))

    def held(self, owner: str, tokens: list[int]) -> int:
        """Returns how long a start of `tokens` lies in pages that the library still has. Any thread may ask."""
        table = self._table

        def length(prompt: _Prompt) -> int:
            kept = takewhile(lambda key: key in table.unreferenced_pages or key in table.referenced_pages, prompt.pages)
            return min(common_length(prompt.lasting, tokens), prompt.computed, PAGE * len(list(kept)))

        return max((length(prompt) for prompt in self._prompts.copy() if prompt.owner == owner), default=0)

    def hashes_of(self, owner: str) -> set[bytes]:
        """Returns the hashes of the pages that this owner's ended jobs have left."""
        return {key for prompt in self._prompts if prompt.owner == owner for key in prompt.pages}

    def release(self, job: Job, pages: Sequence[Any]) -> None:
        """Notes that the job is about to let go of these pages, and empties those of the prompts that it replaces."""
        tokens = list(job.prompt)
        own = [old for old in self._prompts if old.owner == job.owner]
        replaced = [old for old in own if is_same_edit(len(old.lasting), common_length(old.lasting, tokens))]
        for old in replaced:
            self._prompts.remove(old)
        lasting = tokens[: max(job.checkpoints, default=len(tokens))]
        self._prompts.append(_Prompt(lasting, tuple(page.phash for page in pages), job.owner, job.prefilled))
        stale = {key for old in replaced for key in old.pages}.difference(*(kept.pages for kept in self._prompts))
        for page in filter(None, map(self._table.unreferenced_pages.get, stale)):
            with torch.inference_mode():
                page.clear()
            page.access_serial = 0  # ExLlamaV3 takes empty pages first, and ExLlamaV2 the oldest
