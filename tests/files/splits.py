"""Which rows validate: splits.py PROGRAM."""

import csv
from pathlib import Path

import numpy as np
from data_harness import DataTest, dense
from PIL import Image

from harness import Json, main

# At a threshold of 0, a sigmoid's true positives are the rows of class 1.
COUNTING = {
    "optimizer": "sgd",
    "loss": "binary_crossentropy",
    "metrics": [{"TruePositives": {"name": "ones", "thresholds": 0}}],
}
SIGMOID = [dense(1, "sigmoid")]
SORTED = [0] * 60 + [1] * 140


def last_value(run: Path, name: str) -> float:
    with open(run / "history.csv", newline="") as file:
        return float(list(csv.DictReader(file))[-1][name])


class SplitTest(DataTest):
    def table(self, labels: list[int], dates: bool = False) -> Json:
        first = np.datetime64("2020-01-01")
        lines = [f"{first + (i if dates else i * 7 % 11)},{i * 7 % 13},{y}" for i, y in enumerate(labels)]
        return {"csv": self.save("t.csv", "\n".join(["day,a,y", *lines])), "target": "y", "drop": "day"}

    def arrays(self, labels: list[int]) -> Json:
        np.savez(self.folder / "d.npz", x=np.arange(len(labels), dtype="f4")[:, None] / 200, y=np.float32(labels))
        return {"x": "d.npz:x", "y": "d.npz:y"}

    def validated_ones(self, source: Json) -> float:
        return self.last_logs(self.train(source, SIGMOID, COUNTING, validation_split=0.2))["val_ones"]

    def test_sorted_rows_validate_on_the_last_of_each_class(self) -> None:
        for source in [self.table(SORTED), self.arrays(SORTED)]:
            self.assertEqual(self.validated_ones(source), 28)
            self.assertIn("sorted by class", self.warnings)

    def test_two_sorted_files_in_one_count_as_sorted(self) -> None:
        self.assertEqual(self.validated_ones(self.table(([0] * 30 + [1] * 70) * 2)), 28)

    def test_mixed_rows_validate_on_the_last_ones(self) -> None:
        labels = [int(y) for y in np.random.default_rng(0).random(200) < 0.3]
        for source in [self.table(labels), self.arrays(labels)]:
            self.assertEqual(self.validated_ones(source), sum(labels[160:]))
            self.assertEqual(self.warnings, "")

    def test_dates_and_an_explicit_split_keep_the_last_rows(self) -> None:
        self.assertEqual(self.validated_ones(self.table(SORTED, dates=True)), 40)
        self.assertIn("all 40 validation rows are of one class", self.warnings)
        for source in [self.table(SORTED), self.arrays(SORTED)]:
            self.assertEqual(self.validated_ones(source | {"split": "last"}), 40)

    def test_the_newest_rows_validate_if_they_are_first(self) -> None:
        source = self.table([0] * 170 + [1] * 30, dates=True)
        header, *lines = (self.folder / "t.csv").read_text().splitlines()
        self.save("t.csv", "\n".join([header, *reversed(lines)]))
        self.assertEqual(self.validated_ones(source), 30)
        self.assertEqual(self.validated_ones(source | {"split": "last"}), 0)

    def test_folds_keep_the_shares_of_classes(self) -> None:
        labels = [int(i % 20 == 0) for i in range(100)]
        for name, source in [("table", self.table(labels)), ("arrays", self.arrays(labels))]:
            self.lamina("train", self.config(source, SIGMOID, COUNTING), "--output", name, "--folds", "5")
            folds = sorted((self.folder / name / "trial-1").glob("fold-*"))
            self.assertEqual([last_value(fold, "val_ones") for fold in folds], [1] * 5)

    def test_a_fold_of_a_series_trains_on_its_past_alone(self) -> None:
        values = np.cumsum(np.random.default_rng(0).normal(size=120)).round(3)
        source = {"csv": "s.csv", "target": "y", "window": {"length": 3}}
        self.save("s.csv", "\n".join(["y", *map(str, values)]))
        self.lamina("train", self.config(source, ["Flatten", dense(1)]), "--output", "folds", "--folds", "5")
        # Five folds cut it into six stretches of 20 rows, and the third validates on the fourth of them.
        self.save("s.csv", "\n".join(["y", *map(str, values[:80])]))
        past = self.last_logs(self.train(source, ["Flatten", dense(1)], validation_split=0.25))
        self.assertEqual(last_value(self.folder / "folds/trial-1/fold-3", "val_loss"), past["val_loss"])


