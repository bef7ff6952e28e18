"""Tables and series: tables.py LAMINA."""

import csv
import datetime
import gzip
import io
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
from data_harness import CLASSIFIER, DataTest, dense

from harness import main

Rows = list[list[Any]]
HEADER = ["Größe", "sale price", "town", "sold", "kind"]
STILL = {"optimizer": {"SGD": {"learning_rate": 0}}, "loss": "mae"}
DATES = [
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%Y-%m-%dT%H:%M:%SZ",
    "%m/%d/%Y %I:%M %p",
]


def houses() -> Rows:
    random = np.random.default_rng(1)
    towns = ["Zürich", "Aix, en Provence", 'the "old" town', "two\nlines", "a;b"]
    rows: Rows = [
        [
            round(float(random.uniform(-3, 90)), 2),
            float(random.integers(1000, 3_000_000)) + 0.5,
            towns[i % 5],
            datetime.date(2023, 12, 20) + datetime.timedelta(i),
            ["flat", "café", "villa"][i % 3],
        ]
        for i in range(30)
    ]
    rows[3][0] = rows[7][2] = None
    return rows


def as_csv(
    rows: Rows,
    header: list[str] = HEADER,
    number: Callable[[float], str] = str,
    date: str = "%Y-%m-%d",
    missing: str = "",
    **dialect: Any,
) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, datetime.date):
            return value.strftime(date)
        return missing if value is None else number(value) if isinstance(value, float) else str(value)

    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *([*map(cell, row)] for row in rows)])
    return text.getvalue()


def with_comma(value: float) -> str:
    return str(value).replace(".", ",")


def ways_to_save(rows: Rows) -> dict[str, bytes | str]:
    clean = as_csv(rows)
    german = as_csv(
        rows, delimiter=";", date="%d.%m.%Y", number=lambda x: f"{x:,}".translate(str.maketrans(",.", ".,"))
    )
    return {
        "semicolons": as_csv(rows, delimiter=";"),
        "tabs": as_csv(rows, delimiter="\t"),
        "pipes": as_csv(rows, delimiter="|"),
        "sep line": "sep=;\n" + as_csv(rows, delimiter=";"),
        "decimal commas": as_csv(rows, delimiter=";", number=with_comma),
        "quoted decimal commas": as_csv(rows, number=with_comma),
        "thousands": as_csv(rows, number=lambda x: f"{x:,}"),
        "BOM": clean.encode("utf-8-sig"),
        "UTF-16": as_csv(rows, delimiter="\t").encode("utf-16"),
        "UTF-16 big-endian": ("\ufeff" + clean).encode("utf-16-be"),
        "Windows-1252": clean.encode("cp1252"),
        "decomposed accents": unicodedata.normalize("NFD", clean),
        "gzip": gzip.compress(clean.encode()),
        "CRLF": clean.replace("\n", "\r\n"),
        "CR": clean.replace("\n", "\r"),
        "no last line break": clean.rstrip(),
        "all quoted": as_csv(rows, quoting=csv.QUOTE_ALL),
        "title": "Sales, by kind\nkind\n\n" + clean,
        "padded title": "Sales,,,,\n,,,,\n" + clean,
        "empty rows": as_csv([*rows[:4], [], [None] * 5, *rows[4:], [], []]),
        "empty columns": as_csv([[None, *row, None, None] for row in rows], ["", *HEADER, "", ""]),
        "row labels": as_csv([[i, *row] for i, row in enumerate(rows)], ["", *HEADER]),
        "headers": as_csv(rows, ["GRÖSSE ", " Sale_Price", "TOWN", "Sold", " Kind\u00a0"]),
        "spaces": as_csv(rows, number=lambda x: f" {x} "),
        **{f"missing as {word}": as_csv(rows, missing=word) for word in ["n/a", "#N/A", "NaN", "NULL"]},
        **{f"dates as {date}": as_csv(rows, date=date) for date in DATES},
        "all at once": ("Verkäufe;;;;\n" + german).replace("\n", "\r\n").encode("cp1252"),
    }


