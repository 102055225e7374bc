"""`copilot-server complete`."""

import asyncio
import re
import sys
import textwrap
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from copilot_server.cli.options import with_flags
from copilot_server.cli.status import own_servers, wait_until_loaded
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local.local_server import LocalServer
from copilot_server.progress import Progress
from copilot_server.request import CompletionRequest, Mode
from copilot_server.settings import Settings
from copilot_server.textfile import decode, read_bytes

if TYPE_CHECKING:
    from copilot_server.analysis.files.policy import FilePolicy
    from copilot_server.analysis.retrieval.gather import RetrievedSnippets
    from copilot_server.analysis.retrieval.project import Project

# Less than an editor indexes, since someone waits for it each time: the nearest files, then those whose own name is
# in the file, and those whose folder's name is.
_INDEXED_BYTES = {"near": 3_000_000, "name": 1_500_000, "folder": 500_000}
_LEAST_BYTES = 2000  # what opening and checking a file costs
_MAX_SENT_CHARS = 500_000  # on each side of the cursor; more than any window holds
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a file's text must not steer the terminal
_ANY_SERVER_WILL_DO = {"confidence", "api_key", "admin_key"}
_MORE_ROOM = {  # by the setting that bounded the prompt
    "latency_budget": "`latency_budget` keeps the first prompt at a new place this short. In an editor it then grows; "
    "--latency-budget 0 shows the whole one.",
    "window": "`window` bounds the prompt, and snippets get a share of it. Raise it for more.",
    "context_size": "`context_size` bounds the prompt, and snippets get a share of it. Raise it for more.",
}


@dataclass(frozen=True)
class _Answer:
    source: str
    text: str
    replaces: int  # characters after the cursor
    untrimmed: str
    reasons: tuple[str, ...]
    prompt: str
    prompt_tokens: int
    prompt_limit: str | None


@with_flags("confidence", "model", "port")
def complete(
    place: Annotated[str, typer.Argument(metavar="FILE:LINE:COL", help="Lines and columns count from 1.")],
    sources: SettingSources,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the model's text, why it was cut or hidden, and the snippets used.")
    ] = False,
    typing: Annotated[
        bool, typer.Option("--typing", help="Ask as an editor does while you type, when unsure text is hidden.")
    ] = False,
    context: Annotated[bool, typer.Option(help="Show the model what it needs from the project's other files.")] = True,
) -> None:
    """Print the suggestion for a place in a file.

    Your running server answers, unless a flag asks for something else than it has. Then a model is loaded.
    """
    from copilot_server.analysis.files.own_files import OwnFiles
    from copilot_server.analysis.files.policy import FilePolicy
    from copilot_server.analysis.retrieval.gather import RetrievedSnippets
    from copilot_server.cli.console import TerminalProgress

    settings, (path, request) = sources.load(), request_at(place)
    confidence = settings.confidence if "confidence" in sources.given() else None
    request = replace(request, explain=explain, confidence=confidence)
    if typing:
        request = replace(request, mode=Mode.TYPED, can_replace=True)
    with TerminalProgress() as progress:
        policy = FilePolicy(warn=progress.warn, own_files=OwnFiles(sources))
        policy.require(path, text := request.prefix + (request.suffix or ""))
        gathered = RetrievedSnippets()
        if context:
            project, label = _project_of(path, text, policy, progress)
            gathered = project.context(label, request.prefix, request.suffix or "")
            members = project.members(label, request.prefix, request.suffix or "") or ()
            request = replace(request, path=label, snippets=gathered.snippets, members=members)
        server = _suitable_server(sources, settings, progress)
        answer = _from_server(server, request) if server else _from_model(settings, request, progress)
    if context:
        answer = _without_unknown_names(answer, project, request)
    if explain:
        _explain(gathered, answer)
    if answer.replaces:
        print(f"It replaces the {answer.replaces} characters after the cursor.", file=sys.stderr)
    if answer.text:
        sys.stdout.buffer.write(answer.text.encode() + b"\n")
    else:
        print("no suggestion here" + "; --explain says why" * (not explain), file=sys.stderr)


def _project_of(path: Path, text: str, policy: "FilePolicy", progress: Progress) -> tuple["Project", str]:
    """Returns the file's project, and the file's path in it."""
    from copilot_server.analysis.files.roots import find_root
    from copilot_server.analysis.retrieval.project import Project

    file = path.absolute().parent.resolve() / path.name
    root = find_root(file)
    label = file.relative_to(root).as_posix()
    progress.update("Reading the project")
    project = Project(root, policy)
    project.load(label, _nearest_or_named_in(text))
    if project.notice:
        progress.note(project.notice.capitalize() + ".")
    return project, label


def _nearest_or_named_in(text: str) -> Callable[[str, int], bool]:
    """Returns the test of which files to index. It must be shown the nearest first, each with its size."""
    words, room = {*re.findall(r"\w+", text), *re.findall(r"[\w-]+", text)}, dict(_INDEXED_BYTES)

    def takes(path: str, size: int) -> bool:
        *_, folder, name = f"/{path}".split("/")
        reasons = {"near": True, "name": name.partition(".")[0] in words, "folder": folder in words}
        reason = next((each for each, holds in reasons.items() if holds and room[each] > 0), None)
        if reason:
            room[reason] -= max(size, _LEAST_BYTES)
        return reason is not None

    return takes


