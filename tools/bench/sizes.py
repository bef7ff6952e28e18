"""Time and memory at a usual size and at ten times that: sizes.py PROGRAM [CASE...]."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Words = list[str]


def train(folder: Path, layers: list[Any], source: str = "x.npy") -> Words:
    np.save(folder / "x.npy", np.ones((64, 4), "f4"))
    config = {
        "model": {"input": {"shape": [4]}, "layers": layers},
        "compile": {"optimizer": "adam", "loss": "mse"},
        "data": {"train": {"x": source, "y": source}},
    }
    (folder / "net.yaml").write_text(json.dumps(config))
    return ["train", "net.yaml"]


def residual_layers(folder: Path, count: int) -> Words:
    layers: list[Any] = [{"ReLU": {"name": "sum_0"}}]
    for i in range(count // 4):
        merge = {"Add": {"name": f"sum_{i + 1}", "inputs": [f"sum_{i}", f"relu_{i}"]}}
        layers += [{"Dense": {"units": 4}}, "BatchNormalization", {"ReLU": {"name": f"relu_{i}"}}, merge]
    return train(folder, layers)


def parallel_layers(folder: Path, count: int) -> Words:
    names = [f"dense_{i}" for i in range(count)]
    branches = [{"Dense": {"units": 4, "name": name, "inputs": ["input"]}} for name in names]
    return train(folder, [*branches, {"Add": {"inputs": names}}])


def saved_layers(folder: Path, count: int) -> Words:
    subprocess.run([PROGRAM, *residual_layers(folder, count), "--quiet"], cwd=folder, check=True)
    return ["predict", "runs/net/model.keras", "--x", "x.npy", "--output", "y.npy"]


def archive_entries(folder: Path, count: int) -> Words:
    np.savez(folder / "many.npz", *np.ones((count, 1, 4), "f4"))
    return train(folder, [{"Dense": {"units": 4}}], f"many.npz:arr_{count // 2}")


def rows(folder: Path, count: int) -> Words:
    np.savez_compressed(folder / "rows.npz", x=np.ones((count, 4), ">f2", order="F"))
    return train(folder, [{"Dense": {"units": 4}}], "rows.npz:x")


def epochs(folder: Path, count: int) -> Words:
    return [*train(folder, [{"Dense": {"units": 4}}]), "--set", f"fit.epochs={count}"]


CASES: dict[Callable[[Path, int], Words], int] = {
    residual_layers: 400,
    parallel_layers: 400,
    saved_layers: 400,
    archive_entries: 10_000,
    rows: 200_000,
    epochs: 1_000,
}


def measure(prepare: Callable[[Path, int], Words], size: int) -> tuple[float, float]:
    """Seconds of processor time, which other processes hardly change, and MiB at the peak."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["time", "--format=%U %S %M", PROGRAM, *prepare(Path(folder), size), "--threads=1", "--quiet"]
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    user, system, kib = map(float, done.stderr.split()[-3:])
    return user + system, kib / 1024


if __name__ == "__main__":
    PROGRAM = str(Path(sys.argv[1]).resolve())
    print("| case | sizes | seconds | peak MiB |\n| --- | --- | --- | --- |")
    for case, size in CASES.items():
        if case.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            (seconds, mib), (more_seconds, more_mib) = measure(case, size), measure(case, 10 * size)
            sizes = f"{size:,}, {10 * size:,}"
            print(f"| {case.__name__} | {sizes} | {seconds:.2f}, {more_seconds:.2f} | {mib:.0f}, {more_mib:.0f} |")
