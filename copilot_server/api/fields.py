"""The sampling fields that the routes share, and the fields that they refuse."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import PydanticCustomError

from copilot_server.api.parsing import AnyBody, Body, Text, parse
from copilot_server.errors import RequestError
from copilot_server.request import MAX_CHOICES, MAX_LABEL_CHARS, CompletionRequest, Mode, Sampling

MAX_TOKENS = 2**17  # clients ask for up to a model's whole context, and get what the prompt leaves

_Stop = Annotated[str, Field(max_length=256)]
Stops = Annotated[
    list[Annotated[Text, Field(max_length=256)]],
    Field(max_length=64),
    BeforeValidator(
        lambda stop: [stop] if isinstance(stop, str) else stop,
        json_schema_input_type=_Stop | Annotated[list[_Stop], Field(max_length=64)],
    ),
]
Label = Annotated[Text, Field(max_length=MAX_LABEL_CHARS)]

# Fields of other servers that would change the answer, each with the value that asks for nothing.
_UNSUPPORTED = {
    "echo": False,
    "logit_bias": {},
    "grammar": "",
    "grammar_string": "",
    "json_schema": {},
    "response_format": {"type": "text"},
    "guidance_scale": 1,
    "cfg_scale": 1,
    "negative_prompt": "",
    "guided_json": {},
    "guided_regex": "",
    "guided_choice": [],
    "guided_grammar": "",
    "use_beam_search": False,
    "stop_token_ids": [],
    "mirostat": 0,
    "typical_p": 1,
    "tfs_z": 1,
    "dynatemp_range": 0,
    "dry_multiplier": 0,
    "xtc_probability": 0,
    "n_probs": 0,
    "lora": [],
}


class SamplingFields(Body):
    max_tokens: int = Field(Sampling.max_tokens, ge=0, le=MAX_TOKENS)
    min_tokens: int = Field(0, ge=0, le=MAX_TOKENS)
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    temperature: float = Field(0, ge=0, le=100)
    top_p: float = Field(1, ge=0, le=1)
    top_k: int = Field(0, ge=-1)
    min_p: float = Field(0, ge=0, le=1)
    repetition_penalty: float = Field(1, ge=0.01, le=100)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    presence_penalty: float = Field(0, ge=-2, le=2)
    seed: int | None = None
    logprobs: int | None = Field(None, ge=0, le=20)
    ignore_eos: bool = False
    stop: Stops = Field([])

    def sampling(self) -> Sampling:
        values = {field.name: getattr(self, field.name) for field in fields(Sampling)}
        values["top_k"] = max(self.top_k, 0)  # vLLM, llama.cpp and Ollama also take -1 for "off"
        if self.min_tokens > self.max_tokens:
            if "max_tokens" in self.model_fields_set:
                raise RequestError("min_tokens", "should not exceed max_tokens")
            values["max_tokens"] = self.min_tokens
        return Sampling(**values)

    def stops(self) -> tuple[str, ...]:
        return tuple(filter(None, self.stop))


class LlamaFields(SamplingFields):
    """The sampling fields as llama.cpp and Ollama name them. A count or seed of -1 asks for the default."""

    n_predict: int = Field(-1, ge=-1, le=MAX_TOKENS)
    repetition_penalty: float = Field(
        1, ge=0.01, le=100, validation_alias=AliasChoices("repeat_penalty", "repetition_penalty")
    )

    def sampling(self) -> Sampling:
        sampling = super().sampling()
        if self.n_predict >= 0:
            sampling = replace(sampling, max_tokens=max(self.n_predict, self.min_tokens))
        return replace(sampling, seed=None) if self.seed == -1 else sampling


def parse_completion(shape: type[AnyBody], body: dict[str, Any], *, logprobs: bool = True) -> AnyBody:
    """Parses a completion's body, and refuses what cannot be honoured.

    That includes logprobs where the reply has no place for them.
    """
    parsed = parse(shape, body)
    refuse_unsupported(body)
    if not logprobs:
        refuse(body, {"logprobs": None})
    return parsed


def with_mode(
    request: CompletionRequest, *, explicit: bool = False, prefetch: bool = False, trim: bool = True
) -> CompletionRequest:
    """Returns the request with its mode. Text is raw if the caller says so, gives no suffix, or counts tokens."""
    sampling = request.sampling
    counts_tokens = sampling.logprobs is not None or sampling.min_tokens > 0 or sampling.ignore_eos
    raw = counts_tokens or not trim or request.suffix is None or request.token_ids is not None
    modes = {Mode.EXPLICIT: explicit, Mode.PREFETCH: prefetch, Mode.RAW: raw}
    return replace(request, mode=Mode(sum(mode.value for mode, given in modes.items() if given)))


def refuse_unsupported(body: Mapping[str, Any]) -> None:
    refuse(body, _UNSUPPORTED | {"best_of": body.get("n") or 1})


def refuse(body: Mapping[str, Any], neutral_values: Mapping[str, object]) -> None:
    for name, neutral in neutral_values.items():
        if body.get(name) not in (None, neutral, [], {}):
            raise RequestError(name, "is not supported, and ignoring it would change the answer")


def one_of(choices: str) -> WrapValidator:
    """Returns a union's validator, which gives one error on the field itself in place of one for each member."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("one_of", "should be {choices}", {"choices": choices}) from None

    return WrapValidator(validate)
