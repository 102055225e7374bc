"""This module loads the model that the settings name, and builds its pipeline."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from copilot_server.backends.base import Backend, BackendInfo
from copilot_server.backends.recording import RecordedBackend, Recording
from copilot_server.backends.registry import (
    describe_remote,
    is_remote,
    load_backend,
    this_machine,
)
from copilot_server.backends.sharing import SharedBackend
from copilot_server.completion.cache import SuggestionCache
from copilot_server.completion.edit_model.layouts import LAYOUTS, EditLayout, choose_layout
from copilot_server.completion.edit_model.provider import EditProvider
from copilot_server.completion.fim_provider import FimProvider
from copilot_server.completion.pipeline import Pipeline
from copilot_server.completion.prefetch import Prefetcher
from copilot_server.completion.sessions import Sessions
from copilot_server.engine.engine import Engine
from copilot_server.errors import UserError
from copilot_server.machine import hardware
from copilot_server.models.description import GGUF_BACKENDS, ModelDescription
from copilot_server.models.presets import instruct_warning
from copilot_server.models.resolve import resolve_model
from copilot_server.progress import Progress
from copilot_server.prompt.builder import PromptBuilder
from copilot_server.prompt.families import choose_family, family_named, family_warning
from copilot_server.prompt.layout import Layout
from copilot_server.prompt.planner import Pace
from copilot_server.serving.service import ModelCard, Service
from copilot_server.settings import Settings
from copilot_server.vocabulary import Vocabulary, load_vocabulary

# Prompt tokens are what a CPU is slow at: each thousand costs seconds whenever the cursor jumps.
_CPU_WINDOW_TOKENS = 1536
# Fewer tokens than this tell a model too little. Whole steps keep timing noise from changing the prompts.
_WINDOW_STEP_TOKENS = 256
_PAUSE_SECONDS = 2  # about what a typist leaves idle in a first line
_TYPING_ROOM_TOKENS = 1024  # tokens of the cache that an opened file leaves to the prompts that go on from it
_EDIT_CONTEXT_TOKENS = 8192  # Zed's prompts have up to about 4,096, and cannot be cut
_CPU_EDIT_PROMPT_TOKENS, _GPU_EDIT_PROMPT_TOKENS = 1024, 4096


@dataclass(frozen=True)
class LoadPlan:
    """A model that is on disk and has passed every check that needs no weights."""

    settings: Settings
    model: ModelDescription
    draft: ModelDescription | None
    layout: Layout
    shares: Sequence[hardware.CpuShare]  # one for each worker; none for a single instance
    stamps: list[tuple[int, int]]
    edit_layout: EditLayout | None  # if this model predicts next edits
    edit_plan: "LoadPlan | None"  # of another that does
    recording: Path | None = None

    @property
    def is_current(self) -> bool:
        """Returns False once a file has been replaced, since its weights would meet the old one's vocabulary."""
        return self.stamps == _stamps(self.model, self.draft) and (not self.edit_plan or self.edit_plan.is_current)


def load_service(settings: Settings, progress: Progress, recording: Path | None = None) -> Service:
    """Loads the model for a command that only completes, and so needs no edit model.

    It blocks until the model is ready. A `recording` answers what it holds, and gains the rest.
    """
    plan = plan_service(settings.model_copy(update={"edit_model": None}), progress)
    return start_service(replace(plan, recording=recording), progress)


def plan_service(settings: Settings, progress: Progress) -> LoadPlan:
    if settings.family:
        family_named(settings.family)
    shares = _worker_shares(settings)
    model, draft = choose_models(settings, progress)
    if shares and (model.backend not in GGUF_BACKENDS or this_machine(settings).gpus(model.backend)):
        raise UserError("--workers is for the CPU; leave it out, or pass --backend onnx")
    progress.update(f"Loading {model.name}")
    vocabulary = load_vocabulary(model.path)
    layout = Layout(vocabulary, choose_family(vocabulary, model.name, settings.family), settings.order)
    if draft:
        _check_draft(draft, vocabulary, model.name)
    edit_plan = _plan_edit_model(settings, progress) if settings.edit_model else None
    edit_layout = None if edit_plan else choose_layout(model.name, settings.edit_layout)
    return LoadPlan(settings, model, draft, layout, shares, _stamps(model, draft), edit_layout, edit_plan)


