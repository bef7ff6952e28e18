"""Takes models under the mixed policies to Keras itself and back: mixed.py LAMINA."""

import io
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np

CONFIG = """
seed: 1
model:
  input: {shape: [6], dtype: int32}
  layers:
    - Embedding: {input_dim: 9, output_dim: 4, name: words}
    - MultiHeadAttention: {num_heads: 2, key_dim: 3, inputs: [words, words]}
    - LayerNormalization
    - Conv1D: {filters: 4, kernel_size: 3, activation: relu}
    - BatchNormalization
    - Bidirectional: {layer: {LSTM: {units: 3}}}
    - Dense: {units: 3, activation: softmax, dtype: float32}
compile: {optimizer: nadam, loss: sparse_categorical_crossentropy}
data: {train: {x: x.npy, y: y.npy}}
fit: {epochs: 4, batch_size: 4}
"""
OPTIMIZERS = ["SGD", "Adam", "AdamW", "Adadelta", "Adafactor", "Adagrad", "Adamax", "Ftrl", "Lamb", "Lion", "Muon"]
OPTIMIZERS += ["Nadam", "RMSprop"]


def load(path: Path) -> keras.Model:
    # Keras only warns when it drops the optimizer's state.
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return keras.saving.load_model(path)


def check_round_trip(lamina: Path, folder: Path, optimizer: str) -> None:
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, dtype="mixed_float16")])
    model.compile(keras.optimizers.LossScaleOptimizer(getattr(keras.optimizers, optimizer)()), "mse", run_eagerly=True)
    model.fit(np.ones((8, 3)), np.ones((8, 2)), batch_size=1, verbose=0)
    model.save(folder / "theirs.keras")
    ours = folder / f"{optimizer}.keras"
    command = [lamina, "convert", folder / "theirs.keras", ours, "--quiet"]
    assert not subprocess.run(command, check=True, capture_output=True).stderr
    np.testing.assert_equal(*([v.numpy() for v in each.optimizer.variables] for each in (load(ours), model)))


def check(lamina: Path, folder: Path, policy: str, x: np.ndarray, y: np.ndarray) -> None:
    command = [lamina, "train", "config.yaml", "--set", f"model.dtype={policy}", "--output", policy, "--quiet"]
    subprocess.run(command, cwd=folder, check=True)
    path = folder / policy / "model.keras"
    model = load(path)
    assert [layer.dtype_policy.name for layer in model.layers[1:]] == [policy] * 6 + ["float32"]
    assert model.layers[-2].backward_layer.dtype_policy.name == policy
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == (policy == "mixed_float16")
    with zipfile.ZipFile(path) as archive, h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
        saved = file["optimizer/vars"]
        np.testing.assert_equal(
            [variable.numpy() for variable in model.optimizer.variables], [saved[str(i)][()] for i in range(len(saved))]
        )
    steps = int(model.optimizer.iterations)
    assert steps > 0
    model.fit(x, y, verbose=0)
    assert int(model.optimizer.iterations) == steps + 1


if __name__ == "__main__":
    words = np.random.default_rng(0).integers(9, size=(16, 6))
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "config.yaml").write_text(CONFIG)
        np.save(Path(scratch) / "x.npy", words)
        np.save(Path(scratch) / "y.npy", words[:, 0] % 3)
        for name in ("mixed_float16", "mixed_bfloat16"):
            check(Path(sys.argv[1]).resolve(), Path(scratch), name, words, words[:, 0] % 3)
        for name in OPTIMIZERS:
            check_round_trip(Path(sys.argv[1]).resolve(), Path(scratch), name)
    print("Keras opens them all, with their policies and optimizers' state.")
