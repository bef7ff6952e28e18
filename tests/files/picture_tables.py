"""Tables that name pictures: picture_tables.py LAMINA."""

import io
import subprocess
from pathlib import Path

import h5py
import numpy as np
from data_harness import CLASSIFIER, DataTest, dense
from PIL import Image

from harness import PROGRAM, main

ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"
LABELS = ["blue", "green", "red"]
# Which labels each picture has. Each shows as its colour's channel.
MARKS = np.array([[number >> bit & 1 for bit in range(3)] for number in range(8)] * 2)
FAST = {"Adam": {"learning_rate": 0.1}}
SEVERAL = {"optimizer": FAST, "loss": "binary_crossentropy"}
POOL = [{"Rescaling": {"scale": 0.01, "offset": -1}}, "GlobalAveragePooling2D"]


class PictureTableTest(DataTest):
    def setUp(self):
        super().setUp()
        self.pixels = np.stack([np.full((4, 4, 3), marks[::-1] * 200 + i, "u1") for i, marks in enumerate(MARKS)])
        for i, pixels in enumerate(self.pixels):
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "PNG")
            self.save(f"data/photos/é{i}.png", file.getvalue())

    def table(self, header, cells, path="photos/é{}.png", name="data/list.csv", end=""):
        lines = [f"path,{header}", *(f"{path.format(i)},{cell}" for i, cell in enumerate(cells))]
        return self.save(name, "\n".join(lines) + "\n" + end)

    def source(self, target, **more):
        return {"csv": "data/list.csv", "image": "path", "target": target, "size": [4, 4], **more}

    def test_a_table_gives_each_row_its_picture_however_the_path_is_spelled(self):
        kinds = np.where(MARKS[:, 0], "blue", "plain")
        table = self.table("kind,remark", [f"{kind},x" for kind in kinds])
        model = self.train(
            self.source("kind"), [*POOL, dense(2, "softmax")], {**CLASSIFIER, "optimizer": FAST}, epochs=30
        )
        self.assertIn("'remark' is left out, because `image` alone", self.warnings)
        self.assertEqual(self.scores(model, table)["accuracy"], 1)
        rows = self.predictions(model, table, "--labels")
        self.assertEqual(rows, [["path", "kind"], *([f"photos/é{i}.png", kind] for i, kind in enumerate(kinds))])
        self.assertEqual(self.predictions(model, "data/photos/é1.png", "--labels")[1], ["é1.png", "blue"])
        absolute = f"{self.folder}/data/photos/é{{}}.png"
        for path in ["photos\\é{}.png", "photos/é{}", "./photos/e\u0301{}.PNG", absolute]:
            self.lamina("encode", model, "--x", self.table("kind", kinds, path, end=",\n"), "--output", "x.npy")
            np.testing.assert_array_equal(np.load(self.folder / "x.npy"), self.pixels)

    def test_several_labels_train_alike_as_numbers_as_words_and_as_lists(self):
        lists = [[name for name, mark in zip(LABELS, marks, strict=True) if mark] for marks in MARKS]
        forms = [
            ("blue,green,red", [",".join(map(str, marks)) for marks in MARKS], self.source(LABELS)),
            ("blue,green,red", [",".join(np.where(marks, "Yes", "no")) for marks in MARKS], self.source(LABELS)),
            ("blue,green,red", [",".join(np.where(marks, "TRUE", "FALSE")) for marks in MARKS], self.source(LABELS)),
            ("tags", [" ".join(each) for each in lists], self.source("tags", label_separator=" ")),
            ("tags", [" ".join(each) for each in lists], self.source("tags")),
            ("tags", [f'"{", ".join(each)}"' for each in lists], self.source("tags")),
            ("tags", [f'"{each}"' for each in lists], self.source("tags")),
            ("tags", ["; ".join(each[::-1]) for each in lists], self.source("tags")),
        ]
        results = []
        for (header, cells, source), separator in zip(forms, ";;;  ,,;", strict=True):
            table = self.table(header, cells)
            model = self.train(
                source, [*POOL, dense(3, "sigmoid")], {**SEVERAL, "metrics": ["binary_accuracy"]}, epochs=30
            )
            results.append(self.bits(model))
            self.assertEqual(self.scores(model, table)["binary_accuracy"], 1)
            self.assertEqual(self.predictions(model, table)[0], ["path", *LABELS])
            found = [row[1:] for row in self.predictions(model, table, "--labels")[1:]]
            joined = [[separator.join(each)] for each in lists]
            self.assertEqual(found, joined if header == "tags" else MARKS.astype(str).tolist())
        self.assertEqual(results, results[:1] * len(forms))
        self.refuses(["evaluate", model, "--x", self.table("tags", ["red", "gren"])], "list.csv:3", "'green'")
        # Fewer labels in new data keep their units.
        self.table("tags", ["red" if marks[2] else "" for marks in MARKS])
        later = self.train(source, model, {**SEVERAL, "optimizer": {"SGD": {"learning_rate": 0}}})
        self.assertEqual([row[1:] for row in self.predictions(later, table, "--labels")[1:]], joined)

    def test_names_and_numbers_with_commas_or_spaces_are_no_lists(self):
        names = ["dog", "hot dog", "hot pot", "pot", "tea pot"]
        pairs = [f"{size} {color}" for size in ("small", "large", "huge", "tiny") for color in (*LABELS, "gray")]
        for classes in [names, pairs, ['"crane, bird"', "crane", '"kite, bird"']]:
            table = self.table("kind", np.resize(classes, 16))
            model = self.train(self.source("kind"), [*POOL, dense(len(classes), "softmax")], CLASSIFIER)
            self.assertCountEqual(self.predictions(model, table)[0][1:], [name.strip('"') for name in classes])
        table = self.table("y", [f'"{i // 4},{i % 4}"'.replace(",0", "") for i in range(16)])
        model = self.train(self.source("y"), [*POOL, dense(1)])
        self.assertEqual(self.predictions(model, table)[0], ["path", "y"])

    def test_copies_of_a_picture_all_train_or_all_validate(self):
        kinds = ["ab"[i % 2] for i in range(16)]
        self.save("data/list.csv", "path,kind\n" + "".join(f"photos/é{i}.png,{kinds[i]}\n" for i in range(16)) * 3)
        for i in range(48):
            self.save(f"copies/{kinds[i % 16]}/{i}.png", (self.folder / f"data/photos/é{i % 16}.png").read_bytes())
        layers = [*POOL, dense(2, "softmax")]
        for source in [self.source("kind"), self.source("kind", split="random"), {"images": "copies", "size": [4, 4]}]:
            model = self.train(source, layers, CLASSIFIER, validation_split=0.25)
            self.assertIn("only 16 different pictures", self.warnings)
            # A later run may validate only on pictures that this one has never seen: 4, with their 3 copies each.
            later = self.train(source, model, CLASSIFIER, validation_split=0.9)
            self.assertIn("validation takes 4 different pictures", self.warnings)
            self.assertIn("On the 12 validation rows", self.lamina("summary", later).stdout)
        self.train(self.source("kind", split="last"), layers, CLASSIFIER, validation_split=0.25)
        self.assertIn("may validate, and flatter", self.warnings)

    def test_paths_and_the_parts_of_a_data_set_are_not_learned_as_values(self):
        def refuses(source, *causes):
            self.refuses(["check", self.save("auto.yaml", f"data: {{train: {source}}}")], *causes)

        self.table("n,kind", [f"{i % 5},{'ab'[i % 2]}" for i in range(16)])
        refuses("{csv: data/list.csv, target: kind}", "`image: 'path'`")
        refuses("{csv: data/list.csv, target: kind, images: data}", "as 'image'")
        self.lamina("check", self.save("auto.yaml", "data: {train: {csv: data/list.csv, target: kind, drop: path}}"))
        self.table("mask", [f"photos/é{i}.png" for i in range(16)])
        refuses("{csv: data/list.csv, image: path, target: mask}", "masks: FOLDER")
        for name in ["a/Training_Set/x", "a/test/x", "b/images", "b/masks", "c/train", "c/test", "c/bus"]:
            self.save(f"{name}/0.png", (self.folder / "data/photos/é0.png").read_bytes())
        refuses("{images: a}", "a/Training_Set as `data.train`")
        refuses("{images: b}", "masks: b/masks")
        self.lamina("check", self.save("auto.yaml", "data: {train: {images: c}}"))

    def test_the_default_model_gets_a_sigmoid_unit_for_each_label(self):
        words = self.table(
            "blue,green,red", [",".join(np.where(marks, "yes", "no")) for marks in MARKS], name="data/a.csv"
        )
        lists = self.table("tags", ["|".join(np.array(LABELS)[marks > 0]) for marks in MARKS], name="data/b.csv")
        for table, target in [(words, LABELS), (lists, "tags")]:
            self.save(
                "auto.yaml", f"{{data: {{train: {{csv: {table}, image: path, target: {target}}}}}, fit: {{epochs: 1}}}}"
            )
            self.lamina("train", "auto.yaml", "--output", Path(table).stem)
            self.assertEqual(self.predictions(f"{Path(table).stem}/model.keras", table)[0], ["path", *LABELS])
        self.assertRegex(self.lamina("summary", "b/model.keras").stdout, r"(?s)3 labels: blue, gr.*tags +binary acc")

    def test_numbers_beside_a_picture_are_a_second_input(self):
        sizes = np.arange(16.0) % 5
        table = self.table(
            "size,price", [f"{size},{size + 3 * marks[0]}" for size, marks in zip(sizes, MARKS, strict=True)]
        )
        layers = [
            {"Rescaling": {"scale": 0.01, "inputs": "input_0"}},
            {"GlobalAveragePooling2D": {"name": "colors"}},
            {"Concatenate": {"inputs": ["colors", "input_1"]}},
            dense(1),
        ]
        source = self.source("price", features=["size"], augment="RandomFlip")
        model = self.train(source, layers, {"optimizer": FAST, "loss": "mse"}, epochs=60)
        self.assertLess(self.scores(model, table)["loss"], 0.05)
        self.lamina("encode", model, "--x", table, "--output", "x.h5")
        with h5py.File(self.folder / "x.h5") as file:
            np.testing.assert_array_equal(file["output_0"], self.pixels)
            np.testing.assert_allclose(file["output_1"][:, 0], (sizes - sizes.mean()) / sizes.std(), atol=1e-6)
        self.refuses(["predict", model, "--x", "data/photos", "--output", "y.csv"], "needs a table")
        words = [ON_RANKS, "2", PROGRAM, "train", "net.yaml", "--quiet", "--output", "ranks"]
        subprocess.run(words, cwd=self.folder, check=True, capture_output=True)
        self.assertLess(self.scores("ranks/model.keras", table)["loss"], 0.05)
        self.lamina("train", "net.yaml", "--output", "folds", "--folds", "2", "--set", "fit.epochs=1")

    def test_mixing_pictures_mixes_their_classes(self):
        self.table("kind", np.where(MARKS[:, 0], "blue", "plain"))
        layers, compile = [*POOL, dense(2, "softmax")], {"optimizer": FAST, "loss": "categorical_crossentropy"}
        source = self.source("kind", augment={"MixUp": {"alpha": 50}})
        plain, mixed = (
            self.last_logs(self.train(s, layers, compile, epochs=30))["loss"] for s in [self.source("kind"), source]
        )
        # Halves of two classes cost log 2 at least, and about half of the pairs are such.
        self.assertLess(plain, 0.05)
        self.assertGreater(mixed, 0.15)
        self.refuses(["train", self.config(source, layers, CLASSIFIER)], "MixUp", "categorical_crossentropy")

    def test_bad_tables_are_refused_with_their_lines(self):
        def refuses(source, *causes):
            self.refuses(["train", self.config(source, [*POOL, dense(1)]), "--output", "bad"], *causes)
            self.assertFalse((self.folder / "bad").exists())

        self.table("y", range(18))
        refuses(self.source("y"), "list.csv:18", "é16.png", "list.csv:19", "table's folder")
        self.table("y", range(16), end=",5\n")
        refuses(self.source("y"), "list.csv:18", "names no picture")
        self.table("y", ["cat", "dog"] * 8, end="photos/é3.png,dog\n./photos/é2.png,dog\n")
        refuses(self.source("y"), "list.csv:19", "picture of row 4 again, with another target", "cat;dog")
        self.table("y", range(16))
        refuses(self.source("y", image="file"), "no column 'file'")
        refuses(self.source("y", size=[]), "needs a 'size'")
        refuses(self.source("y", masks="data"), "'masks' is only for 'images'")
        refuses(self.source(["y", "path"], label_separator=";"), "one column")
        for number in (3, 9):
            self.save(f"data/photos/é{number}.png", "text")
        refuses(self.source("y"), "2 pictures", "é3.png", "é9.png")


if __name__ == "__main__":
    main()
