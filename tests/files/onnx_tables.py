"""A table's model takes its raw columns in ONNX, and gives what `lamina predict` gives for a file of them."""

import csv
import json

import numpy as np
from data_harness import CLASSIFIER, dense
from onnx_harness import OnnxTest

from harness import main

DAY = 86400


def seconds(count, first, step):
    return np.datetime64(first, "s").astype("i8") + np.arange(count) * float(step)


def shops(rows, seed):
    random = np.random.default_rng(seed)
    shop, size = random.integers(0, 90, rows), random.lognormal(3, 1, rows).round(2)
    columns = {
        "size": np.where(random.random(rows) < 0.1, np.nan, size),
        "position": (4e7 + random.random(rows)).round(4),
        "shop": shop * 10.0,
        "day": np.where(random.random(rows) < 0.05, np.nan, 1.5e9 + random.integers(0, 900 * DAY, rows)),
        "colour": random.choice(["Dark red", "green", 'a "blue", café', "NA", ""], rows),
        "city": np.array([f"c{number}" for number in random.geometric(0.08, rows)]),
    }
    return columns, np.log(size) + np.random.default_rng(0).normal(size=90)[shop] * 3


class TableTest(OnnxTest):
    def table(self, name, columns):
        def cell(column, value):
            if isinstance(value, float) and np.isnan(value):
                return ""
            return np.datetime64(int(value), "s") if column == "day" else value

        with open(self.folder / name, "w", newline="", encoding="utf-8") as file:
            rows = zip(*([cell(key, value) for value in values] for key, values in columns.items()), strict=True)
            csv.writer(file).writerows([list(columns), *rows])
        return name

    def default_model(self, **source):
        self.save("job.yaml", json.dumps({"seed": 1, "data": {"train": source}, "fit": {"epochs": 2}}))
        self.lamina("train", "job.yaml", "--output", "chosen", "--threads", "1")
        return "chosen/model.keras"

    def answers(self, model, columns):
        self.lamina("predict", model, "--x", self.table("new.csv", columns), "--output", "y.npy")
        return np.load(self.folder / "y.npy")

    def check_rows(self, model, columns):
        exported = self.exported(model)
        self.check_close(exported.by_name(columns)[0], self.answers(model, columns))
        return exported

    def encoding_model(self, columns, **options):
        """Its output is the encoded numbers."""
        rows = len(next(iter(columns.values())))
        source = {"csv": self.table("rows.csv", {"y": np.arange(rows) % 7 / 2} | columns), "target": "y", **options}
        self.save("cut.yaml", json.dumps({"model": {"file": self.encoder(source, batch_size=512), "output": "seen"}}))
        self.lamina("convert", "cut.yaml", "cut.keras", "--force")
        return "cut.keras"


