"""Whether suggestions end up in the file. Most clients never say, so it is read from the editor's next requests."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from copilot_server.request import CompletionRequest, Editor

_MOST_EDITORS = 256
_LANDMARK, _TYPED_SINCE = 200, 400  # characters
# llama.cpp's plug-ins ask at once for what would follow an accept, and do not mark that as a prefetch.
_QUICKER_THAN_A_HAND = 0.25


@dataclass(frozen=True)
class _Shown:
    before: str
    text: str
    at: float = field(default_factory=time.monotonic)

    def taken_in(self, prefix: str) -> bool:
        # Only its first line: the closers that end it may stand after the cursor, and editors indent the others anew.
        line = self.text[: len(self.text) - len(self.text.lstrip())] + self.text.lstrip().partition("\n")[0].rstrip()
        return self.before + line in prefix[-len(self.before) - len(self.text) - _TYPED_SINCE :]

    def still_shown(self, prefix: str, text: str) -> bool:
        """Whether `text` is the rest of this suggestion, after the user typed along it."""
        return self.text.endswith(text) and prefix.endswith(self.before + self.text.removesuffix(text))


class Acceptance:
    def __init__(self, on_shown: Callable[[], None], on_accepted: Callable[[], None]) -> None:
        self._on_shown = on_shown
        self._on_accepted = on_accepted
        self._shown: OrderedDict[Editor, _Shown] = OrderedDict()

    def answered(self, request: CompletionRequest, text: str) -> None:
        if request.prefetch or request.raw:
            return
        if shown := self._shown.get(request.editor):
            if text and shown.still_shown(request.prefix, text):
                return
            if shown.taken_in(request.prefix):
                if request.time_limit is not None and time.monotonic() - shown.at < _QUICKER_THAN_A_HAND:
                    return
                self.reported(request.editor)
        if text.strip():
            self._shown[request.editor] = _Shown(request.prefix[-_LANDMARK:], text)
            self._shown.move_to_end(request.editor)
            self._on_shown()
            if len(self._shown) > _MOST_EDITORS:
                self._shown.popitem(last=False)

    def reported(self, editor: Editor) -> None:
        """The editor took its last suggestion."""
        if self._shown.pop(editor, None):
            self._on_accepted()
