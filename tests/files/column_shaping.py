"""The options `robust`, `bins`, `calendar` and `weigh_columns`: column_shaping.py LAMINA."""

import csv
import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np
from data_harness import CLASSIFIER, DataTest, dense

from harness import Json, main


class ShapingTest(DataTest):
    def table(self, name: str = "t.csv", **columns: Iterable[Any]) -> Json:
        lines = [",".join(map(str, row)) for row in zip(*columns.values(), strict=True)]
        return {"csv": self.save(name, "\n".join([",".join(columns), *lines])), "target": "y"}

    def encoded(self, model: str, name: str = "t.csv") -> dict[str, np.ndarray]:
        self.lamina("encode", model, "--x", name, "--output", "x.csv")
        with open(self.folder / "x.csv", newline="") as file:
            header, *rows = csv.reader(file)
        return dict(zip(header, np.array(rows, float).T, strict=True))


class Numbers(ShapingTest):
    def test_robust_numbers_ignore_an_outlier_and_stay_within_three(self) -> None:
        source = self.table(x=[10, 20, 30, 40, 1e30, ""], rare=[0, 0, 0, 0, 0, 8], same=[5] * 6, y=range(6))
        found = self.encoded(self.train(source | {"robust": True}, [dense(1)]))
        for name, scaled in {"x": [-1, -0.5, 0, 0.5, 5e28, 0], "rare": [0, 0, 0, 0, 0, 2], "same": [0] * 6}.items():
            np.testing.assert_allclose(found[name], np.array(scaled) / np.hypot(1, np.array(scaled) / 3), rtol=1e-6)
        self.assertEqual(list(found["x (missing)"]), [0, 0, 0, 0, 0, 1])
        self.assertIn("the training median stands in", self.warnings)

    def test_each_bin_rises_between_its_quantiles(self) -> None:
        source = self.table(x=range(100, 201), two=[0, 1] * 50 + [0], y=range(101))
        model = self.train(source | {"bins": 4}, [dense(1)])
        self.table("new.csv", x=[-5, 110, 150, 160, 900], two=[0] * 5)
        found = self.encoded(model, "new.csv")
        self.assertEqual(list(found), ["x", "x (bin 1)", "x (bin 2)", "x (bin 3)", "x (bin 4)", "two"])
        wanted = [[-1, -1, 0, 0], [-0.6, -1, 0, 0], [0, 0, 0, 0], [0, 0, 0.4, 0], [0, 0, 1, 1]]
        np.testing.assert_allclose(np.array(list(found.values()))[1:5].T, np.array(wanted) * 3 / np.sqrt(4), atol=1e-6)

    def test_many_categories_beside_bins_train_as_their_dense_rows_do(self) -> None:
        rows = np.arange(4000)
        source = self.table(zip=[f"z{i % 400}" for i in rows], n=rows % 17, y=rows % 2 + rows % 17 / 9)
        found = []
        for first in [[], ["Identity"]]:
            layers = [*first, dense(4, "tanh"), dense(1)]
            model = self.train(source | {"bins": 4, "weigh_columns": True}, layers, batch_size=200)
            found.append(np.array(self.predictions(model, "t.csv")[1:], float))
        np.testing.assert_allclose(*found, atol=1e-4)

    def test_the_options_are_refused_where_they_cannot_apply(self) -> None:
        source = self.table(x=[3, 1, 2, 5], y=[1, 2, 4, 3])
        for option in [{"robust": True}, {"bins": 4}, {"calendar": True}, {"weigh_columns": True}]:
            config = self.config(source | option | {"standardize": False}, [dense(1)])
            self.refuses(["check", config], f"'{next(iter(option))}'", "standardize")
        series = source | {"weigh_columns": True, "window": {"length": 2}}
        self.refuses(["check", self.config(series, ["Flatten", dense(1)])], "'weigh_columns' is not for a series")

    def test_a_saved_model_keeps_its_bins(self) -> None:
        source = self.table(x=[3, 1, 2, 5], y=[1, 2, 4, 3])
        model = self.train(source | {"bins": 3, "robust": True}, [dense(1)])
        np.testing.assert_equal(self.encoded(self.train(source, model)), self.encoded(model))
        self.refuses(["check", self.config(source | {"bins": 2}, model)], "trained with `bins: 3`")


