"""Runs and models that lamina 0.1.0 stored keep their encoding and their split: kept_sources.py PROGRAM.

For each config here, checkpoints/version1/sources/ has what that release wrote: a checkpoint from the middle of the
run, the run's history and model at its end, and the model's predictions. Today's defaults would treat each differently.
Never write these anew, and never change the data below.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
from data_harness import DataTest, dense
from PIL import Image

from harness import main

KEPT = Path(__file__).parent / "checkpoints/version1/sources"
WORDS = ["dull", "fine", "plot", "actor", "great", "the", "film"]
SIGMOID = {"optimizer": "adam", "loss": "binary_crossentropy"}
TEXT_LAYERS = ["TextVectorization", {"Embedding": {"input_dim": 9, "output_dim": 3}}, "GlobalAveragePooling1D"]
# Each has its source, layers, compile settings, further fit settings, and the data to predict.
RUNS = {
    "regression": (
        {"csv": "houses.csv", "target": "price", "missing": "mean"},
        [dense(3, "tanh"), dense(1)],
        {"optimizer": "adam", "loss": "mae"},
        {},
        "houses.csv",
    ),
    "classifier": (
        {"csv": "grades.csv", "target": "grade", "categorical": "grade"},
        [dense(3, "softmax")],
        {"optimizer": "adam", "loss": "sparse_categorical_crossentropy"},
        {"class_weight": {"1": 3}},
        "grades.csv",
    ),
    "series": (
        {"csv": "levels.csv", "target": "level", "window": {"length": 3}},
        ["Flatten", dense(1)],
        {"optimizer": "adam", "loss": "mse"},
        {},
        "levels.csv",
    ),
    "text": (
        {"csv": "reviews.csv", "text": "review", "target": "mood"},
        [*TEXT_LAYERS, dense(1, "sigmoid")],
        SIGMOID,
        {},
        "reviews.csv",
    ),
    "pictures": (
        {"images": "pictures", "size": [3, 3]},
        [{"Rescaling": {"scale": 0.004}}, "Flatten", dense(1, "sigmoid")],
        SIGMOID,
        {},
        "pictures",
    ),
    "logits": (
        {"x": "x.npy", "y": "y.npy"},
        [{"Rescaling": {"scale": 0.01}}, {"Dense": {"units": 1, "kernel_initializer": "ones"}}],
        {"optimizer": "adam", "loss": {"BinaryCrossentropy": {"from_logits": True}}, "metrics": ["BinaryAccuracy"]},
        {},
        "x.npy",
    ),
    "arrays": ({"x": "x.npy", "y": "y.npy"}, [dense(1, "sigmoid")], SIGMOID, {}, "x.npy"),
}


def numbers_in(path: Path) -> np.ndarray:
    """Without a column of file names, or of seconds."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return np.array([[float(cell) for name, cell in row.items() if name not in ("file", "seconds")] for row in rows])


class KeptSourceTest(DataTest):
    def setUp(self) -> None:
        super().setUp()
        rows = range(40)

        def table(name: str, header: str, lines: list[str]) -> None:
            self.save(name, "\n".join([header, *lines, ""]))

        regions = ["north", "NA", "south", "north", "south"]
        houses = [f"{i},{'' if i == 9 else 50 + i * 7 % 31},{regions[i % 5]},1/31/{50 + i},{900 + i}" for i in rows]
        table("houses.csv", "row,size,region,built,price", houses)
        table("grades.csv", "score,grade", [f"{i * i % 17},{1 + i // 14}" for i in rows])
        table("levels.csv", "day,level", [f"{np.datetime64('2024-01-01') + i},{300 + i * i % 23}" for i in rows])
        reviews = [" ".join(WORDS[(i + j * j) % 7] for j in range(1 + i * i % 9)) for i in rows]
        table("reviews.csv", "review,mood", [f"{text},{'bad' if i < 25 else 'good'}" for i, text in enumerate(reviews)])
        for i in rows:
            path = self.folder / "pictures" / "ab"[i % 2] / f"{i:02}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(((np.arange(64) * (i + 3)) % 256).astype("u1").reshape(4, 4, 4)).save(path)
        np.save(self.folder / "x.npy", (np.arange(80).reshape(40, 2) ** 2 % 13).astype("f4"))
        np.save(self.folder / "y.npy", (np.arange(40) >= 25).astype("f4"))

    def write_config(self, name: str) -> str:
        source, layers, compile, fit, _ = RUNS[name]
        return self.config(source, layers, compile, epochs=3, validation_split=0.25, checkpoint_every=7, **fit)

    def test_a_run_resumes_as_it_began_and_again_after_that(self) -> None:
        for name in RUNS:
            with self.subTest(name):
                run = self.folder / "runs" / name
                run.mkdir(parents=True)
                shutil.copy(KEPT / f"{name}.weights.h5", run / "checkpoint.weights.h5")
                words = ["train", self.write_config(name), "--output", run, "--resume"]
                self.lamina(*words, "--set", "fit.epochs=2")
                self.lamina(*words)
                wanted = KEPT / f"{name}.history.csv"
                np.testing.assert_allclose(numbers_in(run / "history.csv"), numbers_in(wanted), rtol=1e-4)
                # A run that had begun anew would have taken its own time for the first epoch.
                self.assertEqual((run / "history.csv").read_text().split()[:2], wanted.read_text().split()[:2])
                self.check_predictions(name, run / "model.keras")

    def test_a_sweep_s_later_trials_get_the_defaults_of_its_first(self) -> None:
        for name in RUNS:
            with self.subTest(name):
                sweep = self.folder / "sweeps" / name
                (sweep / "trial-1").mkdir(parents=True)
                shutil.copy(KEPT / f"{name}.weights.h5", sweep / "trial-1/checkpoint.weights.h5")
                words = ["train", self.write_config(name), "--output", sweep, "--sweep", "fit.checkpoint_every=7,8"]
                for _ in range(2):
                    self.lamina(*words, "--resume")
                found, wanted = numbers_in(sweep / "trial-2/history.csv"), numbers_in(KEPT / f"{name}.history.csv")
                np.testing.assert_allclose(found, wanted, rtol=1e-4)

    def test_a_model_predicts_as_it_did(self) -> None:
        for name in RUNS:
            with self.subTest(name):
                self.check_predictions(name, KEPT / f"{name}.keras")

    def test_a_model_trains_on_under_its_encoding(self) -> None:
        for name in ["regression", "classifier", "series", "pictures"]:
            with self.subTest(name):
                source, _, compile, _, _ = RUNS[name]
                still = compile | {"optimizer": {"SGD": {"learning_rate": 1e-12}}}
                self.check_predictions(name, self.train(source, str(KEPT / f"{name}.keras"), still))

    def test_a_changed_source_is_still_refused(self) -> None:
        (self.folder / "run").mkdir()
        shutil.copy(KEPT / "regression.weights.h5", self.folder / "run/checkpoint.weights.h5")
        config = json.loads((self.folder / self.write_config("regression")).read_text())
        config["data"]["train"]["standardize"] = False
        self.save("net.yaml", json.dumps(config))
        self.refuses(["train", "net.yaml", "--output", "run", "--resume"], "standardize")

    def check_predictions(self, name: str, model: str | Path) -> None:
        self.lamina("predict", model, "--x", RUNS[name][4], "--output", "out.csv")
        wanted = numbers_in(KEPT / f"{name}.predictions.csv")
        np.testing.assert_allclose(numbers_in(self.folder / "out.csv"), wanted, rtol=1e-4, atol=1e-6)


if __name__ == "__main__":
    main()