def _plan_edit_model(settings: Settings, progress: Progress) -> LoadPlan:
    """Plans the edit model's load.

    It runs on this machine, in one instance. The settings that describe the other model do not apply.
    """
    own = {
        **dict.fromkeys(("edit_model", "family", "order", "draft_model")),
        "model": settings.edit_model,
        "backend": settings.backend if settings.backend in GGUF_BACKENDS else None,
        "remote": (),
        "workers": 1,
        "sequences": settings.sequences or 1,
        "cache_size": settings.cache_size or settings.context_size or _EDIT_CONTEXT_TOKENS,
    }
    try:
        return plan_service(settings.model_copy(update=own), progress)
    except UserError as error:
        raise UserError(f"--edit-model: {error}") from error


def start_service(plan: LoadPlan, progress: Progress) -> Service:
    settings, model, layout = plan.settings, plan.model, plan.layout
    edit_plan, sharers = plan.edit_plan, list[SharedBackend]()

    def start(own: LoadPlan, share: hardware.CpuShare | None) -> Engine:
        progress.update(f"Loading {own.model.name}")
        load, takes_turns = partial(_backend, own, share, progress), edit_plan and model.backend != "remote"
        engine = Engine(lambda: SharedBackend(load(), sharers, for_edits=own is edit_plan) if takes_turns else load())
        return started.enter_context(closing(engine))

    with ExitStack() as started:
        shares: Sequence[hardware.CpuShare | None] = plan.shares or [None]
        engines = [start(plan, share) for share in shares]
        edit_engines = [start(edit_plan, None)] if edit_plan else []
        info = engines[0].info
        pipelines = tuple(_pipeline(plan, engine) for engine in engines)
        edit_providers = tuple(_edit_provider(plan, engine) for engine in edit_engines or engines)
        started.pop_all()

    if (settings.context_size or 0) > info.context_size:
        progress.note(f"The context is {info.context_size} tokens: the most that the model and the cache allow.")
    chosen_by_user = settings.family and layout.family.fim
    doubt = None if chosen_by_user else family_warning(layout.family, model.name)
    doubts = list(filter(None, [doubt, instruct_warning(model.name) if layout.family.fim else None]))
    if edit_plan and not edit_plan.edit_layout:
        doubts.append(
            f"{edit_plan.model.name} is not a next-edit model whose prompt format is known, so it gets Sweep's. "
            "If it is one under another name, pass --edit-layout."
        )
    for doubt in doubts:
        progress.warn(doubt)
    if plan.shares:
        info = replace(info, device=f"{info.device} in each of {len(engines)} workers")
    edit_model = edit_plan.model.name if edit_plan else model.name if plan.edit_layout else None
    warnings = filter(None, [model.warning, edit_plan.model.warning if edit_plan else None, *doubts])
    card = ModelCard(model, layout, info, tuple(warnings), edit_model)
    return Service(card, (*engines, *edit_engines), pipelines, edit_providers)


def choose_models(settings: Settings, progress: Progress) -> tuple[ModelDescription, ModelDescription | None]:
    """Returns the model and the draft model, downloaded and converted if need be."""
    if is_remote(settings):
        return describe_remote(settings, progress), None
    if settings.draft_model and settings.speculation == "off":
        raise UserError("--draft-model has no effect with --speculation off; leave one of them out")
    machine = this_machine(settings)
    model = resolve_model(settings.model, machine, progress)
    if not settings.draft_model:
        return model, None
    return model, resolve_model(settings.draft_model, replace(machine, backends=[model.backend]), progress)


