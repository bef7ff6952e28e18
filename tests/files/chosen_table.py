"""The default model of a table: chosen_table.py LAMINA."""

import csv
import datetime
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from chosen_harness import ChosenTest

from harness import Json, main

FILLERS = "the a of it was and so very then we they had this that order parcel box shop day week".split()  # noqa: SIM905


class TableTest(ChosenTest):
    def setUp(self) -> None:
        super().setUp()
        self.random = np.random.default_rng(0)

    def fitted(self, source: Json = None, **columns: Sequence[Any]) -> Json:
        """Trains on three quarters of the rows, and leaves the others' scores in `self.found`."""
        rows = list(zip(*columns.values(), strict=True))
        for name, part in {"train.csv": rows[len(rows) // 4 :], "test.csv": rows[: len(rows) // 4]}.items():
            with open(self.folder / name, "w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([columns, *part])
        config = self.chosen({"csv": "train.csv", "target": "y"} | (source or {}), "--threads", "1", seed=1)
        self.found = self.scores(self.model, "test.csv")
        return config

    def sentences(self, words: Sequence[str]) -> list[str]:
        return [" ".join(self.random.permutation([word, *self.random.choice(FILLERS, 6)])) for word in words]

    def test_a_rule_is_found_among_columns_of_noise_and_outliers(self) -> None:
        x = self.random.uniform(size=(40, 800))
        y = np.where((x[0] > 0.3) ^ (x[1] > 0.6), "yes", "no")
        x[0, x[0] > 0.98] = 1e12
        self.fitted(**{f"x{i}": column for i, column in enumerate(x)}, y=y)
        self.assertGreater(self.found["accuracy"], 0.95)

    def test_a_number_that_is_a_code_is_learned_as_one(self) -> None:
        shop = self.random.integers(150, size=2400)
        self.fitted(shop=1000 + 7 * shop, other=self.random.normal(size=2400), y=self.random.normal(size=150)[shop])
        self.assertGreater(self.found["r2_score"], 0.9)
        self.save("new.csv", "shop,other\n1001,0\n1000.5,0\n,0\n")
        self.assertTrue(np.isfinite(np.array(self.predictions(self.model, "new.csv")[1:], float)).all())

    def test_later_dates_follow_their_weekday_and_hour(self) -> None:
        hours = np.r_[self.random.integers(9000, 12000, 200), self.random.integers(9000, size=600)]
        times = [datetime.datetime(2023, 1, 1) + datetime.timedelta(hours=int(hour)) for hour in hours]
        self.fitted(when=times, y=[0.5 + (time.weekday() == 2) + (time.hour > 15) for time in times])
        self.assertGreater(self.found["r2_score"], 0.9)

    def test_many_dates_are_no_classes_unless_they_are_called_so(self) -> None:
        days = np.arange(200) % 30
        columns = {"x": days, "y": [datetime.date(2024, 1, 1 + day) for day in days]}
        self.fitted({"categorical": "y"}, **columns)
        self.refuses(["check", self.only_data({"csv": "train.csv", "target": "y"})], "'y' holds 30 different dates")

    def test_times_of_day_that_are_the_target_keep_their_names(self) -> None:
        hours = np.arange(480) % 24
        self.fitted(x=hours, y=[f"{hour:02}:30" for hour in hours])
        self.assertEqual(self.predictions(self.model, self.save("new.csv", "x\n9\n"), "--labels")[1], ["09:30"])

    def test_counts_with_a_long_tail_are_numbers(self) -> None:
        y = self.random.permutation([*range(8)] * 10 + [9, 12, 15, 20, 30, 45, 60, 88] * 2)
        self.assertEqual(self.fitted(x=y + self.random.normal(size=len(y)), y=y)["compile"]["loss"], "mse")

    def test_free_text_and_numbers_both_count_and_rare_words_are_not_stored(self) -> None:
        is_good, size = self.random.integers(2, size=600), self.random.normal(size=600)
        notes = self.sentences(np.where(is_good, "great", "awful"))
        notes[-1], notes[-2], notes[0] = "ask Rumpelstiltskin", "", ""
        town = self.random.choice(["New York", "San Jose"], 600)
        config = self.fitted(id=range(600), note=notes, size=size, town=town, y=size + 2 * is_good)
        source = config["data"]["train"]
        self.assertEqual((source["text"], source["features"]), (["note"], ["size", "town"]))
        # Either alone explains half.
        self.assertGreater(self.found["r2_score"], 0.8)
        with zipfile.ZipFile(self.folder / self.model) as archive:
            stored = b"".join(map(archive.read, archive.namelist())).lower()
        self.assertIn(b"awful", stored)
        self.assertNotIn(b"rumpelstiltskin", stored)

    def test_text_without_spaces_is_read_by_its_characters(self) -> None:
        is_good, size = self.random.integers(2, size=400), self.random.normal(size=400)
        notes = ["".join(self.random.choice(list("的一是不了人我在有他"), 8)) + "坏好"[good] for good in is_good]
        self.fitted(note=notes, size=size, y=size + 2 * is_good)
        self.assertGreater(self.found["r2_score"], 0.8)

    def test_free_text_alone_gets_a_text_model_unless_it_is_called_categories(self) -> None:
        y = self.random.choice(["great", "awful"], 120)
        columns = {"note": self.sentences(y), "y": y}
        self.assertEqual(self.fitted(**columns)["data"]["train"]["text"], ["note"])
        self.assertGreater(self.found["accuracy"], 0.9)
        self.assertNotIn("text", self.fitted({"categorical": "note"}, **columns)["data"]["train"])

    def test_numbers_that_are_not_standardized_are_still_learned(self) -> None:
        x = self.random.normal(5000, 300, 200)
        self.fitted({"standardize": False}, x=x, y=np.where(x > 5000, "high", "low"))
        self.assertGreater(self.found["accuracy"], 0.9)


if __name__ == "__main__":
    main()
