"""A loaded model: its engines, and a pipeline for each."""

from collections import Counter
from dataclasses import dataclass, field

from copilot_server.analysis.files.screening import withheld
from copilot_server.analysis.files.secrets import holds_private_key
from copilot_server.backends.affinity import Affinity
from copilot_server.backends.base import BackendInfo
from copilot_server.completion.edit_model.provider import EditProvider
from copilot_server.completion.edit_model.request import EditRequest
from copilot_server.completion.pipeline import Pipeline
from copilot_server.engine.engine import Engine
from copilot_server.models.description import ModelDescription
from copilot_server.prompt.layout import Layout
from copilot_server.request import CompletionRequest, OnText, Suggestion

_AFFINITY_SECONDS = 1800


@dataclass(frozen=True)
class ModelCard:
    """What is told about a model. It stays true while the model is unloaded."""

    model: ModelDescription
    layout: Layout
    backend: BackendInfo
    warnings: tuple[str, ...]
    edit_model: str | None = None  # the name of the model that predicts next edits, which may be this one


@dataclass(frozen=True)
class Service:
    card: ModelCard
    engines: tuple[Engine, ...]  # one for each worker, then the edit model's if it is another
    pipelines: tuple[Pipeline, ...]
    edit_providers: tuple[EditProvider, ...]  # the edit model's, or one for each worker
    _affinity: Affinity[Pipeline] = field(default_factory=lambda: Affinity(_AFFINITY_SECONDS))
    _open: Counter[Pipeline] = field(default_factory=Counter)

    async def complete(self, request: CompletionRequest, on_text: OnText | None = None) -> Suggestion:
        """Answers on the editor's own worker. A request from no editor goes to the least busy."""
        if isinstance(request, EditRequest):
            return await self.edit_providers[hash(request.editor) % len(self.edit_providers)].propose(request, on_text)
        if request.token_ids and holds_private_key(self._spelt(request.token_ids)):
            request = withheld(request)
        if len(self.pipelines) == 1:
            return await self.pipelines[0].complete(request, on_text)

        def least_used(editors: Counter[Pipeline]) -> Pipeline:
            return min(self.pipelines, key=lambda pipeline: editors[pipeline] + self._open[pipeline])

        pipeline = self._affinity.home(request.editor, least_used) if request.from_editor else least_used(Counter())
        self._open[pipeline] += 1
        try:
            return await pipeline.complete(request, on_text)
        finally:
            self._open[pipeline] -= 1

    def _spelt(self, tokens: tuple[int, ...]) -> str:
        return self.card.layout.vocabulary.spell([token for token in tokens if token >= 0])

    @property
    def broken(self) -> bool:
        return any(engine.broken for engine in self.engines)

    def close(self) -> None:
        for engine in self.engines:
            engine.close()
