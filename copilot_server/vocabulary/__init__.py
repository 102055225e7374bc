"""Reads a model's tokens from a GGUF or from its tokenizer files."""

from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.vocabulary.table import Vocabulary

__all__ = ["Vocabulary", "load_vocabulary"]


def load_vocabulary(path: Path) -> Vocabulary:
    """Reads a GGUF, a tokenizer.json (also gzipped), a SentencePiece model, or a folder with one of the last two."""
    if path.is_dir():
        files = [file for name in ("tokenizer.json", "tokenizer.model") if (file := path / name).is_file()]
        if not files:
            raise UserError(f"{path} has no tokenizer.json or tokenizer.model")
        path = files[0]
    try:
        with path.open("rb") as stream:
            is_gguf = stream.read(4) == b"GGUF"
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error

    if is_gguf:
        from copilot_server.vocabulary.gguf import read
    elif path.name.endswith((".json", ".json.gz")):
        from copilot_server.vocabulary.huggingface import read
    else:
        from copilot_server.vocabulary.sentencepiece import read
    return read(path)
