"""Runs the one thread that owns the device, and makes text of its tokens."""
