"""Turns the text around a cursor into token ids. It does no I/O."""
