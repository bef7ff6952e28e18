"""Keras files as they exist in the world: old_files.py LAMINA. Those that no Keras of today writes are made here."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from old_harness import STEPS, OldFileTest, X, called, dense, first, graph, kernel, layer, old_hard_sigmoid, stack

from harness import main

FIXTURES = Path(__file__).resolve().parent / "fixtures"


class OldFiles(OldFileTest):
    def test_old_arguments_and_paths_that_differ_from_names(self) -> None:
        scaling = {"class_name": "VarianceScaling", "config": {"scale": 1, "distribution": "normal", "dtype": "f"}}
        model = stack(
            first(dense("d", kernel_initializer=scaling, input_dim=2), 2),
            layer("BatchNormalization", "bn", axis=[1], scale=1, center=0, epsilon=1.0, renorm=False),
            layer("LeakyReLU", "leak", alpha=0.5),
            layer("ReLU", "relu", max_value={"type": "ndarray", "value": 6.0}, negative_slope=1.0),
        )
        statistics = {"bn_7/gamma:0": [2, 2], "bn_7/moving_mean:0": [1, 1], "bn_7/moving_variance:0": [3, 3]}
        weights = {"d": {"d_3/kernel:0": np.eye(2) * 3}, "bn": statistics, "leak": {}, "relu": {}}
        self.check_with_copy(self.save(model, weights, name="hdf5.keras"), X, [[2, -3.5], [0.5, 6]])

    def test_hard_sigmoid_keeps_its_numbers(self) -> None:
        activation = layer("Activation", "a", activation="hard_sigmoid")
        model = stack(first(dense("d", activation="hard_sigmoid"), 2), activation)
        self.check_with_copy(self.save(model, kernel("d", 1)), X, old_hard_sigmoid(old_hard_sigmoid(X)))
        model = graph([called(activation, [["x", 0, 0, {}]])], [["a", 0, 0]])
        self.check_with_copy(self.save(model, {"a": {}}), X, old_hard_sigmoid(X))

    def test_hard_sigmoid_that_no_weight_can_scale_is_not_exported(self) -> None:
        inner = layer("Activation", "a", activation="hard_sigmoid")
        path = self.save(stack(first(layer("TimeDistributed", "each", layer=inner), 4, 2)), {"each": {}})
        self.check_outputs(path, STEPS, old_hard_sigmoid(STEPS))
        self.refuses(["convert", path, "other.keras"], "'a'", "hard_sigmoid")

    def save_gru(self, **arguments: Any) -> tuple[str, np.ndarray]:
        random = np.random.default_rng(1)
        w, u, b = random.normal(size=(2, 9)), random.normal(size=(3, 9)), random.normal(size=9)
        gru = layer("GRU", "gru", units=3, recurrent_activation="hard_sigmoid", implementation=0, **arguments)
        state = np.zeros((2, 3))
        for step in STEPS.transpose(1, 0, 2):
            given = step @ w + b
            z, r = np.split(old_hard_sigmoid(given[:, :6] + state @ u[:, :6]), 2, axis=1)
            state = z * state + (1 - z) * np.tanh(given[:, 6:] + (r * state) @ u[:, 6:])
        weights = {"gru": {"gru/kernel:0": w, "gru/recurrent_kernel:0": u, "gru/bias:0": b}}
        return self.save(stack(first(gru, 4, 2)), weights), state

    def test_a_gru_without_reset_after_resets_before(self) -> None:
        path, expected = self.save_gru(time_major=False)
        self.check_with_copy(path, STEPS, expected)

    def test_time_major_is_refused_by_name(self) -> None:
        self.refuses(["summary", self.save_gru(time_major=True)[0]], "'gru'", "'time_major'")

    def test_float_ids(self) -> None:
        embedding = layer("Embedding", "e", input_dim=3, output_dim=1, input_length=2, dtype="float32")
        path = self.save(stack(first(embedding, 2)), {"e": {"e/embeddings:0": [[5], [6], [7]]}})
        self.check_with_copy(path, [[2, 0]], [[[7], [5]]])

    def test_slashes(self) -> None:
        names = ["a/b", "a", "a_b"]
        layers = [called(dense(name), [["x", 0, 0, {}]]) for name in names]
        model = graph(layers, [[name, 0, 0] for name in names])
        weights = kernel("a/b", 2) | kernel("a", 3) | kernel("a_b", 4)
        self.check_with_copy(self.save(model, weights), X, 2 * X, 3 * X, 4 * X)
        self.assertEqual(sorted(self.weights_of("new.keras")), ["a", "a_b", "a_b_"])
        config = self.write("net.yaml", "model: {input: {shape: [2]}, layers: [Dense: {units: 1, name: a/b}]}")
        self.refuses(["summary", config], "net.yaml:1", "'a/b'")

    def test_equal_names_are_refused(self) -> None:
        self.refuses(["summary", self.save(stack(first(dense("d"), 2), dense("d")), kernel("d", 1))], "named 'd'")

    def test_a_name_list_over_64_kb(self) -> None:
        names = [f"{index:060}" for index in range(2000)]
        layers = [layer("Activation", name, activation="linear") for name in names[1:-1]]
        model = stack(first(dense(names[0]), 2), *layers, dense(names[-1]))
        weights = {name: {} for name in names} | kernel(names[0], 2) | kernel(names[-1], 3)
        self.check_with_copy(self.save(model, weights, parts=3), X, 6 * X)

    def test_what_was_frozen_does_not_decide_where_weights_go(self) -> None:
        weights = {"inner": {"second/kernel:0": np.full((2, 2), 2), "first/kernel:0": np.ones((2, 2))}}
        inner = "[Dense: {units: 2, use_bias: false, name: first}, Dense: {units: 2, use_bias: false, name: second}]"
        config = self.write("net.yaml", f"model: {{input: {{shape: [2]}}, layers: [Sequential: {{layers: {inner}}}]}}")
        self.lamina("convert", config, "new.keras", "--weights", self.save(None, weights))
        found = self.weights_of("new.keras")
        self.assertEqual((found["first"][0].tolist(), found["second"][0].tolist()), ([[1, 1]] * 2, [[2, 2]] * 2))

    def test_weights_alone_go_by_position_or_by_name(self) -> None:
        path = self.save(None, kernel("p", 2) | {"drop": {}} | kernel("q", 3))
        layers = "[Dense: {units: 2, use_bias: false, name: q}, Dense: {units: 2, use_bias: false, name: p}]"
        for source, first_factor in ((path, 2), (f"{{file: {path}, by_name: true}}", 3)):
            config = self.write("net.yaml", f"model: {{input: {{shape: [2]}}, layers: {layers}, weights: {source}}}")
            self.convert(config)
            self.assertEqual(self.weights_of("new.keras")["q"][0][0, 0], first_factor)
        self.refuses(["summary", path], "only weights")

    def test_a_fixed_training_mode_holds(self) -> None:
        model = graph([called(layer("Dropout", "drop", rate=0.5), [["x", 0, 0, {"training": True}]])], [["drop", 0, 0]])
        output = self.predict(self.save(model, {"drop": {}}), np.ones((50, 2)))[0]
        self.assertEqual(set(output.flat), {0, 2})

    def test_nested_models_count_their_calls_from_one(self) -> None:
        inner = graph([called(dense("d"), [["x", 0, 0, {}]])], [["d", 0, 0]], "inner")
        model = graph([called(inner, [["x", 0, 0, {}]], [["inner", 1, 0, {}]])], [["inner", 2, 0], ["inner", 1, 0]])
        self.check_with_copy(self.save(model, {"inner": kernel("d", 2)["d"]}), X, 4 * X, 2 * X)

    def test_old_compile_settings(self) -> None:
        settings = {
            "optimizer_config": {"class_name": "Custom>Adam", "config": {"lr": 0.5, "decay": 0.0, "epsilon": None}},
            "loss": {"class_name": "MeanSquaredError", "config": {"reduction": "auto", "name": "mean_squared_error"}},
            "metrics": [[{"class_name": "MeanMetricWrapper", "config": {"name": "mae", "fn": "mean_absolute_error"}}]],
            "sample_weight_mode": None,
        }
        path = self.save(stack(first(dense("d"), 2)), kernel("d", 3), settings)
        np.save(self.folder / "x.npy", np.ones((1, 2)))
        logs = self.lamina("evaluate", path, "--x", "x.npy", "--y", "x.npy", "--json").stdout
        self.assertEqual(json.loads(logs), {"loss": 4, "mae": 2})
        self.lamina("convert", path, "new.keras")
        self.assertEqual(self.config_of("new.keras")["compile_config"]["optimizer"]["config"]["learning_rate"], 0.5)

    def test_old_ways_to_lower_the_learning_rate(self) -> None:
        rates = {"initial_learning_rate": 0.5, "decay_steps": 1, "decay_rate": 0.25}
        schedule = {"class_name": "InverseTimeDecay", "config": {**rates, "name": None}}
        for arguments in ({"lr": 0.5, "decay": 0.25}, {"learning_rate": schedule, "decay": 0.0}):
            settings = {"optimizer_config": {"class_name": "SGD", "config": arguments}, "loss": "mse"}
            self.convert(self.save(stack(first(dense("d"), 2)), kernel("d", 3), settings))
            rate = self.config_of("new.keras")["compile_config"]["optimizer"]["config"]["learning_rate"]
            self.assertEqual(rate["class_name"], "InverseTimeDecay")
            self.assertLessEqual(rates.items(), rate["config"].items())

    def test_the_authors_own_loss_stops_only_what_needs_it(self) -> None:
        settings = {"optimizer_config": {"class_name": "SGD", "config": {}}, "loss": "my_loss", "metrics": ["f1"]}
        path = self.save(stack(first(dense("d"), 2)), kernel("d", 3), settings)
        self.check_with_copy(path, X, 3 * X)
        self.refuses(["evaluate", path, "--x", "inputs.npz:arr_0", "--y", "inputs.npz:arr_0"], "'my_loss'")

    def test_all_that_is_unsupported_is_listed_at_once(self) -> None:
        nested = {"class_name": "Sequential", "config": {"name": "inner", "layers": [layer("Capsule", "deep")]}}
        code = layer("Lambda", "code", function=["4wEAAAAAAAAA", None, None])
        path = self.save(stack(first(dense("d", colour=1, taste=2), 2), code, nested), kernel("d", 1))
        causes = ["'d': Dense has no argument 'colour'", "'d': Dense has no argument 'taste'"]
        self.refuses(
            ["summary", path], "4 things", *causes, "Lambda layer 'code'", "'deep': there is no layer 'Capsule'"
        )

    def test_a_damaged_file_is_refused(self) -> None:
        model = stack(first(dense("d"), 2), dense("e"))
        self.refuses(["summary", self.save(model, kernel("d", 1))], "no weights for Dense 'e'")
        path = self.save(model, kernel("d", 1) | {"e": {"e/kernel:0": np.ones((2, 3))}})
        self.refuses(["summary", path], "Dense 'e'", "(2, 2)", "(2, 3)")
        with h5py.File(self.folder / path, "a") as file:
            del file["model_weights/e/e/kernel:0"]
        self.refuses(["summary", path], "e/kernel:0")
        with h5py.File(self.folder / path, "a") as file:
            file["model_weights/e/e/kernel:0"] = h5py.ExternalLink("other.h5", "/kernel")
        self.refuses(["summary", path], "is a link")

    def test_a_model_file_cannot_name_another(self) -> None:
        self.save(stack(first(dense("d"), 2)), kernel("d", 1), name="other.h5")
        path = self.save(stack(first(dense("d"), 2), layer("Model", "m", file="other.h5")), kernel("d", 1))
        self.refuses(["summary", path], "old.h5")

    def test_files_that_keras_wrote(self) -> None:
        """generate.py makes these."""
        paths = sorted(path for path in FIXTURES.iterdir() if path.suffix in (".h5", ".keras"))
        self.assertTrue(paths)
        for path in paths:
            with self.subTest(path.name), np.load(path.with_suffix(".npz")) as arrays:
                self.check_with_copy(path, *arrays.values())


if __name__ == "__main__":
    main()
