"""A repository on the hub, downloaded into the Hugging Face cache by huggingface_hub."""

import hashlib
import io
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from tqdm import tqdm

from copilot_server.errors import UserError
from copilot_server.models.errors import DownloadError
from copilot_server.models.files import locked, replacing, require_space
from copilot_server.models.sources import COMMIT, HubName
from copilot_server.progress import Progress

_MAX_WAIT_SECONDS = 300  # a caching mirror may fetch a whole file before it describes it
_RETRY_SECONDS = (1, 2, 4)
_PASSING_STATUSES = (429, 500, 502, 503, 504)

T = TypeVar("T")


class HubSource:
    """Every file comes from the one commit that the revision named when it was listed."""

    def __init__(self, name: HubName, progress: Progress, patience: float = 30) -> None:
        """`patience` is how many seconds the hub has for its first answer."""
        hub.logging.set_verbosity_error()  # type: ignore[no-untyped-call]  # it would print over the progress display
        # Otherwise the library makes a request of its own, in order to report what is running it.
        hub.constants.HF_HUB_DISABLE_TELEMETRY = True
        self._name = name
        self._progress = progress
        self._metadata: dict[str, hub.HfFileMetadata] = {}
        progress.update(f"Looking up {name.repository}")
        info = self._asked(lambda: hub.HfApi().model_info(name.repository, revision=name.revision, timeout=patience))
        self._commit = info.sha or ""
        self.files = [each.rfilename for each in info.siblings or () if _stays_inside(each.rfilename)]
        if not COMMIT.fullmatch(self._commit):
            raise self._failure("the hub named no commit")

    def size(self, file: str) -> int:
        if file not in self._metadata:
            url = self._url(file)
            self._metadata[file] = self._asked(lambda: hub.get_hf_file_metadata(url, timeout=_MAX_WAIT_SECONDS))
        return self._metadata[file].size or 0

    def start(self, file: str, count: int) -> bytes:
        headers = build_hf_headers() | {"Range": f"bytes=0-{count - 1}"}
        options: dict[str, Any] = {"headers": headers, "follow_redirects": True, "timeout": _MAX_WAIT_SECONDS}

        def read() -> bytes:
            with hub.get_session().stream("GET", self._url(file), **options) as reply:
                return next(reply.raise_for_status().iter_bytes(count), b"")

        return self._asked(read)

    def fetch(self, files: Sequence[str]) -> Path:
        snapshot = self._name.cache / "snapshots" / self._commit
        snapshot.mkdir(parents=True, exist_ok=True)
        for file in files:
            size, target = self.size(file), snapshot / file
            if not (target.is_file() and target.stat().st_size == size):
                require_space(snapshot, size, file)
                self._download(file, again=target.exists())
        return snapshot

    def remember(self) -> None:
        """Point the revision at this commit. Until then, an earlier download stays in use."""
        if self._name.revision != self._commit:
            with (
                locked(self._name.cache / "refs.lock", "updating the cache", self._progress),
                replacing(self._name.cache / "refs" / self._name.revision) as reference,
            ):
                reference.write_text(self._commit)

    def _download(self, file: str, again: bool) -> None:
        bar: Any = partial(_ProgressBar, partial(self._progress.update, f"Downloading {file}"))
        with self._explained():
            path = Path(
                hub.hf_hub_download(
                    self._name.repository, file, revision=self._commit, force_download=again, tqdm_class=bar
                )
            )
        # The library checks only the size. A large file's tag is its SHA-256.
        if re.fullmatch("[0-9a-f]{64}", tag := self._metadata[file].etag or ""):
            self._progress.update(f"Checking {file}")
            with path.open("rb") as opened:
                intact = hashlib.file_digest(opened, "sha256").hexdigest() == tag
            if not intact:
                path.resolve().unlink()
                raise self._failure(f"{file} arrived damaged and was discarded; try again")

    def _url(self, file: str) -> str:
        return hub.hf_hub_url(self._name.repository, file, revision=self._commit)

    def _asked(self, request: Callable[[], T]) -> T:
        """Again if the hub is busy. The library does that by itself only for downloads."""
        with self._explained():
            for seconds in _RETRY_SECONDS:
                try:
                    return request()
                except Exception as error:
                    if _status(error) not in _PASSING_STATUSES:
                        raise
                time.sleep(seconds)
            return request()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The library's errors as one line each. Its own run to many, and may hold signed addresses."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # its HTTP client's classes differ between releases
            if isinstance(error, OSError) and error.errno:  # the disk's
                raise
            raise self._failure(_cause(error)) from error

    def _failure(self, reason: str) -> DownloadError:
        return DownloadError(f"cannot download {self._name}: {reason}")


class _ProgressBar(tqdm):  # type: ignore[misc]
    """Reports the library's progress as a fraction, and prints nothing."""

    def __init__(self, report: Any, **options: Any) -> None:
        self._report = report
        super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

    def display(self, *_: Any, **__: Any) -> None:
        self._report(min(1, self.n / self.total) if self.total else None)


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _cause(error: Exception) -> str:
    status = _status(error)
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set; unset it, or name a local model"
    if status in (401, 403):
        return f"the hub answered {status}; check the name, and set HF_TOKEN if the model is gated or private"
    if status == 404:
        return "the hub has no such repository or revision; check the name"
    if status == 429:
        return "the hub answered 429; try again in five minutes, or set HF_TOKEN, which raises its limit"
    if status:
        return f"the hub answered {status}; try again later"
    return f"no usable answer from the hub ({type(error).__name__}); check the network and try again"


def _stays_inside(file: str) -> bool:
    return not re.search(r"[\\:]", file) and not {"", ".", ".."} & set(file.split("/"))
