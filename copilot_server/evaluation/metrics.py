"""Scores one insertion against the text that was hidden."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

from copilot_server.evaluation.task import Task
from copilot_server.postprocess import count_errors, language_of

_count_errors = lru_cache(maxsize=8)(count_errors)  # a hole's outputs often leave the same document


@dataclass(frozen=True)
class Score:
    characters: int  # of the insertion, without the white space around it; 0 if nothing is shown
    exact: bool
    right: bool
    similarity: float
    new_error: bool


def score(task: Task, text: str) -> Score:
    shown, truth = _plain(text).strip(), _plain(task.truth).strip()
    exact = _in_place(task, text) == _in_place(task, task.truth)
    right = bool(shown) and (exact or _is_start(_plain(text).rstrip(), _plain(task.truth).rstrip()))
    return Score(len(shown), exact, right, similarity(shown, truth), bool(shown) and _adds_error(task, text))


def _plain(text: str) -> str:
    """Returns the text without blank lines, white space at line ends, or the CR of CRLF."""
    *lines, last = text.split("\n")
    return re.sub(r"\n+", "\n", "\n".join([*map(str.rstrip, lines), last]))


def _in_place(task: Task, text: str) -> str:
    """Returns the lines that an insertion touches."""
    head, rest = task.prefix.rpartition("\n")[2], task.suffix.partition("\n")[0]
    return _plain(f"\n{head}{text}{rest}\n")


def _is_start(text: str, truth: str) -> bool:
    """Returns whether the user could type on from `text` with nothing to delete and no word to finish."""
    cuts_a_word = re.fullmatch(r"\w\w", truth[len(text) - 1 : len(text) + 1])
    return len(text) < len(truth) and truth.startswith(text) and not cuts_a_word


def _adds_error(task: Task, text: str) -> bool:
    language = language_of(None, task.path)
    errors = _count_errors(task.prefix + text + task.suffix, language)
    return all(errors > _count_errors(other, language) for other in (task.document, task.prefix + task.suffix))


def similarity(first: str, second: str) -> float:
    """Returns 1 less the Levenshtein distance as a share of the longer text."""
    return Levenshtein.normalized_similarity(first, second)
