"""The parts of the benchmark that need no peer: the first step, threads, and profiles."""

import time
from pathlib import Path
from statistics import median

from running import Trainable, figure, print_heading, print_row, trainable

STARTS = 7
MODELLED_CORES = 64


def seconds_to_first_step(job: Trainable) -> float:
    # A trace's times are those of the same monotonic clock.
    start = time.monotonic()
    _, trace = job.profile(1, "--set", "fit.steps_per_epoch=1")
    (step,) = (event for event in trace["traceEvents"] if event["cat"] == "step")
    return float(step["ts"] + step["dur"]) / 1e6 - start


def time_startup(lamina: Path, paths: list[Path]) -> None:
    print_heading("workload", f"median of {STARTS} starts, s", "slowest, s")
    for path in paths:
        with trainable(lamina, path) as job:
            seconds = [seconds_to_first_step(job) for _ in range(STARTS)]
        print_row(path.stem, figure(median(seconds)), figure(max(seconds)))


def time_threads(lamina: Path, paths: list[Path], epochs: int) -> None:
    model = ("serial share of the plan", "of the step", f"speed-up on {MODELLED_CORES} cores")
    print_heading("workload", "1 thread, ms", "2 threads, ms", "speed-up", *model)
    for path in paths:
        with trainable(lamina, path) as job:
            one, two = (job.time(epochs, "--threads", threads).step_ms for threads in (1, 2))
            totals = job.profile(2, "--threads", 1, "--plan-threads", MODELLED_CORES)[1]["otherData"]
        shares = [f"{totals[key]:.1%}" for key in ("plan_serial_share", "step_serial_share")]
        modelled = totals["step_ms"] / totals["modelled_step_ms"]
        print_row(path.stem, figure(one), figure(two), f"{one / two:.2f}×", *shares, f"{modelled:.1f}×")
    print("\nThe last three columns are the model of `train --profile`: what the split of work allows.")


def print_profiles(lamina: Path, paths: list[Path], epochs: int, flags: list[str]) -> None:
    for path in paths:
        with trainable(lamina, path) as job:
            print(f"{path.stem}:\n```\n{job.profile(epochs, *flags)[0]}```", flush=True)
