"""The Language Server Protocol adapter: a client of copilot-server."""
