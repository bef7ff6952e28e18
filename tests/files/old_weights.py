"""Weights from Keras 2 give the numbers of the Keras that wrote them: old_weights.py LAMINA."""

import json
import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from old_harness import STEPS, OldFileTest, Weights, X, called, dense, first, graph, kernel, layer, stack

from harness import Json, main

OPTIMIZERS = Path(__file__).resolve().parent / "keras2_optimizers"
VERSION1 = Path(__file__).resolve().parent / "checkpoints/version1"
SGD = {"optimizer_config": {"class_name": "SGD", "config": {"lr": 0.1}}, "loss": "mse"}
RANDOM = np.random.default_rng(2)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-x)))


class OldWeightsTest(OldFileTest):
    def train_on(self, model: str | Path, x: Any, y: Any, output: str = "run", fit: str = "{}") -> str:
        np.savez(self.folder / "rows.npz", x=np.asarray(x, "f4"), y=np.asarray(y, "f4"))
        config = f"{{model: {model}, data: {{train: {{x: 'rows.npz:x', y: 'rows.npz:y'}}}}, fit: {fit}}}"
        self.lamina("train", self.write("train.yaml", config), "--output", output)
        return f"{output}/model.keras"

    def add_optimizer(self, path: str, variables: dict[str, Any]) -> None:
        with h5py.File(self.folder / path, "a") as file:
            group = file.create_group("optimizer_weights")
            group.attrs["weight_names"] = [name.encode() for name in variables]
            for name, value in variables.items():
                group[name] = value


class HardSigmoid(OldWeightsTest):
    def setUp(self) -> None:
        super().setUp()
        shutil.copy(VERSION1 / "hard_sigmoid.h5", self.folder / "old.h5")

    def test_all_files_of_a_run_agree(self) -> None:
        fit = "{callbacks: [ModelCheckpoint: {filepath: last.weights.h5, save_weights_only: true}]}"
        model = self.train_on("old.h5", STEPS, X[:, :1], fit=fit)
        expected, stored = self.predict(model, STEPS), self.weights_of(model)["lstm_cell"][0]
        self.check_outputs("run/checkpoint.weights.h5", STEPS, *expected)
        for weights in "run/checkpoint.weights.h5", "run/last.weights.h5":
            with h5py.File(self.folder / weights) as file:
                np.testing.assert_array_equal(file["layers/lstm/cell/vars/0"], stored)
            for architecture in model, "old.h5":
                self.check_outputs(self.convert(architecture, "--weights", weights), STEPS, *expected)

    def test_a_converted_config_takes_old_and_new_weights(self) -> None:
        expected = self.predict("old.h5", STEPS)
        for name in "net.yaml", "net.keras", "net.weights.h5":
            self.lamina("convert", "old.h5", name)
        self.write("old.yaml", (self.folder / "net.yaml").read_text().replace("hard_sigmoid", "keras2_hard_sigmoid"))
        for config in "net.yaml", "old.yaml":
            for weights in "old.h5", "net.keras", "net.weights.h5":
                with self.subTest(config=config, weights=weights):
                    self.check_outputs(self.convert(config, "--weights", weights), STEPS, *expected)

    def test_weights_from_the_first_release_still_fit(self) -> None:
        joined = self.convert("old.h5", "--weights", str(VERSION1 / "hard_sigmoid.plain.weights.h5"))
        self.check_outputs(joined, STEPS, *self.predict("old.h5", STEPS))

    def test_a_run_of_the_first_release_resumes_as_it_did(self) -> None:
        self.check_resumes(VERSION1 / "hard_sigmoid.yaml")
        joined = self.convert("run/model.keras", "--weights", "run/checkpoint.weights.h5")
        self.check_outputs(joined, STEPS, *self.predict("run/model.keras", STEPS))


