"""Takes apart a prompt that a plug-in has laid out: its FIM template, other files and added headers."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from urllib.parse import unquote

from copilot_server.completion.edit_model.ready_prompt import asks_for_rewrite
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.prompt.families import FAMILIES, PREFIX, SUFFIX, Sentinel, Template
from copilot_server.request import CompletionRequest, Snippet

BOM = "\ufeff"  # starts a prompt that a script read from a file saved on Windows
MAX_SNIPPETS = 256  # the best ones; a prompt has room for far fewer
_MAX_SENTINELS = 10_000
MAX_LEAD_CHARS = 500_000  # the other files before the current one are searched this far for their end
_PIECE_CHARS, _MAX_MARK_CHARS = 2**16, 5000

_BOS = re.compile(r"<s>|<bos>|<｜begin▁of▁sentence｜>")
_REPO = re.compile(r"<\|repo_name\|>|<repo_name>|<reponame>")
_SEPARATOR = re.compile(r"<\|file_sep\|>|<file_sep>|<filename>|<\|file_separator\|>")
_PATH = re.compile(r"[^\s<>\"'(){};=#]{0,400}[./][\w+-]{1,40}|[A-Z]\w{1,20}file")
# After a file separator, whatever is not plainly code is a path; so is one word with an extension, such as C#/a.cs.
_LABEL = re.compile(r"[^<>\"'{};=#]{1,400}|[^\s<>\";#][^\s<>\";]{0,400}\.\w{1,20}")
_QUOTES = ('"', "'", "`")

_MINUET = re.compile(r"[^\w\n]{1,8}language: ([\w.+#-]{1,40})[^\w\n]{0,8}\n.{1,8}indentation: use .{1,40}\n")
_TWINNY = re.compile(
    r"\n.{0,8} Language: .{1,40} \(([\w+#-]{1,40})\) .{0,8}\n.{0,8} File uri: (\S{1,2000}) \(\1\) .{0,8}\n"
)
_TWINNY_REACH_CHARS = 200  # characters from the start of that header to its "File uri"
_MAX_TWINNY_TRIES = 100  # the context above the header may have those words too
_CONTINUE_FILE = re.compile(r"(?:\A|\n\n)\+{5} (.{1,1000})\n")
_CONTINUE_DIVIDER = "<|system_separator_istruction_repository_level|>"  # so spelt


@dataclass(frozen=True)
class Parts:
    prefix: str
    suffix: str
    path: str | None = None
    repo: str | None = None
    snippets: tuple[Snippet, ...] = ()  # best first


@dataclass(frozen=True)
class _Shape:
    """A template of the form `opening` A `divider` B, then perhaps `closing`.

    A and B are the prefix and the suffix, in either order.
    """

    opening: str
    divider: str
    closing: str
    suffix_first: bool = False
    prefix_last: bool = False  # A is empty, and the prefix follows `closing`


def _shape(template: Template) -> _Shape:
    # SentencePiece's mark is a space in a prompt that is text. The first of them is left out.
    opening, divider, *closing = (re.sub("^▁", " ", part.spelling) for part in template if isinstance(part, Sentinel))
    prefix_last = bool(closing) and template[-1] == PREFIX
    suffix_first = template[1] == SUFFIX
    return _Shape(opening.lstrip(), divider, "".join(closing), suffix_first, prefix_last)


_SHAPES = (
    *dict.fromkeys(_shape(template) for family in FAMILIES if family.fim for template in family.orders.values()),
    _Shape("<[fim-prefix]>", "<[fim-suffix]>", "<[fim-middle]>"),  # Seed-Coder, in Continue's order
)
_OPENINGS = "|".join(dict.fromkeys(re.escape(shape.opening) for shape in _SHAPES))
_CURRENT_LABEL = re.compile(rf"(?:{_SEPARATOR.pattern})(?:[^\n<]{{0,400}}\n)?(?={_OPENINGS})")


def take_apart(prompt: str) -> Parts | None:
    """Returns a template's parts, or None unless all of `prompt` is one. Code that only mentions sentinels is none."""
    prompt = prompt.removeprefix(BOM)
    if bos := _BOS.match(prompt):
        prompt = prompt[bos.end() :]
    # Other files may mention sentinels too. The template is the one right under a file's label.
    label = _CURRENT_LABEL.search(prompt, 0, MAX_LEAD_CHARS) if _starts_with_files(prompt) else None
    return (_outermost(prompt, label.end()) if label else None) or _outermost(prompt, 0)