class CopiesTest(DataTest):
    """A later run says how many rows are new to the model, which shows whether copies of them have trained."""

    def source(self, header: str, lines: list[str], **options: str) -> Json:
        return {"csv": self.save("t.csv", "\n".join([header, *lines])), "target": "y", **options}

    def numbers(self, count: int) -> list[str]:
        rows = np.random.default_rng(0).random((count, 3)).round(4)
        return [",".join(map(str, [*row, i % 2])) for i, row in enumerate(rows)]

    def assert_never_trained(self, source: Json, layers: Json, wanted: str) -> None:
        model = self.train(source, layers, COUNTING, validation_split=0.2)
        self.assertIn("all train, or all validate", self.warnings)
        self.train(source, model, COUNTING, validation_split=0.9)
        self.assertIn(f"validation takes {wanted} that", self.warnings)

    def test_copies_of_a_row_stay_on_one_side(self) -> None:
        for way in ["random", "auto"]:
            source = self.source("a,b,c,y", self.numbers(60) * 4, split=way)
            self.assert_never_trained(source, SIGMOID, "12 different rows")

    def test_too_few_different_rows_cannot_validate(self) -> None:
        config = self.config(self.source("a,b,c,y", self.numbers(40) * 3), SIGMOID, COUNTING)
        self.refuses(["train", config, "--folds", "50"], "hold only 40 different rows", "too few to split")

    def test_copies_of_a_text_stay_on_one_side(self) -> None:
        layers = [{"TextVectorization": {"output_mode": "count"}}, *SIGMOID]
        for words in [2, 6]:
            texts = [" ".join(f"w{i}x{j}" for j in range(words)) for i in range(40)] * 3
            lines = [f"{text},{i % 2}" for i, text in enumerate(texts)]
            self.assert_never_trained(self.source("t,y", lines, text="t", split="random"), layers, "8 different rows")
        for i, text in enumerate(texts):
            self.save(f"texts/{i % 2}/{i}.txt", text + "\n" * (i // 40))
        self.assert_never_trained({"texts": "texts"}, layers, "8 different texts")

    def test_a_fold_gets_all_copies_of_a_row(self) -> None:
        # Of class 1 there is one row, five times.
        rows = self.numbers(80)
        config = self.config(self.source("a,b,c,y", rows[::2] + rows[1:2] * 5), SIGMOID, COUNTING)
        self.lamina("train", config, "--output", "folds", "--folds", "5")
        ones = [last_value(fold, "val_ones") for fold in (self.folder / "folds/trial-1").glob("fold-*")]
        self.assertEqual(sorted(ones), [0, 0, 0, 0, 5])

    def test_rows_that_are_equal_by_chance_are_split_one_by_one(self) -> None:
        a, b, c = np.random.default_rng(0).integers(0, 4, (3, 200))
        noise = np.arange(200) % 2
        # In the last two, columns that say the same make equal rows far likelier than independent ones would.
        for columns in [(a, b, c, noise), (a, b, a * 4 + b, c, noise), (a, a + 1, a + 2, a % 2)]:
            header = ",".join([*"abcd"[: len(columns) - 1], "y"])
            lines = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
            model = self.train(self.source(header, lines, split="random"), SIGMOID, COUNTING, validation_split=0.2)
            self.assertNotIn("repeats", self.warnings)
            self.assertEqual(self.last_logs(model)["val_ones"], round(0.2 * sum(columns[-1])))

    def test_under_dates_copies_of_training_pictures_do_not_validate(self) -> None:
        for i, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (18, 4, 4, 3), "u1")):
            Image.fromarray(pixels).save(self.folder / f"{i}.png")

        def source(newest: list[int], step: int = 1) -> Json:
            lines = [f"2020-01-{day + 1:02},{i}.png,{i % 2}" for day, i in enumerate([*range(16), *newest])]
            return self.source("day,f,y", lines[::step], image="f") | {"size": [4, 4]}

        layers = ["Flatten", {"Rescaling": {"scale": 0.001}}, *SIGMOID]
        for step in [1, -1]:
            model = self.train(source([1, 16, 3, 17], step), layers, COUNTING, validation_split=0.2)
            self.assertEqual(self.last_logs(model)["val_ones"], 1)
            self.assertIn("copies of training pictures: 2 of", self.warnings)
        config = self.config(source([0, 1, 2, 3]), layers, COUNTING, validation_split=0.2)
        self.refuses(["check", config], "none is left to validate")


