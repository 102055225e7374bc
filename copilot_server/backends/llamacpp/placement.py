"""Decides how much of a model goes on which GPUs, given their free memory."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from copilot_server.machine.gpus import Gpu
from copilot_server.models.footprint import Footprint, working_bytes
from copilot_server.settings import Settings

EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"  # in a tensor's name, after its layer's number

_LAYER = re.compile(r"blk\.(\d+)\.")


@dataclass(frozen=True)
class Placement:
    sequences: int
    gpus: tuple[int, ...] = ()  # by their place in the list that was given; none is the CPU
    layers: int | None = None  # on the GPUs, counted from the output layer down; None is all
    cpu_experts: tuple[int, ...] = ()  # the layers whose experts stay in main memory

    def describe(self, gpus: Sequence[Gpu]) -> str:
        names = " + ".join(gpus[index].name for index in self.gpus)
        if self.cpu_experts:
            return f"{names}, with {len(self.cpu_experts)} layers' experts on the CPU"
        return f"{names}, {self.layers or 'all'} layers"


def place(
    tensors: Mapping[str, int], footprint: Footprint, gpus: Sequence[Gpu], settings: Settings, reserved: float = 0
) -> Placement:
    """Returns where the layers go. `tensors` are sizes by name, and `reserved` bytes are left for a draft model.

    One GPU is quicker than several, and experts cost less on the CPU than layers do, since a token reads few of them.
    """
    counts = settings.sequence_counts
    everywhere = tuple(range(len(gpus)))
    if not gpus or settings.gpu_layers == 0:
        return Placement(counts[0])
    if settings.gpu_layers:
        return Placement(counts[0], everywhere, settings.gpu_layers)

    layers, experts = (
        _by_layer(tensors),
        _by_layer({name: size for name, size in tensors.items() if re.search(EXPERTS, name)}),
    )
    # The embeddings stay in main memory, but a model with no output layer uses a copy of them as one.
    output = tensors.get("output.weight") or tensors.get("token_embd.weight", 0)
    weights = sum(layers.values()) + output
    rooms = [max(0, gpu.free - working_bytes("llamacpp")) if gpu.memory else math.inf for gpu in gpus]
    freest = max(everywhere, key=rooms.__getitem__)
    for sequences in counts:
        for chosen in ((freest,), everywhere):
            if weights + footprint.cache(settings, sequences) + reserved <= sum(rooms[index] for index in chosen):
                return Placement(sequences, chosen)

    usable, room = tuple(index for index in everywhere if rooms[index]), sum(rooms) - reserved
    # A cache for two costs few experts, and spares computing them for a whole prompt again.
    for sequences in counts:
        excess = weights + footprint.cache(settings, sequences) - room
        for count in range(1, len(experts) + 1):
            moved = _spread(sorted(experts), count)
            if sum(experts[layer] for layer in moved) >= excess:
                return Placement(sequences, usable, cpu_experts=moved)
    cache = footprint.cache(settings, counts[-1]) / max(1, len(layers))
    fitting = 0
    for size in (output, *(layers[layer] + cache for layer in sorted(layers, reverse=True))):
        if (room := room - size) < 0:
            break
        fitting += 1
    return Placement(counts[-1], usable, fitting) if fitting > 1 else Placement(counts[0])


def _by_layer(tensors: Mapping[str, int]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for name, size in tensors.items():
        if layer := _LAYER.match(name):
            sizes[int(layer[1])] = sizes.get(int(layer[1]), 0) + size
    return sizes


def _spread(layers: Sequence[int], count: int) -> tuple[int, ...]:
    """Returns `count` layers, evenly spaced: llama.cpp divides layers among several GPUs as if all were of one size."""
    return tuple(layers[index * len(layers) // count] for index in range(count))
