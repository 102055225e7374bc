"""What either library's generator drafts, by the same reckoning of its payoff as on llama.cpp."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch

from copilot_server.backends.base import Job
from copilot_server.backends.drafting import DRAFT_MODEL_CHANCE, Draft, DraftAcceptRate, NgramDrafter, PassCosts, ends
from copilot_server.backends.exllama.plan import ExLlamaPlan
from copilot_server.backends.exllama.sequence import PADDING, ExLlamaSequence
from copilot_server.backends.old_text import OldTextDrafter


class ExLlamaSpeculation:
    """The choice of drafts.

    Without `costs` every draft is as long as it may be. With a draft model they include that model's passes.
    """

    def __init__(self, plan: ExLlamaPlan, costs: PassCosts | None = None) -> None:
        self.costs = costs
        self.width: int | None = None  # of the last pass's drafts
        self._plan = plan
        self._ngram = NgramDrafter(costs)
        self._old_text = OldTextDrafter(costs)
        self.acceptance = (
            DraftAcceptRate(lambda _: DRAFT_MODEL_CHANCE) if plan.has_draft_model else self._ngram.acceptance
        )

    def acceptance_for(self, job: Job) -> DraftAcceptRate:
        return self._old_text.acceptance if job.old_text and not self._plan.has_draft_model else self.acceptance

    def window(self, choices: Sequence[ExLlamaSequence]) -> int:
        """Returns how many tokens the draft model is to write for each choice."""
        longest = self._plan.draft_tokens
        if not self.costs or not choices:
            return longest
        useful = min(longest, max(choice.remaining for choice in choices) - 1)
        window = self.costs.best_length(1, [self.acceptance.chance(0)] * useful)
        if not window:
            self.acceptance.fade(0)  # so that it is tried again
        return window

    def from_prompt(self, choice: ExLlamaSequence, choices: int) -> Draft:
        limit = min(self._plan.draft_length(choices), choice.remaining - 1)
        drafter = self._old_text if choice.job.old_text else self._ngram
        return drafter.propose(choice.job, choice.tokens, choices, limit) if limit > 0 else Draft()

    def from_model(self, choice: ExLlamaSequence, tokens: Sequence[int]) -> Draft:
        def leads_on(token: int) -> bool:
            return token < choice.vocabulary_size and not ends(choice.job, token)

        useful = list(takewhile(leads_on, tokens[: max(0, choice.remaining - 1)]))
        return Draft([(token, 0) for token in useful], len(useful))


class FixedWidth(ExLlamaSpeculation):
    """A speculation with drafts of one length, for warming and timing a pass."""

    def __init__(self, plan: ExLlamaPlan, length: int) -> None:
        super().__init__(plan)
        self._draft = Draft([(PADDING, 1)] * length, length)

    def window(self, choices: Sequence[ExLlamaSequence]) -> int:
        return self._draft.length

    def from_prompt(self, choice: ExLlamaSequence, choices: int) -> Draft:
        return self._draft


class Drafting:
    """A mixin that goes ahead of either library's generator, to have the last word on each draft."""

    speculation: ExLlamaSpeculation
    active_jobs: list[Any]

    @property
    def decoding(self) -> list[ExLlamaSequence]:
        return [job.identifier for job in self.active_jobs if job.is_prefill_done()]

    def iterate_ngram_gen(self, results: list[Any]) -> None:
        """Does nothing.

        ExLlamaV2's own lookup builds a trie of the prompt for every job, and drafts even with no match.
        """

    def iterate_gen(self, results: list[Any], draft_tokens: torch.Tensor | None = None) -> None:
        choices, speculation = self.decoding, self.speculation
        if draft_tokens is None:
            drafts = [speculation.from_prompt(choice, len(choices)) for choice in choices]
        else:
            drafts = [*map(speculation.from_model, choices, draft_tokens[: len(choices)].tolist())]
        rows = [choice.adopt(draft) for choice, draft in zip(choices, drafts, strict=True)]
        written = 0 if draft_tokens is None else draft_tokens.shape[1]
        # A draft model that has written expects a verdict, so its pass is never left without a draft.
        width = max([min(1, written), *map(len, rows)])
        speculation.width = max(width, written) if choices else None
        padded = [row + [PADDING] * (width - len(row)) for row in rows]
        super().iterate_gen(results, torch.tensor(padded, dtype=torch.long) if width else None)  # type: ignore[misc]
