"""Each editor's way of asking, with the cache that it keeps on its own side."""

import asyncio
import json
import os
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from copilot_server.analysis.next_edit import Document, NextEdit
from copilot_server.analysis.text import changed_span
from copilot_server.evaluation.blocks import Block
from copilot_server.evaluation.commits import CommitReader
from copilot_server.evaluation.typist import Key
from copilot_server.postprocess import language_of
from tests.lsp.editor import ADAPTER, CURSOR, Editor, items, position_after
from tests.support.server import clean_environment, events

_INDEX_SECONDS = 300
_SIDES = "start", "end"
_STEP_SECONDS = 0.05  # between the earlier hunks


@dataclass(frozen=True)
class Answer:
    text: str  # as it would be inserted at the cursor
    asked: bool = True


class Client(ABC):
    def __init__(self, url: str, release: Path | None = None) -> None:
        self.url = url
        self._adapter = release / ADAPTER.name if release else ADAPTER

    async def open(self, block: Block, repository: CommitReader) -> NextEdit | None:
        """Opens the project and makes the commit's earlier hunks. Returns the next edit that is then offered."""
        return None

    async def make_room(self, block: Block) -> None:
        """Begins the block's first line, and waits until the client is ready there."""
        return

    @abstractmethod
    async def suggest(self, key: Key) -> Answer | None: ...

    async def faint_rest(self, key: Key) -> str:
        """Returns the unsure rest of the suggestion that shows after this key, if the editor can draw one."""
        return ""

    @abstractmethod
    async def close(self) -> None: ...


class PlugIn(Client):
    """Asks nothing while typing follows a suggestion that it has, as llama.vim and Copilot's client both do."""

    one_at_a_time = False

    def __init__(self, url: str, release: Path | None = None) -> None:
        super().__init__(url)
        self._http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=600), raise_for_status=True)
        self._seen: list[tuple[Key, str]] = []
        self._turn = asyncio.Lock() if self.one_at_a_time else nullcontext()
        self._newest: Key | None = None

    async def suggest(self, key: Key) -> Answer | None:
        """None if a newer key came before this one could be sent."""
        self._newest = key
        if (text := self._recall(key)) is None:
            async with self._turn:
                if self._newest is not key:
                    return None
                if (text := self._recall(key)) is None:
                    answer = await self._ask(key)
                    if answer.text or self._newest is key:
                        self._seen.append((key, answer.text))
                    return answer
        return Answer(text, asked=False)

    async def close(self) -> None:
        await self._http.close()

    def _recall(self, key: Key) -> str | None:
        for then, text in reversed(self._seen[-250:]):
            typed = key.prefix[len(then.prefix) :]
            follows = len(key.prefix) >= len(then.prefix) and text.startswith(typed) and (text != typed or not typed)
            if follows and then.suffix == key.suffix and key.prefix.startswith(then.prefix):
                return text[len(typed) :]
        return None

    async def _post(self, route: str, body: dict, headers: dict | None = None) -> str:
        async with self._http.post(self.url + route, json=body, headers=headers) as reply:
            return await reply.text()

    async def _ask(self, key: Key) -> Answer:
        raise NotImplementedError


class LlamaVim(PlugIn):
    one_at_a_time = True
    slot = 0

    async def _ask(self, key: Key) -> Answer:
        *above, line = key.prefix.rsplit("\n", 257)[-257:]
        body = {
            "input_prefix": "\n".join(above) + "\n",
            "prompt": line if line.strip() else "",
            "input_suffix": "\n".join(key.suffix.split("\n", 65)[:65]) + "\n",
            "input_extra": [],
            "n_predict": 128,
            "n_indent": len(line) - len(line.lstrip()),
            "top_k": 40,
            "top_p": 0.9,
            "samplers": ["top_k", "top_p", "infill"],
            "id_slot": self.slot,
            "cache_prompt": True,
            "stream": False,
            "t_max_prompt_ms": 500,
            "t_max_predict_ms": 250,
        }
        reply = json.loads(await self._post("/infill", body))
        return Answer(_after_indent(reply["content"], line))


