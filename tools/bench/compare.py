#!/usr/bin/env python3
"""Times training steps of lamina and its peers on the same workloads, one after the other.

A figure is the best epoch after the first, so compilation is left out and noise counts least.
"""

import argparse
import csv
import math
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from workload import Workload

HERE = Path(__file__).resolve().parent
# name: (environment, script, mode, Keras backend)
PEERS = {
    "torch": ("torch", "peer_torch.py", "eager", ""),
    "torch-compile": ("torch", "peer_torch.py", "compile", ""),
    "keras-jax": ("jax", "peer_keras.py", "xla", "jax"),
    "keras-tf": ("tf", "peer_keras.py", "graph", "tensorflow"),
}


@dataclass
class Result:
    step_ms: float
    first_epoch_s: float
    peak_mib: float


def run(command: list[str], env: dict[str, str]) -> tuple[str, float]:
    """The command's standard output and its peak resident memory in MiB."""
    with tempfile.NamedTemporaryFile("r") as memory:
        timed = ["/usr/bin/time", "-f", "%M", "-o", memory.name, *command]
        done = subprocess.run(timed, env=os.environ | env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
        return done.stdout, int(memory.read()) / 1024


def result(seconds: list[float], steps: int, peak_mib: float) -> Result:
    return Result(1000 * min(seconds[1:]) / steps, seconds[0], peak_mib)


def time_peer(name: str, envs: Path, path: Path, epochs: int) -> Result:
    env, script, mode, backend = PEERS[name]
    command = [str(envs / env / "bin/python"), str(HERE / script), str(path), str(epochs), mode]
    output, peak = run(command, {"KERAS_BACKEND": backend, "PYTHONDONTWRITEBYTECODE": "1"})
    return result([float(line) for line in output.split()], Workload(path).steps, peak)


def time_lamina(program: str, path: Path, epochs: int) -> Result:
    workload = Workload(path)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, array in zip(("x.npy", "y.npy"), workload.data(), strict=True):
            np.save(folder / file, array)
        config = workload.config | {"data": {"train": {"x": "x.npy", "y": "y.npy"}}}
        config["fit"]["epochs"] = epochs
        (folder / "train.yaml").write_text(yaml.safe_dump(config))
        command = [program, "train", str(folder / "train.yaml"), "--output", str(folder / "run")]
        _, peak = run([*command, "--device", "cpu", "--quiet"], {})
        with open(folder / "run/history.csv") as history:
            return result([float(row["seconds"]) for row in csv.DictReader(history)], workload.steps, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", type=Path, default=sorted((HERE / "workloads").glob("*.yaml")))
    parser.add_argument("--lamina", help="the lamina program; without it only the peers run")
    parser.add_argument("--envs", type=Path, required=True, help="the folder that install-peers filled")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()

    speedups = []
    print(f"{'workload':16}{'program':16}{'ms/step':>10}{'epoch 1, s':>12}{'peak MiB':>10}")
    for path in args.workloads:
        results = {name: time_peer(name, args.envs, path, args.epochs) for name in args.peers.split(",")}
        fastest = min(peer.step_ms for peer in results.values())
        if args.lamina:
            results["lamina"] = time_lamina(args.lamina, path, args.epochs)
            speedups.append(fastest / results["lamina"].step_ms)
        for name, r in results.items():
            note = f"  {speedups[-1]:.2f}x the fastest peer" if name == "lamina" else ""
            print(
                f"{path.stem:16}{name:16}{r.step_ms:10.3f}{r.first_epoch_s:12.2f}{r.peak_mib:10.0f}{note}", flush=True
            )
    if speedups:
        mean = math.prod(speedups) ** (1 / len(speedups))
        print(f"speed-up over the fastest peer: geometric mean {mean:.2f}, worst {min(speedups):.2f}")


if __name__ == "__main__":
    main()
