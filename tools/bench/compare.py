#!/usr/bin/env python3
"""Times training steps of lamina and its peers on the same workloads, one after the other.

A figure is the best epoch after the first, so compilation is left out and noise counts least.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

from running import HERE, Result, figure, peer_script, print_heading, print_row, run_with_peak, trainable
from workload import Workload

# name: (environment, script, mode, Keras backend)
PEERS = {
    "torch": ("torch", "peer_torch.py", "eager", ""),
    "torch-compile": ("torch", "peer_torch.py", "compile", ""),
    "keras-jax": ("jax", "peer_keras.py", "xla", "jax"),
    "keras-tf": ("tf", "peer_keras.py", "graph", "tensorflow"),
}


def time_peer(name: str, envs: Path, path: Path, epochs: int) -> Result:
    env, script, mode, backend = PEERS[name]
    output, peak = run_with_peak([*peer_script(envs, env, script), path, epochs, mode], {"KERAS_BACKEND": backend})
    return Result.of([float(line) for line in output.split()], Workload(path).steps, peak)


def compare(lamina: Path, envs: Path, paths: list[Path], peers: list[str], epochs: int) -> None:
    speedups, memory_shares = {}, {}
    times = [f"{name}, ms" for name in ("lamina", *peers)]
    print_heading("workload", *times, "speed-up", "lamina, peak MiB", "leanest peer, peak MiB")
    for path in paths:
        results = [time_peer(name, envs, path, epochs) for name in peers]
        with trainable(lamina, path) as job:
            ours = job.time(epochs)
        leanest = min(result.peak_mib for result in results)
        speedups[path.stem] = min(result.step_ms for result in results) / ours.step_ms
        memory_shares[path.stem] = ours.peak_mib / leanest
        times = [figure(result.step_ms) for result in (ours, *results)]
        print_row(path.stem, *times, f"{speedups[path.stem]:.2f}×", f"{ours.peak_mib:.0f}", f"{leanest:.0f}")
    slowest, largest = min(speedups, key=speedups.__getitem__), max(memory_shares, key=memory_shares.__getitem__)
    print(
        f"\nSpeed-up over the fastest peer: geometric mean {geometric_mean(speedups.values()):.2f}×, "
        f"worst {speedups[slowest]:.2f}× ({slowest}).\n"
        f"Peak memory is at most {memory_shares[largest]:.0%} of the leanest peer's ({largest})."
    )


def peer_names(text: str) -> list[str]:
    for name in text.split(","):
        if name not in PEERS:
            raise argparse.ArgumentTypeError(f"there is no peer '{name}'. There are: {', '.join(PEERS)}.")
    return text.split(",")


def epoch_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"needs 2 or more, since the first epoch does not count, got '{text}'.")
    return int(text)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peers", type=peer_names, default=list(PEERS), help=f"default: {','.join(PEERS)}")
    parser.add_argument("--epochs", type=epoch_count, default=4, help="default: 4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", type=Path, default=sorted((HERE / "workloads").glob("*.yaml")))
    parser.add_argument("--lamina", type=Path, required=True, help="the lamina program")
    parser.add_argument("--envs", type=Path, required=True, help="the folder for install-peers")
    add_options(parser)
    args = parser.parse_args()
    compare(args.lamina, args.envs, args.workloads, args.peers, args.epochs)


if __name__ == "__main__":
    main()