def _without_unknown_names(answer: _Answer, project: "Project", request: CompletionRequest) -> _Answer:
    """Returns the answer, cut before any name that the project does not have, as it would be in an editor."""
    following = (request.suffix or "")[answer.replaces :]
    length = project.valid_length(request.path or "", request.prefix, following, answer.text)
    if length == len(answer.text):
        return answer
    reasons = (*answer.reasons, "it names something that its module or class lacks")
    return replace(answer, text=answer.text[:length], replaces=answer.replaces if length else 0, reasons=reasons)


def _suitable_server(sources: SettingSources, settings: Settings, progress: Progress) -> LocalServer | None:
    """Returns a server that runs with every setting that this command was given, preferring the one that editors
    use.
    """
    wanted = settings.model_dump(mode="json", include=sources.given().keys() - _ANY_SERVER_WILL_DO - {"port"})
    for server in sorted(own_servers(sources), key=lambda each: each.port != settings.port):
        theirs = server.report("/admin/status").get("settings")
        if theirs and wanted.items() <= theirs.items() and wait_until_loaded(server, progress):
            return server
    return None


def _from_server(server: LocalServer, request: CompletionRequest) -> _Answer:
    body = {
        "prompt": request.prefix[-_MAX_SENT_CHARS:],
        "suffix": (request.suffix or "")[:_MAX_SENT_CHARS],
        "path": request.path,
        "files": [asdict(snippet) for snippet in request.snippets],
        "members": request.members,
        "max_tokens": request.sampling.max_tokens,
        "confidence": request.confidence,
        "explicit": request.explicit,
        "replace": request.can_replace,
        "explain": True,  # which also keeps it out of the counts of suggestions
    }
    reply = server.endpoint.ask("/v1/completions", body, timeout=None)
    choice = reply["choices"][0]
    return _Answer(
        f"{reply['model']}, on your server at {server.url}",
        choice["text"],
        choice.get("replaces", 0),
        choice["untrimmed"],
        tuple(choice["reasons"]),
        reply["prompt"],
        reply["usage"]["prompt_tokens"],
        reply.get("prompt_limit"),
    )


def _from_model(settings: Settings, request: CompletionRequest, progress: Progress) -> _Answer:
    from copilot_server.serving.loader import load_service

    alone = settings.model_copy(update={"prefetch": False, "edit_model": None})  # no second key follows
    with closing(load_service(alone, progress)) as service:
        suggestion = asyncio.run(service.complete(request))
    edit, usage = suggestion.edits[0], suggestion.usage
    source = f"{service.card.model.name}, loaded for this command"
    return _Answer(
        source,
        edit.text,
        edit.end,
        edit.untrimmed or "",
        edit.reasons,
        usage.prompt_text or "",
        usage.prompt_tokens,
        usage.prompt_limit,
    )


def _explain(context: "RetrievedSnippets", answer: _Answer) -> None:
    """Prints the explanation to stderr, so that stdout is still the suggestion alone."""
    from copilot_server.analysis.retrieval.gather import outcomes

    found = list(outcomes(context, answer.prompt))
    used = [each for each in found if each.used]
    lines = [f"The model is {answer.source}."]
    lines += [f"The prompt has {answer.prompt_tokens} tokens, and {len(used)} of {len(found)} snippets."]
    for each in used:
        lines += ["", f"{each.path} ({each.reason})", textwrap.indent(each.used, "    ")]
    lines += [""] * (used != found) + [f"No room for {each.path} ({each.reason})" for each in found if not each.used]
    if used != found and answer.prompt_limit:
        lines.append(_MORE_ROOM[answer.prompt_limit])
    if answer.untrimmed:
        lines += ["", "The model wrote:", *(f"  | {line}" for line in answer.untrimmed.split("\n"))]
    else:
        lines += ["", "The model wrote nothing." if answer.prompt_tokens else "The model was not asked."]
    lines += [f"{'Trimmed' if answer.text else 'Hidden'}: {reason}" for reason in answer.reasons]
    print(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", "\n".join(lines)), end="\n\n", file=sys.stderr)


def _read(path: Path) -> str:
    from copilot_server.analysis.files.source import decode_source

    data = read_bytes(path)
    text = decode_source(data, path)
    if text == decode(data) != decode(data, "ignore"):
        print(f"{path} is not valid UTF-8; its other bytes are read as Windows-1252.", file=sys.stderr)
    return text


def request_at(place: str) -> tuple[Path, CompletionRequest]:
    parts = re.fullmatch(r"(.+):([0-9]{1,9}):([0-9]{1,9})", place, re.DOTALL)
    if not parts:
        raise UserError(f"{place!r} is not FILE:LINE:COL, such as app.py:12:5")
    path, line, column = Path(parts[1]), int(parts[2]), int(parts[3])
    # Models, and the rules for where a suggestion ends, do not take a lone CR for a line end.
    text = re.sub(r"\r(?!\n)", "\n", _read(path))
    pieces = re.split(r"(\r?\n)", text)
    lines = pieces[::2]
    if not 1 <= line <= len(lines):
        raise UserError(f"{path} has lines 1 to {len(lines)}, not {line}")
    if not 1 <= column <= len(lines[line - 1]) + 1:
        raise UserError(f"line {line} of {path} has columns 1 to {len(lines[line - 1]) + 1}, not {column}")
    offset = sum(map(len, pieces[: 2 * (line - 1)])) + column - 1
    label = path.name if path.is_absolute() else path.as_posix()
    return path, CompletionRequest(text[:offset], text[offset:], path=label, mode=Mode.EXPLICIT)
