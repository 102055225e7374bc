"""What became of a context, read off the prompt that the model saw."""

from collections.abc import Iterator
from typing import NamedTuple

from copilot_server.context.gather import Context


class Outcome(NamedTuple):
    path: str
    reason: str
    used: str  # its lines that are in the prompt; none if there was no room


def outcomes(context: Context, prompt: str) -> Iterator[Outcome]:
    """A class's header that an earlier snippet brought does not make a later one count as used."""
    told: set[str] = set()
    for snippet, reason in zip(context.snippets, context.reasons, strict=True):
        lines = [line for line in snippet.text.split("\n") if line.strip() and f"{line}\n" in prompt]
        is_used = snippet.path in prompt and any(line not in told and any(map(str.isalpha, line)) for line in lines)
        told.update(lines)
        yield Outcome(snippet.path, reason, "\n".join(lines) if is_used else "")
