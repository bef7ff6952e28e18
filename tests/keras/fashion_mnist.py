"""Trains the Fashion-MNIST example in full, and has Keras score its model.keras: fashion_mnist.py LAMINA."""

import csv
import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import yaml

CONFIG = Path(__file__).resolve().parents[2] / "examples/fashion_mnist.yaml"


def read_idx(path: str, header_bytes: int) -> np.ndarray:
    with gzip.open(path) as file:
        return np.frombuffer(file.read(), np.uint8, offset=header_bytes)


def main() -> None:
    sources = yaml.safe_load(CONFIG.read_text())["data"]["validation"]
    pictures, labels = read_idx(sources["x"], 16).reshape(10_000, 28, 28, 1), read_idx(sources["y"], 8)
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        subprocess.run([sys.argv[1], "train", CONFIG, "--output", run, "--quiet"], check=True)
        epochs = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
        model = keras.saving.load_model(run / "model.keras")
    ours = {name: float(epochs[-1][f"val_{name}"]) for name in ("accuracy", "loss")}
    theirs = model.evaluate(pictures, labels, batch_size=500, verbose=0, return_dict=True)
    print(f"lamina: {ours}, after {sum(float(epoch['seconds']) for epoch in epochs):.0f} s of steps\nKeras: {theirs}")

    assert ours["accuracy"] >= 0.91
    # Rounding may decide a picture that lies between two classes.
    assert round(abs(ours["accuracy"] - theirs["accuracy"]) * len(labels)) <= 1
    assert abs(ours["loss"] - theirs["loss"]) < 1e-4 * theirs["loss"]


if __name__ == "__main__":
    main()
