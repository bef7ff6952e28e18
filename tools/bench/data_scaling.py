"""CPU time and peak memory of `lamina check`, at a usual size and at ten times that: data_scaling.py LAMINA."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random

from PIL import Image

Source = dict[str, object]


def table(folder: Path, rows: int) -> Source:
    random = Random(0)
    lines = [",".join(f"{random.gauss(0, 9):.4f}" for _ in range(18)) + f",k{i % 9},{i % 2}\n" for i in range(1000)]
    with open(folder / "t.csv", "w") as file:
        file.write(",".join(f"c{i}" for i in range(19)) + ",y\n")
        file.writelines(lines[i % len(lines)] for i in range(rows))
    return {"csv": "t.csv", "target": "y"}


def wide(folder: Path, columns: int) -> Source:
    with open(folder / "t.csv", "w") as file:
        file.write("".join(f"c{i}," for i in range(columns)) + "y\n")
        file.writelines(f"{row}.5," * columns + "1\n" for row in range(100))
    return {"csv": "t.csv", "target": "y"}


def series(folder: Path, rows: int) -> Source:
    return {**table(folder, rows), "window": {"length": 120}}


def text(folder: Path, rows: int) -> Source:
    random = Random(0)
    words = [f"w{i}" for i in range(50_000)]
    with open(folder / "t.csv", "w") as file:
        file.write("review,y\n")
        file.writelines(" ".join(random.choices(words, k=100)) + f",{i % 2}\n" for i in range(rows))
    return {"csv": "t.csv", "text": "review", "target": "y"}


def pictures(folder: Path, count: int) -> Source:
    Image.effect_noise((256, 256), 20).convert("RGB").save(folder / "one.jpg")
    for name in "ab":
        (folder / "p" / name).mkdir(parents=True)
    for i in range(count):
        os.link(folder / "one.jpg", folder / "p" / "ab"[i % 2] / f"{i}.jpg")
    return {"images": "p", "size": [64, 64]}


def measure(lamina: Path, make: Callable[[Path, int], Source], count: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        first = [{"TextVectorization": {"output_sequence_length": 100}}, {"Rescaling": {"scale": 1}}]
        config = {
            "model": {"layers": [*(first if make is text else []), "Flatten", {"Dense": {"units": 1}}]},
            "compile": {"optimizer": "sgd", "loss": "mse"},
            "data": {"train": make(Path(scratch), count)},
        }
        Path(scratch, "net.yaml").write_text(json.dumps(config))
        process = subprocess.Popen([lamina, "check", "net.yaml"], cwd=scratch, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit("lamina check failed.")
        return f"{count:,}: {usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


if __name__ == "__main__":
    for maker, usual in [(table, 100_000), (wide, 5000), (series, 100_000), (text, 10_000), (pictures, 1000)]:
        results = (measure(Path(sys.argv[1]).resolve(), maker, size) for size in (usual, 10 * usual))
        print(f"| {maker.__name__} | {' | '.join(results)} |", flush=True)
