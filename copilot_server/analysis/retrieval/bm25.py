"""This module ranks chunks of code by BM25. Its terms are whole identifiers, and each counts once in a chunk."""

import heapq
import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

_K1, _B = 1.2, 0.75
# The rarest terms say the most and cost the least, so stopping here bounds a search whatever the index's size.
_MAX_POSTINGS = 2500


class Postings:
    """Files numbers under words. Most words have one number, which is kept without an array around it."""

    def __init__(self) -> None:
        self._numbers: dict[str, int | array[int]] = {}

    def add(self, words: Iterable[str], number: int) -> None:
        numbers = self._numbers
        for word in words:
            known = numbers.get(word)
            if known is None:
                numbers[word] = number
            elif isinstance(known, int):
                numbers[word] = array("I", (known, number))
            else:
                known.append(number)

    def remove(self, words: Iterable[str], number: int) -> None:
        for word in words:
            known = self._numbers[word]
            if isinstance(known, int) or len(known) == 1:
                del self._numbers[word]
            else:
                del known[bisect_left(known, number)]

    def among(self, words: Iterable[str]) -> list[str]:
        return list(filter(self._numbers.__contains__, words))

    def __getitem__(self, word: str) -> Sequence[int]:
        known = self._numbers.get(word, ())
        return (known,) if isinstance(known, int) else known


class Bm25:
    """Indexes all chunks, which are numbered from 0 as they are added."""

    def __init__(self) -> None:
        self._postings = Postings()
        self._lengths = array("I")
        self._total_length = self._removed = 0

    def __len__(self) -> int:
        return len(self._lengths)

    def add(self, terms: Collection[str]) -> None:
        self._postings.add(terms, len(self._lengths))
        self._lengths.append(len(terms))
        self._total_length += len(terms)

    def remove(self, chunk: int, terms: Collection[str]) -> None:
        self._postings.remove(terms, chunk)
        self._total_length -= len(terms)
        self._removed += 1

    def having(self, term: str) -> Sequence[int]:
        return self._postings[term]

    def frequency(self, term: str, hidden: range) -> int:
        chunks = self._postings[term]
        if not hidden:
            return len(chunks)
        return len(chunks) - (bisect_left(chunks, hidden.stop) - bisect_left(chunks, hidden.start))

    def weight(self, frequency: int) -> float:
        """Returns the inverse document frequency of a term that this many chunks have."""
        return math.log(1 + (len(self._lengths) - self._removed - frequency + 0.5) / (frequency + 0.5))

    def search(self, terms: Iterable[str], count: int, hidden: range) -> list[tuple[float, int]]:
        """Returns the best scores and their chunks."""
        sums: dict[int, float] = defaultdict(float)
        lengths, left, live = self._lengths, _MAX_POSTINGS, len(self._lengths) - self._removed
        for frequency, term in sorted((self.frequency(term, hidden), term) for term in terms):
            if (left := left - frequency) < 0:
                break
            weight = self.weight(frequency)
            for chunk in self._postings[term]:
                sums[chunk] += weight
        slope = _K1 * _B * live / max(1, self._total_length)
        base = 1 + _K1 * (1 - _B)
        scores = [
            (total * (_K1 + 1) / (base + slope * lengths[chunk]), chunk)
            for chunk, total in sums.items()
            if chunk not in hidden
        ]
        return heapq.nlargest(count, scores)
