"""Self-hosted code completion for editors."""

__version__ = "0.1.0"
