"""`copilot-server doctor`: what this machine can run, whether an editor has called, and the self-test."""

import platform
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from copilot_server import __version__
from copilot_server.backends.exllama.installation import version_of
from copilot_server.backends.registry import is_remote, load_backend, obstacles, this_machine
from copilot_server.cli.options import with_flags
from copilot_server.cli.status import report, show
from copilot_server.config import SettingSources
from copilot_server.errors import UserError
from copilot_server.machine.gpus import GIB, Gpu
from copilot_server.machine.hardware import Hardware, detect
from copilot_server.progress import Progress
from copilot_server.settings import Settings

if TYPE_CHECKING:
    from copilot_server.backends.base import Backend

RANDOM_MODEL = "random"

_PACKAGES = ("onnxruntime", "llama-cpp-python", "torch", "exllamav2", "flash-attn", "exllamav3", "triton", "tokenizers")
# The least that the checks need. One of them fills the context, which at its usual size takes minutes on a CPU.
_SMALL_CONTEXT = 512
_TOO_SMALL = f"the self-test needs a context and a cache of at least {_SMALL_CONTEXT} tokens"


@with_flags("model", "backend", "draft_model", "remote", "port")
def doctor(
    sources: SettingSources,
    selftest: Annotated[
        bool, typer.Option("--selftest", help="Also test and time --model, or else a small random-weight model.")
    ] = False,
) -> None:
    """Show the hardware, the usable backends and the server."""
    settings = sources.load()
    show([*_machine(detect()), *report(sources)])
    if is_remote(settings):
        show([("remote", "chosen in place of the backends above; --selftest tries it")])
    if selftest:
        with tempfile.TemporaryDirectory() as folder:
            failures = _selftest(settings if is_remote(settings) else _with_random_models(settings, Path(folder)))
        typer.echo(f"\nThe self-test {'FAILED' if failures else 'passed'}.")
        if is_remote(settings) and any("log-prob" in detail for detail in failures):
            typer.echo("A log-probability that is a little off can be the rounding of the server's quantised weights.")
        elif failures and settings.cache_type != "f16":
            typer.echo("A quantised cache's rounding can be enough to fail it; compare with --cache-type f16.")
        raise typer.Exit(1 if failures else 0)


def _machine(hardware: Hardware) -> Iterator[tuple[str, str]]:
    yield "copilot-server", f"{__version__} on Python {platform.python_version()}, {sys.executable}"
    yield "system", f"{platform.system()} {platform.machine()}"
    yield "CPU", f"{hardware.threads} usable cores, {hardware.memory / GIB:.0f} GiB of memory"
    yield from (("GPU", _gpu(gpu)) for gpu in hardware.gpus)
    if not hardware.gpus:
        yield "GPU", "none found"
    yield "packages", ", ".join(f"{name} {version}" for name in _PACKAGES if (version := version_of(name)))
    for name, reason in obstacles(hardware).items():
        if reason:
            yield name, f"cannot run: {reason}"
        else:
            yield name, _llama_cpp(hardware) if name == "llamacpp" else "can run; --selftest tries it"


def _gpu(gpu: Gpu) -> str:
    facts = [gpu.name]
    if gpu.integrated:
        facts.append("sharing main memory")
    elif gpu.memory:
        facts.append(f"{gpu.memory / GIB:.0f} GiB with {gpu.free / GIB:.1f} free")
    if gpu.compute:
        facts.append(f"compute capability {gpu.compute[0]}.{gpu.compute[1]}")
    return ", ".join(facts)


def _llama_cpp(hardware: Hardware) -> str:
    try:
        from copilot_server.machine.llama_devices import gpus_at_start
    except UserError as error:
        return f"cannot run: {error}"
    if gpus := gpus_at_start():
        return f"can run, also on the {' and the '.join(gpu.name for gpu in gpus)}"
    return "can run, on the CPU" + " only; `copilot-server install-gpu` installs a GPU build" * bool(hardware.gpus)


def _with_random_models(settings: Settings, folder: Path) -> Settings:
    from copilot_server.selftest.random_model import MILD, SHARP, write_random_model

    changes: dict[str, object] = {}
    if settings.model in (None, RANDOM_MODEL):
        typer.echo("\nThe model has random weights, so its speed means little. Pass --model to test your own.")
        model = write_random_model(folder / RANDOM_MODEL, attention=SHARP if settings.cache_type == "f16" else MILD)
        changes |= {"model": str(model), "cache_dir": folder}
    if settings.draft_model == RANDOM_MODEL:
        changes |= {"draft_model": str(write_random_model(folder / "random-draft", seed=1))}
    return settings.model_copy(update=changes)


def _selftest(settings: Settings) -> list[str]:
    """Returns what each failed check said."""
    from copilot_server.cli.console import TerminalProgress
    from copilot_server.selftest.contract import CODE
    from copilot_server.selftest.runner import run_trial
    from copilot_server.serving.loader import choose_models
    from copilot_server.vocabulary import load_vocabulary

    with TerminalProgress() as progress:
        model, draft = choose_models(settings, progress)
    on_cpu = not this_machine(settings).gpus(model.backend)
    if (on_cpu or model.backend == "remote") and not settings.context_size:
        settings = settings.model_copy(update={"context_size": _SMALL_CONTEXT})
    if settings.sizes(model.context_limit)[0] < _SMALL_CONTEXT:
        raise UserError(_TOO_SMALL)

    def load(speculating: bool, progress: Progress | None) -> "Backend":
        chosen = settings.model_copy(update={"speculation": "always" if speculating else "off"})
        mode = "" if model.backend == "remote" else f", {'with' if speculating else 'without'} speculation"
        if not progress:
            typer.echo(f"\n{model.name}{mode}")
        with TerminalProgress() as terminal:
            backend = load_backend(model, draft if speculating else None, chosen, progress or terminal)
        if backend.info.context_size < _SMALL_CONTEXT:  # a remote server's is known only now
            backend.close()
            raise UserError(_TOO_SMALL)
        return backend

    vocabulary = load_vocabulary(model.path)
    opening = [] if vocabulary.bos is None else [vocabulary.bos]
    failures = []
    for result in run_trial(load, opening + vocabulary.encode(CODE)):
        typer.echo(f"  {'ok' if result.passed else 'FAIL':<6}{result.name:<18}{result.detail}".rstrip())
        if not result.passed:
            failures.append(result.detail)
    return failures
