"""Shows that a run which is stopped and resumed ends with the bits of an unbroken one."""

import time
from collections.abc import Iterator
from pathlib import Path

from check import VARIABLES, read_arrays
from gpu_machine import Command, Machine, Outcome, on_all_cores
from gpu_report import Check
from running import trainable

POLICIES = dict.fromkeys(("wide_2048", "resnet50"), "mixed_bfloat16")
POLICIES |= dict.fromkeys(("convnet", "lstm", "transformer"), "float32")
# A process launches its first step kernel by kernel, and replays a captured graph in the later ones.
STEPS = 3


def differing_variables(first: Path, second: Path) -> list[str]:
    """Of two runs' weights and optimizer states."""
    a, b = (read_arrays(run / "checkpoint.weights.h5", VARIABLES) for run in (first, second))
    if not a or a.keys() != b.keys():
        raise ValueError(f"the checkpoints in {first} and {second} do not hold the same variables")
    return [name for name in a if a[name].tobytes() != b[name].tobytes()]


def compare_runs(machine: Machine, path: Path, policy: str) -> Outcome:
    start = time.monotonic()

    def outcome(status: int | None, output: str) -> Outcome:
        return Outcome(status, output, time.monotonic() - start)

    with trainable(machine.lamina, path) as job:
        flags = ["--set", f"model.dtype={policy}", "--set", "seed=1", "--set", "fit.checkpoint_every=100000000"]
        to_end, unbroken = job.command(2, *flags, "--resume", device="cuda")
        to_middle, resumed = job.command(1, *flags, device="cuda")
        from_middle: Command = [resumed if word == unbroken else word for word in to_end]
        for run in machine.run_all({"unbroken": to_end, "stopped": to_middle}).values():
            if run.status != 0:
                return outcome(run.status, run.output)
        first_epoch = (resumed / "history.csv").read_text()
        if (run := machine.run(from_middle)).status != 0:
            return outcome(run.status, run.output)
        # A run that began anew would give the same bits too, but other seconds for its first epoch.
        history = (resumed / "history.csv").read_text()
        if history == first_epoch or not history.startswith(first_epoch):
            return outcome(1, f"The run did not go on from\n{first_epoch}\nIts history is\n{history}")
        if names := differing_variables(unbroken, resumed):
            return outcome(1, f"{len(names)} variables differ: {', '.join(names)}")
    return outcome(0, "")


def resume(check: Check) -> Iterator[str]:
    paths = check.workloads(STEPS)
    cases = {f"{name} in {policy}": (paths[name], policy) for name, policy in POLICIES.items()}
    yield "A run of two epochs, and one that ends after the first and is resumed, must have the same bits in all"
    yield "weights and in the optimizer's state.\n"
    yield from check.results(on_all_cores(lambda name: compare_runs(check.machine, *cases[name]), check.chosen(cases)))
