"""Test and time every backend on a GPU machine that has no network: only this checkout, Python and a CUDA torch.

    python -m benchmarks.gpu_selftest gather FOLDER --python 3.12    # where there is a network
    python -m benchmarks.gpu_selftest build FOLDER --compute 9.0     # optional: wherever nvcc and that torch are
    python -m benchmarks.gpu_selftest run FOLDER RESULTS             # on the GPU machine, until it says "Finished"
    python -m benchmarks.gpu_selftest rehearse RESULTS               # the same steps on a CPU, after `make tools`

`run` compiles what `build` has not. It stops after --minutes, and the next one goes on from there.
The GPU machine needs Triton, numpy, Pillow, pytest, nvcc and CMake too. With no card, GGML_VK_VISIBLE_DEVICES=0 makes a
Vulkan build use Mesa's software driver: Mesa 26.2's works, and 22.3's crashes.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.gpu import bundle

WORK = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "copilot-server" / "gpu-selftest"
# Those that people run, the likeliest first.
FORMATS = {"llamacpp": ("Q8_0", "Q4_K"), "exllamav3": ("EXL3",), "exllamav2": ("GPTQ",)}
UNFINISHED = 3  # the exit status when time ran out


@dataclass(frozen=True)
class Step:
    name: str
    arguments: tuple[str, ...]  # for Python; {SHAPE:FORMAT} stands for the path of such a model
    alone: bool = False  # it measures time or memory
    environment: dict[str, str] = field(default_factory=dict)


def steps(backend: str, shape: str, rehearsal: bool, peer: Path | None) -> Iterator[Step]:
    """A rehearsal replaces ExLlama's kernels with plain torch, which reads only 16-bit weights."""
    pretending = rehearsal and backend != "llamacpp"
    program = "tests.backends.exllama.without_gpu" if pretending else "copilot_server"
    formats = ("F16",) if pretending else FORMATS[backend]
    model = f"{{{shape}:{formats[0]}}}"

    def selftest(name: str, *flags: str, **environment: str) -> Step:
        arguments = "-m", program, "doctor", "--selftest", "--backend", backend, *flags
        return Step(f"{backend} self-test, {name}", arguments, environment=environment)

    yield selftest(f"{shape} {formats[0]}", "--model", model)
    yield selftest("small")
    yield selftest("draft model", "--draft-model", "random")
    if not pretending:
        yield selftest("q8 cache", "--cache-type", "q8")
    if backend == "llamacpp":
        yield selftest("hybrid", "--model", "{hybrid:Q8_0}")
    elif not pretending:
        yield selftest("manual split", "--gpu-split", "2")
    if backend == "exllamav2":
        yield selftest("unpaged", EXLLAMA_NO_FLASH_ATTN="1")
    for each in () if pretending else ("small", "uneven"):
        arguments = "-m", "benchmarks.gpu.accuracy", "--backend", backend, "--model", f"{{{each}:F16}}"
        yield Step(f"{backend} accuracy, {each}", arguments)
        if backend == "exllamav2":
            yield Step(f"{backend} accuracy, {each}, unpaged", arguments, environment={"EXLLAMA_NO_FLASH_ATTN": "1"})
    server = "--program", program, "--backend", backend
    server += ("--peer", str(peer)) if peer and backend == "llamacpp" else ()
    for format in formats:
        arguments = "-m", "benchmarks.gpu.keys", *server, "--model", f"{{{shape}:{format}}}"
        yield Step(f"{backend} keys, {shape} {format}", (*arguments, *(("--keys", "12") * rehearsal)), alone=True)
    if not rehearsal:
        other = "{experts:Q8_0}" if backend == "llamacpp" else "{small:F16}"
        arguments = "-m", "benchmarks.gpu.full_card", "--backend", backend, "--model", model, "--other", other
        yield Step(f"{backend} full card", arguments, alone=True)


