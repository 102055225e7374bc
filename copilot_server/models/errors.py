"""The two failures after which resolving a model has something else to try."""

from copilot_server.errors import UserError


class IncompleteError(UserError):
    """A file is missing or cut short. For a model from the hub, downloading puts it right."""


class DownloadError(UserError):
    """The hub did not supply the model."""
