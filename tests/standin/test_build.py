import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from huggingface_hub import constants
from tokenizers import Tokenizer

from copilot_server.errors import UserError
from standin.build import build
from tests.models import tiny
from tests.models.forward import folder_logits, gguf_logits, softmax
from tests.support.needs import ROOT

PREFIX = """class Box:
    def __init__(self, width, height, depth):
        self.width = width
        self.height = height
        self."""


@pytest.fixture(scope="module")
def tokenizer(standin):
    return Tokenizer.from_file(str(standin.folder / "tokenizer.json"))


def test_the_converted_models_logits_agree_with_the_originals(standin, tokenizer):
    tokens = tokenizer.encode(f"<fim_prefix>{PREFIX}<fim_suffix>\n<fim_middle>depth = depth").ids
    original, converted = folder_logits(standin.folder, tokens), gguf_logits(standin.gguf, tokens)
    expected, found = softmax(original.astype(float)), softmax(converted.astype(float))
    divergence = (expected * np.log(expected / found)).sum(-1)
    assert divergence.mean() < 0.01
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(original, converted, strict=True)) > 0.99
    for logits in (original, converted):
        assert tokenizer.decode(logits[-4:-1].argmax(-1)) == "depth = depth"


def test_the_converted_models_token_ids_are_the_originals(standin, tokenizer, llama_cpp):
    texts = [*tiny.TEXTS, PREFIX, "<fim_prefix><fim_suffix><fim_middle>"]
    with closing(llama_cpp.Llama(str(standin.gguf), vocab_only=True, verbose=False)) as model:
        found = [model.tokenize(text.encode(), special=True) for text in texts]
    assert found == [tokenizer.encode(text).ids for text in texts]
    assert found[-1] == [11, 12, 13]


def test_the_command_prints_only_the_path(standin):
    result = subprocess.run([sys.executable, "-m", "standin"], cwd=ROOT, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == (f"{standin.gguf}\n", "")
    assert standin.gguf.name == "standin-fim-135m-q8_0.gguf"


def test_without_the_hub_nothing_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="cannot download HuggingFaceTB"):
        build(tmp_path)
    assert not list(tmp_path.rglob("*.gguf"))
