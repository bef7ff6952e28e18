"""Checks the CUDA backend on this machine's GPU, and writes one Markdown report. tools/cuda/pack-check packs it."""

import argparse
import csv
import importlib.util
import os
import platform
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from gpu_machine import PACK, Command, Machine, Outcome

EPOCHS = 4
SANITIZED_WORKLOADS = ("convnet", "lstm", "mlp", "mobilenet", "transformer")
VERSIONS = """
import ctypes as c
a, b = c.c_int(), c.c_int()
c.CDLL("libnvrtc.so.13").nvrtcVersion(c.byref(a), c.byref(b))
print(f"NVRTC {a.value}.{b.value}")
print("cuBLASLt", c.CDLL("libcublasLt.so.13").cublasLtGetVersion())
print("cuDNN", c.CDLL("libcudnn.so.9").cudnnGetVersion())
c.CDLL("libcuda.so.1").cuDriverGetVersion(c.byref(a))
print("the driver runs CUDA", a.value)
"""


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(*cells: str) -> str:
    return f"{row(*cells)}\n{row(*['---'] * len(cells))}"


def excerpt(text: str, most: int = 3000) -> str:
    shown = text if len(text) <= most else f"{text[: most * 2 // 3]}\n…\n{text[-most // 3 :]}"
    return f"```\n{shown.strip()}\n```"


def lacking(*packages: str) -> list[str]:
    return [name for name in packages if importlib.util.find_spec(name) is None]


class Check:
    """Each section gives the lines of its part of the report."""

    def __init__(self, machine: Machine, only: list[str]) -> None:
        self.machine = machine
        self.only = only
        self.is_complete = True

    def is_chosen(self, name: str) -> bool:
        return not self.only or any(part in name for part in self.only)

    def results(self, commands: dict[str, Command], lists_passed: bool = True) -> Iterator[str]:
        outcomes = self.machine.run_all({name: words for name, words in commands.items() if self.is_chosen(name)})
        self.is_complete &= all(outcome.status == 0 for outcome in outcomes.values())
        tally = Counter(outcome.verdict for outcome in outcomes.values())
        yield (", ".join(f"{count} {verdict}" for verdict, count in tally.items()) or "None was chosen") + ".\n"
        listed = {name: outcome for name, outcome in outcomes.items() if lists_passed or outcome.status != 0}
        if listed:
            yield heading("case", "result", "seconds")
            yield from (row(name, outcome.verdict, f"{outcome.seconds:.1f}") for name, outcome in listed.items())
        yield from self.failures(outcomes)

    @staticmethod
    def failures(outcomes: dict[str, Outcome]) -> Iterator[str]:
        return (f"\n### {name}\n\n{excerpt(outcome.output)}" for name, outcome in outcomes.items() if outcome.failed)

    def versions(self) -> Iterator[str]:
        folders = ":".join(map(str, self.machine.folders))
        commands: list[Command] = [
            [self.machine.lamina, "--version"],
            ["env", "nvidia-smi", "--query-gpu=name,compute_cap,memory.total,driver_version", "--format=csv"],
            ["env", f"LD_LIBRARY_PATH={folders}", sys.executable, "-c", VERSIONS],
        ]
        commit, cores = (PACK / "commit").read_text().strip(), len(os.sched_getaffinity(0))
        yield f"Commit {commit}, on {platform.platform()} with {cores} cores.\n"
        yield excerpt("".join(self.machine.run(command).output for command in commands))

    def tests(self) -> Iterator[str]:
        listing = self.machine.run([self.machine.tests, "--list-test-names-only", "[cuda]"])
        names = [line.strip('"') for line in listing.output.splitlines()]
        if not any("cuda" in name for name in names):
            raise RuntimeError(f"the tests cannot be listed: {listing.output}")
        yield from self.results({name: [self.machine.tests, name.replace(",", "\\,")] for name in names})

    def conformance(self) -> Iterator[str]:
        folder = PACK / "tests/conformance"
        names = sorted(str(path.parent.relative_to(folder / "cases")) for path in folder.glob("cases/*/*/case.h5"))
        command: Command = [sys.executable, folder / "check.py", self.machine.lamina, "--device", "cuda", "--case"]
        yield from self.results({name: [*command, name] for name in names}, lists_passed=False)

    def sanitizer(self) -> Iterator[str]:
        from gpu_workloads import write_workloads
        from running import HERE, trainable

        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if program is None:
            yield "Skipped: there is no compute-sanitizer."
            return
        paths = write_workloads(HERE, self.machine.scratch, steps=3)
        commands: dict[str, Command] = {}
        with ExitStack() as folders:
            for name in SANITIZED_WORKLOADS:
                job = folders.enter_context(trainable(self.machine.lamina, paths[name], batch_size=2))
                for tool in ("memcheck", "racecheck"):
                    options = ["--tool", tool, "--target-processes", "all", "--error-exitcode", "70"]
                    commands[f"{tool} on {name}"] = [program, *options, *job.command(1, device="cuda")[0]]
            yield from self.results(commands)

    def timings(self) -> Iterator[str]:
        from gpu_workloads import write_workloads
        from running import HERE, Result, figure, trainable

        peer = TorchPeer()
        yield f"Milliseconds a step, in the best of {EPOCHS - 1} epochs after the first, with TF32. {peer.about}\n"
        yield heading("workload", "policy", "lamina", "PyTorch", "PyTorch / lamina")
        outcomes = {}
        paths = write_workloads(HERE, self.machine.scratch)
        for policy in ("float32", "mixed_bfloat16"):
            for name in (name for name in paths if self.is_chosen(f"{name} {policy}")):
                if self.machine.seconds_left() <= 0:
                    self.is_complete = False
                    yield row(name, policy, "out of time", "", "")
                    continue
                with trainable(self.machine.lamina, paths[name]) as job:
                    flags = ["--set", f"model.dtype={policy}", "--set", "fit.shuffle=false"]
                    command, output = job.command(EPOCHS, *flags, device="cuda")
                    outcome = outcomes[f"{name} in {policy}"] = self.machine.run(command)
                    if outcome.status != 0:
                        self.is_complete = False
                        yield row(name, policy, outcome.verdict, "", "")
                        continue
                    with open(output / "history.csv") as history:
                        seconds = [float(epoch["seconds"]) for epoch in csv.DictReader(history)]
                own = Result.of(seconds, job.workload.steps, 0).step_ms
                if peer.is_usable:
                    other = Result.of(peer.seconds(paths[name], policy), job.workload.steps, 0).step_ms
                    yield row(name, policy, figure(own), figure(other), figure(other / own))
                else:
                    yield row(name, policy, figure(own), "skipped", "")
        yield from self.failures(outcomes)


