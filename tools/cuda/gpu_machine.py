"""Runs the pack's programs on this machine, within a section's time."""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

PACK = Path(__file__).resolve().parents[2]
CORES = len(os.sched_getaffinity(0))
Command = Sequence[str | Path | int]
Key = TypeVar("Key")
Value = TypeVar("Value")


def folders_in(variable: str) -> list[Path]:
    return [Path(folder) for folder in os.environ.get(variable, "").split(":") if folder]


def nvidia_folders() -> list[Path]:
    """NVIDIA's Python packages come before the toolkit, so that lamina and PyTorch have the same libraries."""
    packages = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    return [*folders_in("LAMINA_CUDA_PATH"), *packages, *Path("/usr/local").glob("cuda/lib64")]


def on_all_cores(work: Callable[[Key], Value], keys: Iterable[Key]) -> dict[Key, Value]:
    listed = list(keys)
    with ThreadPoolExecutor(CORES) as pool:
        return dict(zip(listed, pool.map(work, listed), strict=True))


@dataclass
class Outcome:
    """The status is None if the time ran out."""

    status: int | None
    output: str
    seconds: float

    @property
    def failed(self) -> bool:
        return self.status not in (0, None)

    @property
    def verdict(self) -> str:
        if self.status is None:
            return "out of time"
        if self.failed:
            return f"FAILED ({self.status})"
        return "skipped" if "Skipped:" in self.output else "passed"


class Machine:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.deadline = 0.0
        self.folders = nvidia_folders()
        os.environ.setdefault("LAMINA_CUDA_CACHE", str(scratch / "kernels"))
        os.environ.setdefault("LAMINA_TEST_GPU", "1")
        self.lamina, self.tests = self.launcher("lamina"), self.launcher("tests/lamina-cuda-tests")
        self.commands = self.launcher("lamina-commands")

    def launcher(self, program: str) -> Path:
        """A script that gives the pack's libraries to this program alone. Python has its own."""
        path = self.scratch / Path(program).name
        variables = {
            "LD_LIBRARY_PATH": [PACK / "lib", *folders_in("LD_LIBRARY_PATH")],
            "LAMINA_CUDA_PATH": self.folders,
        }
        settings = " ".join(f"{name}={shlex.quote(':'.join(map(str, value)))}" for name, value in variables.items())
        path.write_text(f'#!/bin/sh\n{settings} exec {shlex.quote(str(PACK / program))} "$@"\n')
        path.chmod(0o755)
        return path

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, command: Command) -> Outcome:
        start = time.monotonic()
        if self.seconds_left() <= 0:
            return Outcome(None, "", 0)
        with subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        ) as process:
            status = None
            try:
                output = process.communicate(timeout=self.seconds_left())[0]
                status = process.returncode
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output = process.communicate()[0]
        return Outcome(status, output, time.monotonic() - start)

    def run_all(self, commands: dict[str, Command]) -> dict[str, Outcome]:
        return on_all_cores(lambda name: self.run(commands[name]), commands)


class NoAnswerError(Exception):
    """A worker has ended, or the time has run out."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(f"{outcome.verdict}: {outcome.output}")
        self.outcome = outcome


class Worker:
    """A long-lived process that takes a request on each line, and ends its output for each with `answer: TEXT`."""

    def __init__(self, machine: Machine, command: Command) -> None:
        self.machine = machine
        self.unread = b""
        descriptor, name = tempfile.mkstemp(dir=machine.scratch)
        self.log, self.log_start = Path(name), 0
        self.process = subprocess.Popen(
            [str(word) for word in command],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=descriptor,
            start_new_session=True,
        )
        os.close(descriptor)

    def tell(self, request: str) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `hear` reports the end
            self.process.stdin.write(f"{request}\n".encode())

    def hear(self) -> tuple[str, str]:
        """What the worker has printed for its oldest open request, and its answer."""
        assert self.process.stdout
        while not (found := re.search(rb"^answer: (.*)\n", self.unread, re.M)):
            if not select.select([self.process.stdout], [], [], max(self.machine.seconds_left(), 0))[0]:
                self.end()
                raise NoAnswerError(Outcome(None, "", 0))
            if not (more := self.process.stdout.read(1 << 16)):
                self.end()
                raise NoAnswerError(Outcome(self.process.returncode or 1, self.messages(), 0))
            self.unread += more
        printed, self.unread = self.unread[: found.start()], self.unread[found.end() :]
        return printed.decode(errors="replace"), found[1].decode()

    def messages(self) -> str:
        """What the worker has written to its standard error since the last call."""
        written = self.log.read_bytes()[self.log_start :]
        self.log_start += len(written)
        return written.decode(errors="replace")

    def end(self) -> None:
        if self.process.returncode is None:
            with self.process:
                os.killpg(self.process.pid, signal.SIGKILL)
