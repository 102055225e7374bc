"""python -m benchmarks.libraries MODEL PACKAGE...: how often a library's right member is suggested after the dot.

Each named package of the active virtual environment is a project, and Python's parser finds 200 calls into the others:
on an imported name, or on a variable made from one. Snippets are those of the line's start, as while typing. A look-up
is timed once its library is read, which no key waits for. `COPILOT_SERVER_*` variables give the other settings.
"""

import ast
import asyncio
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

from copilot_server.analysis.retrieval.project import Project
from copilot_server.cli.console import TerminalProgress
from copilot_server.config import SettingSources
from copilot_server.request import CompletionRequest, Sampling
from copilot_server.serving.loader import load_service

CALLS = 200


def calls_in(text: str, own: str, packages: Path):
    """Yields the text before each member, the member, and the text below its call."""
    nodes, lines, known = list(ast.walk(ast.parse(text))), text.encode().splitlines(True), set()
    for node in (n for n in nodes if isinstance(n, ast.Import | ast.ImportFrom) and not getattr(n, "level", 0)):
        for alias in node.names:
            top = getattr(node, "module", alias.name).partition(".")[0]
            if top not in {own, *sys.stdlib_module_names} and (packages / top).is_dir():
                known.add(alias.asname or alias.name.partition(".")[0])
    for inner in (list(ast.walk(n)) for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)):
        said = [(n.arg, n.annotation) for n in inner if isinstance(n, ast.arg) and n.annotation]
        said += [(ast.unparse(n.targets[0]), n.value) for n in inner if isinstance(n, ast.Assign)]
        names = known | {name for name, kind in said if re.split(r"\W", ast.unparse(kind))[0] in known}
        for call in (n for n in inner if isinstance(n, ast.Call) and isinstance(n.func, ast.Attribute)):
            if re.fullmatch(r"[\w.]+", written := ast.unparse(at := call.func)) and written.partition(".")[0] in names:
                above = b"".join(lines[: at.end_lineno - 1]) + lines[at.end_lineno - 1][: at.end_col_offset]
                yield above.decode().removesuffix(at.attr), at.attr, "\n" + b"".join(lines[call.end_lineno :]).decode()


def calls_of(name: str, folder: Path):
    packages = next(Path(os.environ["VIRTUAL_ENV"]).glob("lib/python*/site-packages"))
    shutil.copytree(packages / name, folder / name, ignore=shutil.ignore_patterns("*.pyc", "*.so"))
    (project := Project(folder)).load()
    paths = sorted(path for path in project.index.sources if path.endswith(".py"))
    calls = {
        (project, path, *call): 0 for path in paths for call in calls_in(project.folder.read(path), name, packages)
    }
    return random.Random(1).sample([*calls], len(calls))


async def run(service, calls) -> None:
    counts, times = {"without": Counter(), "with": Counter()}, []
    for project, path, prefix, member, suffix in calls:
        context = project.context(path, re.sub(r"(?m)^([ \t]*).*\Z", r"\1", prefix), suffix)
        own = tuple(each for each in context.snippets if not each.path.startswith("(installed)"))
        request = CompletionRequest(prefix, suffix, path, snippets=own, sampling=Sampling(16))
        project.members(path, prefix, suffix)
        began, members = time.thread_time(), project.members(path, prefix, suffix) or ()
        times.append(round(1000 * (time.thread_time() - began), 1))
        for count, names in zip(counts.values(), ((), members), strict=True):
            name = re.match(r"\w*", (await service.complete(replace(request, members=names))).edits[0].text)[0]
            count["right" if name == member else "nothing or a start" if member.startswith(name) else "wrong"] += 1
    print(counts, f"look-up ms: median {sorted(times)[len(times) // 2]}, slowest {sorted(times)[-3:]}", sep="\n")


if __name__ == "__main__":
    settings = SettingSources({"model": sys.argv[1], "prefetch": False, "latency_budget": 0, "deadline": 0}).load()
    with tempfile.TemporaryDirectory() as folder, closing(load_service(settings, TerminalProgress())) as service:
        by_turns = zip_longest(*(calls_of(name, Path(folder, name).resolve()) for name in sys.argv[2:]))
        asyncio.run(run(service, [*filter(None, chain.from_iterable(by_turns))][:CALLS]))
