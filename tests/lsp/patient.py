"""The real adapter, except that it waits for its own threads and for the server however busy the machine is."""

from copilot_lsp import language_servers, members, next_edits, snippets
from copilot_lsp.main import main

LIMITS = {
    snippets: ("_MAX_WAIT_SECONDS", "_MAX_CHECK_SECONDS"),
    next_edits: ("_FIRST_SCAN_SECONDS", "_SCAN_SECONDS", "_FILL_SECONDS"),
    members: ("_WAIT_SECONDS",),
    language_servers: ("_WAIT_SECONDS",),
}

if __name__ == "__main__":
    for module, names in LIMITS.items():
        for name in names:
            setattr(module, name, getattr(module, name) + 30)
    main()
