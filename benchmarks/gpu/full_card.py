"""Take most of the GPU's memory, as a small or busy card would have it, and see that the server copes."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from copilot_server.machine.gpus import GIB
from copilot_server.selftest.contract import CODE
from copilot_server.selftest.harness import require
from tests.support.server import Server

_ADMIN = {"Authorization": "Bearer admin"}


def free_gib() -> float:
    return torch.cuda.mem_get_info()[0] / GIB


def size_gib(model: Path) -> float:
    return sum(file.stat().st_size for file in model.iterdir()) / GIB


@contextmanager
def serving(free: float, *flags: object) -> Iterator[Server]:
    """On a card that has only so many GiB free."""
    taken = torch.empty(max(0, int((free_gib() - free) * GIB)), dtype=torch.uint8, device="cuda")
    server = Server(*flags, "--admin-key", "admin", "--log", "off")
    try:
        server.wait_until_ready(timeout=300)
        yield server
    finally:
        print(server.output)
        server.stop()
        del taken
        torch.cuda.empty_cache()


def served(server: Server) -> dict[str, object]:
    """After a prompt that fills a chunk, since some buffers are made only when they are first needed."""
    started = time.perf_counter()
    reply = server.complete(prompt=CODE * 2, max_tokens=8, ignore_eos=True)
    require(reply["usage"]["completion_tokens"] == 8, "the answer is short")
    (model,) = json.loads(server.send("/admin/status", headers=_ADMIN)[1])["models"]
    return {"device": model["device"], "left_gib": round(free_gib(), 2), "s": round(time.perf_counter() - started, 2)}


def offloading(dense: Path, experts: Path) -> Iterator[tuple[str, dict[str, object]]]:
    for name, model, free, sign in (
        ("just fits", dense, size_gib(dense) + 1.4, "all layers"),
        ("layers", dense, size_gib(dense) * 0.75, " layers"),
        ("experts", experts, size_gib(experts) * 0.5 + 1.4, "experts on the CPU"),
    ):
        with serving(free, "--backend", "llamacpp", "--model", model) as server:
            figures = served(server)
            yield name, figures | {"free_gib": round(free, 2)}
            require(str(figures["device"]).endswith(sign), f"with {free:.1f} GiB free it ran on {figures['device']}")
            require(("on the CPU" in server.output) == (name != "just fits"), "the warning is wrong or missing")


def failed_swap(backend: str, large: Path, small: Path) -> Iterator[tuple[str, dict[str, object]]]:
    free = size_gib(large) + 1.5
    with serving(free, "--backend", backend, "--model", large) as server:
        yield "just fits", served(server) | {"free_gib": round(free, 2)}
    with serving(size_gib(large) * 0.5, "--backend", backend, "--model", small) as server:
        before = served(server)
        status, text = server.send("/admin/load", {"model": str(large), "backend": backend}, _ADMIN)
        require(status == 400 and "do not fit" in text, f"a model that is too large gave {status}: {text}")
        after = served(server)
        yield "failed swap", {"left_before_gib": before["left_gib"], "left_after_gib": after["left_gib"]}
        require(after["left_gib"] > before["left_gib"] - 0.25, "the failed load kept some of the card")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", required=True)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--other", type=Path, required=True, help="llama.cpp: a mixture of experts; else a small model")
    options = parser.parse_args()
    models, figures = (options.model, options.other), {}
    for name, row in offloading(*models) if options.backend == "llamacpp" else failed_swap(options.backend, *models):
        figures[name] = row
        print("FIGURES", json.dumps(figures))


if __name__ == "__main__":
    main()
