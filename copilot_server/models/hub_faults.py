"""Says in one line why the hub gave nothing. The library's own errors run to many, and may hold signed addresses."""

from collections.abc import Iterator
from urllib.request import getproxies

from copilot_server.models.errors import DownloadError

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_NETWORK, _NAME = "check the network", "check the name"
_PROXY = "check the proxy in HTTPS_PROXY or ALL_PROXY"
# By the name of a class in the error's chain, since the HTTP client's classes differ between the library's releases.
# Each has a cause, a remedy, and whether to try again at once.
_KINDS = {
    "OfflineModeIsEnabled": ("HF_HUB_OFFLINE is set", "unset it", False),
    "SSLCertVerificationError": ("the hub's certificate is not trusted", "set SSL_CERT_FILE to your own", False),
    "ProxyError": ("the proxy refused the connection", _PROXY, True),
    "SOCKSError": ("the SOCKS proxy gave no valid answer", _PROXY, True),
    "gaierror": ("the name of {} is not in the DNS", _NETWORK, True),
    "TimeoutException": ("{} did not answer in time", _NETWORK, True),
    "ConnectError": ("{} cannot be reached", _NETWORK, True),
    "TransportError": ("{} dropped the connection", _NETWORK, True),
}


def is_passing(error: Exception) -> bool:
    """Returns whether the same request may well succeed in a moment."""
    return status in _PASSING_STATUSES if (status := _status(error)) else _kind(error)[2]


def explained(error: Exception, name: object) -> DownloadError:
    status = _status(error)
    if status in (401, 403):
        return DownloadError(name, f"the hub answered {status}", "set HF_TOKEN if the model is gated or private", _NAME)
    if status == 404:
        return DownloadError(name, "the hub has no such repository or revision", "", _NAME)
    if status:
        remedy = "try again in five minutes, or set HF_TOKEN, which raises its limit"
        return DownloadError(name, f"the hub answered {status}", remedy if status == 429 else "try again later")
    cause, remedy, _ = _kind(error)
    if remedy == _NETWORK and getproxies().keys() & {"all", "http", "https"}:
        return DownloadError(name, cause.format("the hub or proxy"), _PROXY)
    return DownloadError(name, cause.format("the hub"), remedy)


def _kind(error: Exception) -> tuple[str, str, bool]:
    names = {kind.__name__ for each in _chain(error) for kind in type(each).__mro__}
    if known := next((row for name, row in _KINDS.items() if name in names), None):
        return known
    if isinstance(error, ImportError | ValueError) and "proxy" in str(error).lower():
        return "that kind of proxy is not supported", "give an http:// or socks5:// proxy", False
    if isinstance(error, ImportError):
        return f"the module {error.name} is missing", "install the package again", False
    return f"no usable answer from the hub ({type(error).__name__})", _NETWORK, False


def _status(error: Exception) -> int | None:
    statuses = (getattr(getattr(each, "response", None), "status_code", None) for each in _chain(error))
    return next(filter(None, statuses), None)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the error, and those that it was raised for. One that was only met on the way is left out."""
    while error:
        yield error
        error = error.__cause__ or next((each for each in error.args if isinstance(each, BaseException)), None)