class Runner:
    def __init__(self, results: Path, work: Path, minutes: float) -> None:
        results.mkdir(parents=True, exist_ok=True)
        self.environment = dict(os.environ)
        self._results, self._work = results, work
        self._deadline = time.monotonic() + 60 * minutes
        self._writing: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def result(self, step: Step) -> dict | None:
        file = self._file(step, ".json")
        return json.loads(file.read_text()) if file.exists() else None

    def run(self, step: Step) -> None:
        """A step that is cut short leaves no result, and so runs again. So does one that failed."""
        if (self.result(step) or {}).get("passed"):
            return
        started, log = time.monotonic(), self._file(step, ".log")
        self._file(step, ".json").unlink(missing_ok=True)
        log.write_text("")
        try:
            arguments = [self._model(argument, log) for argument in step.arguments]
            passed = self._python(arguments, log, step.environment)
        except subprocess.TimeoutExpired:
            return
        output = log.read_text()
        figures = re.findall(r"^FIGURES (.*)", output, re.MULTILINE)
        result = {"step": step.name, "passed": passed, "seconds": round(time.monotonic() - started)}
        self._file(step, ".json").write_text(json.dumps(result | json.loads(figures[-1] if figures else "{}")))
        print(f"{'ok  ' if passed else 'FAIL'} {step.name}, {result['seconds']} s", flush=True)
        if not passed:
            print("\n".join(re.findall(r"^ *FAIL .*", output, re.MULTILINE)) or output[-1500:], flush=True)

    def _model(self, argument: str, log: Path) -> str:
        if not (wanted := re.fullmatch(r"{(.+):(.+)}", argument)):
            return argument
        path = self._work / "models" / f"{wanted[1]}-coder-{wanted[2]}"
        with self._writing[argument]:
            if not path.exists():
                self._python(["-m", "benchmarks.gpu.random_weights", *wanted.groups(), str(path)], log, {})
        return str(path)

    def _python(self, arguments: list[str], log: Path, more: dict[str, str]) -> bool:
        if (seconds := self._deadline - time.monotonic()) <= 0:
            raise subprocess.TimeoutExpired(arguments, 0)
        with log.open("a") as output:
            command, environment = [sys.executable, *arguments], self.environment | more
            process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, start_new_session=True)
        try:
            return process.wait(seconds) == 0
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)  # with its compilers or its server
            process.wait()
            raise

    def _file(self, step: Step, suffix: str) -> Path:
        return self._results / (re.sub(r"\W+", "-", step.name) + suffix)


def run(options: argparse.Namespace, rehearsal: bool) -> int:
    runner, planned = Runner(options.results, options.work, options.minutes), []
    for backend in options.backend:
        every = steps(backend, options.shape, rehearsal, options.peer)
        chosen = [step for step in every if re.search(options.only, step.name)]
        planned += chosen
        if chosen and not rehearsal:
            if not bundle.kernels_of(backend, options.folder).exists():
                arguments = "-m", "benchmarks.gpu_selftest", "build", str(options.folder), "--work", str(options.work)
                planned.append(build := Step(f"{backend} build", (*arguments, "--backend", backend)))
                runner.run(build)
                if not bundle.kernels_of(backend, options.folder).exists():
                    continue
            runner.environment = bundle.install(options.folder, options.work)
        with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 2)) as pool:
            list(pool.map(runner.run, [step for step in chosen if not step.alone]))
        for step in (step for step in chosen if step.alone):
            runner.run(step)

    results = [result for step in planned if (result := runner.result(step))]
    for result in results:
        print(json.dumps(result))
    failed, left = sum(not result["passed"] for result in results), len(planned) - len(results)
    print(
        f"{left} steps are left; run this again." if left else "Finished.",
        f"{len(results) - failed} passed, {failed} failed.",
    )
    return 1 if failed else UNFINISHED if left else 0


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    gather, build, running, rehearse = map(commands.add_parser, ("gather", "build", "run", "rehearse"))
    for command in (gather, build, running):
        command.add_argument("folder", type=Path)
    for command in (gather, build, running, rehearse):
        command.add_argument("--backend", choices=bundle.BACKENDS, action="append", help="default: all")
    for command in (build, running):
        command.add_argument("--work", type=Path, default=WORK, help="where builds and models are kept")
    for command, shape in ((running, "7b"), (rehearse, "small")):
        command.add_argument("results", type=Path, help="a folder for each step's result and log")
        command.add_argument("--shape", default=shape, choices=("7b", "1.5b", "small"), help="of Qwen2.5-Coder")
        command.add_argument("--only", default="", help="a pattern for the steps to run")
        command.add_argument("--peer", type=Path, help="a llama-server for this card, to time beside llama.cpp")
        command.add_argument("--minutes", type=float, default=9)
    gather.add_argument("--python", default="{}.{}".format(*sys.version_info), help="the GPU machine's version")
    build.add_argument("--compute", help="the card's compute capability; default: that of this machine's")
    options = parser.parse_args()
    options.backend = options.backend or list(bundle.BACKENDS)
    return options


def main() -> int:
    options = arguments()
    if options.command == "rehearse":
        with tempfile.TemporaryDirectory() as work:
            options.work = Path(work)
            return run(options, rehearsal=True)
    if options.command == "run":
        return run(options, rehearsal=False)
    if options.command == "gather":
        bundle.gather(options.folder, options.python, options.backend)
    else:
        for backend in options.backend:
            bundle.build(backend, options.folder, options.work, options.compute)
    size = bundle.travelling_bytes(options.folder)
    print(f"{size / 2**20:.0f} MiB with the checkout.")
    if size > bundle.MAX_BYTES:
        print("That is over 64 MiB; to carry less at a time, make a folder for each --backend.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
