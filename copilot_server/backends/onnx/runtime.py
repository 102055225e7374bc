"""Opens ONNX Runtime sessions that are quiet, sleep between passes and can be interrupted."""

import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from copilot_server.backends.runner import InterruptedPassError
from copilot_server.errors import UserError

try:
    import onnxruntime as ort
except ImportError as error:
    raise UserError(f"ONNX Runtime cannot be loaded ({error}); install it again") from error

__all__ = ["add_packed_weights", "open_session", "ort", "run"]

_FATAL = 4  # the least that is logged; a failure is raised as well
_POLL_SECONDS = 0.002

ort.disable_telemetry_events()  # Windows' event tracing
ort.set_default_logger_severity(_FATAL)


def open_session(graph: Path | bytes, threads: int, options: ort.SessionOptions | None = None) -> ort.InferenceSession:
    options = options or ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is written as it should run
    options.enable_mem_pattern = False  # a plan would be kept for each shape of pass
    options.add_session_config_entry("session.force_spinning_stop", "1")
    source = graph if isinstance(graph, bytes) else os.fspath(graph)
    try:
        return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # the library raises nothing more specific, even for want of memory
        raise UserError(f"ONNX Runtime cannot load the model: {' '.join(str(error).split())}") from None


def add_packed_weights(graph: Path, weights_name: str) -> None:
    """Saves a graph again with its weights as the runtime packs them, which a session then maps instead of holding."""
    with tempfile.TemporaryDirectory(dir=graph.parent) as folder:
        options = ort.SessionOptions()
        options.optimized_model_filepath = os.fspath(Path(folder, graph.name))
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights_name)
        options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
        open_session(graph, 1, options)
        for name in (graph.name, weights_name):
            Path(folder, name).replace(graph.with_name(name))


def run(session: ort.InferenceSession, binding: ort.IOBinding, interrupted: Callable[[], bool] | None) -> None:
    """Runs a pass. The runtime calls nothing back, so another thread asks `interrupted` and tells it to stop."""
    if not interrupted:
        session.run_with_iobinding(binding)
        return
    options, ended = ort.RunOptions(), threading.Event()

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            if interrupted():
                options.terminate = True
                return

    if interrupted():
        raise InterruptedPassError
    watcher = threading.Thread(target=watch, name="pass watcher", daemon=True)
    watcher.start()
    try:
        session.run_with_iobinding(binding, options)
    except Exception:  # the library raises nothing more specific
        if options.terminate:
            raise InterruptedPassError from None
        raise
    finally:
        ended.set()
        watcher.join()
