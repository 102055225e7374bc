"""One hidden span of a document."""

from dataclasses import dataclass, field

from copilot_server.request import Snippet


@dataclass(frozen=True)
class Task:
    kind: str
    path: str  # a label for the prompt, which also gives the language
    document: str = field(repr=False)
    start: int
    end: int
    snippets: tuple[Snippet, ...] = field(default=(), repr=False)

    @property
    def prefix(self) -> str:
        return self.document[: self.start]

    @property
    def truth(self) -> str:
        return self.document[self.start : self.end]

    @property
    def suffix(self) -> str:
        return self.document[self.end :]
