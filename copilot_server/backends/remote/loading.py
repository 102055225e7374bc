"""Start-up: find the tokenizer, examine the replicas, and settle what they must go on offering."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from copilot_server.backends.base import Backend, BackendInfo
from copilot_server.backends.remote.backend import RemoteBackend
from copilot_server.backends.remote.client import (
    ReplicaClient,
    ReplicaConfigError,
    ReplicaError,
    base_urls,
    parsing_reply,
)
from copilot_server.backends.remote.discovery import TokenSample, identify, shown
from copilot_server.backends.remote.io_thread import IoThread
from copilot_server.backends.remote.pool import Pool
from copilot_server.backends.remote.replica import CHECK_TIMEOUT_SECONDS, Replica, Requirements
from copilot_server.errors import UserError
from copilot_server.models.description import ModelDescription
from copilot_server.models.tokenizer_only import names_a_model, resolve_tokenizer
from copilot_server.progress import Progress
from copilot_server.request import MAX_CHOICES
from copilot_server.settings import DEFAULT_CACHE_SIZE, Settings
from copilot_server.vocabulary import load_vocabulary


def describe(settings: Settings, progress: Progress) -> ModelDescription:
    """Returns the description of --model, or else of what the replicas serve."""
    base_urls(settings.remote)  # a mistake here is reported before anything is downloaded
    if settings.draft_model:
        raise UserError("--draft-model has no effect with --remote; set up speculation on the remote server")
    if settings.model:
        return resolve_tokenizer(settings.model, progress)
    with closing(IoThread(settings)) as network:
        names = network.start(_served_names(network.links, settings.remote_model)).result()
    problem = "that is neither a file on this machine nor a hub name"
    for name in filter(names_a_model, names):
        try:
            return resolve_tokenizer(name, progress)
        except UserError as error:
            problem = shown(error)
    raise UserError(f"the remote server serves {shown(names[-1])}, but {problem}; pass its tokenizer as --model")


def load(model: ModelDescription, draft: ModelDescription | None, settings: Settings, progress: Progress) -> Backend:
    vocabulary = load_vocabulary(model.path)
    requirements = Requirements(settings.remote_model, TokenSample.of(model.name, vocabulary))
    network = IoThread(settings)
    try:
        pool = Pool([Replica(client, requirements) for client in network.links])
        progress.update("Checking the remote servers")
        network.start(_check_all(pool)).result()
        _report(pool, progress)
        info = _settle(pool, requirements, settings)
        backend = RemoteBackend(info, network, pool, vocabulary)
    except BaseException:
        network.close()
        raise
    for replica in pool.replicas:
        network.start(replica.watch())
    return backend


async def _served_names(links: Sequence[ReplicaClient], model: str | None) -> list[str]:
    """Returns the first answering replica's names for its model: where that came from, and last what it is called."""
    problems = []
    for client in links:
        try:
            with parsing_reply():
                async with asyncio.timeout(CHECK_TIMEOUT_SECONDS):
                    server = await identify(client, model)
                return [*(await server.capacity()).sources, server.model]
        except (ReplicaError, TimeoutError) as fault:
            problems.append(f"{client.name} {str(fault) or 'did not answer'}")
    raise _none_usable(problems)


async def _check_all(pool: Pool) -> None:
    await asyncio.gather(*(replica.check(quietly=True) for replica in pool.replicas))


def _report(pool: Pool, progress: Progress) -> None:
    """Reports the replicas that are down.

    A replica that is away may join later. One that is set up wrongly never would.
    """
    down = [replica for replica in pool.replicas if not replica.up]
    for replica in down:
        if isinstance(replica.problem, ReplicaConfigError):
            raise UserError(f"the remote server at {replica.name} {replica.problem}")
    if not pool.up:
        raise _none_usable([f"{replica.name} {replica.problem}" for replica in down])
    for replica in down:
        progress.warn(f"The remote server at {replica.name} {replica.problem}. It will be used once it is up.")
    if len(names := {shown(replica.server.model) for replica in pool.up}) > 1:
        progress.warn(f"The remote servers name different models: {', '.join(sorted(names))}.")


def _settle(pool: Pool, requirements: Requirements, settings: Settings) -> BackendInfo:
    servers = [replica.server for replica in pool.up]
    requirements.names = frozenset(server.model for server in servers)
    requirements.context = min(
        settings.context_size or DEFAULT_CACHE_SIZE, *(replica.capacity.context for replica in pool.up)
    )
    requirements.isolation = all(server.salts for server in servers)
    kinds = Counter(server.title for server in servers)
    return BackendInfo(
        "remote",
        device=", ".join(f"{count} {title} replica{'s' * (count > 1)}" for title, count in kinds.items()),
        on_gpu=all(server.on_gpu for server in servers),
        context_size=requirements.context,
        cache_size=requirements.context * MAX_CHOICES,  # each choice is a request of its own, with the whole context
        speculation="off",
        isolates=requirements.isolation,
        outage=pool.outage,
    )


def _none_usable(problems: Sequence[str]) -> UserError:
    return UserError(f"no remote server is usable: {'; '.join(problems)}")
