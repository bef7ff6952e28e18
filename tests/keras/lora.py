"""Compares LoRA with Keras's: a training step, and the files in both directions: lora.py LAMINA."""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

LAMINA = Path(sys.argv[1]).resolve()
RANDOM = np.random.default_rng(0)
RATE = 0.1
LORA = {"lora_rank": 2, "lora_alpha": 2}
CASES: list[tuple[str, dict[str, Any], tuple[int, ...]]] = [
    ("Dense", {"units": 4, "kernel_regularizer": "l2"}, (3, 5)),
    ("Embedding", {"input_dim": 7, "output_dim": 4}, (3,)),
    ("EinsumDense", {"equation": "abc,cde->abde", "output_shape": (3, 2, 4), "bias_axes": "de"}, (3, 5)),
    ("EinsumDense", {"equation": "abc,dc->adb", "output_shape": (4, 3)}, (3, 5)),
    ("EinsumDense", {"equation": "abc,bc->ac", "output_shape": (5,)}, (3, 5)),
    ("EinsumDense", {"equation": "ab...,bc->ac...", "output_shape": (4,)}, (3, 5)),
    ("Conv1D", {"filters": 4, "kernel_size": 2, "padding": "causal", "lora_alpha": 5}, (5, 3)),
    ("Conv2D", {"filters": 6, "kernel_size": 3, "groups": 2, "strides": 2, "padding": "same"}, (5, 5, 4)),
    ("Conv3D", {"filters": 3, "kernel_size": 2}, (3, 3, 3, 2)),
]


def lamina(folder: Path, *words: str) -> None:
    done = subprocess.run([LAMINA, *words, "--quiet"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr


def train(folder: Path, model: Any, epochs: int, **sections: Any) -> None:
    fit = {"epochs": epochs, "batch_size": 8, "shuffle": False}
    config = {"seed": 0, "model": model, "data": {"train": {"x": "x.npy", "y": "y.npy"}}, "fit": fit, **sections}
    (folder / "net.yaml").write_text(json.dumps(config))
    lamina(folder, "train", "net.yaml", "--output", "run", "--resume")


def adapter_in(checkpoint: Path) -> list[np.ndarray]:
    """The kernel, a and b of the one adapter."""
    with h5py.File(checkpoint) as file:
        arrays = json.loads(file["lamina/contents"][()])["arrays"]
        return [file[f"lamina/arrays/{i}"][()] for i, array in enumerate(arrays) if "/lora/" in array["name"]]


def check_layer(folder: Path, name: str, arguments: dict[str, Any], shape: tuple[int, ...]) -> None:
    layer = getattr(keras.layers, name)(**LORA | arguments)
    model = keras.Sequential([keras.Input(shape), layer])
    model.compile(keras.optimizers.SGD(RATE), "mse")
    x = (RANDOM.integers(0, 7, (8, *shape)) if name == "Embedding" else RANDOM.normal(size=(8, *shape))).astype("f4")
    y = RANDOM.normal(size=model(x).shape).astype("f4")
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)
    model.train_on_batch(x, y)
    model.save(folder / "keras.keras")
    lamina(folder, "predict", "keras.keras", "--x=x.npy", "--output=p.npy")
    np.testing.assert_allclose(np.load(folder / "p.npy"), model(x), atol=1e-5)

    # After one step `b` is no longer zero, so the second one moves both.
    train(folder, "keras.keras", 1)
    model.set_weights(keras.saving.load_model(folder / "run/model.keras").get_weights())
    for variable, value in zip(
        [layer.weights[0], *layer.weights[-2:]], adapter_in(folder / "run/checkpoint.weights.h5"), strict=True
    ):
        variable.assign(value)
    model.train_on_batch(x, y)
    train(folder, "keras.keras", 2)
    for variable, value in zip(layer.weights[-2:], adapter_in(folder / "run/checkpoint.weights.h5")[1:], strict=True):
        np.testing.assert_allclose(value, variable, atol=1e-5)
    np.testing.assert_allclose(keras.saving.load_model(folder / "run/model.keras")(x), model(x), atol=1e-5)


def check_nested(folder: Path, has_attention: bool) -> None:
    steps = keras.Input((3, 8))
    result = keras.layers.MultiHeadAttention(2, 4)(steps, steps) if has_attention else steps
    keras.Model(steps, keras.layers.Dense(8, name="value")(result)).save(folder / "base.keras")
    x = RANDOM.normal(size=(8, 3, 8)).astype("f4")
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", x[..., :2])
    layers = [{"Model": {"file": "base.keras", "lora": 2}}, {"Dense": {"units": 2, "lora_rank": 1}}]
    train(folder, {"input": {"shape": [3, 8]}, "layers": layers}, 3, compile={"optimizer": "adam", "loss": "mse"})
    lamina(folder, "predict", "run/checkpoint.weights.h5", "--x=x.npy", "--output=p.npy")
    with warnings.catch_warnings():
        # Keras thaws a frozen attention's projections on loading, also from its own files. The slots then do not fit.
        warnings.simplefilter("ignore" if has_attention else "error", UserWarning)
        model = keras.saving.load_model(folder / "run/model.keras")
    np.testing.assert_allclose(np.load(folder / "p.npy"), model(x), atol=1e-5)
    if has_attention:
        return
    assert [tuple(weight.shape) for weight in model.trainable_weights] == [(2,), (8, 1), (1, 2)]
    assert int(model.optimizer.iterations) == 3


for case in CASES:
    with tempfile.TemporaryDirectory() as scratch:
        check_layer(Path(scratch), *case)
for attends in (False, True):
    with tempfile.TemporaryDirectory() as scratch:
        check_nested(Path(scratch), attends)
print(f"LoRA agrees with Keras in {len(CASES)} layers and two nested models")
