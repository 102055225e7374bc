"""The two failures after which resolving a model has something else to try."""

from copilot_server.errors import UserError


class IncompleteError(UserError):
    """A file is missing or cut short. For a model from the hub, downloading puts it right."""


class DownloadError(UserError):
    """The hub did not supply the model."""

    def __init__(self, name: object, cause: str, remedy: str, if_named: str = "") -> None:
        """Builds the message.

        The cause comes first, since an editor may show only a line's start. `if_named` is for a user's own name.
        """
        super().__init__(f"{cause}: cannot download {name}; {', and '.join(filter(None, (if_named, remedy)))}")
        self.name, self.cause, self.remedy = name, cause, remedy
