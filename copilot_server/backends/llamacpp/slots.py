"""Which tokens each of llama.cpp's sequences holds, and which to reuse or give up."""

from dataclasses import dataclass, field

from copilot_server.backends.llamacpp.context import Context
from copilot_server.eviction import first_to_go
from copilot_server.tokens import common_length

# A prompt that differs from a slot's by no more than this is the same edit, a few keys on.
_SAME_EDIT = 64


@dataclass(eq=False)
class Slot:
    sequence: int
    tokens: list[int] = field(default_factory=list)
    owner: str = ""
    prompt_length: int = 0
    busy: bool = False


class Slots:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._slots = [Slot(sequence) for sequence in range(context.shape.sequences)]  # least recently used first

    def best_match(self, tokens: list[int], owner: str) -> tuple[Slot, int]:
        """The slot that holds the longest start of `tokens`, and that length. An idle one wins a tie.

        Another owner's never matches: how much was cached would tell, token by token, what they had written.
        """
        matches = (
            (slot, common_length(slot.tokens, tokens) if slot.owner == owner else 0) for slot in reversed(self._slots)
        )
        return max(matches, key=lambda match: (match[1], not match[0].busy))

    def claim(self, source: Slot, length: int, owner: str) -> Slot:
        """A slot that starts with `length` tokens of `source`. Another prompt in `source` stays cached."""
        lost = min(source.prompt_length, len(source.tokens)) - length
        if not source.busy and lost <= min(_SAME_EDIT, length):
            slot = source
        else:
            idle = [slot for slot in self._slots if not slot.busy]
            slot = next((slot for slot in idle if not slot.tokens), None) or first_to_go(idle)
        if slot is not source:
            self.truncate(slot, 0)
            self._context.share(source.sequence, slot.sequence, length)
            slot.tokens = source.tokens[:length]
        slot.busy, slot.owner = True, owner
        return slot

    def release(self, slot: Slot) -> None:
        slot.busy = False
        self._slots.remove(slot)
        self._slots.append(slot)

    def truncate(self, slot: Slot, length: int) -> None:
        if length < len(slot.tokens):
            self._context.truncate(slot.sequence, length)
            del slot.tokens[length:]

    def evict(self) -> bool:
        """Empty the idle slot that was used longest ago. False if there is none."""
        for slot in self._slots:
            if slot.tokens and not slot.busy:
                self.truncate(slot, 0)
                return True
        return False
