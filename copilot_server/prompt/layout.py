"""Fills in a family's template, and encodes it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from copilot_server.analysis.languages.table import comment_style
from copilot_server.errors import UserError
from copilot_server.prompt.families import PREFIX, SUFFIX, Family, Files, Sentinel, Template
from copilot_server.request import Snippet
from copilot_server.vocabulary import Vocabulary

# No tokenizer merges a letter or digit with the white space after it, nor punctuation with a word after a space, so
# both sides can be encoded apart.
_UP_TO_LAST_WORD_END = re.compile(r".*(?:[A-Za-z0-9](?=[ \n])|[!-~](?= [A-Za-z]))", re.DOTALL)
_BOS_SPELLINGS = ("<s>", "<bos>", "<｜begin▁of▁sentence｜>")


@dataclass(frozen=True)
class Surroundings:
    """Holds what a prompt says besides the current file's text."""

    path: str | None = None
    language: str | None = None
    repo: str | None = None
    snippets: Sequence[Snippet] = ()
    trailing: Sequence[Snippet] = ()  # comments after the suffix, where they leave the text above cached


@dataclass(frozen=True)
class Frame:
    """Holds a prompt that more text can follow: `tokens`, then `loose_text` encoded together with that text."""

    tokens: tuple[int, ...]
    loose_text: str = ""
    opens: bool = False  # the loose text starts a document, so SentencePiece gives it a leading space
    snippets: tuple[Snippet, ...] = ()  # those that it starts with, in the prompt's order
    has_trailing_snippets: bool = False


class Layout:
    """Encodes prompts in one family's format and order."""

    def __init__(self, vocabulary: Vocabulary, family: Family, order: str | None = None) -> None:
        if order and family.fim and order not in family.orders:
            raise UserError(f"{family.name} was not trained on {order} order; use --order {next(iter(family.orders))}")
        self.vocabulary = vocabulary
        self.family = family
        self.order = order if order and family.fim else next(iter(family.orders))
        self._template = family.orders[self.order]
        self._files = family.files if family.files and self._has_tokens(family.files) else None
        bos = vocabulary.bos
        if bos is None and family.fim:
            bos = next((vocabulary.ids[spelling] for spelling in _BOS_SPELLINGS if spelling in vocabulary.ids), None)
        self._opening = [bos] if family.bos and bos is not None else []

    def plain(self, prefix: str, suffix: str, surroundings: Surroundings) -> list[int]:
        """Returns the prompt as the family's maker builds it."""
        frame = self.frame(prefix, suffix, surroundings)
        return [*frame.tokens, *self.vocabulary.encode(self.loose(frame, ""))]

    def frame(self, prefix: str, suffix: str, surroundings: Surroundings) -> Frame:
        tokens = list(self._opening)
        run, opens = "", True
        for part, fields in self._parts(prefix, suffix, surroundings):
            if isinstance(part, Sentinel):
                tokens += [*self.vocabulary.encode(self._spaced(run, opens)), self.vocabulary.ids[part.spelling]]
                run, opens = "", False
            else:
                run += part.format_map(fields)
                opens = part != SUFFIX
        settled = _UP_TO_LAST_WORD_END.match(run)
        if settled:
            tokens += self.vocabulary.encode(self._spaced(settled[0], opens))
            run, opens = run[settled.end() :], False
        return Frame(tuple(tokens), run, opens, tuple(surroundings.snippets), bool(surroundings.trailing))

    def checkpoints(self, frame: Frame) -> tuple[int, ...]:
        """Returns the lengths of a frame's start that outlast it: up to the end of the text above, and all of it."""
        whole = len(frame.tokens)
        after = self._template[self._template.index(PREFIX) + 1 :]
        if not after or not isinstance(after[0], Sentinel):
            return (whole,)
        # Less the text's last token, which may merge with what is added.
        above = frame.tokens.index(self.vocabulary.ids[after[0].spelling]) - 1
        return (above, whole)

    def loose(self, frame: Frame, tail: str) -> str:
        """Returns the text to encode after the frame's tokens."""
        return self._spaced(frame.loose_text + tail, frame.opens)

    def _parts(
        self, prefix: str, suffix: str, surroundings: Surroundings
    ) -> Iterator[tuple[Sentinel | str, dict[str, str]]]:
        def fill(template: Template, **fields: str) -> Iterator[tuple[Sentinel | str, dict[str, str]]]:
            return ((part, fields) for part in template)

        files, path = self._files, _label(surroundings.path)
        snippets = _labelled(surroundings.snippets)
        if surroundings.trailing:
            suffix += "\n" + as_comments(_labelled(surroundings.trailing), path, surroundings.language, name_file=False)
        if not files:
            prefix = as_comments(snippets, path, surroundings.language) + prefix
        elif snippets or surroundings.repo or (path and not files.path_in_prefix):
            if surroundings.repo:
                yield from fill(files.repo, repo=_label(surroundings.repo))
            for snippet in snippets:
                yield from fill(files.other, path=snippet.path, text=snippet.text)
            yield from fill(files.current, path=path)
            if files.path_in_prefix and path:
                prefix = f"{path}\n{prefix}"
        elif path:  # this family saw bare paths only after a repository's name
            prefix = as_comments((), path, surroundings.language) + prefix
        yield from fill(self._template, prefix=prefix, suffix=suffix)

    def _spaced(self, text: str, opens: bool) -> str:
        return " " + text if text and opens and self.vocabulary.adds_space else text

    def _has_tokens(self, files: Files) -> bool:
        parts = files.other + files.current + files.repo
        return all(part.spelling in self.vocabulary.ids for part in parts if isinstance(part, Sentinel))

    @property
    def comments_snippets(self) -> bool:
        return self._files is None

    @property
    def suffix_first(self) -> bool:
        return SUFFIX in self._template[: self._template.index(PREFIX)]

    @property
    def ends_in_prefix(self) -> bool:
        return self._template[-1] == PREFIX


def _labelled(snippets: Sequence[Snippet]) -> list[Snippet]:
    return [Snippet(_label(snippet.path), snippet.text) for snippet in snippets]


def _label(name: str | None) -> str:
    """Returns a path or repository name as one line of bounded length."""
    return " ".join((name or "")[-200:].splitlines())


def as_comments(snippets: Sequence[Snippet], path: str | None, language: str | None, name_file: bool = True) -> str:
    """Returns the snippets under their paths, then the current file's path."""
    style = comment_style(language, path)
    lines = []
    for snippet in snippets:
        lines += [f"Path: {snippet.path}"] * bool(snippet.path) + snippet.text.rstrip("\n").split("\n")
    if path and name_file:
        lines.append(f"Path: {path}")
    return "".join(style.format(line).rstrip() + "\n" for line in lines)
