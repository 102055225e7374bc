"""Finds out whether this processor's integer products can take any bytes, by trying the largest."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from copilot_server.backends.onnx.runtime import open_session
from copilot_server.models.files import digest

_SIZE = 64


def pairs_overflow(folder: Path) -> bool:
    """Returns whether the largest bytes overflow. Without VNNI, x86 adds each two neighbouring products in 16 bits."""
    session = open_session(_probe(folder), threads=1)
    products = (session.run(None, {"x": np.full((tokens, _SIZE), 255, np.uint8)})[0] for tokens in (1, 4, _SIZE))
    return any((product != _SIZE * 255 * 127).any() for product in products)


def _probe(folder: Path) -> bytes:
    """Returns a graph of one product. It is kept in `folder`, since importing its builder takes half a second."""
    for file in folder.glob("probe-*.onnx"):
        with suppress(OSError):
            if file.name == _file_name(kept := file.read_bytes()):
                return kept
    from copilot_server.backends.onnx.builder import Builder

    builder, one = Builder(), np.float32(1)
    x, weights = builder.input("x", np.uint8, "tokens", _SIZE), np.full((_SIZE, _SIZE), 127, np.int8)
    builder.op("ms.MatMulIntegerToFloat", x, weights, one, one, outputs=[builder.output("y", np.float32)])
    graph = builder.serialised()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _file_name(graph)).write_bytes(graph)
    return graph


def _file_name(graph: bytes) -> str:
    return f"probe-{digest(graph)}.onnx"
