"""Data-parallel training: two ranks against one process."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from running import Command, Trainable, figure, print_heading, print_row, trainable

REPEATS = 3
TWO_RANKS: Command = ["mpirun", "-n", 2, "--bind-to", "core", *["--allow-run-as-root"] * (os.geteuid() == 0)]


@dataclass
class Traffic:
    transfers: int
    bytes: float


def traffic_of(job: Trainable) -> Traffic:
    events = job.profile(1, "--threads", 1, "--set", "fit.steps_per_epoch=1")[1]["traceEvents"]
    starts = [event["args"]["bytes"] for event in events if event["name"] == "start_sum_over_ranks"]
    # Each also reads the rank's share, and reads and writes the int32 that keeps the transfers in order.
    return Traffic(len(starts), sum(starts) - 12 * len(starts))


def time_ranks(lamina: Path, paths: list[Path], epochs: int) -> None:
    print_heading("workload", "1 process, ms", "2 ranks, ms", "of twice the speed", "KiB summed a step", "transfers")
    for path in paths:
        with trainable(lamina, path) as alone:
            shared = replace(alone, launcher=TWO_RANKS)
            times = [[job.time(epochs, "--threads", 1).step_ms for job in (alone, shared)] for _ in range(REPEATS)]
            traffic = traffic_of(shared)
        one, two = map(min, zip(*times, strict=True))
        cells = figure(one), figure(two), f"{one / two / 2:.0%}", figure(traffic.bytes / 1024), traffic.transfers
        print_row(path.stem, *cells)