class Tables(TableTest):
    def test_the_default_model_takes_raw_columns(self):
        columns, price = shops(600, 1)
        self.table("rows.csv", columns | {"level": np.where(price > 3, "high", "low")})
        exported = self.check_rows(self.default_model(csv="rows.csv", target="level"), shops(50, 2)[0])
        self.assertEqual(exported.inputs, {name: ["batch"] for name in columns})
        self.assertEqual([dtype.kind for dtype in exported.types.values()], list("ffffOO"))
        self.assertEqual(exported.json("class_names"), ["high", "low"])

    def test_a_target_keeps_its_unit(self):
        columns, price = shops(200, 1)
        self.table("rows.csv", columns | {"price": 1e4 * price})
        exported = self.check_rows(self.default_model(csv="rows.csv", target="price"), shops(1, 2)[0])
        self.assertEqual(exported.json("targets"), [{"name": "price"}])

    def test_every_slot_is_that_of_lamina(self):
        columns, price = shops(2000, 1)
        new = shops(80, 2)[0]
        new["size"][:3], new["shop"][:3] = [1e15, -1e15, -999], [5, np.nan, 1e6]
        new["colour"][:9] = ["dark red", "DARK RED", "Dark Red", "new", "N/A", "nan", "None", "-999", "null"]
        shaped = {"robust": True, "bins": 8, "calendar": True, "weigh_columns": True}
        for options in {}, {"na": [-999], "missing": "mean", "robust": True}, shaped:
            with self.subTest(options):
                model = self.encoding_model(columns | {"y": price}, **options)
                found = self.exported(model).by_name(new)[0]
                np.testing.assert_allclose(found, self.answers(model, new), rtol=1e-5, atol=1e-5)
        self.lamina("encode", model, "--x", "new.csv", "--output", "slots.csv")
        for slot in "size (bin 2)", "size (missing)", "shop=10", "day (month 2)", "colour=NA", "city=(other)":
            self.assertIn(slot, (self.folder / "slots.csv").read_text(encoding="utf-8"))

    def test_the_calendar_is_right_on_each_day_of_leap_years_and_centuries(self):
        model = self.encoding_model({"day": seconds(500, "2020-01-01", DAY + 3607)}, calendar=True, robust=True)
        days = [seconds(1500, f"{year}-01-01", DAY + 1) for year in (1897, 1968, 1998, 2099)]
        exported = self.check_rows(model, {"day": np.concatenate(days)})
        self.assertEqual(exported.outputs["seen"][1], 1 + 9 + 14 + 26)

    def test_numbers_as_categories_take_strings(self):
        model = self.encoding_model({"zip": ["10", "20", "1.5"] * 4}, categorical="zip")
        self.check_rows(model, {"zip": ["20", "20.0", "1.5", "15"]})

    def test_categories_are_known_as_the_training_file_spelled_them(self):
        cells = {"size": ["1,5", "2,0", "3.00", "4,00"], "town": ["Orle\u0301ans", "Bergen", "\\N", "#DIV/0!"]}
        self.check_rows(self.encoding_model({name: 3 * cells[name] for name in cells}, categorical="size"), cells)

    def test_letters_beyond_ascii_change_their_case_too(self):
        model = self.encoding_model({"land": ["Österreich", "españa", "ΝΈΑ ΥΌΡΚΗ", "Straße"] * 3})
        exported = self.exported(model)
        found = exported(["österreich", "ESPAÑA", "Νέα Υόρκη", "STRASSE"])[0]
        np.testing.assert_array_equal(found, exported(["Österreich", "españa", "ΝΈΑ ΥΌΡΚΗ", "Straße"])[0])
        np.testing.assert_array_equal(found.sum(axis=1), 1)

    def test_the_file_says_what_each_column_takes(self):
        cells = {"share": ["12%", "50%", "7%"], "cost": ["$5", "$7", "$1"], "day": seconds(3, "2020-01-01", DAY)}
        model = self.encoding_model(cells | {"town": list("aba")})
        exported = self.exported(model)
        found = exported([0.12, 0.5, 0.07], [5, 7, 1], cells["day"], list("aba"))[0]
        self.check_close(found, self.answers(model, cells | {"town": list("aba")}))
        self.assertIn("12% is 0.12", exported.model.graph.input[0].doc_string)
        kinds = [(column["name"], column["kind"], column.get("unit")) for column in exported.json("columns")]
        wanted = [("share", "number", "%"), ("cost", "number", "$"), ("day", "date", None), ("town", "category", None)]
        self.assertEqual(kinds, wanted)

    def test_many_categories_gather_rows_of_the_kernel(self):
        columns = {"item": [f"i{i % 150}" for i in range(900)], "size": np.arange(900) % 11 / 2}
        self.table("rows.csv", columns | {"y": np.arange(900) % 7})
        model = self.train({"csv": "rows.csv", "target": "y"}, [dense(4, "tanh"), dense(1)], batch_size=300)
        exported = self.check_rows(model, {"item": ["i3", "i149", "new", ""], "size": [1, 2, np.nan, 4]})
        self.assertEqual(exported.ops["MatMul"], 1)

    def test_what_lamina_refuses_fails(self):
        exported = self.exported(self.encoding_model({"a": [1.5, 2, 4], "b": ["u", "v", "u"]}, missing="error"))
        exported([1], ["u"])
        self.assertRaisesRegex(Exception, "a value is missing", exported, [1, np.nan], ["u", "u"])
        self.assertRaisesRegex(Exception, "a value is missing", exported, [1], [""])
        self.assertRaisesRegex(Exception, "too large", exported, [np.inf], ["u"])

    def test_ids_keep_all_their_digits(self):
        ids = [2**60 + i % 3 for i in range(12)]
        source = {"csv": self.table("rows.csv", {"user": ids, "y": range(12)}), "target": "y", "standardize": False}
        layers = ["IntegerLookup", {"Embedding": {"input_dim": 4, "output_dim": 2}}, "Flatten", dense(1)]
        exported = self.check_rows(self.train(source, layers), {"user": [*ids[:3], 7]})
        self.assertEqual(exported.types["user"], "i8")

        self.table("rows.csv", {"user": [i % 3 for i in range(12)], "y": range(12)})
        exported = self.check_rows(self.train(source, {"input": {"shape": [1]}, "layers": layers}), {"user": [2, 7]})
        self.assertRaisesRegex(Exception, "too large for float32", exported, [2**24 + 1])

    def test_a_string_lookup_takes_its_column(self):
        self.table("rows.csv", {"word": ["x", "y", "z", "y"], "kind": list("abab")})
        source = {"csv": "rows.csv", "text": "word", "target": "kind"}
        for options in {}, {"mask_token": "y"}, {"num_oov_indices": 0}:
            layers = [{"StringLookup": options}, {"Embedding": {"input_dim": 5, "output_dim": 2}}, "Flatten"]
            model = self.train(source, [*layers, dense(2, "softmax")], CLASSIFIER)
            words = ["z", "y", "x"] if "num_oov_indices" in options else ["z", "y", "new"]
            exported = self.exported(model)
            self.check_close(exported.by_name({"word": np.c_[words]})[0], self.answers(model, {"word": words}))
        self.assertRaisesRegex(Exception, "not in the vocabulary", exported, [["new"]])


