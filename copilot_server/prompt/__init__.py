"""From the text around a cursor to token ids. Does no I/O."""
