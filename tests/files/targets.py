"""A table's targets: their scale, and the names of their classes: targets.py PROGRAM."""

import json

import numpy as np
from data_harness import DataTest, dense

from harness import Json, main

SIZES = 50 + np.arange(200) * 37 % 150
PRICES = 50000 + 1200 * SIZES
STILL = {"SGD": {"learning_rate": 1e-12}}


class ScaleTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        lines = [f"{size},{price},{size / 1e6},7" for size, price in zip(SIZES, PRICES, strict=True)]
        self.source = {"csv": self.save("t.csv", "\n".join(["size,price,tiny,same", *lines])), "features": "size"}

    def fitted(self, target: Json, layers: Json, loss: Json = "mse", optimizer: Json = "sgd", **more: Json) -> str:
        compile = {"optimizer": optimizer, "loss": loss, **more}
        return self.train(self.source | {"target": target}, layers, compile, epochs=25)

    def values(self, model: str) -> np.ndarray:
        return np.array(self.predictions(model, "t.csv")[1:], float)

    def classes_of(self, model: str) -> list[str]:
        return [layer["class_name"] for layer in self.config_of(model)["config"]["layers"]][1:]

    def test_prices_are_learned_under_each_distance_and_optimizer(self) -> None:
        for loss in ["mse", "mae", "huber", "log_cosh"]:
            for optimizer in ["sgd", {"Adam": {"learning_rate": 0.02}}]:
                with self.subTest(loss=loss, optimizer=optimizer):
                    found = self.values(self.fitted("price", [dense(1)], loss, optimizer))[:, 0]
                    self.assertLess(np.abs(found - PRICES).mean(), 0.03 * PRICES.std())

    def test_logs_are_in_the_target_s_unit(self) -> None:
        model = self.fitted("price", [dense(1)], optimizer=STILL, metrics=["mae"])
        errors = self.values(model)[:, 0] - PRICES
        for logs in [self.last_logs(model), self.scores(model, "t.csv")]:
            np.testing.assert_allclose([logs["loss"], logs["mae"]], [(errors**2).mean(), np.abs(errors).mean()], 1e-4)

    def test_each_column_has_its_own_scale(self) -> None:
        found = self.values(
            self.fitted(["price", "tiny", "same"], [dense(3)], optimizer={"SGD": {"learning_rate": 0.1}})
        )
        np.testing.assert_allclose(found, np.c_[PRICES, SIZES / 1e6, SIZES * 0 + 7], rtol=1e-3)

    def test_outputs_keep_their_names(self) -> None:
        heads = [{"Dense": {"units": 1, "name": name, "inputs": ["input"]}} for name in ["cost", "area"]]
        model = self.fitted(
            ["price", "tiny"],
            {"layers": heads, "outputs": ["cost", "area"]},
            {"cost": "mse", "area": "mse"},
            metrics={"area": ["mae"]},
        )
        self.assertEqual(sorted(self.scores(model, "t.csv")), ["area_loss", "area_mae", "cost_loss", "loss"])
        np.testing.assert_allclose(self.values(model), np.c_[PRICES, SIZES / 1e6], rtol=1e-3)

    def test_other_models_are_left_alone(self) -> None:
        own_scale = [dense(1), {"Rescaling": {"scale": 2}}]
        given_bias = [{"Dense": {"units": 1, "bias_initializer": "ones"}}]
        for target, layers, loss in [
            ("price", own_scale, "mse"),
            ("price", given_bias, "mse"),
            ("price", [dense(1, "softplus")], "mse"),
            ("price", [dense(1)], "mape"),
            ("same", [dense(1)], "mse"),
        ]:
            model = self.train(self.source | {"target": target}, layers, {"optimizer": STILL, "loss": loss})
            self.assertEqual(len(self.classes_of(model)), len(layers))

    def test_every_route_to_the_weights_keeps_the_scale(self) -> None:
        model = self.fitted("price", [dense(1)])
        wanted = self.values(model)
        self.lamina("convert", model, "w.weights.h5")
        self.lamina("convert", model, "layers.yaml")
        self.save("plain.yaml", json.dumps({"model": {"input": {"shape": [1]}, "layers": [dense(1)]}}))
        for config in ["layers.yaml", "plain.yaml"]:
            self.lamina("convert", config, "joined.keras", "--weights", "w.weights.h5", "--force")
            np.testing.assert_array_equal(self.values("joined.keras"), wanted)
        for route in [model, {"layers": [dense(1)], "weights": model}, [{"Model": {"file": model}}]]:
            with self.subTest(route):
                # Plain SGD would diverge at once on a loss in the target's unit.
                np.testing.assert_allclose(self.values(self.fitted("price", route)), wanted, rtol=1e-3)

    def test_another_target_gets_its_own_scale(self) -> None:
        base = self.fitted("price", [dense(1)])
        for route in [base, {"layers": [dense(1)], "weights": base}, [{"Model": {"file": base}}]]:
            model = self.fitted("tiny", route)
            self.assertIn("has learned another target", self.warnings)
            np.testing.assert_allclose(self.values(model)[:, 0], SIZES / 1e6, rtol=1e-3)

    def test_a_new_head_gets_the_new_target_s_scale(self) -> None:
        base = self.fitted("price", [{"Dense": {"units": 2, "name": "body"}}, dense(1)])
        model = self.fitted("tiny", [{"Model": {"file": base, "output": "body"}}, dense(1)])
        np.testing.assert_allclose(self.values(model)[:, 0], SIZES / 1e6, rtol=1e-2)


