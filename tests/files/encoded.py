"""What a table's model receives: encoded.py PROGRAM."""

import csv
import re

import numpy as np
from data_harness import DataTest, dense

from harness import Json, main


class EncodedArraysTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        self.source = {"csv": self.save("t.csv", "size,kind,y\n10,red,1\n30,blue,2\n,red,4\n"), "target": "y"}
        self.model = self.train(self.source, [dense(1)])

    def test_encode_writes_named_columns(self) -> None:
        self.lamina("encode", self.model, "--x", "t.csv", "--output", "x.csv")
        with open(self.folder / "x.csv", newline="") as file:
            header, *rows = csv.reader(file)
        self.assertEqual(header, ["size", "size (missing)", "kind=blue", "kind=red"])
        np.testing.assert_allclose(np.array(rows, float), [[-1, 0, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1]])

    def test_encode_keeps_its_inputs(self) -> None:
        self.refuses(["encode", self.model, "--x", "t.csv", "--output", "t.csv"], "t.csv")
        self.assertTrue((self.folder / "t.csv").read_text().startswith("size,kind,y"))

    def test_arrays_are_taken_only_as_encoded(self) -> None:
        self.lamina("encode", self.model, "--x", "t.csv", "--output", "x.npy")
        np.save(self.folder / "y.npy", np.float32([1, 2, 4]))
        self.refuses(["predict", self.model, "--x", "x.npy", "--output", "out.csv"], "x.npy", "--encoded")
        self.refuses(["evaluate", self.model, "--x", "x.npy", "--y", "y.npy"], "--encoded")
        self.assertEqual(self.predictions(self.model, "x.npy", "--encoded"), self.predictions(self.model, "t.csv"))
        arrays = {"x": "x.npy", "y": "y.npy"}
        self.refuses(["check", self.config(arrays, self.model)], "`encoded: true`")
        self.refuses(["check", self.config(self.source, [dense(1)], validation=arrays)], "`encoded: true`")
        self.train(arrays | {"encoded": True}, self.model)

    def test_weights_refuse_other_columns(self) -> None:
        other = {"csv": self.save("u.csv", "width,kind,y\n1,red,1\n2,blue,2\n,red,4\n"), "target": "y"}
        for route in [self.model, {"layers": [dense(1)], "weights": self.model}, [{"Model": {"file": self.model}}]]:
            self.refuses(["check", self.config(other, route)], "'size'")
            self.refuses(["check", self.config(self.source | {"drop": "kind"}, route)])


class ManyCategoriesTest(DataTest):
    def table(self, categories: int) -> Json:
        lines = [f"z{i % categories},{i % 7},{'ab'[i % categories % 2]}" for i in range(6000)]
        return {"csv": self.save("t.csv", "\n".join(["zip,n,y", *lines])), "target": "y"}

    def test_they_train_as_their_one_hot_rows_do(self) -> None:
        compile = {"optimizer": "adam", "loss": "binary_crossentropy"}
        found = []
        for first in [[], ["Identity"]]:
            layers = [*first, dense(4, "tanh"), dense(1, "sigmoid")]
            model = self.train(self.table(300), layers, compile, batch_size=200, class_weight={"a": 2})
            self.save("new.csv", "zip,n\nz7,1\nz299,-3\nother,2\n,\n")
            found.append(np.array(self.predictions(model, "new.csv")[1:], float))
        np.testing.assert_allclose(*found, rtol=1e-5)

    def test_a_step_s_memory_follows_its_rows(self) -> None:
        config = self.config(
            self.table(1000), [dense(1, "sigmoid")], {"optimizer": "sgd", "loss": "bce"}, batch_size=2000
        )
        kib = float(re.search(r"takes ([\d.]+) KiB", self.lamina("check", config).stdout)[1])
        # One-hot, the batch alone would take 7,800.
        self.assertLess(kib, 200)

    def test_a_no_data_marker_is_still_refused(self) -> None:
        model = self.train(self.table(300), [dense(1, "sigmoid")], {"optimizer": "sgd", "loss": "bce"}, batch_size=2000)
        self.save("new.csv", "zip,n\nz7,1\nz8,-3.4e38\n")
        self.refuses(["predict", model, "--x", "new.csv", "--output", "out.csv"], "row")


if __name__ == "__main__":
    main()