class SavedTables(DataTest):
    def test_a_table_saved_in_each_way_trains_to_the_same_bits_as_the_clean_one(self) -> None:
        def trained(content: bytes | str) -> Any:
            source = {"csv": self.save("t.csv", content), "target": "kind", "missing": "mean"}
            model = self.train(source, [dense(3, "softmax")], CLASSIFIER, validation_split=0.2)
            return self.bits(model), self.last_logs(model)["val_loss"]

        rows = houses()
        clean = trained(as_csv(rows))
        for way, content in ways_to_save(rows).items():
            with self.subTest(way):
                self.assertEqual(trained(content), clean)
        rows[0][0] += 0.01
        self.assertNotEqual(trained(as_csv(rows)), clean)

    def test_predict_reads_each_way_by_the_names_of_the_columns(self) -> None:
        rows = houses()
        source = {"csv": self.save("t.csv", as_csv(rows)), "target": "kind", "missing": "mean"}
        model = self.train(source, [dense(3, "softmax")], CLASSIFIER)
        clean = self.predictions(model, "t.csv")
        self.assertEqual((clean[0], len(clean)), (["café", "flat", "villa"], 31))
        shuffled = as_csv([[*row[3::-1], 1] for row in rows], [*HEADER[3::-1], "other"])
        ways = ways_to_save(rows)
        for content in [shuffled, ways["all at once"], ways["headers"], ways["decomposed accents"]]:
            self.assertEqual(self.predictions(model, self.save("new.csv", content)), clean)

    def test_what_is_left_out_is_said(self) -> None:
        self.save("t.csv", "Title\n,a,y\n0,1,1\n1,NA,2\n2,3,\n3,4,4\n")
        self.train({"csv": "t.csv", "target": "y", "missing": "drop"}, [dense(1)])
        for note in ["t.csv:2: this is taken as the header", "first column is left out", "row 4 and 1 more lack"]:
            self.assertIn(note, self.warnings)

    def test_categories_that_look_like_a_mistake_get_a_warning(self) -> None:
        self.save("t.csv", "id,mass,town,y\n" + "".join(f"k{i},{i % 12} kg,{'Aa'[i % 2]},1\n" for i in range(30)))
        self.train({"csv": "t.csv", "target": "y"}, [dense(1)])
        for note in ["'id' is left out", "If '0 kg' is a number", "has both 'A' and 'a'"]:
            self.assertIn(note, self.warnings)

    def test_a_wrong_table_or_option_is_refused_with_its_place(self) -> None:
        good = "a,b,y\n1,u,p\n2,v,q\n3,u,r\n"
        for content, options, cause in [
            ("a,y\n1,1\n2,2\nten,3\n", {}, "t.csv:4: row 4, column 'a': 'ten' is not a number"),
            ("a,y\n1,1\nN/A,2\n", {"missing": "error"}, "t.csv:3: row 3, column 'a': the value is missing ('N/A')"),
            ("a;y\n1.250;1\n", {}, "row 2, column 'a': '1.250' may be 1.25 or 1250"),
            ("a,y\n01/02/2024,1\n", {}, "row 2, column 'a': '01/02/2024' may have its day or its month first"),
            ("a,y\n1e39,1\n", {}, "row 2, column 'a': the number is too large"),
            (good, {"target": "yy"}, "has no column 'yy'"),
            ('{"a": 1, "y": "p"}\n{"a": 2, "y": "q"}\n', {}, "this is JSON"),
            (good, {"target": None}, "needs a 'target'"),
            (good, {}, "3 classes ('p', 'q', 'r'), but the model's output 'dense' has 1 unit"),
            (good, {"positive": "s"}, "'positive' is 's'"),
            (good, {"features": ["a", "y"]}, "is the target"),
            (good, {"drop": ["a", "b"]}, "no column is left"),
            (good, {"featurs": "a"}, "Did you mean 'features'"),
            (good, {"size": [2, 2]}, "'size' is only for 'images'"),
            (good, {"missing": "zero"}, "'missing'"),
            (good, {"text": "b"}, "TextVectorization"),
        ]:
            with self.subTest(cause):
                config = self.config({"csv": self.save("t.csv", content), "target": "y", **options}, [dense(1)])
                self.refuses(["check", config], "net.yaml:1: ", cause)

    def test_a_table_past_a_limit_is_refused(self) -> None:
        config = self.config({"csv": "t.csv", "target": "y"}, [dense(1)])
        with open(self.folder / "t.csv", "wb") as file:
            file.truncate((1 << 30) + 1)
        self.refuses_under_cap(["check", config], "larger than the limit of 1024 MiB")
        self.save("t.csv", "y" + ",a" * 100_000 + "\n")
        self.refuses_under_cap(["check", config], "limit of 100000 columns")
        self.save("t.csv", "a,y\n" + "".join(f"k{i},1\n" for i in range(100_001)))
        self.refuses_under_cap(["check", config], "limit of 100000 categories")