class TrainedRowsTest(DataTest):
    """The labels are noise that a model learns by heart, so a trained row in validation shows in its loss."""

    LEARNING = {"optimizer": {"Adam": {"learning_rate": 0.03}}, "loss": "binary_crossentropy"}
    STILL = {"optimizer": {"SGD": {"learning_rate": 1e-12}}, "loss": "binary_crossentropy"}

    def setUp(self) -> None:
        super().setUp()
        self.noise = np.random.default_rng(0).integers(0, 256, (60, 48), "u1")

    def go_on(self, source: Json, model: Json, seed: int = 4, split: float = 0.3) -> float:
        self.runs += 1
        config = self.config(source, model, self.STILL, validation_split=split)
        self.lamina("train", config, "--output", f"run{self.runs}", "--set", f"seed={seed}")
        return last_value(self.folder / f"run{self.runs}", "val_loss")

    def table(self, rows: list[int]) -> Json:
        header = ",".join([*(f"c{i}" for i in range(48)), "y"])
        lines = [",".join([*map(str, self.noise[row]), "ab"[row % 2]]) for row in rows]
        return {"csv": self.save("t.csv", "\n".join([header, *lines])), "target": "y", "split": "random"}

    def test_pictures_that_trained_never_validate(self) -> None:
        def add(row: int, name: str) -> None:
            path = self.folder / "p" / "ab"[row % 2] / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(self.noise[row].reshape(4, 4, 3)).save(path)

        for row in range(40):
            add(row, f"{row}.png")
        source = {"images": "p", "size": [4, 4]}
        layers = [{"Rescaling": {"scale": 0.01, "offset": -1.28}}, "Flatten", *SIGMOID]
        model = self.train(source, layers, self.LEARNING, epochs=30, validation_split=0.3)
        wanted = self.last_logs(model)["val_loss"]
        self.assertAlmostEqual(self.go_on(source, model), wanted, places=4)
        (self.folder / "p/a/0.png").rename(self.folder / "p/a/renamed.png")
        self.assertAlmostEqual(self.go_on(source, model, seed=3), wanted, places=4)

    def test_rows_that_trained_never_validate_by_any_route(self) -> None:
        model = self.train(self.table(list(range(40))), SIGMOID, self.LEARNING, epochs=30, validation_split=0.3)
        wanted = self.last_logs(model)["val_loss"]
        self.lamina("convert", model, "w.weights.h5")
        backwards = self.table(list(range(39, -1, -1)))
        for route in [model, {"layers": SIGMOID, "weights": "w.weights.h5"}, [{"Model": {"file": model}}]]:
            with self.subTest(route):
                self.assertAlmostEqual(self.go_on(backwards, route), wanted, places=4)

    def test_a_row_is_known_again_in_other_case_but_not_with_a_new_number(self) -> None:
        def table(kinds: list[str], first: int) -> Json:
            lines = [f"{kinds[i % 2]},{first + i}" for i in range(12)]
            return {"csv": self.save("t.csv", "\n".join(["kind,y", *lines])), "target": "y"}

        model = self.train(table(["rain", "sun"], 0), [dense(1)])
        self.refuses(["check", self.config(table(["RAIN", "Sun"], 0), model, validation_split=0.3)], "has trained on")
        self.lamina("check", self.config(table(["rain", "sun"], 20), model, validation_split=0.3))
        self.lamina("encode", model, "--x", "t.csv", "--output", "x.npy")
        np.save(self.folder / "y.npy", np.arange(12))
        arrays = {"x": "x.npy", "y": "y.npy", "encoded": True}
        self.refuses(["check", self.config(arrays, model, validation_split=0.3)], "cannot be told from new ones")

    def test_a_text_is_known_again_beside_features_and_in_a_folder(self) -> None:
        texts = [f"word{i % 3} and word{i}" for i in range(12)]
        self.save("t.csv", "\n".join(["text,n,y", *(f"{text},{i % 5},{'ab'[i % 2]}" for i, text in enumerate(texts))]))
        for i, text in enumerate(texts):
            self.save(f"texts/{'ab'[i % 2]}/{i}.txt", text + "\n")
        source = {"csv": "t.csv", "text": "text", "target": "y"}
        body = [{"TextVectorization": {"output_mode": "count"}}, {"Dense": {"units": 2, "name": "body"}}]
        model = self.train(source, [*body, *SIGMOID], self.LEARNING)
        base = {"Model": {"file": model, "output": "body", "name": "base", "inputs": ["input_0"]}}
        joined = [base, {"Concatenate": {"inputs": ["base", "input_1"]}}, *SIGMOID]
        for data, route in [({"texts": "texts"}, model), (source | {"features": "n"}, joined)]:
            self.refuses(["check", self.config(data, route, self.STILL, validation_split=0.3)], "has trained on")

    def test_a_second_run_adds_its_rows(self) -> None:
        first = self.train(self.table(list(range(20))), SIGMOID, self.LEARNING)
        second = self.train(self.table(list(range(20, 40))), first, self.LEARNING)
        config = self.config(self.table(list(range(40))), second, self.STILL, validation_split=0.3)
        self.refuses(["check", config], "has trained on the rows that would validate", "data.validation")

    def test_rows_of_arrays_that_trained_never_validate(self) -> None:
        x, y = self.noise[:40].astype("f4") / 128 - 1, np.arange(40) % 2
        np.savez(self.folder / "d.npz", x=x, y=y, x2=x[::-1], y2=y[::-1])
        model = self.train({"x": "d.npz:x", "y": "d.npz:y"}, SIGMOID, self.LEARNING, epochs=30, validation_split=0.25)
        found = self.go_on({"x": "d.npz:x2", "y": "d.npz:y2"}, model, split=0.25)
        self.assertAlmostEqual(found, self.last_logs(model)["val_loss"], places=4)


if __name__ == "__main__":
    main()
