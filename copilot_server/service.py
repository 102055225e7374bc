"""From settings to a loaded model and its pipeline."""

from dataclasses import dataclass

from copilot_server import hardware
from copilot_server.backends.base import BackendInfo
from copilot_server.backends.registry import load_backend, unused_gpu_advice, usable_backends
from copilot_server.completion.jobs import Jobs
from copilot_server.completion.pipeline import Completer
from copilot_server.engine.engine import Engine
from copilot_server.errors import UserError
from copilot_server.models.description import ModelDescription
from copilot_server.models.resolve import resolve_model
from copilot_server.progress import Progress
from copilot_server.prompt.builder import PromptBuilder
from copilot_server.prompt.families import choose_family, family_named, family_warning
from copilot_server.prompt.layout import Layout
from copilot_server.settings import BackendName, Settings
from copilot_server.vocabulary import Vocabulary, load_vocabulary

# Prompt tokens are what a CPU is slow at: each thousand costs seconds whenever the cursor jumps.
_CPU_WINDOW = 1536
# Fewer tokens than this tell a model too little. Whole steps keep timing noise from changing the prompts.
_QUICK_STEP = 256


@dataclass(frozen=True)
class Service:
    model: ModelDescription
    layout: Layout
    engine: Engine
    completer: Completer
    warnings: tuple[str, ...]

    def close(self) -> None:
        self.engine.close()


def load_service(settings: Settings, progress: Progress) -> Service:
    """Blocks until the model is ready. Whatever can be refused is refused before the weights load."""
    if settings.family:
        family_named(settings.family)
    model, draft = choose_models(settings, progress)
    progress.update(f"Loading {model.name}")
    vocabulary = load_vocabulary(model.path)
    layout = Layout(vocabulary, choose_family(vocabulary, model.name, settings.family), settings.order)
    if draft:
        _check_draft(draft, vocabulary, model.name)

    engine = Engine(lambda: load_backend(model, draft, settings, progress))
    info = engine.info
    if (settings.context_size or 0) > info.context_size:
        progress.note(f"The context is {info.context_size} tokens: the most that the model and the cache allow.")
    prompts = PromptBuilder(
        layout,
        context=info.context_size,
        window=settings.window or (info.context_size if info.on_gpu else _CPU_WINDOW),
        quick_window=_quick_window(settings, info),
        cache_size=info.cache_size,
        anchor=settings.anchor,
        heal=settings.heal,
    )
    completer = Completer(prompts, Jobs(vocabulary, model.end_tokens, info), engine, settings)

    chosen_by_user = settings.family and layout.family.fim
    doubts = [None if chosen_by_user else family_warning(layout.family, model.name)]
    doubts.append(unused_gpu_advice(hardware.detect(), info))
    for doubt in filter(None, doubts):
        progress.warn(doubt)
    return Service(model, layout, engine, completer, tuple(filter(None, [model.warning, *doubts])))


def choose_models(settings: Settings, progress: Progress) -> tuple[ModelDescription, ModelDescription | None]:
    """The model and the draft model, downloaded and converted if need be."""
    machine = hardware.detect()

    def resolve(name: str | None, backends: list[BackendName]) -> ModelDescription:
        on_gpu = "llamacpp" in backends and settings.gpu_layers != 0 and _llama_has_gpu()
        return resolve_model(
            name,
            backends=backends,
            hardware=machine,
            llama_on_gpu=on_gpu,
            cache_dir=settings.cache_dir,
            progress=progress,
        )

    if settings.draft_model and settings.speculation == "off":
        raise UserError("--draft-model has no effect with --speculation off; leave one of them out")
    model = resolve(settings.model, usable_backends(machine, settings.backend))
    return model, resolve(settings.draft_model, [model.backend]) if settings.draft_model else None


def _quick_window(settings: Settings, backend: BackendInfo) -> int | None:
    """The tokens that fit the latency budget. Without idle work a window would never grow, so it starts whole."""
    if not (settings.latency_budget and settings.prefetch and backend.prefill_speed):
        return None
    return _QUICK_STEP * max(1, int(settings.latency_budget * backend.prefill_speed / _QUICK_STEP))


def _llama_has_gpu() -> bool:
    from copilot_server.llama_library import supports_gpu  # a machine with only ExLlama's wheels lacks it

    return supports_gpu()


def _check_draft(draft: ModelDescription, vocabulary: Vocabulary, model_name: str) -> None:
    token = vocabulary.first_difference(load_vocabulary(draft.path))
    if token is not None:
        raise UserError(
            f"the draft model {draft.name} has another vocabulary than {model_name} (token {token} differs); "
            "choose a smaller model of the same family"
        )
