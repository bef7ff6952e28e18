"""Opens models that were built in YAML and in C++ with Keras itself, and compares the results: check.py BUILD."""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import h5py
import keras
import numpy as np

CONFIGS = {
    "sequential": """
model:
  input: {shape: [6, 6, 2]}
  layers:
    - Rescaling: {scale: [2, 3], offset: -1}
    - Conv2D: {filters: 4, kernel_size: 3, padding: same, groups: 2, kernel_initializer: he_normal}
    - BatchNormalization: {momentum: 0.5}
    - ReLU: {max_value: 2, negative_slope: 0.1}
    - MaxPool2D
    - AveragePooling2D: {padding: same}
    - Reshape: {target_shape: [-1, 2]}
    - Activation: {activation: tanh}
    - Flatten
    - Dropout: {rate: 0.2}
    - Dense: {units: 3}
    - Softmax
compile: {optimizer: adam, loss: sparse_categorical_crossentropy, metrics: [accuracy]}
data: {train: {x: "data.npz:pictures", y: "data.npz:labels"}}
""",
    "without_input": """
model: {layers: [Dense: {units: 3, activation: sigmoid}]}
compile: {optimizer: sgd, loss: binary_crossentropy, metrics: [BinaryAccuracy: {threshold: 0.4}]}
data: {train: {x: "data.npz:rows", y: "data.npz:rows"}}
""",
    "functional": """
model:
  inputs: {left: {shape: [3]}, right: {shape: [3]}}
  layers:
    - Sequential: {name: tower, inputs: [left], layers: [Dense: {units: 4}, BatchNormalization]}
    - Reuse: {layer: tower, name: twin, inputs: [right]}
    - Add: {inputs: [tower, twin], name: both}
    - Dense: {units: 3, name: kind}
    - Dense: {units: 3, name: place, inputs: [both]}
  outputs: [place, kind]
compile:
  optimizer: {SGD: {momentum: 0.9, nesterov: true}}
  loss: {kind: {SparseCategoricalCrossentropy: {from_logits: true}}, place: mse}
  loss_weights: {place: 2}
  metrics: {kind: [accuracy], place: mae}
data: {train: {x: ["data.npz:rows", "data.npz:rows"], y: ["data.npz:rows", "data.npz:labels"]}}
""",
}
ROWS = 10


def run(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def flags_for(flag: str, arrays: list[np.ndarray], folder: Path) -> list[str]:
    np.savez(folder / f"{flag}.npz", *arrays)
    return [f"--{flag}={flag}.npz:arr_{index}" for index in range(len(arrays))]


def alone_or_all(arrays: list[np.ndarray]) -> np.ndarray | list[np.ndarray]:
    return arrays[0] if len(arrays) == 1 else arrays


def compare(lamina: Path, path: Path, folder: Path, sparse_output: int | None = None) -> None:
    # Keras only warns when it drops compile settings or the optimizer's state.
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        if path.stem.endswith("_compiled"):
            # An optimizer has no slots before its first step. Keras says the same of its own files.
            warnings.filterwarnings("ignore", "Skipping variable loading .* the saved optimizer has 2 variables")
        model = keras.saving.load_model(path)
    assert json.loads(run(folder, lamina, "summary", path, "--json"))["params"] == model.count_params()

    random = np.random.default_rng(0)
    x = [random.random((ROWS, *tensor.shape[1:]), "f4") for tensor in model.inputs]
    x_flags = flags_for("x", x, folder)
    run(folder, lamina, "predict", path, *x_flags, "--output", "predicted.h5")
    with h5py.File(folder / "predicted.h5") as predicted:
        for index, expected in enumerate(keras.tree.flatten(model.predict(alone_or_all(x), verbose=0))):
            np.testing.assert_allclose(predicted[f"output_{index}"], expected, rtol=1e-5, atol=1e-5)
    if path.stem.endswith("_built"):
        return

    y = [random.random((ROWS, *tensor.shape[1:]), "f4") for tensor in model.outputs]
    if sparse_output is not None:
        y[sparse_output] = y[sparse_output].argmax(-1)
    logs = json.loads(run(folder, lamina, "evaluate", path, *x_flags, *flags_for("y", y, folder), "--json"))
    expected_logs = model.evaluate(alone_or_all(x), alone_or_all(y), verbose=0, return_dict=True)
    assert logs.keys() == expected_logs.keys(), (logs, expected_logs)
    for name, value in expected_logs.items():
        np.testing.assert_allclose(logs[name], value, rtol=1e-5, atol=1e-5, err_msg=name)

    steps = 0 if path.stem.endswith("_compiled") else 3
    assert int(model.optimizer.iterations) == steps
    model.fit(alone_or_all(x), alone_or_all(y), verbose=0)
    assert int(model.optimizer.iterations) == steps + 1


def main(build: Path, folder: Path) -> None:
    lamina = build / "lamina"
    run(folder, build / "tests/keras/keras-models")
    saved = sorted(folder.glob("*.keras"))
    assert saved
    for path in saved:
        print(path.name, flush=True)
        compare(lamina, path, folder)

    random = np.random.default_rng(1)
    pictures, rows = random.random((ROWS, 6, 6, 2)), random.random((ROWS, 3))
    np.savez(folder / "data.npz", pictures=pictures, rows=rows, labels=rows.argmax(-1))
    for name, config in CONFIGS.items():
        print(f"{name}.yaml", flush=True)
        (folder / f"{name}.yaml").write_text(f"seed: 1\nfit: {{epochs: 3}}{config}")
        run(folder, lamina, "train", f"{name}.yaml", "--output", name, "--quiet")
        compare(lamina, folder / name / "model.keras", folder, -1 if "labels" in config else None)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
    print("Keras opens them all, and agrees.")
