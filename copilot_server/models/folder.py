"""Reads a model in the Hugging Face layout, and merges what its several JSON files say."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from copilot_server.errors import UserError
from copilot_server.models.description import Format
from copilot_server.models.errors import IncompleteError
from copilot_server.models.safetensors_file import StoredTensor, read_index

_INDEX = "model.safetensors.index.json"
# All that is read besides the weights. Code and pickles in a repository are never fetched.
SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "quantize_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    # Both ExLlama libraries refuse a Gemma without its image settings, even for text.
    "preprocessor_config.json",
    "processor_config.json",
    _INDEX,
)
_FORMAT_OF_METHOD: dict[str, Format] = {"exl2": "exl2", "exl3": "exl3", "gptq": "gptq"}
_FORMAT_OF_TENSOR: dict[str, Format] = {"q_weight": "exl2", "trellis": "exl3", "qweight": "gptq"}
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_sequence_length", "max_seq_len", "seq_length")
_USUAL_CONTEXT = 2048


class ModelFolder:
    """Reads a model's folder.

    `files` lists the whole model. Only the small files need be on disk until `tensors` is read.
    """

    def __init__(self, path: Path, name: str, files: Sequence[str]) -> None:
        self.path = path
        self.name = name
        self.files = files
        self._parsed: dict[str, dict[str, Any]] = {}
        if "config.json" not in files:
            raise IncompleteError(f"{name} has no config.json; name a whole model")
        if "tokenizer.json" not in files and "tokenizer.model" not in files:
            raise IncompleteError(f"{name} has no tokenizer.json or tokenizer.model; copy one from its base model")
        config = self.json("config.json")
        self.config = _mapping(config.get("text_config")) | config

    def json(self, file: str) -> dict[str, Any]:
        """Empties if the model has no such file."""
        if file not in self._parsed:
            try:
                self._parsed[file] = {**json.loads((self.path / file).read_bytes())} if file in self.files else {}
            except (ValueError, TypeError):
                raise IncompleteError(f"{self.path / file} is not a JSON object; download it again") from None
        return self._parsed[file]

    @property
    def architecture(self) -> str:
        """Returns the architecture as transformers names it, such as "llama" or "qwen2"."""
        classes = self.config.get("architectures")
        first = str(classes[0]) if isinstance(classes, list) and classes else "unknown"
        return str(self.config.get("model_type") or first.removesuffix("ForCausalLM").lower())

    @property
    def rope(self) -> dict[str, Any]:
        """Returns the rotary settings. transformers 5 moved `rope_theta` and `rope_scaling` into `rope_parameters`."""
        rope = {"rope_theta": self.config.get("rope_theta") or 10000.0}
        rope |= _mapping(self.config.get("rope_parameters")) | _mapping(self.config.get("rope_scaling"))
        return {"rope_type": rope.pop("type", "default")} | rope

    @property
    def context_limit(self) -> int:
        limit = next(filter(None, map(self.config.get, _CONTEXT_KEYS)), _USUAL_CONTEXT)
        try:
            if (rope := self.rope)["rope_type"] == "yarn":
                limit = max(limit, rope["factor"] * rope.get("original_max_position_embeddings", limit))
            return max(1, int(limit))
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{self.name}: the context length or rope_scaling in config.json is not valid") from None

    @cached_property
    def weight_files(self) -> list[str]:
        present = sorted(file for file in self.files if file.endswith(".safetensors") and "/" not in file)
        # ExLlamaV2's quantiser writes these beside a copy of the original's index, which is then wrong.
        if outputs := [file for file in present if file.startswith("output")]:
            return outputs
        if "model.safetensors" in present:
            return ["model.safetensors"]
        listed = sorted({*map(str, _mapping(self.json(_INDEX).get("weight_map")).values())})
        if missing := [file for file in listed if file not in present]:
            raise IncompleteError(f"{self.name} lacks {missing[0]}; download it again")
        return listed or present

    @cached_property
    def tensors(self) -> dict[str, StoredTensor]:
        return {name: tensor for file in self.weight_files for name, tensor in read_index(self.path / file).items()}

    @property
    def declared_format(self) -> Format:
        """Returns the format, as far as it can be told before the weights are downloaded."""
        quantisation = _mapping(self.config.get("quantization_config")) or self.json("quantize_config.json")
        if not quantisation:
            return "safetensors"
        method = str(quantisation.get("quant_method", "gptq")).lower()
        if method == "gptq" and quantisation.get("bits", 4) != 4:
            raise UserError(f"{self.name} is {quantisation['bits']}-bit GPTQ; ExLlamaV2 reads only 4-bit GPTQ")
        if method not in _FORMAT_OF_METHOD:
            raise UserError(f"{self.name} is quantised with {method}; use a GGUF, EXL2, EXL3, GPTQ or unquantised copy")
        return _FORMAT_OF_METHOD[method]

    @property
    def format(self) -> Format:
        """Returns the weights' format. Early EXL2 and GPTQ models show their format only in their tensors' names."""
        declared, endings = self.declared_format, {name.rpartition(".")[2] for name in self.tensors}
        return next((found for ending, found in _FORMAT_OF_TENSOR.items() if ending in endings), declared)

    def special_tokens(self, role: str) -> list[int]:
        """Returns the ids that any file gives to "bos", "eos" or "unk", the tokenizer's own first."""
        ids = [self._id_of(self._spelling(role))]
        for file in (self.json("generation_config.json"), self.config):
            value = file.get(f"{role}_token_id")
            ids += value if isinstance(value, list) else [value]
        return list(dict.fromkeys(token for token in ids if isinstance(token, int) and token >= 0))

    def _spelling(self, role: str) -> object:
        key = f"{role}_token"
        token = self.json("tokenizer_config.json").get(key) or self.json("special_tokens_map.json").get(key)
        return token.get("content") if isinstance(token, dict) else token

    def _id_of(self, spelling: object) -> object:
        if not isinstance(spelling, str):
            return None
        for number, token in _mapping(self.json("tokenizer_config.json").get("added_tokens_decoder")).items():
            if _mapping(token).get("content") == spelling and number.isdigit():
                return int(number)
        # Last, because this file takes a noticeable time to parse.
        tokenizer = self.json("tokenizer.json")
        for token in map(_mapping, tokenizer.get("added_tokens") or []):
            if token.get("content") == spelling:
                return token.get("id")
        vocabulary = _mapping(_mapping(tokenizer.get("model")).get("vocab"))
        return vocabulary.get(spelling, self.json("added_tokens.json").get(spelling))


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
