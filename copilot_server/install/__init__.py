"""Installs GPU builds into this environment. It needs only the standard library, so that it can go first."""
