"""The mixed policies in configs and files: mixed_precision.py LAMINA."""

import io
import zipfile
from pathlib import Path

import h5py
import numpy as np

from harness import Json, ProgramTest, main

FIXTURES = Path(__file__).resolve().parent / "mixed_fixtures"
CONFIG = """\
seed: 1
model:
  input: {shape: [4]}
  layers:
    - Dense: {units: 5}
    - Sequential: {layers: [BatchNormalization]}
    - Dense: {units: 2, dtype: float32}
compile: {optimizer: adam, loss: mse}
data: {train: {x: x.npy, y: y.npy}}
fit: {epochs: 1, batch_size: 8}
"""
OUTER, INNER = "optimizer/vars", "optimizer/inner_optimizer/vars"


def optimizer_state(path: Path) -> dict[str, list[np.ndarray]]:
    with zipfile.ZipFile(path) as archive, h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
        return {key: [file[f"{key}/{i}"][()] for i in range(len(file[key]))] for key in (OUTER, INNER) if key in file}


def policies(model: Json) -> list[str]:
    layers = model["config"].get("layers")
    if layers is None:
        return [] if model["class_name"] == "InputLayer" else [model["config"]["dtype"]]
    return [policy for layer in layers for policy in policies(layer)]


def error_bound(x: np.ndarray, weights: list[np.ndarray], unit: float) -> np.ndarray:
    """How far rounding can take the fixtures' `deep` from its exact values, where `unit` is one rounding's share.

    A layer rounds the kernel and the bias, the product, the sum and the activation: at most four roundings of any term.
    The activations do not stretch an error.
    """
    error = unit * abs(x)
    activations = [lambda z: np.maximum(z, 0), np.tanh, lambda z: z]
    for kernel, bias, activation in zip(weights[::2], weights[1::2], activations, strict=True):
        size = (abs(x) + error) @ abs(kernel) + abs(bias)
        x, error = activation(x @ kernel + bias), error @ abs(kernel) + ((1 + unit) ** 4 - 1) * size
    return error


class MixedPrecision(ProgramTest):
    def train(self, *settings: str, output: str = "run") -> Path:
        random = np.random.default_rng(0)
        np.save(self.folder / "x.npy", random.normal(size=(16, 4)))
        np.save(self.folder / "y.npy", random.normal(size=(16, 2)))
        flags = [word for setting in settings for word in ("--set", setting)]
        self.lamina("train", self.write("config.yaml", CONFIG), "--output", output, *flags)
        return self.folder / output / "model.keras"

    def optimizer_class(self, model: Path) -> str:
        return self.config_of(str(model))["compile_config"]["optimizer"]["class_name"]

    def test_predictions_agree_with_keras(self) -> None:
        models = sorted([*FIXTURES.glob("*.keras"), *FIXTURES.glob("*.h5")])
        self.assertEqual(len(models), 5)
        for model in models:
            with self.subTest(model.name), np.load(model.with_suffix(".npz")) as saved:
                single, deep = self.predict(model, saved["x"])
                np.testing.assert_array_equal(single, saved["single"])
                unit = 2.0**-8 if "bfloat16" in model.name else 2.0**-11
                # Each of the two programs is within the bound.
                bound = 2 * error_bound(saved["x"], [saved[f"arr_{i}"] for i in range(6)], unit)
                np.testing.assert_array_less(abs(deep - saved["deep"]), bound)

    def test_keras_files_keep_their_policy_and_optimizer_state(self) -> None:
        for name, optimizer in [("float16", "LossScaleOptimizer"), ("unscaled_float16", "SGD"), ("bfloat16", "SGD")]:
            with self.subTest(name):
                source, copy = FIXTURES / f"{name}.keras", self.folder / f"{name}.keras"
                self.assertEqual(self.lamina("convert", source, copy).stderr, "")
                np.testing.assert_equal(optimizer_state(copy), optimizer_state(source))
                self.assertEqual(self.optimizer_class(copy), optimizer)
                self.assertEqual(policies(self.config_of(copy.name)), ["mixed_" + name.split("_")[-1]] * 4)

    def test_keras2_files_keep_their_loss_scaling(self) -> None:
        for name in ["keras2_float16.h5", "keras2_archive_float16.keras"]:
            with self.subTest(name):
                copy = self.folder / f"{Path(name).stem}.keras"
                self.lamina("convert", FIXTURES / name, copy)
                self.assertEqual(self.optimizer_class(copy), "LossScaleOptimizer")
                self.assertEqual(policies(self.config_of(copy.name)), ["mixed_float16"] * 4)

    def test_training_goes_on_from_the_scale_that_keras_reached(self) -> None:
        _, _, good_steps, scale, iterations, *_ = optimizer_state(FIXTURES / "float16.keras")[OUTER]
        self.assertLess(scale, 2**15)
        with np.load(FIXTURES / "float16.npz") as saved:
            np.savez(self.folder / "data.npz", **saved)
        data = '{train: {x: "data.npz:x", y: ["data.npz:single", "data.npz:deep"]}}'
        config = f"model: {FIXTURES / 'float16.keras'}\ndata: {data}\nfit: {{epochs: 2}}"
        self.lamina("train", self.write("config.yaml", config), "--output", "run")
        after = optimizer_state(self.folder / "run/model.keras")[OUTER]
        self.assertEqual(after[2:5], [good_steps + 2, scale, iterations + 2])

    def test_a_models_dtype_is_the_default_of_its_layers(self) -> None:
        for policy, optimizer in [("mixed_float16", "LossScaleOptimizer"), ("mixed_bfloat16", "Adam")]:
            model = self.train(f"model.dtype={policy}", output=policy)
            self.assertEqual(policies(self.config_of(str(model))), [policy, policy, "float32"])
            self.assertEqual(self.optimizer_class(model), optimizer)

    def test_the_loss_stays_unscaled_on_request_and_after_loading(self) -> None:
        model = self.train("model.dtype=mixed_float16", "compile.auto_scale_loss=false")
        self.lamina("convert", model, "copy.keras")
        self.assertEqual(self.optimizer_class(self.folder / "copy.keras"), "Adam")

    def test_a_run_whose_steps_are_all_left_out_succeeds_and_keeps_its_scale(self) -> None:
        optimizer = f"{{LossScaleOptimizer: {{inner_optimizer: sgd, initial_scale: {2**60}}}}}"
        model = self.train("model.dtype=mixed_float16", f"compile.optimizer={optimizer}")
        self.assertEqual(optimizer_state(model)[OUTER][2:5], [0, 2**58, 0])

    def test_bad_settings_are_refused(self) -> None:
        self.train()
        scaling = "compile.optimizer={LossScaleOptimizer: {%s}}"
        for setting, cause in [
            ("model.dtype=float16", "mixed_float16"),
            ("model.dtype=int32", "a model's 'dtype' must be"),
            ("model.dtype=mixed", "mixed"),
            ("compile.auto_scale_loss=2", "auto_scale_loss"),
            (scaling % "", "inner_optimizer"),
            (scaling % "inner_optimizer: adam, initial_scale: 1e60", "range of float32"),
            (scaling % "inner_optimizer: adam, dynamic_growth_steps: 0", "dynamic_growth_steps"),
            (scaling % "inner_optimizer: adam, clipnorm: 1", "clipnorm"),
            (scaling % "inner_optimizer: {LossScaleOptimizer: {inner_optimizer: adam}}", "cannot be another"),
        ]:
            with self.subTest(setting):
                self.refuses(["train", "config.yaml", "--output", "refused", "--set", setting], cause)


if __name__ == "__main__":
    main()
