"""Runs an example program in a scratch folder and checks what it leaves: check.py LAMINA EXAMPLE."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def output_of(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_digits(lamina: Path, example: Path, folder: Path) -> None:
    # The example draws its own seed, so the task is one that any start learns: dark noise against bright noise.
    labels = np.arange(512) % 2
    noise = np.random.default_rng(0).normal(size=(len(labels), 28, 28))
    np.savez(folder / "digits.npz", x=noise + 8 * labels[:, None, None] - 4, y=labels)
    output_of(folder, example)

    data = ["--x", "digits.npz:x", "--y", "digits.npz:y"]
    logs = json.loads(output_of(folder, lamina, "evaluate", "digits.keras", *data, "--json"))
    assert logs["accuracy"] > 0.95, logs
    summary = json.loads(output_of(folder, lamina, "summary", "digits.keras", "--json"))
    assert summary["params"] == (9 + 1) * 32 + (9 * 32 + 1) * 32 + (32 + 1) * 10, summary


def check_custom_layer(_lamina: Path, example: Path, folder: Path) -> None:
    text = output_of(folder, example)
    found = re.fullmatch(
        r"center updates 'mean': conditional\nmoving mean: (.*), (.*)\nloss after loading: (.*)\n", text
    )
    assert found, text
    # The mean of 1,024 rows has a standard error of 0.03. The targets' variance is 5.
    assert abs(float(found[1]) - 50) < 0.15 and abs(float(found[2]) - 50) < 0.15, text
    assert float(found[3]) < 0.05, text


if __name__ == "__main__":
    lamina, example = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        {"digits": check_digits, "custom_layer": check_custom_layer}[example.name](lamina, example, Path(scratch))
