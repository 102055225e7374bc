"""The library that understands source code, for the server, adapter and commands. It has no model and no HTTP."""