class Encodings(DataTest):
    TABLE = "n,c,k,z,y\n1,b,7,10,1\n3,a,7,9,2\n,b,7,10,3\n8,a,7,9.0,4\n100,c,9,2,5\n"

    def test_statistics_and_categories_come_from_the_training_rows(self) -> None:
        source = {"csv": self.save("t.csv", self.TABLE), "target": "y", "missing": "mean", "categorical": "z"}
        model = self.encoder(source, validation_split=0.2)
        self.assertIn("row 6, column 'c': 'c' is not in the training rows", self.warnings)
        n = (np.array([1, 3, 4, 8, 100]) - 4) / np.std([1, 3, 8])
        rest = [[0, 1, 0, 0, 1], [1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [1, 0, 0, 1, 0], [0, 0, 2, 0, 0]]
        np.testing.assert_allclose(self.inputs_of(model, "t.csv"), np.column_stack([n, rest]), rtol=1e-6)

    def test_validation_data_evaluate_and_the_checkpoint_use_the_training_encoding(self) -> None:
        source = {"csv": self.save("t.csv", self.TABLE), "target": "y", "missing": "drop"}
        self.save("v.csv", "y;z;k;c;n\n2;1;1;a;50,5\n7;2;0;b;-4\n")
        model = self.train(source, [dense(1)], validation={"csv": "v.csv"})
        outputs = np.array([float(row[0]) for row in self.predictions(model, "v.csv")[1:]])
        loss = np.mean((outputs - [2, 7]) ** 2)
        self.assertAlmostEqual(self.last_logs(model)["val_loss"] / loss, 1, 5)
        for file in [model, "run1/checkpoint.weights.h5"]:
            self.assertAlmostEqual(self.scores(file, "v.csv")["loss"] / loss, 1, 5)
        self.assertEqual(len(self.predictions(model, "t.csv")), 6)
        self.assertIn("the training mean stands in", self.warnings)
        self.refuses(["check", self.config(source, [dense(1)], validation={"csv": "v.csv", "drop": "k"})], "'drop'")

    def test_the_traps_of_a_real_table_are_named(self) -> None:
        rows = [[i, i * 7 % 40, "" if i % 4 else "seen", "ab"[i >= 32]] for i in range(40)]
        source = {"csv": self.save("t.csv", as_csv(rows, ["BirdId", "paid", "remark", "y"])), "target": "y"}
        layers = [dense(2, "softmax")]
        self.train({**source, "missing": "drop"}, layers, CLASSIFIER)
        self.assertIn("the column 'remark' lacks 30 of 40 values", self.warnings)

        self.train({**source, "missing": "mean", "split": "last"}, layers, CLASSIFIER, validation_split=0.2)
        self.assertIn("the column 'BirdId' is left out", self.warnings)
        self.assertNotIn("'paid'", self.warnings)
        self.assertRegex(self.warnings, "class 'b' is absent from training.*`split`")

        mended = {**source, "missing": "mean", "drop": "BirdId", "split": "random"}
        model = self.train(mended, layers, CLASSIFIER, validation_split=0.2)
        self.assertRegex(self.warnings, r"^[^\n]*30 missing values in 'remark'[^\n]*\n$")
        self.predictions(model, self.save("new.csv", "BirdId,paid,remark\n1,5,\n2,,\n"))
        self.assertIn("new.csv:3: row 3 lacks every input", self.warnings)
        self.refuses(["predict", model, "--x", self.save("t.xlsx", b"PK\3\4"), "--output", "out.csv"], "as CSV")

    def test_a_random_split_takes_the_same_share_of_class_numbers(self) -> None:
        rows = [[i % 7, int(i >= 54)] for i in range(60)]
        source = {"csv": self.save("t.csv", as_csv(rows, ["n", "y"])), "target": "y", "split": "random"}
        # It always answers 0, so its error is the share of ones.
        silent = {"Dense": {"units": 1, "kernel_initializer": "zeros"}}
        config = self.config(source | {"standardize": False}, [silent], STILL, validation_split=0.5)
        for seed in range(8):
            self.lamina("train", config, f"--set=seed={seed}", f"--output=seed{seed}")
            (logs,) = csv.DictReader((self.folder / f"seed{seed}/history.csv").read_text().splitlines())
            self.assertAlmostEqual(float(logs["val_loss"]), 3 / 30, places=6)

    def test_classes_that_only_validate_are_named(self) -> None:
        rows = [[i % 3, i] for i in range(8)]
        source = {"csv": self.save("t.csv", as_csv(rows, ["n", "y"])), "target": "y"}
        self.train(source, [dense(8, "softmax")], CLASSIFIER, validation_split=0.25)
        self.assertIn("classes 6, 7 are absent from training", self.warnings)

    def test_training_on_from_a_file_keeps_its_encoding(self) -> None:
        first = self.encoder({"csv": self.save("a.csv", "n,y\n0,1\n2,2\n"), "target": "y"})
        second = self.train({"csv": self.save("b.csv", "n,y\n10,1\n30,2\n"), "target": "y"}, {"file": first})
        self.assertEqual(self.inputs_of(second, "b.csv").tolist(), [[9], [29]])

    def test_predict_writes_labels_and_kept_columns_as_text(self) -> None:
        rows = [[f"=id{i}" if i else -5, i % 2 * 4 - 2, ["-fraud", "ok"][i % 2]] for i in range(16)]
        source = {"csv": self.save("t.csv", as_csv(rows, ["id", "n", "y"])), "target": "y", "drop": "id"}
        optimizer = {"SGD": {"learning_rate": 1}}
        logits = {"BinaryCrossentropy": {"from_logits": True}}
        for options, last, loss, header in [
            ({}, dense(2, "softmax"), "sparse_categorical_crossentropy", ["'-fraud", "ok"]),
            ({}, dense(2, "softmax"), "categorical_crossentropy", ["'-fraud", "ok"]),
            ({}, dense(1), logits, ["ok"]),
            ({"positive": "-fraud"}, dense(1, "sigmoid"), "binary_crossentropy", ["'-fraud"]),
        ]:
            model = self.train({**source, **options}, [last], {"optimizer": optimizer, "loss": loss}, epochs=5)
            self.assertEqual(self.predictions(model, "t.csv")[0], header)
            self.assertEqual(
                self.predictions(model, "t.csv", "--labels", "--keep", "ID", "--keep", "y")[:3],
                [["id", "y", "predicted_y"], ["-5", "'-fraud", "'-fraud"], ["'=id1", "ok", "ok"]],
            )
        self.assertGreater(float(self.predictions(model, "t.csv")[1][0]), 0.5)
        self.refuses(["evaluate", model, "--x", self.save("v.csv", "n,y\n1,new\n")], "row 2, column 'y'", "no class")
        self.refuses(["predict", model, "--x", "t.csv", "--output", "t.csv"], "would be lost")
        self.refuses(["predict", model, "--x", "t.csv", "--output", "y.npy", "--labels"], "must end in .csv")
        self.refuses(["predict", model, "--x", self.save("v.csv", "m\n1\n"), "--output", "y.npy"], "no column 'n'")

    def test_several_targets_weights_and_a_graph_without_input(self) -> None:
        self.save("t.csv", "n,w,u,v\n1,1,2,3\n2,0,50,60\n")
        layers = [{"Dense": {"units": 2, "name": "a"}}, dense(2), {"Add": {"inputs": ["a", "dense"]}}]
        model = self.train({"csv": "t.csv", "target": ["u", "v"], "sample_weight": "w"}, layers)
        header, first, _ = self.predictions(model, "t.csv")
        self.assertEqual(header, ["u", "v"])
        expected = np.mean((np.array(first, float) - [2, 3]) ** 2) / 2
        self.assertAlmostEqual(self.scores(model, "t.csv")["loss"], expected, 4)
        self.assertIn('"params":10', self.lamina("summary", "net.yaml", "--json").stdout.replace(" ", ""))
        self.refuses(["predict", model, "--x", "t.csv", "--output", "y.csv", "--labels"], "predicts numbers")

    def test_each_fold_learns_its_own_statistics(self) -> None:
        self.save("t.csv", "n,y\n" + "".join(f"{2**i},1\n" for i in range(6)))
        config = self.config({"csv": "t.csv", "target": "y"}, [{"Identity": {"name": "seen"}}, dense(1)])
        self.lamina("train", config, "--folds", "2", "--output", "folds")
        sums = []
        for model in sorted(self.folder.glob("folds/**/model.keras")):
            zero, one = self.inputs_of(str(model), self.save("new.csv", "n\n0\n1\n"))[:, 0]
            sums.append(round(3 * zero / (zero - one)))
        self.assertEqual((sums[0] | sums[1], sums[0].bit_count(), sums[1].bit_count()), (63, 3, 3))

    def test_layers_adapt_to_the_training_rows_of_arrays(self) -> None:
        x = np.random.default_rng(0).integers(0, 9, (100, 2))
        x[80:] += 100
        np.savez(self.folder / "d.npz", x=x, y=np.zeros(100))
        arrays = {"x": "d.npz:x", "y": "d.npz:y"}
        model = self.train(arrays, [{"Rescaling": {"scale": 2}}, "Normalization", dense(1)], validation_split=0.2)
        mean, variance, _ = self.weights_of(model)["normalization"]
        np.testing.assert_allclose([mean, variance], [np.mean(2 * x[:80], 0), np.var(2 * x[:80], 0)], rtol=1e-5)
        again = self.train(arrays, {"file": model})
        self.assertEqual(self.bits(again)["normalization"], self.bits(model)["normalization"])

        counts = np.bincount(x[:80].ravel())
        for mode in ["count", "int"]:
            layers = [{"IntegerLookup": {"output_mode": mode}}, {"Rescaling": {"scale": 1}}, dense(1)]
            saved = self.config_of(self.train(arrays, layers, validation_split=0.2))["config"]["layers"][1]["config"]
            self.assertEqual(saved["vocabulary"], [-1, *sorted(range(9), key=lambda i: (-counts[i], -i))])


class Series(DataTest):
    WINDOW = {"length": 3, "stride": 2, "sampling_rate": 2, "horizon": 3}

    def source(self, rows: Rows, date: str = "%Y-%m-%d", **options: Any) -> Any:
        self.save("s.csv", as_csv(rows, ["day", "t"], date=date))
        return {"csv": "s.csv", "target": "t", "standardize": False, "window": self.WINDOW, **options}

    def days(self, count: int) -> Rows:
        return [[datetime.date(2024, 1, 1) + datetime.timedelta(i), i] for i in range(count)]

    def targets(self, source: Any, **fit: Any) -> tuple[float, float]:
        """The mean training and validation targets, as the errors of a model that stays at zero."""
        layers = ["Flatten", {"Dense": {"units": 1, "kernel_initializer": "zeros"}}]
        logs = self.last_logs(self.train(source, layers, STILL, **fit))
        return round(logs["loss"], 3), round(logs.get("val_loss", 0), 3)

    def test_windows_follow_the_options_and_rows_are_split_first(self) -> None:
        source = self.source(self.days(24))
        self.assertEqual(self.targets(source, validation_split=0.5), (np.mean([7, 9, 11]), np.mean([19, 21, 23])))
        model = self.encoder(source)
        self.assertEqual(
            self.inputs_of(model, "s.csv")[..., 0].tolist(), [[i, i + 2, i + 4] for i in [*range(0, 20, 2), 19]]
        )
        self.assertEqual(
            [row[0] for row in self.predictions(model, "s.csv", "--keep", "day")[:2]], ["day", "2024-01-05"]
        )
        self.refuses(["check", self.config(source, [dense(1)], validation_split=0.2)], "spans 8 rows, and the 5 rows")

    def test_folds_are_stretches_of_time(self) -> None:
        source = self.source(self.days(30), window={"length": 2})
        layers = ["Flatten", {"Dense": {"units": 1, "kernel_initializer": "zeros"}}]
        self.lamina("train", self.config(source, layers, STILL), "--folds", "3", "--output", "f")
        middle = self.last_logs(str(sorted(self.folder.glob("f/**/model.keras"))[1]))
        self.assertAlmostEqual(middle["loss"], np.mean(range(2, 15)), 4)
        self.assertAlmostEqual(middle["val_loss"], np.mean(range(17, 23)), 4)

    def test_no_window_spans_a_dropped_value(self) -> None:
        rows = self.days(16)
        rows[2][1] = rows[13][1] = None
        self.assertEqual(self.targets(self.source(rows, missing="drop"))[0], np.mean([11, 15]))
        self.assertIn("the windows that need it are left out", self.warnings)

    def test_the_spelling_and_direction_of_time_change_nothing(self) -> None:
        rows = self.days(12)
        clean = self.bits(self.train(self.source(rows), ["Flatten", dense(1)]))
        for date in DATES:
            self.assertEqual(self.bits(self.train(self.source(rows, date), ["Flatten", dense(1)])), clean, date)
            self.assertEqual(self.warnings, "")
        self.assertEqual(self.bits(self.train(self.source(rows[::-1]), ["Flatten", dense(1)])), clean)
        self.assertIn("reversed", self.warnings)
        self.train(self.source(rows[:4] + rows[6:]), ["Flatten", dense(1)])
        self.assertIn("s.csv:6: the step of time to row 6", self.warnings)
        config = self.config(self.source([*rows[:8], rows[2], *rows[8:]]), ["Flatten", dense(1)])
        self.refuses(["check", config], "row 10, column 'day': '2024-01-03' is out of order")

    def test_many_windows_are_made_batch_by_batch(self) -> None:
        count, length = 30_000, 10_000
        self.save("s.csv", "t\n" + "".join(f"{i % 7}\n" for i in range(count)))
        source = {"csv": "s.csv", "target": "t", "standardize": False, "window": {"length": length}}
        layers = [{"Cropping1D": {"cropping": [length - 7, 6]}}, "Flatten", {"Dense": {"units": 1}}]
        layers[-1]["Dense"].update(kernel_initializer="ones")
        config = self.config(source, layers, batch_size=64, steps_per_epoch=20)
        # Held whole, they would take 800 MB.
        done = self.capped(700 << 20, "train", config, "--output", "run")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.last_logs("run/model.keras")["loss"], 0)


if __name__ == "__main__":
    main()
