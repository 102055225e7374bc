"""`copilot-server uninstall`."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import psutil
import typer

from copilot_server.cli.models import megabytes
from copilot_server.cli.options import with_flags
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.local import background, local_server, state_folder
from copilot_server.local.editors import VSIX
from copilot_server.local.places import shown
from copilot_server.local.vsix import EXTENSION, run_code

Step = tuple[str, Callable[[], object]]

# These folders may hold the settings or the user's own models too, so only files of known names go.
_IN_CACHE = ("copilot-server.vsix", "kernels/*.so", "prepared/probe-*.onnx", "standin/" + "[0-9a-f]" * 12)
_IN_STATE = ("[0-9]*.json", "instead-of-*", "server-*.log", "server-*.lock")
_SAME_ACCOUNT = ("HOME", "XDG_STATE_HOME")
_EXIT_SECONDS = 5


@with_flags()
def uninstall(
    sources: SettingSources, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False
) -> None:
    """Stop your server, and remove what was written for it.

    This lists the editor configs, models and logs, and asks first. Your settings file stays.
    """
    caches = {VSIX.parent}
    with suppress(UserError):  # broken settings keep nobody from leaving
        caches.add(sources.load().cache_dir)
    steps = [*_processes(), *_editors(), *_models(caches), *_state()]
    typer.echo("\n".join(text for text, _ in steps) or "There is nothing to remove.")
    typer.echo(f"Keep {shown(sources.file)}, and the models that you or other programs put on disk")
    if steps and not yes and not _is_confirmed():
        raise UserError("nothing was removed; answer y, or pass --yes")
    failures = []
    for _, step in steps:
        try:
            step()
        except UserError as error:
            failures.append(str(error))
    for folder in (
        *(cache / name for cache in caches for name in ("converted", "prepared", "kernels", "standin")),
        *_own_folders(),
    ):
        with suppress(OSError):
            folder.rmdir()
    if failures:
        raise UserError("; ".join(failures))
    typer.echo("To remove the program itself: `pipx uninstall copilot-server`, or the same with `uv tool` or `pip`.")


def _is_confirmed() -> bool:
    try:
        return typer.confirm("Go ahead?")
    except typer.Abort:
        return False


def _processes() -> Iterator[Step]:
    """Yields the steps that end the product's processes.

    The adapters go first, since the next key in an open editor would start the server again.
    """
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, ValueError):
            program, script, *_ = (Path(word).stem.lower() for word in process.cmdline() if not word.startswith("-"))
            is_adapter = program.startswith("python") and script == "copilot-lsp"
            if is_adapter and process.username() == psutil.Process().username():
                theirs = process.environ()
                if all(theirs.get(name) == os.getenv(name) for name in _SAME_ACCOUNT):
                    yield f"End an open editor's copilot-lsp (process {process.pid})", partial(_end, process)
    for server in local_server.running():
        yield f"Stop the server at {server.url}", server.stop


def _end(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        process.kill()
        process.wait(_EXIT_SECONDS)


def _editors() -> Iterator[Step]:
    from copilot_server.local import installed

    def undo() -> None:
        if causes := installed.undo_all():
            raise UserError("; ".join(causes))

    if changes := installed.changes():
        files = dict.fromkeys(shown(Path(change.file)) for change in changes)
        yield "\n".join(f"Remove the config from {file}" for file in files), undo
    if any(change.editor == "vscode" for change in changes):
        yield (
            "Remove VS Code's extension",
            lambda: typer.echo(run_code("Removed the extension.", "--uninstall-extension", EXTENSION)),
        )


def _models(caches: set[Path]) -> Iterator[Step]:
    from copilot_server.models import downloads, stored

    for repository in downloads.repositories():
        if files := downloads.own_files(repository):
            text = f"Delete {megabytes(stored.size_of(files))} of downloads in {shown(repository)}"
            yield text, partial(stored.remove_download, repository, files)
        if others := downloads.files_of(repository) - files:
            size = megabytes(stored.size_of(others))
            yield (
                f"Keep {size} in {shown(repository)}, which may be another program's; see `models --remove`",
                lambda: None,
            )
    for cache in sorted(caches):
        for path in (*stored.made_folders(cache), *(path for pattern in _IN_CACHE for path in cache.glob(pattern))):
            yield f"Delete {shown(path)} ({megabytes(stored.size_of([path]))})", partial(stored.delete, path)


def _state() -> Iterator[Step]:
    from copilot_server.models.stored import delete

    def files_in(folder: Path) -> list[Path]:
        return [file for pattern in _IN_STATE for file in folder.glob(pattern)]

    for folder in filter(files_in, dict.fromkeys((*local_server.record_folders(), background.log_folder()))):
        yield (
            f"Delete the records and logs in {shown(folder)}",
            partial(lambda at: [*map(delete, files_in(at))], folder),
        )


def _own_folders() -> tuple[Path, ...]:
    """Returns the product's own folders, the innermost first."""
    return *local_server.record_folders(), background.log_folder(), VSIX.parent, state_folder.usual()