class TorchPeer:
    """In this process, because importing PyTorch takes longer than most workloads."""

    def __init__(self) -> None:
        self.is_usable, self.about = False, "PyTorch is skipped: it is absent, or finds no GPU."
        if lacking("torch"):
            return
        import torch

        if torch.cuda.is_available():
            self.is_usable = True
            self.about = (
                f"PyTorch {torch.__version__} with cuDNN {torch.backends.cudnn.version()} runs eagerly, with"
                " cudnn.benchmark, fused optimizers and autocast, and copies its batches from pinned memory."
            )

    @staticmethod
    def seconds(path: Path, policy: str) -> list[float]:
        from peer_torch import gpu_epoch_seconds
        from workload import Workload

        return gpu_epoch_seconds(Workload(path), EPOCHS, bfloat16=policy == "mixed_bfloat16")


@dataclass
class Section:
    lines: Callable[[Check], Iterator[str]]
    seconds: int
    packages: tuple[str, ...] = ()


SECTIONS = {
    "versions": Section(Check.versions, 10),
    "tests": Section(Check.tests, 60),
    "conformance": Section(Check.conformance, 80, ("numpy", "h5py")),
    "sanitizer": Section(Check.sanitizer, 30, ("numpy", "yaml")),
    "timings": Section(Check.timings, 105, ("numpy", "yaml")),
}


def report(check: Check, names: list[str], seconds: float | None) -> Iterator[str]:
    yield "# The CUDA backend on a GPU"
    check.machine.deadline = time.monotonic()
    for name in names:
        section, start = SECTIONS[name], time.monotonic()
        # A section has the time that those before it have left, too.
        check.machine.deadline = max(start, check.machine.deadline) + (seconds or section.seconds)
        yield f"\n## {name.capitalize()}\n"
        if absent := lacking(*section.packages):
            yield f"Skipped: Python lacks {' and '.join(absent)}."
            continue
        try:
            yield from section.lines(check)
        except Exception:  # the other sections still run
            check.is_complete = False
            yield f"\nFAILED:\n{excerpt(traceback.format_exc())}"
        yield f"\nThis took {time.monotonic() - start:.0f} s."


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--only", action="append", default=[], metavar="TEXT", help="only cases with it in their name")
    parser.add_argument("--seconds", type=float, help="each section's time limit; by default they add up to 285")
    parser.add_argument("--report", type=Path, default=Path("cuda-report.md"), metavar="FILE")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section '{min(unknown)}'")
    with tempfile.TemporaryDirectory() as scratch, open(args.report, "w", encoding="utf-8") as file:
        check = Check(Machine(Path(scratch)), args.only)
        for line in report(check, args.sections or list(SECTIONS), args.seconds):
            print(line, flush=True)
            print(line, file=file, flush=True)
    return 0 if check.is_complete else 1


if __name__ == "__main__":
    sys.exit(main())
