"""Decides which copy of a model suits this machine's free memory, and where it will run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from copilot_server.machine.gpus import Gpu
from copilot_server.machine.hardware import Hardware
from copilot_server.models.description import GGUF_BACKENDS
from copilot_server.models.footprint import Footprint, working_bytes
from copilot_server.settings import BackendName, Settings

T = TypeVar("T")
Device = Literal["gpu", "gpu and cpu", "cpu", "nowhere"]

_SHARED_MEMORY_SHARE = 0.7  # of main memory, which is about what macOS and Linux let an integrated GPU take


@dataclass(frozen=True)
class LoadOption(Generic[T]):
    """Describes one copy of a model on one backend."""

    copy: T
    backend: BackendName
    footprint: Footprint
    on_disk: bool = False


@dataclass(frozen=True)
class Machine:
    hardware: Hardware
    backends: Sequence[BackendName]  # those that can run, the preferred one first
    llama_gpus: tuple[Gpu, ...]  # those that this build of llama.cpp sees, if it may use them
    settings: Settings

    def gpus(self, backend: BackendName) -> tuple[Gpu, ...]:
        if backend == "llamacpp":
            return self.llama_gpus
        if backend == "onnx":
            return ()
        nvidia, amd = ([gpu for gpu in self.hardware.gpus if gpu.maker == maker] for maker in ("NVIDIA", "AMD"))
        return tuple(nvidia or amd)

    def free_bytes(self, backend: BackendName) -> float:
        return sum(map(self._free, self.gpus(backend)))

    def needed_bytes(self, candidate: LoadOption[T], sequences: int) -> float:
        return candidate.footprint.total(self.settings, sequences) + working_bytes(candidate.backend)

    def fits_gpus(self, candidate: LoadOption[T], sequences: int, spare: float = 0) -> bool:
        footprint = candidate.footprint
        return footprint.total(self.settings, sequences) - footprint.embeddings + spare <= self._room(candidate.backend)

    def with_one_gpu(self) -> "Machine":
        """Returns the machine with only the GPU that has the most free memory."""

        def freest(gpus: Sequence[Gpu]) -> tuple[Gpu, ...]:
            return tuple(sorted(gpus, key=lambda gpu: (gpu.integrated, -gpu.free))[:1])

        hardware = replace(self.hardware, gpus=freest(self.gpus("exllamav2")))
        return replace(self, hardware=hardware, llama_gpus=freest(self.llama_gpus))

    def choose(self, candidates: Sequence[LoadOption[T]]) -> tuple[LoadOption[T], Device]:
        """Returns the copy to load, and its device.

        `candidates` are best first. Of one backend's equally suitable copies, one that is on disk wins.
        """
        for suitable, device in self._by_speed(candidates):
            if suitable:
                stored = (each for each in suitable if each.on_disk)
                return next(stored, suitable[0]), device
        return min(candidates, key=lambda each: (not each.on_disk, each.footprint.weights)), "nowhere"

    def _by_speed(self, candidates: Sequence[LoadOption[T]]) -> Iterator[tuple[list[LoadOption[T]], Device]]:
        counts = self.settings.sequence_counts
        for backend in dict.fromkeys(each.backend for each in candidates):
            for sequences in counts:
                yield (
                    [each for each in candidates if each.backend == backend and self.fits_gpus(each, sequences)],
                    "gpu",
                )
        room = self._room("llamacpp")
        memory = self.hardware.memory + (0 if any(gpu.integrated for gpu in self.llama_gpus) else room)
        fitting = [each for each in candidates if each.footprint.total(self.settings, counts[-1]) <= memory]
        if room:
            # With --gpu-layers, the user has said how to divide it.
            yield (
                sorted(
                    (each for each in fitting if each.backend == "llamacpp"), key=lambda each: each.footprint.weights
                ),
                "gpu" if self.settings.gpu_layers else "gpu and cpu",
            )
        yield [each for each in fitting if each.backend in GGUF_BACKENDS], "cpu"

    def _room(self, backend: BackendName) -> float:
        """Returns the bytes that are free for weights and cache."""
        return sum(max(0, self._free(gpu) - working_bytes(backend)) for gpu in self.gpus(backend))

    def _free(self, gpu: Gpu) -> float:
        shared = self.hardware.memory * _SHARED_MEMORY_SHARE
        return min(gpu.free if gpu.memory else shared, shared) if gpu.integrated else gpu.free