class Copilot(PlugIn):
    async def _ask(self, key: Key) -> Answer:
        line = key.prefix.rpartition("\n")[2]
        prompt = key.prefix if line.strip() else key.prefix.removesuffix(line)
        below = key.suffix.partition("\n")[2].lstrip("\n")
        indent = len(below) - len(below.lstrip())
        extra = {"language": _language(key.path), "next_indent": indent, "trim_by_indentation": True}
        # The real client asks for a block where a block can start, and otherwise for one line.
        block = not line.strip() or line.endswith((":", "{"))
        body = {
            "prompt": prompt[-31_537:],
            "suffix": below.lstrip()[:4000],
            "max_tokens": 500,
            "temperature": 0,
            "top_p": 1,
            "n": 1,
            "stop": ["\ndef ", "\nclass ", "\nif ", "\n\n#"] if block else ["\n"],
            "stream": True,
            "extra": extra | {"context": [f"Path: {key.path}"]},
        }
        last = events(await self._post("/v1/engines/local/completions", body, {"VScode-SessionId": "typist"}))[-1]
        return Answer(_after_indent(last["choices"][0]["text"], line))


class Lsp(Client):
    """The real adapter, in a copy of the project as it stood, behind an editor that has no cache of its own."""

    async def open(self, block: Block, repository: CommitReader) -> NextEdit | None:
        self._folder = tempfile.TemporaryDirectory()
        root = Path(self._folder.name).resolve()
        (root / ".git").mkdir()
        for path, document in repository.files_before(block.commit).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(document.text, "utf-8", newline="")
            os.utime(root / path, (1e9, 1e9))  # none was just written
        options = {"env": clean_environment(), "root": root, "encoding": "utf-32", "program": self._adapter}
        self._editor = editor = Editor("--server", self.url, **options)
        editor.initialized().wait_until("ready")
        cursor = 0
        for path, old, new in (*block.steps, (block.path, block.before, block.before)):
            if (root / path).as_uri() not in editor.versions:
                editor.write(old, path, _language(path))
                cursor = 0
            if old != new:
                editor.write(new, path)
                cursor = changed_span(old, new)[2]
                await asyncio.sleep(_STEP_SECONDS)
        deadline = time.monotonic() + _INDEX_SECONDS
        while not any("indexed" in line["message"] for line in editor.told("window/logMessage")):
            if time.monotonic() > deadline:
                raise SystemExit(f"error: the project was not indexed within {_INDEX_SECONDS} s")
            await asyncio.sleep(0.1)
        await asyncio.sleep(0.5)  # the adapter waits a moment, in case more files follow
        uri, document = (root / block.path).as_uri(), Document(block.path, block.before)
        for edit in editor.next_edits(uri, **position_after(block.before[:cursor], editor.encoding))[:1]:
            start, end = (document.offset(at["line"]) + at["character"] for at in map(edit["range"].get, _SIDES))
            return NextEdit(start, end, edit["text"])
        return None

    async def make_room(self, block: Block) -> None:
        self._editor.write(block.above + block.indent(0) + block.below, block.path)
        await asyncio.sleep(1)

    async def suggest(self, key: Key) -> Answer | None:
        reply = self._editor.ask(key.prefix + CURSOR + key.suffix, key.path)
        await asyncio.wrap_future(reply)
        for item in items(reply)[:1]:
            replaced = item["range"]["end"]["character"] - item["range"]["start"]["character"]
            return Answer(item["insertText"].removesuffix(key.suffix[:replaced]))
        return Answer("")

    async def faint_rest(self, key: Key) -> str:
        uri, position = (self._editor.root / key.path).as_uri(), position_after(key.prefix, self._editor.encoding)
        asked = self._editor.request("$/copilot-server/rest", textDocument={"uri": uri}, position=position)
        reply = await asyncio.wrap_future(asked)  # an error, from a release that has no such request
        return "".join(edit["newText"] for edit in reply.get("result") or ())

    async def close(self) -> None:
        for uri in list(self._editor.versions):
            self._editor.close_document(uri)
        await asyncio.sleep(0.1)
        self._editor.close()
        self._folder.cleanup()


def _language(path: str) -> str:
    return language_of(None, path) or "plaintext"


def _after_indent(text: str, line: str) -> str:
    """On a blank line the plug-ins send no indent, and drop as much of the answer's as is already there."""
    if line.strip():
        return text
    return text[min(len(line), len(text) - len(text.lstrip(" \t"))) :]
