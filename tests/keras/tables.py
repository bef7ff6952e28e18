"""Keras gives a table's model's predictions and scores in the target's own unit: tables.py PROGRAM."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np

PROGRAM = Path(sys.argv[1]).resolve()
CONFIG = """\
seed: 1
model:
  layers:
    - Dense: {units: 4, activation: tanh, name: body}
    - Dense: {units: 1, name: price, inputs: [body]}
    - Dense: {units: 1, name: area, inputs: [body]}
  outputs: [price, area]
compile: {optimizer: adam, loss: {price: mse, area: mae}, metrics: {price: [mae]}}
data: {train: {csv: t.csv, target: [price, area]}}
fit: {epochs: 5}
"""

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)

    def lamina(*words: str) -> str:
        return subprocess.run(
            [PROGRAM, *words, "--quiet"], cwd=folder, check=True, stdout=subprocess.PIPE
        ).stdout.decode()

    sizes = 50.0 + np.arange(64) * 37 % 150
    targets = [50000 + 1200 * sizes[:, None], sizes[:, None] / 1000]
    np.savetxt(folder / "t.csv", np.c_[sizes, *targets], "%.6f", ",", header="size,price,area", comments="")
    (folder / "net.yaml").write_text(CONFIG)
    lamina("train", "net.yaml", "--output", "run")
    lamina("encode", "run/model.keras", "--x", "t.csv", "--output", "x.npy")
    model, x = keras.saving.load_model(folder / "run/model.keras"), np.load(folder / "x.npy")
    scores = model.evaluate(x, targets, verbose=0, return_dict=True)
    model.save(folder / "again.keras")
    for file in ["run/model.keras", "again.keras"]:
        lamina("predict", file, "--x", "x.npy", "--encoded", "--output", "y.csv")
        found = np.loadtxt(folder / "y.csv", delimiter=",", skiprows=1)
        np.testing.assert_allclose(found, np.concatenate(model.predict(x, verbose=0), 1), rtol=1e-5)
        assert abs(found[:, 0].mean() - targets[0].mean()) < targets[0].std()
    own = json.loads(lamina("evaluate", "run/model.keras", "--x", "t.csv", "--json"))
    np.testing.assert_allclose(
        [own["loss"], own["price_mae"]], [scores["loss"], scores["price_target_scale_mae"]], 1e-4
    )

    (folder / "net.yaml").write_text("data: {train: {csv: t.csv, target: price}}")
    lamina("train", "net.yaml", "--output", "chosen")
    lamina("encode", "chosen/model.keras", "--x", "t.csv", "--output", "x.npy")
    lamina("predict", "chosen/model.keras", "--x", "t.csv", "--output", "y.npy")
    found = keras.saving.load_model(folder / "chosen/model.keras").predict(np.load(folder / "x.npy"), verbose=0)
    np.testing.assert_allclose(found, np.load(folder / "y.npy"), rtol=1e-5)
print("Keras agrees on a standardized target, and on the default model.")