class NestedOrder(OldWeightsTest):
    def load(self, names: list[str], frozen: str = "") -> list[str]:
        """The command that loads kernels of 1, 2, … under `names` into the nested layers 'a', 'b', …"""
        weights = {"inner": {f"{name}/kernel:0": np.full((2, 2), n + 1) for n, name in enumerate(names)}}
        layers = [
            f"Dense: {{units: 2, use_bias: false, name: {name}, trainable: {json.dumps(name not in frozen)}}}"
            for name in "abc"[: len(names)]
        ]
        config = f"model: {{input: {{shape: [2]}}, layers: [Sequential: {{layers: [{', '.join(layers)}]}}]}}"
        return [self.write("net.yaml", config), "--weights", self.save(None, weights)]

    def values(self, names: list[str], frozen: str = "") -> list[float]:
        found = self.weights_of(self.convert(*self.load(names, frozen)))
        return [found[name][0][0, 0] for name in sorted(found)]

    def test_numbered_names_tell_the_order(self) -> None:
        self.assertEqual(self.values(["dense_9", "dense_10"]), [1, 2])
        self.assertEqual(self.values(["dense", "dense_1"], frozen="a"), [1, 2])
        self.assertEqual(self.values(["dense_1", "dense"], frozen="a"), [2, 1])
        self.assertEqual(self.values(["fc1", "fc3", "fc2"], frozen="b"), [1, 3, 2])

    def test_an_order_that_cannot_be_told_is_refused(self) -> None:
        for names in ["dense_1", "dense"], ["upper", "lower"], ["fc1", "fc3", "fc2"]:
            with self.subTest(names):
                self.refuses(["convert", *self.load(names), "out.keras"], "cannot be told", ", ".join(sorted(names)))


class OptimizerState(OldWeightsTest):
    def test_training_goes_on_as_in_keras_2(self) -> None:
        """generate.py makes these."""
        arrays = dict(np.load(OPTIMIZERS / "after_a_step.npz"))
        x, y = arrays.pop("x"), arrays.pop("y")
        self.assertEqual(len(arrays), 5)
        for name, expected in arrays.items():
            with self.subTest(name):
                self.check_outputs(self.train_on(OPTIMIZERS / name, x, y, output=name), x, expected)

    def test_standalone_keras_with_its_decay_and_idle_slots(self) -> None:
        settings = {"optimizer_config": {"class_name": "SGD", "config": {"lr": 1.0, "decay": 1.0}}, "loss": "mae"}
        path = self.save(stack(first(dense("d", 1), 1)), {"d": {"d/kernel:0": [[2]]}}, settings)
        self.add_optimizer(path, {"SGD/iterations:0": 9, "training/SGD/Variable:0": np.zeros((1, 1), "f4")})
        self.check_outputs(self.train_on(self.convert(path), [[1]], [[100]]), [[1]], [[2 + 1 / (1 + 9)]])

    def test_nadam_gets_the_product_that_its_file_lacks(self) -> None:
        settings = {"optimizer_config": {"class_name": "Nadam", "config": {"lr": 1.0}}, "loss": "mae"}
        path = self.save(stack(first(dense("d", 1), 1)), {"d": {"d/kernel:0": [[2]]}}, settings)
        self.add_optimizer(path, {"iteration:0": 3, "Nadam/m/d/kernel:0": [[-1.0]], "Nadam/v/d/kernel:0": [[1.0]]})
        # The gradient is -1 again, so both moments stay.
        betas = 0.9 * (1 - 0.5 * 0.96 ** np.arange(1, 6))
        ahead = betas[4] / (1 - betas.prod()) + (1 - betas[3]) / (1 - betas[:4].prod())
        self.check_outputs(self.train_on(path, [[1]], [[100]]), [[1]], [[2 + ahead * np.sqrt(1 - 0.999**4)]])

    def test_an_output_without_metrics_has_none_in_the_converted_file(self) -> None:
        model = graph([called(dense(name), [["x", 0, 0, {}]]) for name in "pq"], [["p", 0, 0], ["q", 0, 0]])
        path = self.save(model, kernel("p", 1) | kernel("q", 1), SGD | {"metrics": [["mae"], [None]]})
        self.assertEqual(self.config_of(self.convert(path))["compile_config"]["metrics"][1], [])


