"""The sampling fields that the OpenAI-shaped dialects share."""

from dataclasses import fields
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from copilot_server.api.wire import Body, Text
from copilot_server.errors import RequestError
from copilot_server.request import MAX_CHOICES, Sampling

Stops = Annotated[
    list[Annotated[Text, Field(max_length=256)]],
    BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop),
    Field(max_length=64),
]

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
}


class SamplingFields(Body):
    max_tokens: int = Field(Sampling.max_tokens, ge=0)
    min_tokens: int = Field(0, ge=0)
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    temperature: float = Field(0, ge=0, le=100)
    top_p: float = Field(1, ge=0, le=1)
    top_k: int = Field(0, ge=0)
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
        if self.min_tokens > self.max_tokens:
            if "max_tokens" in self.model_fields_set:
                raise RequestError("min_tokens", "should not exceed max_tokens")
            values["max_tokens"] = self.min_tokens
        return Sampling(**values)

    def stops(self) -> tuple[str, ...]:
        return tuple(filter(None, self.stop))


def refuse_unsupported(body: dict[str, Any]) -> None:
    for name, neutral in (_UNSUPPORTED | {"best_of": body.get("n") or 1}).items():
        if body.get(name) not in (None, neutral):
            raise RequestError(name, "is not supported, and ignoring it would change the answer")