class Dates(ShapingTest):
    def parts(self, times: list[datetime.datetime]) -> dict[str, np.ndarray]:
        source = self.table(when=[*times, ""], y=range(len(times) + 1))
        return self.encoded(self.train(source | {"calendar": True}, [dense(1)]))

    def test_they_give_weekday_month_and_hour(self) -> None:
        times = [datetime.datetime(1969, 6, 1) + datetime.timedelta(minutes=9973 * i) for i in range(90)]
        found = self.parts(times)
        for name, steps, of in [
            ("weekday", range(1, 8), datetime.datetime.isoweekday),
            ("month", range(1, 13), lambda time: time.month),
            ("hour", range(24), lambda time: time.hour),
        ]:
            for step in steps:
                self.assertEqual(list(found[f"when ({name} {step})"]), [*(of(time) == step for time in times), 0])
        phases = [2 * np.pi * (time.hour + time.minute / 60) / 24 for time in times]
        np.testing.assert_allclose(found["when (hour sin)"], [*np.sin(phases), 0], atol=1e-6)

    def test_a_part_that_they_do_not_go_round_is_left_out(self) -> None:
        found = self.parts([datetime.datetime(2024, 1, 1) + datetime.timedelta(days) for days in range(100)])
        self.assertEqual([name for name in found if name.endswith("sin)")], ["when (weekday sin)"])


class Weights(ShapingTest):
    def weights(self, source: Json, *model: Any) -> dict[str, float]:
        plain, weighed = (self.encoded(self.train(source | {"weigh_columns": on}, *model)) for on in (False, True))
        return {name.split("=")[0]: np.abs(weighed[name]).max() / np.abs(plain[name]).max() for name in plain}

    def test_columns_of_noise_weigh_little_however_many_values_they_have(self) -> None:
        random = np.random.default_rng(0)
        a, b, noise = random.normal(size=(3, 1000))
        kind, code = random.integers(3, size=1000), random.integers(100, size=1000)
        columns = {"a": a, "b": b, "kind": [f"k{k}" for k in kind], "noise": noise, "code": [f"c{c}" for c in code]}
        numbers = np.sign(a) * np.sign(b) + kind
        for y, model in [
            (numbers, [[dense(1)]]),
            ([f"c{number:g}" for number in numbers], [[dense(5, "softmax")], CLASSIFIER]),
        ]:
            found = self.weights(self.table(**columns, y=y), *model)
            self.assertGreater(min(found["a"], found["b"], found["kind"]), 3 * max(found["noise"], found["code"]))
            self.assertAlmostEqual(sum(weight**2 for weight in found.values()), 16, places=3)

    def test_bins_gather_at_a_threshold(self) -> None:
        x = np.random.default_rng(0).uniform(size=1000)
        model = self.train(self.table(x=x, y=1 * (x > 0.3)) | {"bins": 16, "weigh_columns": True}, [dense(1)])
        self.table("new.csv", x=[0.29, 0.31])
        rising = [name for name, (low, high) in self.encoded(model, "new.csv").items() if "bin" in name and high > low]
        self.assertGreaterEqual(len(rising), 6)

    def test_the_rows_that_validate_change_nothing(self) -> None:
        a, b = np.random.default_rng(0).normal(size=(2, 200))
        found = []
        for y in [a, np.r_[a[:100], 50 * b[100:]]]:
            source = self.table(a=a, b=b, y=y) | {"bins": 8, "weigh_columns": True, "split": "last"}
            found.append(self.encoded(self.train(source, [dense(1)], validation_split=0.5)))
        np.testing.assert_equal(*found)


if __name__ == "__main__":
    main()
