"""Checks and describes a GGUF file from its header."""

import math
import mmap
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from copilot_server.errors import UserError
from copilot_server.models.description import ModelDescription
from copilot_server.models.errors import IncompleteError
from copilot_server.models.footprint import gguf_footprint
from copilot_server.vocabulary.gguf_parser import DAMAGE, Parser

# GGUF's own keys hold three end tokens at most, so the converter lists them all here.
END_TOKENS_KEY = "copilot_server.end_token_ids"

_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
# ggml type: (weights in a block, bytes in a block)
BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34), 10: (256, 84),
    11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210), 15: (256, 292), 16: (256, 66), 17: (256, 74),
    18: (256, 98), 19: (256, 50), 20: (32, 18), 21: (256, 110), 22: (256, 82), 23: (256, 136), 24: (1, 1),
    25: (1, 2), 26: (1, 4), 27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2), 34: (256, 54), 35: (256, 66),
    39: (32, 17), 40: (64, 36),
}  # fmt: skip
_SMALLEST_BLOCK = (8, 1)  # a type newer than the table takes at least one bit a weight

# With no quantisation named: the best quality that is still quick, then whatever is common.
GOOD_QUANTS = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M")
_PREFERRED = (*GOOD_QUANTS, "Q4_0", "F16", "BF16")
_QUANT = re.compile(r"(?<![A-Z0-9])((?:[IT]?Q\d|MXFP4)(?:_[A-Z0-9]{1,3}(?![A-Z0-9]))*|B?FP?16|FP?32)(?![A-Z0-9])")


@dataclass(frozen=True)
class Tensor:
    path: Path
    offset: int  # in the file
    shape: tuple[int, ...]  # rows, then columns
    kind: int  # ggml's type

    @property
    def size(self) -> int:
        weights, size = BLOCKS.get(self.kind, _SMALLEST_BLOCK)
        return math.prod(self.shape) // weights * size


@dataclass(frozen=True)
class Header:
    values: dict[str, Any]  # long arrays, such as the vocabulary, are left out
    tensors: dict[str, Tensor]
    size: int  # the least that the file must measure


def describe(path: Path, name: str | None = None) -> ModelDescription:
    """Describes a GGUF model. Any part of a split model stands for the whole."""
    paths = [path.with_name(part) for part in parts(path.name)]
    header = read_model(path)
    values = header.values
    if values.get("split.count", 0) > len(paths):
        raise UserError(f"{path} is one of {values['split.count']} parts; keep their names, NAME-00001-of-0000N.gguf")
    if not header.tensors:
        raise UserError(f"{path} holds a vocabulary but no weights; name a whole model")
    check_generates(values, str(path))
    architecture = values["general.architecture"]
    # A model with no output layer uses a copy of its embeddings as one.
    table = header.tensors.get("token_embd.weight") if "output.weight" in header.tensors else None
    return ModelDescription(
        name=name or model_name(path),
        path=paths[0],
        format="gguf",
        backend="llamacpp",
        architecture=str(architecture),
        context_limit=values[f"{architecture}.context_length"],
        end_tokens=end_tokens(values),
        footprint=replace(gguf_footprint(values, header.size), embeddings=table.size if table else 0),
    )


def check_generates(values: dict[str, Any], name: str) -> None:
    """Refuses a file that cannot continue text."""
    architecture = values.get("general.architecture")
    context_limit = values.get(f"{architecture}.context_length")
    if not isinstance(context_limit, int) or context_limit < 1 or "tokenizer.ggml.model" not in values:
        raise UserError(f"{name} is not a language model (it may be an adapter or a projector); name a whole model")
    if values.get(f"{architecture}.attention.causal") is False or f"{architecture}.decoder_start_token_id" in values:
        raise UserError(f"{name} is an encoder or a diffusion model, which cannot complete code; name a decoder")


