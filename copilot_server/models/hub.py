"""A repository on the hub, downloaded into the Hugging Face cache by huggingface_hub."""

import errno
import hashlib
import io
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from tqdm import tqdm

from copilot_server.errors import UserError
from copilot_server.models import downloads
from copilot_server.models.errors import DownloadError
from copilot_server.models.files import locked, replacing, require_space
from copilot_server.models.hub_faults import explained, is_passing
from copilot_server.models.sources import COMMIT, HubName
from copilot_server.progress import Progress

_FILE_TIMEOUT_SECONDS = 30, 300  # a caching mirror may fetch a whole file before it describes it
_RETRY_SECONDS = (1, 2, 4)
_XET_IS_OFF = hub.constants.HF_HUB_DISABLE_XET

T = TypeVar("T")


class HubSource:
    """Fetches a model from the hub. Every file comes from the one commit that the revision named when it was listed."""

    def __init__(self, name: HubName, progress: Progress, patience: float = 30) -> None:
        """Lists the model's files. `patience` is how many seconds the hub has for its first answer."""
        hub.logging.set_verbosity_error()  # type: ignore[no-untyped-call]  # it would print over the progress display
        # Otherwise the library makes a request of its own, in order to report what is running it.
        hub.constants.HF_HUB_DISABLE_TELEMETRY = True
        for variable, value in os.environ.items():  # GNOME names a proxy so, and the HTTP client refuses it
            if variable.lower().endswith("_proxy") and value.startswith("socks://"):
                os.environ[variable] = value.replace("socks", "socks5", 1)
        self._name = name
        self._progress = progress
        self._metadata: dict[str, hub.HfFileMetadata] = {}
        progress.update(f"Looking up {name.repository}")
        info = self._asked(
            lambda timeout: hub.HfApi().model_info(name.repository, revision=name.revision, timeout=timeout),
            (patience, patience),
        )
        self._commit = info.sha or ""
        self.files = [each.rfilename for each in info.siblings or () if _stays_inside(each.rfilename)]
        if not COMMIT.fullmatch(self._commit):
            raise DownloadError(name, "the hub named no commit", "check HF_ENDPOINT")

    def size(self, file: str) -> int:
        if file not in self._metadata:
            url = self._url(file)
            self._metadata[file] = self._asked(lambda timeout: hub.get_hf_file_metadata(url, timeout=timeout))
        return self._metadata[file].size or 0

    def start(self, file: str, count: int) -> bytes:
        headers = build_hf_headers() | {"Range": f"bytes=0-{count - 1}"}
        options: dict[str, Any] = {"headers": headers, "follow_redirects": True}

        def read(timeout: float) -> bytes:
            with hub.get_session().stream("GET", self._url(file), timeout=timeout, **options) as reply:
                return next(reply.raise_for_status().iter_bytes(count), b"")

        return self._asked(read)

    def fetch(self, files: Sequence[str]) -> Path:
        snapshot = self._name.cache / "snapshots" / self._commit
        snapshot.mkdir(parents=True, exist_ok=True)
        for file in files:
            size, target = self.size(file), snapshot / file
            # Without the lock, a file that another process has just finished would be taken for a damaged one.
            with locked(self._name.cache / downloads.DOWNLOAD_LOCK, f"downloading {file}", self._progress):
                if not (target.is_file() and target.stat().st_size == size):
                    downloads.note(self._name.cache, target)
                    require_space(snapshot, size, file)
                    self._download(file, again=target.exists())
        return snapshot

    def remember(self) -> None:
        """Points the revision at this commit. Until then, an earlier download stays in use."""
        if self._name.revision != self._commit:
            with (
                locked(self._name.cache / downloads.REFS_LOCK, "updating the cache", self._progress),
                replacing(self._name.cache / "refs" / self._name.revision) as reference,
            ):
                reference.write_text(self._commit)

    def _download(self, file: str, again: bool) -> None:
        bar: Any = partial(_ProgressBar, partial(self._progress.update, f"Downloading {file}"))
        options: dict[str, Any] = {"revision": self._commit, "force_download": again, "tqdm_class": bar}
        # Xet comes from hosts that mirrors and proxies often block, and the library has no way back from it.
        hub.constants.HF_HUB_DISABLE_XET = _XET_IS_OFF or self.size(file) <= hub.constants.MAX_HTTP_DOWNLOAD_SIZE

        def download(timeout: float) -> Path:
            return Path(hub.hf_hub_download(self._name.repository, file, etag_timeout=timeout, **options))

        path = self._asked(download)
        # The library checks only the size. A large file's tag is its SHA-256.
        if re.fullmatch("[0-9a-f]{64}", tag := self._metadata[file].etag or ""):
            self._progress.update(f"Checking {file}")
            with path.open("rb") as opened:
                intact = hashlib.file_digest(opened, "sha256").hexdigest() == tag
            if not intact:
                path.resolve().unlink()
                raise DownloadError(self._name, "the file arrived damaged", f"{file} was discarded, so try again")

    def _url(self, file: str) -> str:
        return hub.hf_hub_url(self._name.repository, file, revision=self._commit)

    def _asked(self, request: Callable[[float], T], timeouts: tuple[float, float] = _FILE_TIMEOUT_SECONDS) -> T:
        """Asks again after a passing fault, but waits in vain twice at most. The first timeout is the first try's."""
        deadline, timeout = time.monotonic() + 1.5 * timeouts[1], timeouts[0]
        with self._explained():
            for seconds in _RETRY_SECONDS:
                try:
                    return request(timeout)
                except Exception as error:
                    if not is_passing(error) or time.monotonic() + seconds > deadline:
                        raise
                time.sleep(seconds)
                timeout = timeouts[1]
            return request(timeout)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DownloadError(self._name, "the disk is full", f"free some space in {self._name.cache}") from error
            if isinstance(error, OSError) and error.filename:  # the disk's too
                raise
            raise explained(error, self._name) from error


class _ProgressBar(tqdm):  # type: ignore[misc]
    """Reports the library's progress as a fraction, and prints nothing."""

    def __init__(self, report: Any, **options: Any) -> None:
        self._report = report
        super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

    def display(self, *_: Any, **__: Any) -> None:
        self._report(min(1, self.n / self.total) if self.total else None)


def _stays_inside(file: str) -> bool:
    return not re.search(r"[\\:]", file) and not {"", ".", ".."} & set(file.split("/"))
