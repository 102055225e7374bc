"""Writes the GGUF file: the header through the gguf library, then the weights as a stream."""

import math
from pathlib import Path
from typing import BinaryIO

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

from copilot_server.models.convert.architecture import Architecture, MappedTensor
from copilot_server.models.convert.vocabulary import write_vocabulary
from copilot_server.models.convert.weights import interleave_rotary, row_blocks
from copilot_server.models.files import replacing, require_space
from copilot_server.models.folder import ModelFolder
from copilot_server.progress import Progress


def convert(folder: ModelFolder, quant: str, target: Path, progress: Progress) -> None:
    """Converts a folder of safetensors to a GGUF file.

    `target` appears whole or not at all. The caller holds a lock on it.
    """
    stage = f"Converting {folder.name} to {quant}"
    progress.update(stage, 0)
    network = Architecture(folder)
    plan = [(tensor, _kind(tensor, Kind[quant])) for tensor in network.tensors]
    total, done = sum(_size(tensor, kind) for tensor, kind in plan), 0
    with replacing(target) as partial:
        require_space(partial.parent, total, f"converting {folder.name}")
        _write_header(partial, folder, network, quant, plan)
        with partial.open("ab") as file:
            for tensor, kind in plan:
                _write_tensor(file, tensor, kind)
                done += _size(tensor, kind)
                progress.update(stage, done / total)
            if (divisors := network.rope_divisors()) is not None:
                file.write(divisors.tobytes())
                _align(file)


def _write_header(
    path: Path, folder: ModelFolder, network: Architecture, quant: str, plan: list[tuple[MappedTensor, Kind]]
) -> None:
    writer = gguf.GGUFWriter(path, network.architecture)
    writer.add_name(folder.name)
    writer.add_file_type(gguf.LlamaFileType["ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    network.write_settings(writer)
    write_vocabulary(writer, folder, network.vocabulary_size)
    for tensor, kind in plan:
        writer.add_tensor_info(tensor.name, tensor.stored.shape, np.dtype(np.float32), _size(tensor, kind), kind)
    if (divisors := network.rope_divisors()) is not None:
        writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()


def _write_tensor(file: BinaryIO, tensor: MappedTensor, kind: Kind) -> None:
    _align(file)
    for block in row_blocks(tensor.stored, tensor.rotary_head or 1):
        ordered = interleave_rotary(block, tensor.rotary_head) if tensor.rotary_head else block
        with np.errstate(all="ignore"):  # unused embedding rows can be small enough to overflow a block's scale
            file.write(gguf.quantize(ordered, kind).tobytes())
    _align(file)


def _align(file: BinaryIO) -> None:
    file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))


def _kind(tensor: MappedTensor, wanted: Kind) -> Kind:
    shape, (block, _) = tensor.stored.shape, gguf.GGML_QUANT_SIZES[wanted]
    if len(shape) == 1:
        return Kind.F32
    if shape[1] % block:
        return Kind.F16
    # Errors in these two tables reach the logits directly.
    return Kind.Q8_0 if block > 1 and tensor.name in ("token_embd.weight", "output.weight") else wanted


def _size(tensor: MappedTensor, kind: Kind) -> int:
    block, size = gguf.GGML_QUANT_SIZES[kind]
    return math.prod(tensor.stored.shape) // block * size
