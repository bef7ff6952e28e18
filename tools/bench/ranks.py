"""Data-parallel training: two ranks against one process, and a model of 64."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

from running import Command, Trainable, figure, print_heading, print_row, trainable

REPEATS = 3
MODELLED_RANKS = 64
# Besides its transfers, a step asks all ranks whether a signal has come.
SMALL_CALLS = 1
TWO_RANKS: Command = ["mpirun", "-n", 2, "--bind-to", "core", *["--allow-run-as-root"] * (os.geteuid() == 0)]


@dataclass
class Traffic:
    transfers: int
    bytes: float


@dataclass
class Network:
    name: str
    bytes_a_second: float
    latency_seconds: float

    def step_ms(self, traffic: Traffic, ranks: int) -> float:
        """A reduce-scatter and an all-gather by halving and doubling, none of it hidden behind the backward pass."""
        rounds = 2 * math.log2(ranks) * (traffic.transfers + SMALL_CALLS)
        sent = 2 * (ranks - 1) / ranks * traffic.bytes
        return 1000 * (rounds * self.latency_seconds + sent / self.bytes_a_second)


NETWORKS = [Network("10 Gb/s, 30 µs", 10e9 / 8, 30e-6), Network("100 Gb/s, 2 µs", 100e9 / 8, 2e-6)]


def traffic_of(job: Trainable) -> Traffic:
    events = job.profile(1, "--threads", 1, "--set", "fit.steps_per_epoch=1")[1]["traceEvents"]
    starts = [event["args"]["bytes"] for event in events if event["name"] == "start_sum_over_ranks"]
    # Each also reads and writes the int32 that keeps the transfers in order.
    return Traffic(len(starts), sum(starts) - 8 * len(starts))


def time_ranks(lamina: Path, paths: list[Path], epochs: int) -> None:
    measured = ("1 process, ms", "2 ranks, ms", "of twice the speed", "KiB summed a step", "transfers")
    print_heading("workload", *measured, *(f"model: {network.name}" for network in NETWORKS))
    for path in paths:
        with trainable(lamina, path) as alone:
            shared = replace(alone, launcher=TWO_RANKS)
            times = [[job.time(epochs, "--threads", 1).step_ms for job in (alone, shared)] for _ in range(REPEATS)]
            traffic = traffic_of(shared)
        one, two = map(min, zip(*times, strict=True))
        modelled = [f"{MODELLED_RANKS * one / (one + net.step_ms(traffic, MODELLED_RANKS)):.0f}×" for net in NETWORKS]
        cells = figure(one), figure(two), f"{one / two / 2:.0%}", figure(traffic.bytes / 1024), traffic.transfers
        print_row(path.stem, *cells, *modelled)
    print(f"\nThe last two columns model the rows a second of {MODELLED_RANKS} ranks, each with the whole batch.")
