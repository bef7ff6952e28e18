"""What the parts of the benchmark share: running lamina and the peers, and printing tables."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from workload import Workload

HERE = Path(__file__).resolve().parent
Command = list[str | Path | int]


def run(command: Command, env: dict[str, str] | None = None) -> str:
    """The command's standard output. Its failure ends the benchmark."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, env=os.environ | (env or {}), capture_output=True, text=True)
    except OSError as error:
        sys.exit(f"{words[0]} cannot be run: {error.strerror}.")
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def run_with_peak(command: Command, env: dict[str, str] | None = None) -> tuple[str, float]:
    """The command's standard output and its peak resident memory in MiB."""
    with tempfile.NamedTemporaryFile("r") as memory:
        output = run(["/usr/bin/time", "-f", "%M", "-o", memory.name, *command], env)
        return output, int(memory.read()) / 1024


def install_peer(envs: Path, env: str) -> Path:
    """The folder of a peer's environment, which is installed if it is missing."""
    if subprocess.run([HERE / "install-peers", envs, env], stdout=sys.stderr).returncode:
        sys.exit(f"the peer '{env}' could not be installed in {envs}.")
    return envs / env


def peer_script(envs: Path, env: str, script: str) -> Command:
    """The command for a script of this folder in a peer's environment."""
    return [install_peer(envs, env) / "bin/python", "-B", HERE / script]


@dataclass
class Result:
    step_ms: float
    peak_mib: float

    @staticmethod
    def of(epoch_seconds: list[float], steps: int, peak_mib: float) -> "Result":
        """The best epoch after the first, so compilation is left out and noise counts least."""
        return Result(1000 * min(epoch_seconds[1:]) / steps, peak_mib)


@dataclass
class Trainable:
    """A workload with its data in a folder, for `lamina train`."""

    lamina: Path
    workload: Workload
    folder: Path
    launcher: Command = field(default_factory=list)

    def command(self, epochs: int, *flags: str | int, device: str = "cpu") -> tuple[Command, Path]:
        """With the new run folder that it writes."""
        output = Path(tempfile.mkdtemp(dir=self.folder))
        settings: Command = ["--set", f"fit.epochs={epochs}", "--output", output, "--device", device, "--quiet"]
        return [*self.launcher, self.lamina, "train", self.folder / "train.yaml", *settings, *flags], output

    def time(self, epochs: int, *flags: str | int) -> Result:
        command, output = self.command(epochs, *flags)
        _, peak = run_with_peak(command)
        with open(output / "history.csv") as history:
            return Result.of([float(row["seconds"]) for row in csv.DictReader(history)], self.workload.steps, peak)

    def profile(self, epochs: int, *flags: str | int) -> tuple[str, dict[str, Any]]:
        """The tables and the trace."""
        command, output = self.command(epochs, "--profile", *flags)
        return run(command), json.loads((output / "trace.json").read_text())


@contextmanager
def trainable(lamina: Path, path: Path, batch_size: int | None = None) -> Iterator[Trainable]:
    workload = Workload(path)
    workload.batch_size = workload.config["fit"]["batch_size"] = batch_size or workload.batch_size
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, array in zip(("x.npy", "y.npy"), workload.data(), strict=True):
            np.save(folder / file, array)
        config = workload.config | {"data": {"train": {"x": "x.npy", "y": "y.npy"}}}
        (folder / "train.yaml").write_text(yaml.safe_dump(config))
        yield Trainable(lamina, workload, folder)


def figure(value: float) -> str:
    """Three digits, and no exponent."""
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="k").rstrip(".")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
