"""Real source files for the syntax benchmarks, found under directories that the user names."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from copilot_server.analysis.languages.table import row_for
from copilot_server.postprocess import language_of


def find_sources(roots: Iterable[Path], languages: Collection[str] = ()) -> dict[str, list[Path]]:
    """The files of these languages, or else of each that has a grammar, in a stable order."""
    found: dict[str, list[Path]] = defaultdict(list)
    for root in roots:
        for folder, _, names in os.walk(root):
            for name in names:
                language = language_of(None, name)
                if language and (language in languages if languages else row_for(language).grammar):
                    found[language].append(Path(folder, name))
    if not found:
        raise SystemExit("error: no source files in those directories")
    return {language: sorted(paths) for language, paths in sorted(found.items())}


def read_source(path: Path) -> str | None:
    """The file's text; None if it is not UTF-8, has under ten lines, or is minified."""
    try:
        text = path.read_bytes().decode()
    except (OSError, UnicodeDecodeError):
        return None
    lines = text.count("\n")
    return text if lines >= 10 and len(text) / lines < 200 else None
