"""Everything that the adapter tells the user: messages, progress and status."""

import textwrap
import uuid
from collections.abc import Sequence
from typing import Literal, TypedDict

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from copilot_lsp.protocol import declares

BUSY = "the server is busy, so some keys get no suggestion"
NAME = "copilot-server"
STATUS_NOTIFICATION = "$/copilot-server/status"  # the protocol lets clients ignore what starts with "$/"
_MAX_MESSAGE_CHARS = 78  # in Neovim, a message wider than the window stops the typing until Enter is pressed

State = Literal["loading", "ready", "error", "off"]


class Status(TypedDict):
    state: State
    detail: str
    warnings: list[str]  # the server's


class Notices:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._state: State = "loading"
        self._detail = "Connecting"
        self._model = ""
        self._enabled = True
        self._problems: set[str] = set()
        self._warnings: list[str] = []
        self._warned: set[str] = set()
        self._progress_token: str | None = None

    @property
    def status(self) -> Status:
        if not self._enabled:
            return {"state": "off", "detail": "suggestions are off", "warnings": []}
        return {"state": self._state, "detail": self._detail, "warnings": self._warnings}

    def say(self, text: str, kind: types.MessageType = types.MessageType.Info) -> None:
        """Shows one line, short unless the client takes long ones. The editor's log gets the whole of a long text."""
        whole = f"{NAME}: {text}"
        line = textwrap.shorten(whole, _MAX_MESSAGE_CHARS, placeholder="…")
        if line != whole:
            self._server.window_log_message(types.LogMessageParams(kind, whole))
            if len(line) < _MAX_MESSAGE_CHARS // 2:  # one long word, such as a path
                line = " ".join(whole.split())[: _MAX_MESSAGE_CHARS - 1] + "…"
        takes_long = declares(self._server.client_capabilities, "longMessages")
        self._server.window_show_message(types.ShowMessageParams(kind, " ".join(whole.split()) if takes_long else line))

    def log(self, text: str) -> None:
        self._server.window_log_message(types.LogMessageParams(types.MessageType.Info, f"{NAME}: {text}"))

    def loading(self, stage: str, fraction: float | None) -> None:
        percentage = None if fraction is None else round(100 * min(max(fraction, 0), 1))
        if self._change("loading", stage if percentage is None else f"{stage} {percentage}%"):
            self._show_progress(stage, percentage)

    def ready(self, model: str, warnings: Sequence[str]) -> None:
        self._change("ready", model)
        self.serving(model, warnings)

    def serving(self, model: str, warnings: Sequence[str]) -> None:
        """Notes the model and its warnings. Both can change, as when the server follows its settings file."""
        self._model = model
        if self._state == "ready":
            self._change("ready", model)
        if list(warnings) != self._warnings:
            self._warnings = list(warnings)
            self._server.protocol.notify(STATUS_NOTIFICATION, self.status)
        # As one message, since a second would take the place of the first, which names the cause.
        if new := [warning for warning in warnings if warning not in self._warned]:
            self._warned.update(new)
            self.say(" ".join(new), types.MessageType.Warning)

    def problem(self, text: str) -> None:
        """Says a problem once, however often it recurs, until a request has succeeded."""
        self._change("error", text)
        if text not in self._problems:
            self._problems.add(text)
            self.say(text, types.MessageType.Warning)

    def forget_problems(self) -> None:
        """Lets problems be said again, since the user has tried a remedy and should hear if it fails."""
        self._problems.clear()

    def working(self) -> None:
        self._problems &= {BUSY}  # overload comes and goes from key to key, so after once only the status shows it
        self._change("ready", self._model)

    def switched(self, enabled: bool) -> None:
        self._enabled = enabled
        self._server.protocol.notify(STATUS_NOTIFICATION, self.status)

    def _change(self, state: State, detail: str) -> bool:
        if (state, detail) == (self._state, self._detail):
            return False
        self._state, self._detail = state, detail
        if state != "loading" and self._progress_token:
            self._server.progress(types.ProgressParams(self._progress_token, types.WorkDoneProgressEnd()))
            self._progress_token = None
        self._server.protocol.notify(STATUS_NOTIFICATION, self.status)
        return True

    def _show_progress(self, stage: str, percentage: int | None) -> None:
        window = self._server.client_capabilities.window
        if not (window and window.work_done_progress):
            return
        value: object = types.WorkDoneProgressReport(message=stage, percentage=percentage)
        if self._progress_token is None:
            self._progress_token = str(uuid.uuid4())
            self._server.window_work_done_progress_create(types.WorkDoneProgressCreateParams(self._progress_token))
            value = types.WorkDoneProgressBegin(title=NAME, message=stage, percentage=percentage)
        self._server.progress(types.ProgressParams(self._progress_token, value))
