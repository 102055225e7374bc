"""`copilot-server debug`: single stages of the pipeline, JSON lines in and out."""

import json
import sys
from collections.abc import Iterator
from typing import Literal, TypeVar

import typer
from pydantic import BaseModel, ValidationError

from copilot_server.cli.options import with_settings
from copilot_server.errors import UserError
from copilot_server.request import Chunk, CompletionRequest, Snippet
from copilot_server.settings import Settings, from_home

app = typer.Typer(help="Run one stage of the pipeline on JSON lines.")

Row = TypeVar("Row", bound=BaseModel)


class PromptRow(BaseModel):
    prefix: str
    suffix: str = ""
    repo: str | None = None
    path: str | None = None
    language: str | None = None
    files: list[Snippet] | None = None


class FitRow(BaseModel):
    prefix: str
    suffix: str
    raw: str
    finish: Literal["stop", "length"] = "stop"
    language: str | None = None
    path: str | None = None
    family: str | None = None


@app.callback(invoke_without_command=True)
def stages(context: typer.Context) -> None:
    if not context.invoked_subcommand:
        print(context.get_help())


@app.command()
@with_settings
def prompt(settings: Settings) -> None:
    """Turn {prefix, suffix} into {ids, text}: the family's plain layout, with no anchor or healing.

    A row may also have repo, path, language and files. --model may be a vocabulary-only GGUF or a tokenizer file.
    """
    from copilot_server.cli.console import TerminalProgress
    from copilot_server.prompt.families import choose_family
    from copilot_server.prompt.layout import Layout, Surroundings
    from copilot_server.serving.loader import choose_models
    from copilot_server.vocabulary import load_vocabulary

    path = from_home(settings.model or "")
    name = path.name if path.is_dir() or path.suffix == ".gguf" else f"{path.resolve().parent.name}/{path.name}"
    if not settings.model or not path.exists():
        with TerminalProgress() as progress:
            model, _ = choose_models(settings, progress)
        path, name = model.path, model.name
    vocabulary = load_vocabulary(path)
    layout = Layout(vocabulary, choose_family(vocabulary, name, settings.family), settings.order)
    for row in _rows(PromptRow):
        ids = layout.plain(row.prefix, row.suffix, Surroundings(row.path, row.language, row.repo, row.files or ()))
        print(json.dumps({"ids": ids, "text": vocabulary.spell(ids)}), flush=True)


@app.command()
def fit() -> None:
    """Turn {language, prefix, suffix, raw, finish} into {document}: the file after accepting the trimmed text.

    A row may also have path and family.
    """
    from copilot_server.completion.trimming import Trimmer
    from copilot_server.prompt.families import FAMILIES

    sentinels = {family.name: family.sentinels for family in FAMILIES}
    for row in _rows(FitRow):
        request = CompletionRequest(row.prefix, row.suffix, path=row.path, language=row.language)
        trimmer = Trimmer(request, sentinels.get(row.family or "", ()), confidence=0)
        text = trimmer.fit(Chunk(0, row.raw, row.finish)).text
        print(json.dumps({"document": row.prefix + text + row.suffix}), flush=True)


def _rows(shape: type[Row]) -> Iterator[Row]:
    for number, line in enumerate(sys.stdin.buffer, start=1):
        if not line.strip():
            continue
        try:
            yield shape.model_validate(json.loads(line))
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"line {number}: {'.'.join(map(str, problem['loc'])) or 'row'}: {problem['msg']}") from None
        except (ValueError, RecursionError):
            raise UserError(f"line {number} is not JSON") from None
