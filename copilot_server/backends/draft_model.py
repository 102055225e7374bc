"""Drafts from a second, smaller model."""

from functools import partial

from copilot_server.backends.base import Job
from copilot_server.backends.drafting import DRAFT_MODEL_CHANCE, Draft, DraftAcceptRate, PassCosts, ends, permitted
from copilot_server.backends.runner import Runner, TokenSpan, time_pass
from copilot_server.tokens import common_length


class ModelDrafter:
    """Expects what a smaller model with the same vocabulary writes."""

    def __init__(self, runner: Runner, vocabulary_size: int, costs: PassCosts | None) -> None:
        self._runner = runner
        self._vocabulary_size = min(vocabulary_size, runner.vocabulary_size)
        self._costs = costs
        self._own_costs = PassCosts(partial(time_pass, runner), costs.max_rows) if costs else None
        self._cached: list[int] = []
        self.acceptance = DraftAcceptRate(lambda _: DRAFT_MODEL_CHANCE)

    def propose(self, job: Job, tokens: list[int], rows: int, limit: int) -> Draft:
        kept = min(common_length(self._cached, tokens), len(tokens) - 1)
        remaining = len(job.prompt) + job.sampling.max_tokens - len(tokens)
        length = self.worthwhile(rows, limit, len(tokens) - kept - 1, remaining)
        if not length or max(tokens[kept:]) >= self._vocabulary_size:
            self.acceptance.fade(0)  # so that it is tried again
            return Draft()
        self._runner.truncate(0, kept)
        del self._cached[kept:]

        batch = self._runner.batch
        pending, guesses = tokens[kept:], list[int]()
        while len(guesses) < length:
            chunk, pending = pending[:batch], pending[batch:]
            (logits,) = self._runner.decode([TokenSpan(0, len(self._cached), chunk, 0 if pending else 1)])
            self._cached += chunk
            if pending:
                return Draft()  # one chunk a round keeps cancels quick
            guess = int(logits[0, : self._vocabulary_size].argmax())
            if ends(job, guess) or not permitted(job, tokens + guesses, guess):
                break
            guesses.append(guess)
            pending = [guess]
        return Draft([(guess, 0) for guess in guesses], len(guesses))

    def worthwhile(self, rows: int, limit: int, behind: int, remaining: int) -> int:
        """Returns the draft length that pays best when the draft model must first catch up by `behind` tokens."""
        if not (self._costs and self._own_costs):
            return limit
        scale = self._own_costs.seconds_at_load / self._costs.seconds_at_load
        catching_up = self._own_costs.of(behind + 1) - 1
        chances = [self.acceptance.chance(0)] * limit
        return self._costs.best_length(rows, chances, lambda n: scale * (n + catching_up * (n + 1) / remaining))
