"""Vocabularies and the data's encoding go wherever the weights go: loaded_weights.py LAMINA."""

import io
import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from harness import ProgramTest, main

VERSION1 = Path(__file__).resolve().parent / "checkpoints/version1"
SAVES_WEIGHTS = "fit: {epochs: 3, callbacks: [ModelCheckpoint: {filepath: last.weights.h5, save_weights_only: true}]}\n"
TEXT = """\
seed: 1
model:
  input: {shape: [1], dtype: string}
  layers:
    - TextVectorization: {output_sequence_length: 2, name: words}
    - Embedding: {input_dim: 8, output_dim: 4, name: vectors}
    - Flatten
    - Dense: {units: 1, activation: sigmoid, name: head}
compile: {optimizer: sgd, loss: bce}
data: {train: {csv: first.csv, text: text, target: label}}
"""
TABLE = """\
seed: 1
model:
  input: {shape: [2]}
  layers: [Dense: {units: 4, name: low}, Dense: {units: 3, activation: softmax, name: head}]
compile: {optimizer: sgd, loss: sparse_categorical_crossentropy}
data: {train: {csv: first.csv, target: kind}}
"""
STANDS_STILL = "--set=compile.optimizer={SGD: {learning_rate: 0}}"


class LoadedTest(ProgramTest):
    config = ""

    def routes(self) -> list[str]:
        """Trains, and gives each kind of file that holds the weights."""
        self.lamina("train", self.write("net.yaml", self.config + SAVES_WEIGHTS), "--output", "first")
        self.lamina("convert", "first/model.keras", "converted.weights.h5")
        return ["first/model.keras", "first/checkpoint.weights.h5", "first/last.weights.h5", "converted.weights.h5"]

    def fresh(self, name: str) -> str:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return name

    def train_from(self, weights: str, config: str) -> str:
        settings = [f"--set=model.weights={weights}", "--set=data.train.csv=second.csv", STANDS_STILL]
        self.lamina("train", self.write("next.yaml", config), "--output", self.fresh("second"), *settings)
        return "second/model.keras"

    def join(self, config: str, weights: str) -> str:
        (self.folder / "joined.keras").unlink(missing_ok=True)
        section = config[: config.index("compile:")] + f"  weights: {weights}\n"
        self.lamina("convert", self.write("next.yaml", section), "joined.keras")
        return "joined.keras"

    def answers(self, model: str) -> list[str]:
        self.lamina("predict", model, "--x", "second.csv", "--output", "out.csv")
        return (self.folder / "out.csv").read_text().splitlines()

    def check_every_route(self) -> None:
        routes = self.routes()
        expected = self.answers(routes[0])
        for weights in routes:
            with self.subTest(weights):
                self.assertEqual(self.answers(self.join(self.config, weights)), expected)
                self.assertEqual(self.answers(self.train_from(weights, self.config)), expected)


class Vocabularies(LoadedTest):
    config = TEXT

    def setUp(self) -> None:
        super().setUp()
        for name, good in ("first.csv", 6), ("second.csv", 4):
            self.write(name, "text,label\n" + "great film,pos\n" * good + "awful film,neg\n" * (10 - good))

    def words_of(self, model: str) -> list[str]:
        return list(self.config_of(model)["config"]["layers"][1]["config"]["vocabulary"][2:])

    def test_every_route_brings_the_vocabulary(self) -> None:
        self.check_every_route()
        self.assertEqual(self.words_of("second/model.keras"), ["film", "great", "awful"])

    def test_it_goes_with_the_weights_that_read_its_numbers(self) -> None:
        weights = self.routes()[-1]
        renamed = TEXT.replace("name: words", "name: tokens").replace("name: head", "name: new")
        trained = self.train_from(f"{{file: {weights}, by_name: true}}", renamed)
        self.assertEqual(self.words_of(trained), ["film", "great", "awful"])
        wider = TEXT.replace("input_dim: 8", "input_dim: 9")
        trained = self.train_from(f"{{file: {weights}, skip_mismatch: true}}", wider)
        self.assertEqual(self.words_of(trained), ["film", "awful", "great"])

    def test_a_given_vocabulary_stays_only_if_it_agrees(self) -> None:
        weights = self.routes()[-1]
        longer = ["film", "great", "awful", "fine"]
        for given, expected in (longer, longer), (longer[::-1], longer[:3]):
            config = TEXT.replace("name: words", f"vocabulary: {given}")
            self.assertEqual(self.words_of(self.join(config, weights)), expected)

    def test_weights_without_their_vocabulary_are_refused(self) -> None:
        weights = self.routes()[-1]
        small = self.write("small.yaml", TEXT.replace("name: words", "name: words, max_tokens: 4"))
        self.refuses(["convert", small, "out.keras", "--weights", weights], "'words' cannot take the vocabulary")
        with h5py.File(self.folder / weights, "a") as file:
            del file["lamina"]
        self.refuses(["check", "net.yaml", f"--set=model.weights={weights}"], "Embedding 'vectors'", "'words'")
        given = TEXT.replace("name: words", "vocabulary: [film, great, awful]")
        self.assertEqual(self.answers(self.train_from(weights, given)), self.answers("first/model.keras"))

    def test_a_layer_that_is_as_wide_as_its_vocabulary(self) -> None:
        counts = "model:\n  layers: [TextVectorization: {output_mode: count}, Dense: {units: 1, activation: sigmoid}]\n"
        self.config = counts + TEXT[TEXT.index("compile:") :]
        weights = self.routes()[-1]
        self.assertEqual(self.answers(self.train_from(weights, self.config)), self.answers("first/model.keras"))
        with h5py.File(self.folder / weights, "a") as file:
            del file["lamina"]
        self.refuses(["check", "net.yaml", f"--set=model.weights={weights}"], "net.yaml:2", "lacks the vocabulary")

    def test_an_integer_lookup_in_a_nested_model(self) -> None:
        config = """\
model:
  input: {shape: [1], dtype: int64}
  layers: [Sequential: {layers: [IntegerLookup]}, Embedding: {input_dim: 3, output_dim: 1}, Flatten]
compile: {optimizer: sgd, loss: mse}
data: {train: {x: x.npy, y: x.npy}}
"""
        np.save(self.folder / "x.npy", [[7], [7], [5]])
        self.lamina("train", self.write("net.yaml", config + SAVES_WEIGHTS), "--output", "first")
        np.save(self.folder / "x.npy", [[5], [5], [7]])
        for weights in "first/model.keras", "first/last.weights.h5":
            self.lamina(
                "train", "net.yaml", "--output", self.fresh("r"), f"--set=model.weights={weights}", STANDS_STILL
            )
            self.check_outputs("r/model.keras", [[5], [7]], *self.predict("first/model.keras", [[5], [7]]))

    def test_a_run_of_the_first_release_keeps_the_vocabulary_that_it_made(self) -> None:
        self.check_resumes(VERSION1 / "readapted.yaml")
        self.assertEqual(self.words_of("run/model.keras"), ["film", "awful", "great"])