def _outermost(prompt: str, start: int) -> Parts | None:
    """Returns the parts of the template that starts first, since the file itself may hold another family's."""
    places = [(at, shape) for shape in _SHAPES if (at := prompt.find(shape.opening, start)) >= 0]
    for at, shape in sorted(places, key=lambda place: place[0]):
        lead, split = prompt[:at], _prefix_last if shape.prefix_last else _two_sides
        closed = bool(shape.closing) and not shape.prefix_last
        if _is_context(lead, closed) and (sides := split(shape, prompt, at + len(shape.opening))):
            return with_files(lead, *sides)
    return None


def _starts_with_files(text: str) -> bool:
    return bool(_REPO.match(text) or _SEPARATOR.match(text))


def _is_context(lead: str, closed: bool) -> bool:
    """Returns whether `lead` is what clients put before a template.

    One with no closing sentinel needs better evidence.
    """
    marked = lead.startswith("Context:") or _starts_with_files(lead)
    return bool(not lead.strip() or marked or lead.endswith("\n" if closed else "\n\n"))


def _prefix_last(shape: _Shape, prompt: str, start: int) -> tuple[str, str] | None:
    if not prompt.startswith(shape.divider, start):
        return None
    start += len(shape.divider)
    end = prompt.find(shape.closing, start)
    return (prompt[end + len(shape.closing) :], prompt[start:end]) if end >= 0 else None


def _two_sides(shape: _Shape, prompt: str, start: int) -> tuple[str, str] | None:
    end = len(prompt) - len(shape.closing)
    if not prompt.endswith(shape.closing) or (at := prompt.find(shape.divider, start, end)) < 0:
        return None
    if prompt.find(shape.divider, at + 1, end) >= 0:
        at = start + next(_own_dividers(shape, prompt[start:end]), at - start)
    first, second = prompt[start:at], prompt[at + len(shape.divider) : end]
    if shape.divider.startswith(" "):
        first = first.removeprefix(" ")
    return (second, first) if shape.suffix_first else (first, second)


def _own_dividers(shape: _Shape, body: str) -> Iterator[int]:
    """Yields the offsets of the divider, other than in quotes or in a template that the user's code spells out."""
    letters = {shape.opening: "o", shape.divider: "d", shape.closing: "c"}
    found = _marks(re.compile("|".join(map(re.escape, filter(None, letters)))), body)
    marks = [mark for mark in islice(found, _MAX_SENTINELS) if not _is_quoted(body, mark)]
    for match in re.finditer("od|doc|(d)", "".join(letters[mark[0]] for mark in marks)):
        if match[1]:
            yield marks[match.start()].start()


def _is_quoted(text: str, mark: re.Match[str]) -> bool:
    before, after = text[mark.start() - 1 : mark.start()], text[mark.end() : mark.end() + 1]
    return before in _QUOTES and before == after