class ClassTest(DataTest):
    def table(self, labels: list[Json], is_constant: bool = False) -> Json:
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        lines = [f"{0 if is_constant else places[label]},{label}" for label in labels]
        return {"csv": self.save("t.csv", "\n".join(["a,y", *lines])), "target": "y"}

    def labels(self, model: str) -> list[str]:
        return [row[0] for row in self.predictions(model, "t.csv", "--labels")[1:]]

    def test_numbers_that_name_classes_come_back_as_labels(self) -> None:
        for names, head, loss in [
            ([-1, 1], dense(1), "hinge"),
            ([1, 2], dense(1, "sigmoid"), "binary_crossentropy"),
            ([-1, 1], dense(1, "sigmoid"), "binary_crossentropy"),
            ([1, 2, 3], dense(3, "softmax"), "sparse_categorical_crossentropy"),
            ([10, 20, 5], dense(3, "softmax"), "categorical_crossentropy"),
        ]:
            with self.subTest(names=names, loss=loss):
                compile = {"optimizer": {"Adam": {"learning_rate": 0.1}}, "loss": loss}
                model = self.train(self.table(names * 12), [head], compile, epochs=20)
                self.assertEqual(self.labels(model), [str(name) for name in names * 12])

    def weighted(self, source: Json, weights: Json) -> list[str]:
        compile = {"optimizer": {"SGD": {"learning_rate": 0.1}}, "loss": "sparse_categorical_crossentropy"}
        return ["train", self.config(source, [dense(3, "softmax")], compile, epochs=10, class_weight=weights)]

    def test_class_weights_go_by_name(self) -> None:
        words, numbers = ["ant", "bee", "cow"], [1, 2, 3]
        for names, key, heaviest in [
            (numbers, "1", "1"),
            (numbers, "3", "3"),
            (words, "bee", "bee"),
            (words, "2", "cow"),
        ]:
            self.lamina(*self.weighted(self.table(names * 8, True), {key: 20}), "--output", f"run_{key}")
            self.assertEqual(set(self.labels(f"run_{key}/model.keras")), {heaviest})

    def test_a_class_weight_for_no_class_is_refused(self) -> None:
        self.refuses(self.weighted(self.table([1, 2, 3] * 8), {"0": 2, "1": 3}), "names '0', which is no class")
        self.refuses(self.weighted(self.table(["ant", "bee", "cow"] * 8), {"be": 2}), "Did you mean 'bee'?")

    def test_a_known_class_keeps_its_unit_beside_a_new_one(self) -> None:
        compile = {"optimizer": "adam", "loss": "sparse_categorical_crossentropy"}
        first = self.train(self.table(["bee", "cow", "dog"] * 4), [dense(3, "softmax")], compile)
        second = self.train(self.table(["ant", "bee", "dog"] * 4), first, compile)
        self.assertEqual(self.predictions(second, "t.csv")[0], ["bee", "ant", "dog"])
        third = self.train(self.table(["Dog", "bee", "cow"] * 4), first, compile)
        self.assertEqual(self.predictions(third, "t.csv")[0], ["bee", "cow", "dog"])

    def test_a_spare_unit_is_no_label(self) -> None:
        head = {"Dense": {"units": 3, "bias_initializer": {"Constant": {"value": [0, 1, 50]}}}}
        compile = {"optimizer": STILL, "loss": {"SparseCategoricalCrossentropy": {"from_logits": True}}}
        model = self.train(self.table(["ant", "bee"] * 4, True), [head], compile)
        self.assertEqual(self.predictions(model, "t.csv")[0], ["ant", "bee", "unused_2"])
        self.assertEqual(set(self.labels(model)), {"bee"})

    def test_a_class_too_many_is_named_with_its_line(self) -> None:
        compile = {"optimizer": "adam", "loss": "binary_crossentropy"}
        config = self.config(self.table(["pos", "neg", "pos", "neg", "POS"]), [dense(1, "sigmoid")], compile)
        self.refuses(["check", config], "3 classes ('POS', 'neg', 'pos')", "1 unit", "t.csv:6")


if __name__ == "__main__":
    main()