class Encodings(LoadedTest):
    config = TABLE

    def setUp(self) -> None:
        super().setUp()
        rows = [(n * 7 % 13, n * 100 % 17, ["owl", "tit", "wren"][n % 3]) for n in range(18)]
        self.write("first.csv", "a,b,kind\n" + "".join(f"{a},{b},{kind}\n" for a, b, kind in rows))
        self.write("second.csv", "b,a,kind\n" + "".join(f"{b},{a},{kind}\n" for a, b, kind in rows[:9]))

    def encoding_in(self, model: str) -> Any:
        with zipfile.ZipFile(self.folder / model) as archive:
            image = io.BytesIO(archive.read("model.weights.h5"))
        with h5py.File(image) as file:
            attachments = json.loads(file["lamina/contents"][()])["attachments"] if "lamina" in file else None
        return (attachments or {}).get("encoding")

    def test_every_route_brings_the_columns_and_classes(self) -> None:
        self.check_every_route()
        self.assertEqual(self.answers("second/model.keras")[0], "owl,tit,wren")

    def test_the_classes_come_only_with_the_last_layer(self) -> None:
        weights = self.routes()[-1]
        features = self.encoding_in("first/model.keras")["features"]
        cut = TABLE.replace(", Dense: {units: 3, activation: softmax, name: head}", "")
        for config, options in [
            (TABLE.replace("name: head", "name: new"), "by_name: true"),
            (TABLE.replace("units: 3", "units: 2"), "skip_mismatch: true"),
            (cut, "by_name: true"),
        ]:
            with self.subTest(config):
                encoding = self.encoding_in(self.join(config, f"{{file: {weights}, {options}}}"))
                self.assertEqual((encoding["features"], encoding["targets"]), (features, []))

    def test_the_columns_come_only_with_the_first_layer(self) -> None:
        weights = f"{{file: {self.routes()[-1]}, by_name: true}}"
        self.assertIsNone(self.encoding_in(self.join(TABLE.replace("name: low", "name: new"), weights)))

    def test_loaded_statistics_are_not_adapted_anew(self) -> None:
        config = """\
model: {input: {shape: [1]}, layers: [Normalization, Dense: {units: 1}]}
compile: {optimizer: sgd, loss: mse}
data: {train: {x: x.npy, y: x.npy}}
"""
        # These have the statistics that a layer has before it adapts.
        np.save(self.folder / "x.npy", [[-1.0], [1.0]])
        self.lamina("train", self.write("net.yaml", config + SAVES_WEIGHTS), "--output", "first")
        np.save(self.folder / "x.npy", [[10.0], [30.0]])
        self.lamina("train", "net.yaml", "--output", "r", "--set=model.weights=first/last.weights.h5", STANDS_STILL)
        self.check_outputs("r/model.keras", [[3]], *self.predict("first/model.keras", [[3]]))


if __name__ == "__main__":
    main()
