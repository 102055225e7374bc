"""Which server answers at a URL, and whether its tokens are ours."""

import re
from dataclasses import dataclass

from copilot_server.backends.remote.client import ReplicaClient, ReplicaConfigError, ReplicaError
from copilot_server.backends.remote.llama_server import LlamaServer
from copilot_server.backends.remote.server_api import ServerApi
from copilot_server.backends.remote.sglang import Sglang
from copilot_server.backends.remote.vllm import Vllm
from copilot_server.vocabulary import Vocabulary

_BY_OWNER: dict[str, type[ServerApi]] = {
    "llamacpp": LlamaServer,
    "vllm": Vllm,
    "vllm-frontend-rs": Vllm,
    "sglang": Sglang,
}
_STRANGER = "is not a vLLM, SGLang or llama-server; check the URL"

_WORD = re.compile(rb" ?\w+")
# Other control tokens, such as padding, are spelt differently by each library, and are never in a prompt.
_SENTINEL = re.compile(r"fim|pre|suf|mid|file|repo", re.IGNORECASE)
_SAMPLED_WORDS = 256


async def identify(client: ReplicaClient, model: str | None) -> ServerApi:
    """Returns the server's API for the model of this name, or else for its first."""
    try:
        cards = (await client.json("/v1/models"))["data"]
    except ReplicaError as fault:
        raise (ReplicaConfigError(_STRANGER) if fault.status == 404 else fault) from None
    if not cards or cards[0].get("owned_by") not in _BY_OWNER:
        raise ReplicaConfigError(_STRANGER)
    if model is None and len(cards) > 1 and "status" in cards[0]:
        raise ReplicaConfigError(f"is a router of {len(cards)} models; name one with --remote-model")
    for card in cards:
        if model in (None, card["id"], *(card.get("aliases") or ())):
            base = next((other for other in cards if other["id"] == card.get("parent")), card)
            return _BY_OWNER[cards[0]["owned_by"]](client, card, base)
    raise ReplicaConfigError(f"serves {shown(cards[0]['id'])}, not {model}; check --remote-model")


def shown(name: object) -> str:
    """Returns a printable form of a name that a server sent, which must not steer the terminal."""
    return "".join(sign for sign in str(name) if sign.isprintable())[:100]


@dataclass(frozen=True)
class TokenSample:
    """A sample of words from all over a vocabulary, with its FIM sentinels.

    Prompts travel as ids, so the two sides need only agree on what each id means, not on how text is cut.
    """

    model: str
    words: list[int]
    sentinels: list[int]
    vocabulary: Vocabulary

    @classmethod
    def of(cls, model: str, vocabulary: Vocabulary) -> "TokenSample":
        words = [token for token, piece in enumerate(vocabulary.pieces) if _WORD.fullmatch(piece)]
        marked = [
            token for name, token in vocabulary.ids.items() if token in vocabulary.control and _SENTINEL.search(name)
        ]
        return cls(model, words[:: -(len(words) // _SAMPLED_WORDS + 1)], sorted(marked), vocabulary)

    async def check(self, server: ServerApi) -> None:
        for what, tokens in (("words", self.words), ("FIM tokens", self.sentinels)):
            if tokens and not await self._agrees(server, tokens):
                raise ReplicaConfigError(
                    f"serves {shown(server.model)}, whose {what} have other ids than those of {self.model}; "
                    "pass the model that it serves as --model"
                )

    async def _agrees(self, server: ServerApi, tokens: list[int]) -> bool:
        try:
            return _unspaced(await server.spell(tokens)) == _unspaced(self.vocabulary.spell(tokens))
        except ReplicaError as fault:
            if fault.status in (400, 500):  # an id beyond its vocabulary
                return False
            raise


def _unspaced(text: str) -> str:
    """Libraries differ in the spaces that they put around tokens."""
    return re.sub(r"[\s▁]", "", text)