def _stamps(*models: ModelDescription | None) -> list[tuple[int, int]]:
    files = [file for model in filter(None, models) for file in (model.path, *sorted(model.path.glob("*")))]
    return [(status.st_ino, status.st_mtime_ns) for status in (file.stat() for file in files if file.exists())]


def _worker_shares(settings: Settings) -> list[hardware.CpuShare]:
    if settings.workers == 1:
        return []
    shares = hardware.share_cores(settings.workers)
    if not shares:
        raise UserError(f"--workers {settings.workers} is more than the {hardware.usable_threads()} usable cores")
    most = len(shares[0].cpus) or shares[0].threads
    if settings.threads and settings.threads > most:
        raise UserError(f"--threads counts for each worker, and each has room for {most}; lower it or leave it out")
    return shares


def _backend(plan: LoadPlan, share: hardware.CpuShare | None, progress: Progress) -> Backend:
    """Runs on the engine's thread."""
    settings = plan.settings
    if share:
        share.occupy()
        settings = settings.model_copy(update={"threads": settings.threads or share.threads})
    recording = Recording(plan.recording, plan.model.name) if plan.recording else None
    backend = load_backend(plan.model, plan.draft, settings, progress)
    return RecordedBackend(backend, recording) if recording else backend


def _pipeline(plan: LoadPlan, engine: Engine) -> Pipeline:
    sessions, cache = Sessions(), SuggestionCache()
    fim = FimProvider(_prompts(plan, engine.info), engine, sessions, plan.model.end_tokens, plan.settings)
    return Pipeline([fim], sessions, cache, Prefetcher(fim, sessions, cache, plan.settings))


def _edit_provider(plan: LoadPlan, engine: Engine) -> EditProvider:
    own = plan.edit_plan or plan
    layout = own.edit_layout or (LAYOUTS[0] if plan.edit_plan else None)
    budget = _GPU_EDIT_PROMPT_TOKENS if engine.info.on_gpu else _CPU_EDIT_PROMPT_TOKENS
    return EditProvider(layout, own.layout.vocabulary, engine, own.model.end_tokens, plan.settings.window or budget)


def _prompts(plan: LoadPlan, backend: BackendInfo) -> PromptBuilder:
    settings = plan.settings
    return PromptBuilder(
        plan.layout,
        context=backend.context_size,
        window=settings.window or (backend.context_size if backend.on_gpu else _CPU_WINDOW_TOKENS),
        pace=_pace(settings, backend),
        anchor=settings.anchor,
        heal=settings.heal,
    )


def _pace(settings: Settings, backend: BackendInfo) -> Pace | None:
    """Returns the pace at which the window grows. Without idle work a window would never grow, so it starts whole.

    So it does with room for only one prompt, where the small window and the growing one would keep evicting each other.
    """
    speed, works_ahead = backend.prefill_speed, settings.prefetch and settings.idle_budget
    if not (settings.latency_budget and works_ahead and speed) or backend.keeps_one_prompt:
        return None
    quick, step = (
        _WINDOW_STEP_TOKENS * max(1, int(s * speed / _WINDOW_STEP_TOKENS))
        for s in (settings.latency_budget, _PAUSE_SECONDS)
    )
    file = backend.cache_size // 4 if settings.is_shared else backend.cache_size - _TYPING_ROOM_TOKENS
    return Pace(backend.cached, quick, step, file if backend.rewinds else 0, widens=settings.window is None)


def _check_draft(draft: ModelDescription, vocabulary: Vocabulary, model_name: str) -> None:
    token = vocabulary.first_difference(load_vocabulary(draft.path))
    if token is not None:
        raise UserError(
            f"the draft model {draft.name} has another vocabulary than {model_name} (token {token} differs); "
            "choose a smaller model of the same family"
        )