def read_model(path: Path) -> Header:
    """Returns the header of a model's first part, with the tensors and the size of all its parts."""
    headers = [read_header(path.with_name(part)) for part in parts(path.name)]
    tensors = {name: tensor for header in headers for name, tensor in header.tensors.items()}
    return Header(headers[0].values, tensors, sum(header.size for header in headers))


def tensor_sizes(path: Path) -> dict[str, int]:
    """Returns each tensor's size, over all the parts of a model."""
    return {name: tensor.size for name, tensor in read_model(path).tensors.items()}


def leading_values(start: bytes) -> dict[str, Any]:
    """Returns the values in a file's first bytes. Writers put a model's shape ahead of its vocabulary."""
    values: dict[str, Any] = {}
    if start.startswith(b"GGUF"):
        with suppress(*DAMAGE):
            Parser(start).read_values(values)
    return values


def model_name(path: Path) -> str:
    return _PART.sub("", path.name).removesuffix(".gguf")


def parts(file: str) -> list[str]:
    """Returns the names of all the files of the model that this one belongs to."""
    match = _PART.search(file)
    if not match or not int(match[2]):
        return [file]
    return [f"{file[: match.start(1)]}{n:05}{file[match.end(1) :]}" for n in range(1, int(match[2]) + 1)]


def by_quantisation(files: Sequence[str]) -> dict[str, str]:
    """Returns the first file of each model among these, by its quantisation or else its name, the best first."""
    models: dict[str, str] = {}
    for file in sorted({parts(file)[0] for file in files}, key=lambda file: (len(parts(file)), len(file), file)):
        if file.lower().endswith(".gguf") and not re.search("mmproj|imatrix", file.lower()):
            stem = _PART.sub("", file).upper().removesuffix(".GGUF")
            label = [stem, *_QUANT.findall(stem)][-1].replace("FP16", "F16").replace("FP32", "F32")
            models[stem if label in models else label] = file
    return {label: models[label] for label in (*_PREFERRED, *sorted(models)) if label in models}


def read_header(path: Path) -> Header:
    if not path.is_file():
        raise IncompleteError(f"{path} is missing; put every part of the model in that folder")
    with path.open("rb") as file:
        start = file.read(32)
        if start.startswith(b"version https://git-lfs"):
            raise UserError(f"{path} is a Git LFS pointer, not the model; run `git lfs pull`")
        if not b"GGUF".startswith(start[:4]):
            raise UserError(f"{path} is not a GGUF file; name a GGUF file, a model folder or a hub repository")
        try:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                header, size = _parse(data, path), len(data)
        except DAMAGE:
            raise IncompleteError(f"{path} is truncated or damaged; download it again") from None
    if size < header.size:
        raise IncompleteError(f"{path} is truncated ({size:,} of {header.size:,} bytes); download it again")
    return header


def end_tokens(values: dict[str, Any]) -> frozenset[int]:
    tokens = [values.get(f"tokenizer.ggml.{role}_token_id") for role in ("eos", "eot", "eom")]
    if tokens[0] is None and values["tokenizer.ggml.model"] == "llama":
        tokens[0] = 2  # SentencePiece's default, which old files leave unsaid
    tokens += values.get(END_TOKENS_KEY) or []
    return frozenset(token for token in tokens if isinstance(token, int) and 0 <= token < 2**31)


def _parse(data: mmap.mmap, path: Path) -> Header:
    parser = Parser(data)
    if parser.version not in (2, 3):
        raise UserError(f"{path} is in GGUF version {parser.version}, which is not read here; get a newer file")
    values: dict[str, Any] = {}
    parser.read_values(values)
    entries = parser.read_tensors()
    start = parser.at + (-parser.at % values.get("general.alignment", 32) if entries else 0)
    tensors = {entry.name: Tensor(path, start + entry.offset, entry.shape, entry.kind) for entry in entries}
    return Header(values, tensors, max((tensor.offset + tensor.size for tensor in tensors.values()), default=start))
