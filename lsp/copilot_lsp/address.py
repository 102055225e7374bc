"""Where a server listens, and the key that it wants."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from copilot_server.errors import UserError


@dataclass(frozen=True)
class Address:
    url: str
    key: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str, key: str | None = None) -> Self:
        """Takes the forms that other clients are given too: with /v1 at the end, or with the key as /k/KEY."""
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or parts.query or "@" in parts.netloc or re.search(r"\s", url):
            raise UserError("--server needs a URL such as http://host:5000, or http://host:5000/k/KEY with a key")
        path = parts.path.rstrip("/").removesuffix("/v1")
        if keyed := re.fullmatch(r"(.*)/k/([^/]+)", path):
            path, key = keyed.groups()
        if key and not re.fullmatch(r"[!-~]+", key):
            raise UserError("the key holds a space or a character that is not ASCII")
        return cls(f"{parts.scheme}://{parts.netloc}{path}", key or None)

    def __str__(self) -> str:
        return urlsplit(self.url).netloc
