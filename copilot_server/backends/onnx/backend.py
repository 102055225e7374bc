"""Sizes and loads the ONNX Runtime backend."""

from contextlib import ExitStack, closing
from dataclasses import replace
from weakref import WeakKeyDictionary

from copilot_server.backends.base import Backend
from copilot_server.backends.onnx.network import Network
from copilot_server.backends.onnx.prepared import MAX_DIVERGENCE, prepared
from copilot_server.backends.onnx.runner import OnnxRunner
from copilot_server.backends.runner import Runner
from copilot_server.backends.startup import Sizes, describe_cpu, start
from copilot_server.machine import hardware
from copilot_server.models.description import ModelDescription
from copilot_server.progress import Progress
from copilot_server.settings import Settings

_weight_bytes = WeakKeyDictionary[OnnxRunner, int]()


def load(model: ModelDescription, draft: ModelDescription | None, settings: Settings, progress: Progress) -> Backend:
    if settings.cache_type != "f16":
        progress.note(f"ONNX Runtime has no {settings.cache_type} cache, but takes memory only for what is cached.")
    threads = settings.threads or hardware.usable_threads()
    sizes = Sizes.of(model, draft, settings, settings.sequence_counts[0], on_gpu=False)
    wanted = [(model, sizes)]
    if draft and settings.speculation != "off":
        wanted.append((draft, replace(sizes, cache=sizes.context, slots=1)))
    with ExitStack() as opened:  # after a failed swap the process lives on
        loaded: list[tuple[ModelDescription, Runner]] = [
            (each, opened.enter_context(closing(_open(each, own, threads, settings, progress)))) for each, own in wanted
        ]
        backend = start(loaded, sizes, describe_cpu(threads), settings, progress)
        opened.pop_all()
    return backend


def allocated_bytes() -> int:
    """Returns the bytes of loaded weights."""
    return sum(size for runner, size in _weight_bytes.items() if runner.is_open)


def _open(model: ModelDescription, sizes: Sizes, threads: int, settings: Settings, progress: Progress) -> OnnxRunner:
    network = Network(model.path)
    graph, report = prepared(model, network, settings.cache_dir, threads, progress, shared=settings.workers > 1)
    if report.divergence > MAX_DIVERGENCE:
        progress.warn(
            f"{model.name} loses accuracy on ONNX Runtime ({report.divergence:.3f} nats a token); "
            "--backend llamacpp may suit it better."
        )
    progress.update(f"Loading {model.name}")
    runner = OnnxRunner(graph, network, sizes, threads)
    _weight_bytes[runner] = report.size
    return runner
