"""When to stop generating and what to keep, judged by the document that a suggestion leaves. Pure."""

from copilot_server.syntax.hole import Fit, Hole
from copilot_server.syntax.languages import language_of
from copilot_server.syntax.parsing import count_errors

__all__ = ["Fit", "Hole", "count_errors", "language_of"]
