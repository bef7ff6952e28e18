"""Trains on from Keras's optimizer state in lamina and in Keras, with callbacks, and compares: optimizers.py BUILD."""

import csv
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import optimizers
from keras.optimizers import schedules

EPOCHS, BATCH_SIZE = 8, 4
PLATEAU = {"monitor": "loss", "min_delta": 9.0, "patience": 2}

# An optimizer, and callbacks as {class: arguments}.
CASES: list[tuple[Any, dict[str, dict[str, Any]]]] = [
    (
        optimizers.AdamW(0.01, 0.1, amsgrad=True, use_ema=True, ema_momentum=0.8, gradient_accumulation_steps=2),
        {"ReduceLROnPlateau": {**PLATEAU, "factor": 0.5, "cooldown": 2, "min_lr": 0.003}},
    ),
    (
        optimizers.Nadam(
            schedules.CosineDecayRestarts(0.02, 3, m_mul=0.8),
            clipnorm=0.3,
            use_ema=True,
            ema_momentum=0.5,
            ema_overwrite_frequency=2,
            gradient_accumulation_steps=4,
        ),
        {},
    ),
    (
        optimizers.RMSprop(0.01, momentum=0.5, epsilon=1e-3, centered=True, loss_scale_factor=8.0, clipvalue=0.1),
        {"EarlyStopping": {**PLATEAU, "start_from_epoch": 1, "restore_best_weights": True}},
    ),
    # XLA divides by a rounded reciprocal, so with most other lengths it begins some cycles a step early.
    (optimizers.Adafactor(schedules.PolynomialDecay(0.1, 8, 0.01, 0.5, cycle=True), weight_decay=0.1), {}),
    (optimizers.Muon(0.01, exclude_layers=["head"], adam_lr_ratio=0.5, nesterov=False, rms_rate=None), {}),
    (optimizers.Ftrl(0.2, -0.3, l1_regularization_strength=0.01, global_clipnorm=0.5), {}),
    (optimizers.Lamb(schedules.CosineDecay(0.0, 12, warmup_target=0.02, warmup_steps=5), weight_decay=0.2), {}),
    (optimizers.Adagrad(schedules.ExponentialDecay(0.2, 5, 0.5, staircase=True), 0.3), {}),
]


def make_model(optimizer: Any) -> Any:
    model = keras.Sequential(
        [
            keras.Input((3, 3, 2)),
            keras.layers.Conv2D(3, 2, activation="tanh"),
            keras.layers.Flatten(),
            keras.layers.Dense(13, "tanh", kernel_constraint=keras.constraints.MaxNorm(0.8)),
            keras.layers.Dense(2, name="head"),
        ]
    )
    model.compile(optimizer, "mse")
    return model


def columns(path: Path) -> dict[str, list[float]]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {name: [float(row[name].replace("NA", "nan")) for row in rows] for name in rows[0]}


def compare(lamina: Path, folder: Path, optimizer: Any, callbacks: dict[str, dict[str, Any]]) -> None:
    random = np.random.default_rng(1)
    x, y = random.normal(size=(12, 3, 3, 2)).astype("f"), random.normal(size=(12, 2)).astype("f")
    np.savez(folder / "data.npz", x=x, y=y)
    model = make_model(optimizer)
    model.fit(x, y, BATCH_SIZE, shuffle=False, verbose=0)
    model.save(folder / "start.keras")

    listed = [{name: arguments} for name, arguments in {**callbacks, "CSVLogger": {"filename": "log.csv"}}.items()]
    config = {
        "model": "start.keras",
        "data": {"train": {"x": "data.npz:x", "y": "data.npz:y"}},
        "fit": {"epochs": EPOCHS, "batch_size": BATCH_SIZE, "shuffle": False, "callbacks": listed},
    }
    (folder / "net.yaml").write_text(json.dumps(config))
    subprocess.run([lamina, "train", "net.yaml", "--output", "run", "--quiet"], cwd=folder, check=True)
    # On JAX, a model whose weights were replaced by their averages cannot be fitted again until it is loaded anew.
    model = keras.saving.load_model(folder / "start.keras")
    own = [getattr(keras.callbacks, name)(**arguments) for name, arguments in callbacks.items()]
    own.append(keras.callbacks.CSVLogger(folder / "log.csv"))
    model.fit(x, y, BATCH_SIZE, EPOCHS, shuffle=False, verbose=0, callbacks=own)

    got, want = columns(folder / "run" / "log.csv"), columns(folder / "log.csv")
    np.testing.assert_equal(list(got), list(want))
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-4, err_msg=name)
    loaded = keras.saving.load_model(folder / "run" / "model.keras")
    np.testing.assert_equal(list(loaded.optimizer.get_config()), list(optimizer.get_config()))
    pairs = zip(loaded.weights + loaded.optimizer.variables, model.weights + model.optimizer.variables, strict=True)
    for found, expected in pairs:
        tolerance = 1e-4 * np.abs(expected.numpy()).max()
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=0, atol=tolerance, err_msg=expected.path)


def main() -> int:
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    keras.utils.set_random_seed(1)
    failed = 0
    for optimizer, callbacks in CASES:
        with tempfile.TemporaryDirectory() as folder:
            try:
                compare(Path(sys.argv[1]).resolve() / "lamina", Path(folder), optimizer, callbacks)
            except AssertionError as error:
                failed += 1
                print(f"FAIL {type(optimizer).__name__}: {error}")
    print(f"{len(CASES) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