def _marks(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yields the matches of a pattern of bounded width. A search holds up every thread, so each covers only a piece."""
    start = 0
    while start < len(text):
        end = start + _PIECE_CHARS
        for mark in pattern.finditer(text, start, end + _MAX_MARK_CHARS):
            if mark.start() >= end:
                break
            yield mark
            start = mark.end()
        start = max(start, end)


def last_blocks(pattern: re.Pattern[str], text: str, count: int) -> list[tuple[re.Match[str] | None, str]]:
    """Returns the last marks, each with the text up to the next. The text before all marks is a block with none."""
    marks = deque[re.Match[str] | None]([None], count)
    marks.extend(_marks(pattern, text))
    pairs = pairwise([*marks, None])
    return [(mark, text[mark.end() if mark else 0 : after and after.start()]) for mark, after in pairs]


def with_files(lead: str, prefix: str, suffix: str) -> Parts:
    """Reads the repository, the other files and the current path from the text before the template."""
    repo, blocks = None, last_blocks(_SEPARATOR, lead, MAX_SNIPPETS + 1)
    if mark := _REPO.match(lead):
        separator = next(_marks(_SEPARATOR, lead), None)
        repo, _, rest = lead[mark.end() : separator and separator.start()].partition("\n")
        blocks = [(before, text if before else rest) for before, text in blocks]
    files = [_file(text, _LABEL if before else _PATH) for before, text in blocks]
    path = files.pop().path if not files[-1].text.strip() else ""
    if lead.endswith("<file_sep>") and (current := _file(prefix, _PATH)).path and "\n" in prefix:
        path, prefix = current.path, current.text  # StarCoder2 has the path inside the prefix
    snippets = tuple(file for file in reversed(files) if file.text.strip())  # the nearest is the best
    return Parts(prefix, suffix, path or None, repo or None, snippets)


def _file(block: str, path: re.Pattern[str]) -> Snippet:
    line, _, text = block.partition("\n")
    return Snippet(line, text) if path.fullmatch(line) else Snippet("", block)


def unwrap(request: CompletionRequest, *, otherwise: str | None = None) -> CompletionRequest:
    """Returns the request with the client's prompt, its `prefix`, taken apart.

    With no suffix and no template, the suffix becomes `otherwise`.
    """
    if request.token_ids is not None:
        return request
    if request.suffix is None and asks_for_rewrite(request.prefix):
        return EditRequest(**vars(replace(request, snippets=())))
    # A client that names the file or its language in a field sends the text as it is.
    verbatim = request.path or request.language
    if request.suffix is None:
        request = _from_template(request) or replace(request, suffix=otherwise)
    if request.suffix is None or verbatim:
        return request
    bare = replace(request, prefix=request.prefix.removeprefix(BOM))
    inner = _without_minuet_header(_without_continue_files(_without_continue_repository(bare)))
    return request if inner is bare else inner


def _from_template(request: CompletionRequest) -> CompletionRequest | None:
    parts = take_apart(request.prefix)
    if not parts:
        return None
    inner = replace(request, prefix=parts.prefix, suffix=parts.suffix, repo=request.repo or parts.repo)
    inner = _without_twinny_header(inner, spaced=request.prefix.removeprefix(BOM).startswith("<PRE>"))
    return _learn(inner, path=parts.path, snippets=parts.snippets)


def _learn(
    request: CompletionRequest, path: str | None = None, language: str | None = None, snippets: tuple[Snippet, ...] = ()
) -> CompletionRequest:
    """Returns the request with what its prompt revealed. What the client said in a field stands."""
    return replace(
        request, path=request.path or path, language=request.language or language, snippets=request.snippets + snippets
    )


def _without_minuet_header(request: CompletionRequest) -> CompletionRequest:
    header = _MINUET.match(request.prefix)
    if not header:
        return request
    return _learn(replace(request, prefix=request.prefix[header.end() :]), language=header[1])


def _without_twinny_header(request: CompletionRequest, spaced: bool) -> CompletionRequest:
    """Returns the request without twinny's header.

    Its CodeLlama template is `spaced`: it has a space before the suffix that the file does not have.
    """
    header = _twinny_header(request.prefix)
    if not header:
        return request
    context = request.prefix[: header.start()]
    suffix = (request.suffix or "").removeprefix(" " if spaced else "")
    return _learn(
        replace(request, prefix=request.prefix[header.end() :], suffix=suffix),
        path=unquote(header[2].rpartition("/")[2]),
        language=header[1],
        snippets=(Snippet("", context),) if context.strip() else (),
    )


def _twinny_header(text: str) -> re.Match[str] | None:
    for words in islice(re.finditer(" File uri: ", text), _MAX_TWINNY_TRIES):
        if header := _TWINNY.search(text, max(0, words.start() - _TWINNY_REACH_CHARS), words.end() + 2 * 2000):
            return header
    return None


def _without_continue_repository(request: CompletionRequest) -> CompletionRequest:
    """Returns the request without Continue's repository blocks.

    For Qwen, Continue puts them in the prefix even when it sends the suffix apart.
    """
    lead, found, prefix = request.prefix.partition(_CONTINUE_DIVIDER)
    if not (found and lead.startswith("<|repo_name|>")):
        return request
    parts = with_files(lead + "\n", prefix, "")
    inner = replace(request, prefix=parts.prefix, repo=request.repo or parts.repo)
    return _learn(inner, path=parts.path, snippets=parts.snippets)


def _without_continue_files(request: CompletionRequest) -> CompletionRequest:
    """Returns the request without Continue's other files.

    For Codestral, Continue puts them and then the current one under `+++++ path` lines.
    """
    if not (request.prefix.startswith("+++++ ") and _CONTINUE_FILE.match(request.prefix)):
        return request
    blocks = last_blocks(_CONTINUE_FILE, request.prefix, MAX_SNIPPETS + 1)
    *others, current = (Snippet(mark[1], text) for mark, text in blocks if mark)
    return _learn(replace(request, prefix=current.text), path=current.path, snippets=tuple(reversed(others)))