class Series(TableTest):
    def sales(self, rows):
        random = np.random.default_rng(3)
        return {
            "day": seconds(rows, "2021-01-01", DAY),
            "sales": (100 + 20 * np.sin(np.arange(rows) * 0.9) + random.normal(size=rows)).round(2),
            "heat": random.normal(size=rows).round(2),
            "sky": random.choice(["sun", "rain"], rows),
        }

    def check_newest_window(self, model, columns):
        exported = self.exported(model)
        length = exported.inputs["sales"][1]
        window = {name: values[-length:] for name, values in columns.items()}
        found = exported.by_name({name: [values, values] for name, values in window.items()})[0]
        self.check_close(found, self.answers(model, window)[[-1, -1]])
        return exported

    def test_the_default_forecaster_takes_a_window_of_each_column(self):
        self.table("rows.csv", self.sales(150))
        model = self.default_model(csv="rows.csv", target="sales", window={"horizon": [1, 3]})
        exported = self.check_newest_window(model, self.sales(200))
        self.assertEqual(exported.json("series"), {"horizons": [1, 3], "time_step": DAY})

    def test_gaps_repeat_the_previous_row_between_the_sampled_ones(self):
        window = {"length": 5, "sampling_rate": 2}
        self.table("rows.csv", self.sales(40))
        model = self.encoder({"csv": "rows.csv", "target": "sales", "window": window, "missing": "previous"})
        new = self.sales(9)
        new["sales"][[0, 1, 4, 5, 6, 7, 8]] = new["heat"][[0, 2, 7, 8]] = np.nan
        self.assertEqual(self.check_newest_window(model, new).inputs["sky"], ["batch", 9])


if __name__ == "__main__":
    main()
