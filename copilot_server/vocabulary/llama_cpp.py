"""Has llama.cpp read and apply a GGUF's vocabulary, for the kinds that are not known here."""

import ctypes
import weakref
from pathlib import Path

from copilot_server.errors import UserError
from copilot_server.machine.llama_library import api, load_model
from copilot_server.vocabulary.table import Vocabulary, is_marker

_NOT_TEXT = api.LLAMA_TOKEN_ATTR_CONTROL | api.LLAMA_TOKEN_ATTR_UNKNOWN | api.LLAMA_TOKEN_ATTR_UNUSED


def read(path: Path) -> Vocabulary:
    params = api.llama_model_default_params()
    params.vocab_only = True
    model = load_model(path, params)
    vocab = api.llama_model_get_vocab(model)
    if not vocab or not api.llama_vocab_n_tokens(vocab):
        api.llama_model_free(model)
        raise UserError(f"{path} has no vocabulary, so it is not a language model")

    def tokenize(text: str) -> list[int]:
        data = text.encode(errors="replace")
        tokens = (api.llama_token * (3 * len(data) + 8))()  # a space can fall back to the three bytes of ▁
        count = api.llama_tokenize(vocab, data, len(data), tokens, len(tokens), False, False)
        return list(tokens[:count])

    weakref.finalize(tokenize, api.llama_model_free, model).atexit = False
    pieces, spellings = _tokens(vocab)
    name = ctypes.create_string_buffer(64)
    api.llama_model_meta_val_str(model, b"tokenizer.ggml.pre", name, len(name))
    bos = api.llama_vocab_bos(vocab) if api.llama_vocab_get_add_bos(vocab) else None
    return Vocabulary(pieces, spellings, tokenize, bos=bos, pre_tokenizer=name.value.decode(errors="replace"))


def _tokens(vocab: api.llama_vocab_p) -> tuple[list[bytes], dict[int, str]]:
    pieces: list[bytes] = []
    spellings: dict[int, str] = {}
    buffer = ctypes.create_string_buffer(4096)
    for token in range(api.llama_vocab_n_tokens(vocab)):
        length = api.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, False)
        piece = ctypes.string_at(buffer, max(length, 0))
        if not piece or b"<" in piece or b"[" in piece:
            spelling = spellings[token] = api.llama_vocab_get_text(vocab, token).decode(errors="replace")
            kind = api.llama_vocab_get_attr(vocab, token)
            if spelling == "</s>" and api.llama_vocab_type(vocab) == api.LLAMA_VOCAB_TYPE_BPE:
                # llama.cpp takes it for an end token by its looks; in Qwen it is an HTML tag.
                piece = b"" if token == api.llama_vocab_eos(vocab) else b"</s>"
            elif kind & _NOT_TEXT or (kind & api.LLAMA_TOKEN_ATTR_USER_DEFINED and is_marker(spelling)):
                piece = b""
        pieces.append(piece)
    return pieces, spellings
