"""The thread on which next edits are worked out. It is not the index's, so that no completion waits behind one."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from pygls.workspace import Workspace

from copilot_lsp.documents import EditorDocument, open_documents
from copilot_lsp.edit_tracker import EditTracker, TrackedChange
from copilot_lsp.notices import Notices
from copilot_lsp.privacy import Policy
from copilot_lsp.project_view import ProjectView, SupersededError
from copilot_lsp.projects import Projects
from copilot_server.analysis.retrieval.thread import IndexThread
from copilot_server.analysis.text import changed_span

T = TypeVar("T")
Job = Callable[[EditTracker, ProjectView], T]

_MAX_WAITING_STEPS = 16  # each holds two whole texts
_MAX_PROJECTS = 32


class EditWorker:
    """The owner of each project's tracker. A key only leaves a note, which the history hears before the next job."""

    def __init__(self, workspace: Workspace, projects: Projects, notices: Notices) -> None:
        self._workspace = workspace
        self._projects = projects
        self._notices = notices
        self._thread = IndexThread()
        self._policy = Policy()
        self._trackers: dict[Path, EditTracker] = {}  # by project, least recently used first
        self._steps: list[TrackedChange] = []
        self._typing_line: int | None = None  # where the line starts that the last step stayed in

    def reset(self, policy: Policy) -> None:
        self._policy, self._trackers, self._steps = policy, {}, []

    def note(self, step: TrackedChange) -> None:
        line = None if step.is_accept else _only_changed_line(step.old_text, step.document.text)
        last = self._steps[-1] if self._steps else None
        if last and last.document.uri == step.document.uri and line is not None and line == self._typing_line:
            self._steps[-1] = replace(last, document=step.document)
        else:
            self._steps.append(step)
        self._typing_line = line
        if len(self._steps) >= _MAX_WAITING_STEPS:
            self._catch_up()

    def tell(self, document: EditorDocument, job: Job[T]) -> asyncio.Future[T | None]:
        """Starts a job that needs no index, and that no key ends."""
        return self._call(job, ProjectView(self._policy, document, open_documents(self._workspace)))

    async def ask(self, document: EditorDocument, job: Job[T]) -> T | None:
        """Runs a job that sees the whole project. If this call is cancelled, the job ends at its next file."""
        is_over, index = threading.Event(), self._projects.sources(document) if self._has_index(document) else None
        view = ProjectView(self._policy, document, open_documents(self._workspace), index, lambda: not is_over.is_set())
        try:
            with self._projects.paused():
                return await self._call(job, view)
        finally:
            is_over.set()

    async def is_indexed(self, document: EditorDocument, seconds: float, since_start: bool = False) -> bool:
        """Waits for the project's first scan, for so long from now or from its start. Returns whether it has ended."""
        return not self._has_index(document) or await self._projects.is_scanned(document, seconds, since_start)

    def _has_index(self, document: EditorDocument) -> bool:
        options = self._policy.options
        return options.project_context and options.allows(document.language) and (document.is_file or document.is_cell)

    def _call(self, job: Job[T], view: ProjectView) -> asyncio.Future[T | None]:
        self._catch_up()
        return self._submit(job, self._tracker(view.root), view)

    def _catch_up(self) -> None:
        steps, self._steps = self._steps, []
        for root, run in groupby(steps, lambda step: step.document.in_project[0]):
            self._submit(EditTracker.record, self._tracker(root), list(run))

    def _tracker(self, root: Path) -> EditTracker:
        self._trackers[root] = tracker = self._trackers.pop(root, None) or EditTracker(self._policy)
        if len(self._trackers) > _MAX_PROJECTS:
            del self._trackers[next(iter(self._trackers))]
        return tracker

    def _submit(self, job: Callable[..., T], *arguments: object) -> asyncio.Future[T | None]:
        """Queues a job. If it fails it gives None, and the log gets no text, which may quote the user's code."""
        loop = asyncio.get_running_loop()

        def guarded() -> T | None:
            try:
                return job(*arguments)
            except SupersededError:
                return None
            except Exception as error:
                loop.call_soon_threadsafe(self._notices.log, f"no next edit here ({type(error).__name__})")
                return None

        return asyncio.wrap_future(self._thread.call(guarded))


def _only_changed_line(old: str, new: str) -> int | None:
    """Returns where the changed line starts, or None if the change spans lines."""
    start, old_end, new_end = changed_span(old, new)
    return None if "\n" in old[start:old_end] or "\n" in new[start:new_end] else new.rfind("\n", 0, start)