class OtherBackends(OldWeightsTest):
    def convolution(self, size: int = 3, **arguments: Any) -> tuple[Json, Weights]:
        entry = layer("Conv1D", "c", filters=1, kernel_size=[size], use_bias=False, **arguments)
        return stack(first(entry, 4, 1)), {"c": {"c/kernel": np.arange(1, size + 1).reshape(-1, 1, 1)}}

    def test_theano_convolves(self) -> None:
        self.release = {"keras_version": "2.2.4", "backend": "theano"}
        x = STEPS[:1, :, :1]
        for padding in "valid", "same":
            expected = np.convolve(x.flat, [1, 2, 3], padding).reshape(1, -1, 1)
            self.check_with_copy(self.save(*self.convolution(padding=padding)), x, expected)
        self.lamina("convert", "old.h5", "net.yaml")
        self.check_outputs(self.convert("net.yaml", "--weights", self.save(None, self.convolution()[1])), x, expected)

    def test_theano_flips_both_axes_and_only_kernels(self) -> None:
        self.release = {"keras_version": "2.2.4", "backend": "theano"}
        entry = first(layer("Conv2D", "c", filters=1, kernel_size=[2, 2], use_bias=False), 3, 2, 1)
        taps, slopes = np.arange(4).reshape(2, 2, 1, 1), np.reshape([1, 2], (2, 1, 1))
        path = self.save(stack(entry, layer("PReLU", "p")), {"c": {"c/kernel": taps}, "p": {"p/alpha": slopes}})
        found = self.weights_of(self.convert(path))
        self.assertEqual([list(found[name][0].flat) for name in "cp"], [[3, 2, 1, 0], [1, 2]])

    def test_padding_that_lay_elsewhere_in_theano_is_refused(self) -> None:
        self.release = {"keras_version": "2.2.4", "backend": "theano"}
        for size, stride in (2, 1), (3, 2):
            path = self.save(*self.convolution(size, padding="same", strides=[stride]))
            self.refuses(["summary", path], "Conv1D 'c'", "Theano")
        pooling = layer("MaxPooling1D", "p", pool_size=[2], padding="same")
        self.refuses(["summary", self.save(stack(first(pooling, 4, 1)), {"p": {}})], "MaxPooling1D 'p'", "Theano")

    def upsampling(self, version: str, *size: int) -> str:
        self.release = {"keras_version": version, "backend": "tensorflow"}
        entry = layer("UpSampling2D", "u", size=size, interpolation="bilinear")
        return self.save(stack(first(entry, 2, 3, 1)), {"u": {}})

    def test_bilinear_upsampling_as_in_tensorflow_1(self) -> None:
        x = RANDOM.normal(size=(1, 2, 3, 1))
        for version, factors, center in ("2.2.4", (1, 2), 0), ("2.3.1", (2, 4), 0), ("2.4.0", (2, 4), 0.5):
            expected = x
            for axis, factor in enumerate(factors, 1):
                known = np.arange(x.shape[axis])
                places = (np.arange(len(known) * factor) + center) / factor - center
                shares = np.array([np.interp(places, known, pixel) for pixel in np.eye(len(known))])
                expected = np.moveaxis(np.moveaxis(expected, axis, -1) @ shares, -1, axis)
            with self.subTest(version):
                self.check_with_copy(self.upsampling(version, *factors), x, expected)
        self.refuses(["summary", self.upsampling("2.2.4", 3, 3)], "UpSampling2D 'u'", "TensorFlow 1")

    def cudnn(self, gates: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Weights of 3 units, and the last state that cuDNN's equations give for STEPS."""
        w, u, b = (RANDOM.normal(size=(gates, *shape)) for shape in [(3, 2), (3, 3), (2, 3)])
        state = carry = np.zeros((2, 3))
        for step in STEPS.transpose(1, 0, 2):
            given = [step @ w[gate].T + b[gate, 0] for gate in range(gates)]
            own = [state @ u[gate].T + b[gate, 1] for gate in range(gates)]
            one, two = sigmoid(given[0] + own[0]), sigmoid(given[1] + own[1])
            if gates == 4:
                carry = two * carry + one * np.tanh(given[2] + own[2])
                state = sigmoid(given[3] + own[3]) * np.tanh(carry)
            else:
                state = one * state + (1 - one) * np.tanh(given[2] + two * own[2])
        # Keras handed cuDNN the numbers of each gate's columns as they lay.
        kernels = [np.hstack([matrix.reshape(-1, 3) for matrix in each]) for each in (w, u)]
        arrays = [*kernels, b.transpose(1, 0, 2).ravel()]
        return dict(zip(["r/kernel:0", "r/recurrent_kernel:0", "r/bias:0"], arrays, strict=True)), state

    def test_cudnn_layers_and_their_weights_alone(self) -> None:
        for name, gates in ("LSTM", 4), ("GRU", 3):
            with self.subTest(name):
                weights, expected = self.cudnn(gates)
                path = self.save(stack(first(layer(f"CuDNN{name}", "r", units=3), 4, 2)), {"r": weights})
                self.check_with_copy(path, STEPS, expected)
                config = self.write("net.yaml", f"model: {{input: {{shape: [4, 2]}}, layers: [{name}: {{units: 3}}]}}")
                joined = self.convert(config, "--weights", self.save(None, {"r": weights}))
                self.check_outputs(joined, STEPS, expected)

    def test_a_bidirectional_cudnn_layer(self) -> None:
        weights, expected = self.cudnn(4)
        both = {f"b/{way}_{name}": value for way in ("forward", "backward") for name, value in weights.items()}
        entry = layer("Bidirectional", "b", layer=layer("CuDNNLSTM", "r", units=3), merge_mode="concat")
        path = self.save(stack(first(entry, 4, 2)), {"b": both})
        np.testing.assert_allclose(self.predict(path, STEPS)[0][:, :3], expected, atol=1e-5)
        np.testing.assert_allclose(self.predict(path, STEPS[:, ::-1])[0][:, 3:], expected, atol=1e-5)


class AddedLosses(OldWeightsTest):
    def model(self, function: str, loss: Json = "mse") -> str:
        layers = [
            called(dense("d"), [["x", 0, 0, {}]]),
            called(layer("TFOpLambda", "op", function=function), ["d", 0, 0, {}]),
            called(layer("AddLoss", "add_loss", unconditional=False), [["op", 0, 0, {}]]),
            called(layer("AddMetric", "add_metric", metric_name="size", aggregation="mean"), [["op", 0, 0, {}]]),
        ]
        return self.save(graph(layers, [["d", 0, 0]]), kernel("d", 2), SGD | {"loss": loss})

    def loss_of(self, model: str) -> float:
        np.savez(self.folder / "rows.npz", x=np.ones((2, 2)), y=np.zeros((2, 2)))
        logs = self.lamina("evaluate", model, "--x", "rows.npz:x", "--y", "rows.npz:y", "--json").stdout
        return float(json.loads(logs)["loss"])

    def test_the_loss_counts_with_its_sign(self) -> None:
        for function, loss, expected in ("math.square", "mse", 4 + 4), ("math.negative", {"d": "mse"}, 4 - 2):
            with self.subTest(function):
                path = self.model(function, loss)
                self.check_with_copy(path, X, 2 * X)
                self.assertEqual([self.loss_of(path), self.loss_of("new.keras")], [expected] * 2)

    def test_it_is_trained(self) -> None:
        # The targets are met, so the only gradient is that of minus the mean output: -1/2 for each weight.
        trained = self.train_on(self.model("math.negative"), np.ones((2, 2)), np.full((2, 2), 2))
        np.testing.assert_allclose(self.weights_of(trained)["d"][0], 2 * np.eye(2) + 0.05, rtol=1e-6)


if __name__ == "__main__":
    main()
