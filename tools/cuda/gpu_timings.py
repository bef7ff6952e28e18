"""Times lamina and PyTorch. Whatever is timed runs alone; all else runs side by side."""

import csv
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gpu_machine import NoAnswerError, Outcome, Worker, on_all_cores
from gpu_report import Check, heading, lacking, row
from gpu_workloads import LARGE
from running import Result, Trainable, figure, trainable

EPOCHS = 4
PEER = Path(__file__).with_name("gpu_peer.py")


@dataclass
class Timing:
    """One workload in one policy. The keys of `step_ms` and `missing` are lamina, eager and compiled."""

    check: Check
    path: Path
    policy: str
    job: Trainable = field(init=False)
    peer: Worker | None = None
    step_ms: dict[str, float] = field(default_factory=dict)
    missing: dict[str, Outcome] = field(default_factory=dict)

    def start_peer(self) -> None:
        # Each peer would start a thread and a compiler for each core.
        limits = ["OMP_NUM_THREADS=2", "TORCHINDUCTOR_COMPILE_THREADS=4"]
        self.peer = Worker(self.check.machine, ["env", *limits, sys.executable, "-B", PEER, self.path, self.policy])
        self.check.at_end.callback(self.peer.end)

    def tell_peer(self, request: str) -> None:
        if self.peer:
            self.peer.tell(request)

    def hear_peer(self, mode: str) -> str | None:
        try:
            return self.peer.hear()[1] if self.peer else None
        except NoAnswerError as error:
            self.peer, self.missing[mode] = None, error.outcome
            return None

    def time_peer(self, mode: str) -> None:
        self.tell_peer(f"{mode} {EPOCHS}")
        if answer := self.hear_peer(mode):
            self.record(mode, [float(seconds) for seconds in answer.split()])

    def train(self, epochs: int) -> list[float] | None:
        settings = [f"model.dtype={self.policy}", "fit.shuffle=false", "fit.checkpoint_every=100000000"]
        flags = [word for setting in settings for word in ("--set", setting)]
        command, output = self.job.command(epochs, *flags, device="cuda")
        if (outcome := self.check.machine.run(command)).status != 0:
            self.missing["lamina"] = outcome
            return None
        with open(output / "history.csv") as history:
            seconds = [float(epoch["seconds"]) for epoch in csv.DictReader(history)]
        shutil.rmtree(output)
        return seconds

    def warm_up(self) -> None:
        """Fills lamina's cache of kernels. A failure may come from sharing the GPU, so only the timed run counts."""
        self.job = self.check.at_end.enter_context(trainable(self.check.machine.lamina, self.path))
        self.train(1)
        self.missing.clear()

    def time_lamina(self) -> None:
        if seconds := self.train(EPOCHS):
            self.record("lamina", seconds)

    def record(self, side: str, seconds: list[float]) -> None:
        self.step_ms[side] = Result.of(seconds, self.job.workload.steps, 0).step_ms

    def cell(self, side: str) -> str:
        if side in self.step_ms:
            return figure(self.step_ms[side])
        return self.missing[side].verdict if side in self.missing else "skipped"

    def row(self, *modes: str) -> str:
        others = [self.step_ms[mode] for mode in modes if mode in self.step_ms]
        ratio = figure(min(others) / self.step_ms["lamina"]) if others and "lamina" in self.step_ms else ""
        return row(self.path.stem, self.policy, *map(self.cell, ("lamina", *modes)), ratio)


class Timings:
    """The first part times lamina and eager PyTorch. The peers then compile, and the second part times them again."""

    def __init__(self, check: Check) -> None:
        self.check = check
        paths = check.workloads()
        usual = [(name, "mixed_bfloat16" if name in LARGE else "float32") for name in paths]
        others = [(name, "float32" if name in LARGE else "mixed_bfloat16") for name in paths] if check.only else []
        pairs = {f"{name} in {policy}": (paths[name], policy) for name, policy in usual + others}
        self.timings = {name: Timing(check, *pairs[name]) for name in check.chosen(pairs)}

    def failures(self, *sides: str) -> Iterator[str]:
        missing = {(name, side): each.missing.get(side) for name, each in self.timings.items() for side in sides}
        return self.check.failures({", ".join(key): outcome for key, outcome in missing.items() if outcome})

    def eager(self) -> Iterator[str]:
        timings = self.timings.values()
        if not lacking("torch"):
            for timing in timings:
                timing.start_peer()
        on_all_cores(lambda name: self.timings[name].warm_up(), self.timings)
        about = next(filter(None, [timing.hear_peer("eager") for timing in timings]), "PyTorch is skipped.")
        yield f"Milliseconds a step, in the best of {EPOCHS - 1} epochs after the first, with TF32. {about}\n"
        yield heading("workload", "policy", "lamina", "PyTorch eager", "PyTorch / lamina")
        for timing in timings:
            timing.time_lamina()
            timing.time_peer("eager")
            yield timing.row("eager")
        yield from self.failures("lamina", "eager")

    def start_compiling(self) -> None:
        for timing in self.timings.values():
            timing.tell_peer("compiled 1")

    def compiled(self) -> Iterator[str]:
        # A peer that is still compiling would disturb the others' times, so the latecomers are given up early.
        machine, reserve = self.check.machine, min(1.5 * len(self.timings), self.check.machine.seconds_left() / 2)
        machine.deadline -= reserve
        for timing in self.timings.values():
            timing.hear_peer("compiled")
        machine.deadline += reserve
        yield "Milliseconds a step. `torch.compile` has the mode `reduce-overhead`, which replays CUDA graphs.\n"
        yield heading("workload", "policy", "lamina", "PyTorch eager", "PyTorch compiled", "faster PyTorch / lamina")
        for timing in self.timings.values():
            timing.time_peer("compiled")
            yield timing.row("eager", "compiled")
        yield from self.failures("compiled")
