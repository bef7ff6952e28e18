"""A row's answer depends on that row and the model alone: row_independence.py PROGRAM.

Each seed makes a table, a series or texts, and trains a model on it. A row must then get the same prediction alone,
among other rows, in another spelling of the file, and by each route to the weights.
"""

import datetime
import json
import os
import random
from dataclasses import dataclass

import numpy as np
from data_harness import DataTest, dense

from harness import Json, main

SEEDS = range(int(os.environ.get("LAMINA_PROPERTY_CASES", "4")))
WORDS = ["the", "a", "film", "plot", "actor", "scene", "was", "very", "dull", "great", "café", "naïve"]
Row = dict[str, Json]


@dataclass
class Spelling:
    separator: str = ","
    decimal: str = "."
    groups: bool = False
    dates: str = "%Y-%m-%d"
    encoding: str = "utf-8"
    line_end: str = "\n"

    def cell(self, value: Json) -> str:
        if isinstance(value, float):
            text = f"{value:,.2f}" if self.groups else f"{value:.2f}"
            text = text.removesuffix(".00").translate({ord("."): ",", ord(","): "."} if self.decimal == "," else {})
        else:
            text = (
                value.strftime(self.dates) if isinstance(value, datetime.date) else str("" if value is None else value)
            )
        return f'"{text}"' if self.separator in text or not text else text

    def file(self, rows: list[Row], columns: list[str]) -> bytes:
        lines = [columns, *([self.cell(row[name]) for name in columns] for row in rows)]
        return "".join(self.separator.join(line) + self.line_end for line in lines).encode(self.encoding)


PLAIN = Spelling()
SPELLINGS = [
    Spelling(";", ",", True, "%d.%m.%Y", "cp1252", "\r\n"),
    Spelling("\t", ",", True, "%d/%m/%Y", "utf-16", "\r\n"),
    Spelling(",", ".", True, "%m/%d/%y", "utf-8-sig"),
    Spelling("|", ".", False, "%Y%m%d"),
]


def amount(draw: random.Random) -> float:
    """Whole thousands are what a file leaves open when they come alone."""
    return float(draw.randint(1, 20) * 1000) if draw.random() < 0.5 else draw.randint(1, 2000000) / 100


def table(draw: random.Random) -> tuple[list[Row], Json, Json]:
    kinds = draw.sample(["red", "NA", "crème", "None", "blue sky", "x1"], 4)
    rows = [
        {
            "amount": amount(draw),
            "gappy": None if draw.random() < 0.2 else amount(draw),
            "kind": draw.choice([*kinds, None]),
            "born": datetime.date(1950, 1, 1) + datetime.timedelta(draw.randrange(17000)),
            "y": amount(draw),
        }
        for _ in range(50)
    ]
    return rows, {}, [dense(4, "tanh"), dense(1)]


def series(draw: random.Random) -> tuple[list[Row], Json, Json]:
    first = datetime.date(2023, draw.randint(1, 12), 1)
    rows = [{"day": first + datetime.timedelta(i), "load": amount(draw), "y": amount(draw)} for i in range(50)]
    window = {"length": 3, "stride": draw.randint(1, 4), "horizon": draw.randint(1, 3)}
    return rows, {"window": window}, [draw.choice(["Flatten", {"GRU": {"units": 3}}]), dense(1)]


def texts(draw: random.Random) -> tuple[list[Row], Json, Json]:
    lengths = [draw.choice([0, 1, 2, 3, 5, 8]) for _ in range(49)] + [90]
    rows = [{"text": " ".join(draw.choices(WORDS, k=count)) or ":)", "y": amount(draw)} for count in lengths]
    embedding = {
        "input_dim": 16,
        "output_dim": 4,
        "mask_zero": draw.random() < 0.7,
        "embeddings_initializer": "he_normal",
    }
    readers = [
        ["GlobalAveragePooling1D"],
        ["GlobalMaxPooling1D"],
        [{"LSTM": {"units": 3}}],
        [{"Conv1D": {"filters": 3, "kernel_size": 3, "padding": "same"}}, "GlobalAveragePooling1D"],
    ]
    body = [{"TextVectorization": {"output_mode": "count"}}]
    if draw.random() < 0.8:
        body = ["TextVectorization", {"Embedding": embedding}, *draw.choice(readers)]
    return rows, {"text": "text"}, [*body, dense(1)]


class RowTest(DataTest):
    def answers(self, model: str, rows: list[Row], spelling: Spelling, columns: list[str]) -> np.ndarray:
        self.save("later.csv", spelling.file(rows, columns))
        return np.array([row[-1] for row in self.predictions(model, "later.csv")[1:]], float)

    def check(self, make: Json, seed: int) -> None:
        draw = random.Random(seed)
        rows, options, layers = make(draw)
        columns, spelling = list(rows[0]), SPELLINGS[seed % len(SPELLINGS)]
        source = {"csv": self.save("t.csv", spelling.file(rows, columns)), "target": "y", **options}
        model = self.train(source, layers, epochs=2, validation_split=0.2)
        wanted = self.answers(model, rows, spelling, columns)
        self.assertGreater(wanted.std(), 0)

        def agrees(found: np.ndarray, expected: np.ndarray) -> None:
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4 * wanted.std())

        mixed = draw.sample(columns, len(columns))
        agrees(self.answers(model, rows, PLAIN, mixed), wanted)
        if "window" in options:
            agrees(self.answers(model, rows[-3:], spelling, columns), wanted[-1:])
            agrees(self.answers(model, rows[::-1], spelling, columns)[-1:], wanted[-1:])
        else:
            for row in draw.sample(range(len(rows)), 3):
                agrees(self.answers(model, [rows[row]], spelling, columns), wanted[[row]])
            some = draw.sample(range(len(rows)), 9)
            agrees(self.answers(model, [rows[row] for row in some], spelling, columns), wanted[some])

        self.lamina("convert", model, "w.weights.h5", "--force")
        self.save("other.csv", PLAIN.file(make(draw)[0][:20], mixed))
        still = {"optimizer": {"SGD": {"learning_rate": 1e-12}}, "loss": "mse"}
        nested = [{"Model": {"file": model}}]
        for route in [
            model,
            {"layers": layers, "weights": model},
            {"layers": layers, "weights": "w.weights.h5"},
            nested,
        ]:
            with self.subTest(json.dumps(route)):
                agrees(
                    self.answers(self.train(source | {"csv": "other.csv"}, route, still), rows, spelling, columns),
                    wanted,
                )
        self.lamina("convert", model, "layers.yaml", "--force")
        self.lamina("convert", "layers.yaml", "joined.keras", "--weights", "w.weights.h5", "--force")
        for other in ["joined.keras", model.replace("model.keras", "checkpoint.weights.h5")]:
            agrees(self.answers(other, rows, spelling, columns), wanted)

    def test_tables_series_and_texts(self) -> None:
        for make in [table, series, texts]:
            for seed in SEEDS:
                with self.subTest(make.__name__, seed=seed):
                    self.check(make, seed)


if __name__ == "__main__":
    main()
