"""Runs the pack's programs on this machine, within a section's time."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PACK = Path(__file__).resolve().parents[2]
LIBRARIES = ("libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9")
Command = Sequence[str | Path | int]


def nvidia_folders() -> list[Path]:
    """Those of the toolkit and of NVIDIA's Python packages, unless the system finds all libraries itself."""
    try:
        for name in LIBRARIES:
            ctypes.CDLL(name)
    except OSError:
        packages = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
        return [*Path("/usr/local").glob("cuda/lib64"), *packages]
    return []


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
        self.folders = [*nvidia_folders(), *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))]
        os.environ.setdefault("LAMINA_CUDA_CACHE", str(scratch / "kernels"))
        os.environ.setdefault("LAMINA_TEST_GPU", "1")
        self.lamina, self.tests = self.launcher("lamina"), self.launcher("tests/lamina-cuda-tests")

    def launcher(self, program: str) -> Path:
        """A script that gives the pack's libraries to this program alone. Python has its own."""
        path = self.scratch / Path(program).name
        folders = shlex.quote(":".join(map(str, [PACK / "lib", *self.folders])))
        path.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={folders} exec {shlex.quote(str(PACK / program))} "$@"\n')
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
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return dict(zip(commands, pool.map(self.run, commands.values()), strict=True))
