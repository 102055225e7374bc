"""Real vocabularies from the outside data, by family."""

import functools
import gzip
import tempfile
from pathlib import Path

from copilot_server.vocabulary import load_vocabulary
from tests.support.needs import shared

FILES = {
    "codellama": ["codellama-rebuilt.gguf", "codellama-rebuilt.model"],
    "codestral": ["codestral-v3.model"],
    "deepseek-coder": ["ggml-vocab-deepseek-coder.gguf"],
    "qwen2.5-coder": ["qwen2.5-coder-rebuilt.gguf.gz", "qwen2.5-tokenizer.json.gz"],
    "starcoder2": ["ggml-vocab-starcoder.gguf"],
    "none": ["ggml-vocab-llama-spm.gguf"],
}
PAIRS = [(family, file) for family, files in FILES.items() for file in files]


@functools.cache
def vocabulary(file):
    path = shared(f"tokenizers/{file}")
    if not file.endswith(".gguf.gz"):
        return load_vocabulary(path)
    with tempfile.TemporaryDirectory() as folder:
        unpacked = Path(folder) / path.stem
        unpacked.write_bytes(gzip.decompress(path.read_bytes()))
        return load_vocabulary(unpacked)
