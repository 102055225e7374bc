"""Every setting, declared once. Flags, environment variables and TOML keys all derive from these fields."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, field_validator

BackendName = Literal["onnx", "llamacpp", "exllamav2", "exllamav3", "remote"]

APP_NAME = "copilot-server"
DEFAULT_CACHE_SIZE = 4096
DEFAULT_SEQUENCES = 2
KEY_PATTERN = r"^[A-Za-z0-9._~+=-]+$"  # what fits in a URL's path unescaped

Names = tuple[Annotated[str, Field(min_length=1)], ...]


def from_home(path: Path | str) -> Path:
    """Returns the path with `~` expanded.

    Unlike `Path.expanduser`, it leaves an unknown `~name` alone instead of raising.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str | None = Field(
        None,
        min_length=1,
        description="A preset, GGUF file, model folder or hub name (OWNER/REPO[:QUANT][@REVISION]). "
        "Default: a Qwen2.5-Coder that suits this machine.",
    )
    models: Names = Field(
        (), description="More models, with commas between them, which a request may pick by its `model` field."
    )
    backend: BackendName | None = Field(None, description="Default: by the model's format and the hardware.")
    family: str | None = Field(None, description="Prompt format, or 'none'. Default: from the vocabulary.")
    order: Literal["psm", "spm"] | None = Field(None, description="Prefix or suffix first. Default: by family.")
    edit_model: str | None = Field(
        None, min_length=1, description="A next-edit model to load beside it, such as sweep-next-edit-1.5b."
    )
    edit_layout: Literal["sweep", "sweep-2", "zeta-2", "zeta-2.1"] | None = Field(
        None, description="Next-edit prompt format, of the edit model or else of the model. Default: by its name."
    )
    cache_dir: Path = Field(
        default_factory=lambda: platformdirs.user_cache_path(APP_NAME, appauthor=False),
        description="Where converted and prepared models are kept.",
    )

    host: str = Field("127.0.0.1", min_length=1, description="Address to listen on.")
    port: int = Field(
        5000, ge=0, le=65535, description="Port to listen on; 0 picks a free one, as an editor does if it is taken."
    )
    api_key: str | None = Field(
        None,
        pattern=KEY_PATTERN,
        repr=False,
        description="Require this key, as a bearer token or as the path prefix /k/KEY.",
    )
    keys_file: Path | None = Field(
        None, description='Require one of the keys in this file of NAME = "KEY" lines. Changes apply at once.'
    )
    admin_key: str | None = Field(
        None, pattern=KEY_PATTERN, repr=False, description="The key for the admin routes, which are off without it."
    )
    allow_anyone: bool = Field(False, description="Listen beyond loopback without a key.")
    allowed_hosts: Names = Field((), description="More names by which this server is reached, such as a proxy's.")
    tls_cert: Path | None = Field(None, description="Serve HTTPS with this PEM certificate chain.")
    tls_key: Path | None = Field(None, description="Its private key. Default: in the certificate's file.")

    max_queue: int = Field(256, ge=1, description="Most completions that are running or waiting.")
    log: Literal["text", "json", "off"] = Field("text", description="One line for each request, on standard error.")
    idle_unload: float | None = Field(
        None, gt=0, description="Free a model after this many seconds without a completion; the next one loads it."
    )
    idle_exit: float | None = Field(None, gt=0, description="Exit after this many seconds without a completion.")
    drain_timeout: float = Field(30, ge=0, description="Seconds that open requests get to finish after SIGTERM.")

    remote: Names = Field(
        (), description="Compute on these vLLM, SGLang or llama-server URLs. --model then only gives the tokenizer."
    )
    remote_model: str | None = Field(None, min_length=1, description="The model's name there. Default: their first.")
    remote_key: str | None = Field(None, pattern=r"^[!-~]+$", repr=False, description="Their API key.")

    context_size: int | None = Field(None, ge=64, description="Most tokens in a prompt and its answer.")
    cache_size: int | None = Field(None, ge=64, description="Tokens of cache for each sequence.")
    sequences: int | None = Field(
        None, ge=1, le=64, description="Full-length sequences that the cache holds. Default: 2, or by a GPU's memory."
    )
    window: int | None = Field(
        None, ge=32, description="Most tokens of code in a FIM prompt. Default: 1536 on a CPU, the context on a GPU."
    )
    latency_budget: float = Field(
        0.5, ge=0, description="Seconds for the first key at a new place; the window then grows. 0 is no limit."
    )
    deadline: float = Field(2, ge=0, description="Seconds after which a block ends with its whole lines. 0 is none.")
    prefetch: bool = Field(True, description="Work ahead between keys, also for clients. Turn it off to save battery.")
    idle_budget: float = Field(
        30, ge=0, description="Seconds of work ahead on an opened file; a pause gets a third. A quarter on battery."
    )
    anchor: bool = Field(True, description="Keep the prompt fixed while typing, so that only its tail is computed.")
    heal: bool = Field(True, description="Let the model choose the tokens of a half-typed word again.")
    confidence: float = Field(
        0.05, ge=0, le=1, description="The higher, the surer the model must be for its text to show; 0 shows all."
    )

    speculation: Literal["auto", "always", "off"] = Field("auto", description="'auto' drafts only when it pays.")
    draft_model: str | None = Field(None, min_length=1, description="Draft with this model instead of n-gram lookup.")
    draft_tokens: int | None = Field(None, ge=1, le=32, description="Longest draft. Default: by backend and task.")

    workers: int = Field(1, ge=1, le=64, description="CPU instances of the model, each on cores of its own.")
    threads: int | None = Field(
        None, ge=1, le=1024, description="CPU threads of each worker. Default: its share of the cores."
    )
    chunk_size: int | None = Field(None, ge=1, description="Prompt tokens computed in one pass. Default: by device.")
    gpu_layers: int | None = Field(None, ge=0, description="llama.cpp layers on the GPU. Default: all that fit.")
    gpu_split: tuple[Annotated[float, Field(ge=0)], ...] | None = Field(
        None, min_length=1, description="ExLlama: GiB of weights on each GPU, such as 10,22. Default: automatic."
    )
    tensor_parallel: Literal["off", "native", "nccl"] = Field(
        "off", description="ExLlama: split each layer across the GPUs; nccl is for V3."
    )
    cache_type: Literal["f16", "q8", "q6", "q4"] = Field("f16", description="Cache precision; q6 is for ExLlama.")

    @field_validator("gpu_split", "models", "allowed_hosts", "remote", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value

    @field_validator("cache_dir", "keys_file", "tls_cert", "tls_key")
    @classmethod
    def _expand_home(cls, value: Path | None) -> Path | None:
        return value and from_home(value)

    @property
    def needs_key(self) -> bool:
        return bool(self.api_key or self.keys_file)

    @property
    def is_shared(self) -> bool:
        """Returns whether more than one user can call."""
        return bool(self.keys_file) or not is_loopback(self.host)

    @property
    def local_host(self) -> str:
        """Returns the address at which a client on this machine reaches the server."""
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    def url(self, port: int | None = None) -> str:
        """Returns where a client on this machine reaches the server."""
        host = self.local_host
        scheme = "https" if self.tls_cert else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port or self.port}"

    @property
    def is_for_exllama(self) -> bool:
        """Returns whether something is asked for that llama.cpp does not do."""
        return bool(self.gpu_split) or self.tensor_parallel != "off" or self.cache_type == "q6"

    @property
    def sequence_counts(self) -> tuple[int, ...]:
        """Returns the numbers of sequences to try in turn.

        One sequence on the GPU is better than two with layers on the CPU.
        """
        return (self.sequences,) if self.sequences else (DEFAULT_SEQUENCES, 1)

    @property
    def cache_tokens(self) -> int:
        """Returns the cache's size for one sequence."""
        return self.cache_size or self.context_size or DEFAULT_CACHE_SIZE

    def sizes(self, model_limit: int) -> tuple[int, int]:
        """Returns the context and the cache for one sequence, in tokens."""
        cache = self.cache_tokens
        return min(self.context_size or cache, cache, model_limit), cache
