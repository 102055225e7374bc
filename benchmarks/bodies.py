"""python -m benchmarks.bodies --model M TASKS.jsonl.gz [--count N]

Asks for the body of each HumanEval function, given its signature and docstring: first as typing does, then explicitly.
A body is right if it passes the task's tests, so this runs the model's code.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.report import print_table
from tests.support.server import Server

_INDENT = "    "
_TEST_SECONDS = 5


def read_functions(path: Path) -> list[dict[str, str]]:
    """Of each function's infilling tasks, the first has none of its body in the prompt."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        tasks = [json.loads(line) for line in file]
    return list({task["task_id"].split("/")[2]: task for task in reversed(tasks)}.values())[::-1]


def is_right(task: dict[str, str], code: str) -> bool:
    program = f"{code}\n\n{task['test']}\n\ncheck({task['entry_point']})\n"
    with tempfile.TemporaryDirectory() as folder:
        try:
            ran = subprocess.run(
                [sys.executable, "-I", "-"],
                input=program.encode(),
                capture_output=True,
                cwd=folder,
                timeout=_TEST_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
    return ran.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--count", type=int)
    options, tally = parser.parse_args(), Counter(functions=0, right=0, offered_whole=0, whole_after_accepts=0)
    with Server("--model", options.model) as server:

        def ask(prefix: str, **fields: object) -> str:
            reply = server.complete(prompt=prefix, suffix="\n", path="solution.py", session="typist", **fields)
            return reply["choices"][0]["text"]

        for task in read_functions(options.tasks)[: options.count]:
            prefix = task["prompt"].rstrip() + "\n" + _INDENT
            offered = accepted = ask(prefix)
            body = ask(prefix, explicit=True)
            tally["functions"] += 1
            if is_right(task, prefix + body):
                while accepted and len(accepted) < len(body) and (more := ask(prefix + accepted)):
                    accepted += more
                tally.update(right=1, offered_whole=offered == body, whole_after_accepts=accepted == body)
    print_table({"HumanEval": dict(tally)})


if __name__ == "__main__":
    main()
