"""Tracks which tokens each of a runner's sequences holds, and which to reuse or give up."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from copilot_server.backends.eviction import eviction_victim
from copilot_server.backends.runner import Runner
from copilot_server.tokens import common_length, is_same_edit

_MIN_USE_TOKENS = 64  # any two prompts share a few
_MIN_PASSING_STATES = 6  # room for the ends of the last few prompts and answers
_LASTING_SECONDS = 600  # since its last use; its file may have been closed
_RECENT_PROMPTS = 2  # of each owner: the one being typed at, and the one that will replace it


@dataclass(eq=False)
class Slot:
    sequence: int
    tokens: list[int] = field(default_factory=list)
    owner: str = ""
    prompt_length: int = 0
    busy: bool = False
    lasting_until: float = 0
    checkpoint: bool = False  # a saved state that many prompts will start from

    @property
    def lasting(self) -> bool:
        return time.monotonic() < self.lasting_until


class Slots:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._slots = [Slot(sequence) for sequence in range(runner.sequences)]  # least recently used first

    def best_match(self, tokens: list[int], owner: str) -> tuple[Slot, int]:
        """Returns the slot that holds the longest start of `tokens`, and that length. An idle one wins a tie.

        Another owner's never matches: how much was cached would tell, token by token, what they had written.
        """
        matches = ((slot, self.usable(slot, tokens) if slot.owner == owner else 0) for slot in reversed(self._slots))
        return max(matches, key=lambda match: (match[1], not match[0].busy))

    def held(self, tokens: list[int], owner: str) -> int:
        """Returns the length of the best match, if the prompt goes on after `tokens`. From any thread."""
        return self.best_match([*tokens, -1], owner)[1]

    def usable(self, slot: Slot, tokens: list[int]) -> int:
        """Returns how many of `tokens` need not be computed in a copy of this slot."""
        return common_length(slot.tokens, tokens)

    def claim(self, source: Slot, length: int, owner: str, lasting: bool) -> Slot:
        """Returns a slot that starts with `length` tokens of `source`. Another prompt in `source` stays cached."""
        until = time.monotonic() + _LASTING_SECONDS
        if source.lasting and length >= _MIN_USE_TOKENS:
            source.lasting_until = until
        slot = self._target(source, length, lasting)
        self._copy(source, slot, length)
        slot.busy, slot.owner, slot.lasting_until = True, owner, until if lasting else 0
        return slot

    def pause_at(self, start: int, end: int, checkpoints: Sequence[int]) -> int:
        """Returns where a pass over the tokens from `start` to `end` should stop."""
        return end

    def computed(self, slot: Slot, checkpoints: Sequence[int]) -> None:
        """Records that a pass has added to the slot."""

    def release(self, slot: Slot) -> None:
        slot.busy = False
        self._touch(slot)

    def truncate(self, slot: Slot, length: int) -> None:
        if length < len(slot.tokens):
            self._runner.truncate(slot.sequence, length)
            del slot.tokens[length:]

    def evict(self) -> bool:
        """Empties the idle slot that is worth least. False if there is none."""
        filled = self._expendable([slot for slot in self._slots if slot.tokens and not slot.busy])
        if filled:
            self.truncate(filled[0], 0)
        return bool(filled)

    def make_room(self, tokens: int) -> None:
        """Evicts until so many more tokens are within the runner's budget, or until only busy slots are left."""
        while not self._within_budget(self._slots, tokens) and self.evict():
            pass

    def can_copy(self, length: int) -> bool:
        """Returns whether a copy of so many tokens fits beside the busy slots."""
        return self._within_budget([slot for slot in self._slots if slot.busy], length)

    def _within_budget(self, slots: list[Slot], more: int) -> bool:
        budget = self._runner.token_budget
        return budget is None or sum(len(slot.tokens) for slot in slots) + more <= budget

    def _expendable(self, idle: list[Slot]) -> list[Slot]:
        """Returns the slots that are neither lasting nor among their owner's latest, or else all, oldest first."""
        newer, ordinary = Counter[str](), []
        for slot in (slot for slot in reversed(idle) if not (slot.lasting and slot.tokens)):
            newer[slot.owner] += 1
            ordinary += [slot] if newer[slot.owner] > _RECENT_PROMPTS or not slot.tokens else []
        return ordinary[::-1] if ordinary and any(slot.lasting and slot.tokens for slot in idle) else idle

    def _touch(self, slot: Slot) -> None:
        self._slots = [*(other for other in self._slots if other is not slot), slot]  # in one step, for `held`

    def _target(self, source: Slot, length: int, lasting: bool) -> Slot:
        may_replace = not source.busy and lasting == source.lasting
        if may_replace and is_same_edit(min(source.prompt_length, len(source.tokens)), length):
            return source
        return _vacant(self._expendable([slot for slot in self._slots if not slot.busy]))

    def _copy(self, source: Slot, target: Slot, length: int) -> None:
        if target is not source:
            self.truncate(target, 0)
            if length:
                was_busy, source.busy = source.busy, True  # so that it is not evicted to make room for its own copy
                self.make_room(length)
                source.busy = was_busy
                self._runner.share(source.sequence, target.sequence, length)
            target.tokens = source.tokens[:length]


class HybridSlots(Slots):
    """Tracks slots for a model with recurrent layers, whose sequences can go on only from their end.

    A saved state is an idle slot. One is left at each of a job's checkpoints and at the end of its prompt. It costs
    no copy, since llama.cpp shares a state between sequences until one of them moves on.
    """

    def usable(self, slot: Slot, tokens: list[int]) -> int:
        held = len(slot.tokens)
        return held if held < len(tokens) and tokens[:held] == slot.tokens else 0

    def claim(self, source: Slot, length: int, owner: str, lasting: bool) -> Slot:
        for slot in [slot for slot in self._slots if slot.checkpoint and slot.owner == owner]:
            if len(slot.tokens) <= length and source.tokens[: len(slot.tokens)] == slot.tokens:
                self._touch(slot)  # still of use, though a later state is nearer
        slot = super().claim(source, length, owner, lasting)
        slot.checkpoint = False
        return slot

    def pause_at(self, start: int, end: int, checkpoints: Sequence[int]) -> int:
        return min((length for length in checkpoints if start < length < end), default=end)

    def computed(self, slot: Slot, checkpoints: Sequence[int]) -> None:
        length = len(slot.tokens)
        if length not in checkpoints and length != slot.prompt_length:
            return
        idle = [each for each in self._slots if not each.busy]
        saved = next((each for each in idle if each.owner == slot.owner and each.tokens == slot.tokens), None)
        if not saved and idle:
            saved = self._least_useful(idle)
            self._copy(slot, saved, length)
            saved.owner, saved.checkpoint = slot.owner, False
        if saved:
            saved.checkpoint |= length in checkpoints
            self._touch(saved)

    def _target(self, source: Slot, length: int, lasting: bool) -> Slot:
        idle = [slot for slot in self._slots if not slot.busy and not (length and slot is source)]
        return self._least_useful(idle) if idle else source

    def _least_useful(self, idle: list[Slot]) -> Slot:
        """Returns the slot to evict.

        Each keystroke leaves new states, which must not push out other files' checkpoints.
        """
        passing = [slot for slot in idle if not (slot.checkpoint and slot.tokens)]
        lasting = [slot for slot in idle if slot not in passing]
        return _vacant(passing if len(passing) >= _MIN_PASSING_STATES or not lasting else lasting)


def _vacant(idle: list[Slot]) -> Slot:
    return next((slot for slot in idle if not slot.tokens), None) or eviction_victim(idle)
