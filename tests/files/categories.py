"""CategoryEncoding, Discretization and Hashing on tables."""

import numpy as np
from data_harness import DataTest, dense

from harness import main


class CategoriesTest(DataTest):
    def table(self, values, **source):
        self.save("t.csv", "value,y\n" + "".join(f"{value},{i % 7}.5\n" for i, value in enumerate(values)))
        return {"csv": "t.csv", "target": "y", **source}

    def test_hashing_reads_a_column_of_strings(self):
        # The buckets are Keras's.
        table = self.table("ABCD" * 3, text="value")
        hashing = {"Hashing": {"num_bins": 4, "output_mode": "one_hot"}}
        for first in hashing, {"Sequential": {"layers": [hashing]}}:
            model = self.encoder(table, first=[first])
            self.assertEqual(list(self.inputs_of(model, "t.csv").argmax(1)), [0, 0, 3, 3] * 3)
            self.assertNotIn('"strings"', str(self.config_of(model)).replace("'", '"'))

    def test_hashing_gets_all_digits_of_an_id(self):
        table = self.table([2**55 + 1, 1234] * 4, standardize=False, features=["value"])
        model = self.encoder(table, first=[{"Hashing": {"num_bins": 1000003}}])
        self.assertEqual(list(self.inputs_of(model, "t.csv").ravel()), [966798, 755216] * 4)

    def test_discretization_adapts_equally_full_bins_and_keeps_them_with_the_weights(self):
        table = self.table(np.random.default_rng(0).exponential(5, 80).round(3))
        layers = [
            {"Discretization": {"num_bins": 4, "output_mode": "one_hot"}},
            {"Identity": {"name": "seen"}},
            dense(1),
        ]
        model = self.train(table, layers)
        bins = self.inputs_of(model, "t.csv")
        np.testing.assert_allclose(bins.sum(0), 20, atol=1)
        self.save("old.csv", (self.folder / "t.csv").read_text())
        self.table(np.arange(40) + 0.5)
        for weights in model, model.replace("model.keras", "checkpoint.weights.h5"):
            again = self.train(table, {"layers": layers, "weights": weights})
            np.testing.assert_array_equal(self.inputs_of(again, "old.csv"), bins)

    def test_given_boundaries_are_in_the_table_s_units(self):
        table = self.table([3.5, 20.5, 70.5, 18] * 2, standardize=False)
        model = self.encoder(table, first=[{"Discretization": {"bin_boundaries": [18, 65], "output_mode": "one_hot"}}])
        self.assertEqual(list(self.inputs_of(model, "t.csv").argmax(1)), [0, 1, 2, 1] * 2)

    def test_standardized_numbers_are_refused_where_they_would_lose_their_meaning(self):
        table = self.table([3, 20, 70, 18] * 2)
        for layer in (
            {"Hashing": {"num_bins": 4}},
            {"CategoryEncoding": {"num_tokens": 99}},
            {"Sequential": {"layers": ["Flatten", {"Discretization": {"bin_boundaries": [18]}}]}},
        ):
            self.refuses(["train", self.config(table, [layer, dense(1)]), "--output=r"], "`standardize: false`")


if __name__ == "__main__":
    main()
