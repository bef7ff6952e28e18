"""Runs the conformance cases in one process for each core, because starting CUDA takes longer than most cases."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from check import CASES, Expected, Failure, Trial
from gpu_machine import Machine, NoAnswerError, Outcome, Worker, on_all_cores
from gpu_report import Check


@dataclass
class TrialInWorker(Trial):
    worker: Worker
    is_late: bool = False

    def lamina(self, *args: object) -> str:
        self.worker.tell("\t".join(map(str, [*args, "--quiet", "--device", self.device])))
        try:
            printed, status = self.worker.hear()
        except NoAnswerError as error:
            self.is_late = error.outcome.status is None
            raise
        messages = self.worker.messages()
        if status != "0":
            raise Failure(f"exit status {status}: {messages.strip()[-300:]}")
        return printed


def run_cases(machine: Machine, names: list[str]) -> dict[str, Outcome]:
    idle: list[Worker] = []

    def take_worker() -> Worker:
        with suppress(IndexError):
            return idle.pop()
        return Worker(machine, ["env", "LAMINA_TF32=0", machine.commands])

    def run_case(name: str) -> Outcome:
        if machine.seconds_left() <= 0:
            return Outcome(None, "", 0)
        start, case = time.monotonic(), Expected.read(CASES / name)
        with tempfile.TemporaryDirectory(dir=machine.scratch) as scratch:
            trial = TrialInWorker(case, "lamina", "cuda", Path(scratch), take_worker())
            failure = trial.first_failure(with_keras=False)
        if failure is None:
            idle.append(trial.worker)
        else:  # after a kernel's fault, CUDA fails in all that the process asks of it
            trial.worker.end()
        return Outcome(None if trial.is_late else int(failure is not None), failure or "", time.monotonic() - start)

    try:
        return on_all_cores(run_case, names)
    finally:
        on_all_cores(Worker.end, idle)


def conformance(check: Check) -> Iterator[str]:
    names = sorted(str(path.parent.relative_to(CASES)) for path in CASES.glob("*/*/case.h5"))
    return check.results(run_cases(check.machine, check.chosen(names)), lists_passed=False)
