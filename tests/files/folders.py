"""Texts and pictures: folders.py LAMINA."""

import io
import os
import shutil
import struct
import subprocess
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from data_harness import CLASSIFIER, DataTest, dense, is_sanitized
from PIL import Image

from harness import PROGRAM, main

KEPT = Path(__file__).resolve().parent / "checkpoints/version1"
# What is stored under each EXIF orientation, of an upright picture.
STORED: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x, 1),
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: lambda x: np.rot90(x, -1),
}


def encoded(pixels: np.ndarray, kind: str = "PNG", mode: str | None = None, turn: int = 1, **options: Any) -> bytes:
    exif = Image.Exif()
    exif[0x112] = turn
    file = io.BytesIO()
    picture = Image.fromarray(np.ascontiguousarray(STORED[turn](pixels) if turn > 1 else pixels))
    (picture.convert(mode) if mode else picture).save(file, kind, **({"exif": exif} if turn > 1 else {}), **options)
    return file.getvalue()


def raw_png(width: int, height: int, depth: int, color_type: int, rows: bytes) -> bytes:
    def chunk(name: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))
    gamma = chunk(b"gAMA", struct.pack(">I", 100_000))
    return b"\x89PNG\r\n\x1a\n" + header + gamma + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def deep_png(pixels: np.ndarray) -> bytes:
    rows = b"".join(b"\0" + (row.astype("u2") * 257).astype(">u2").tobytes() for row in pixels)
    return raw_png(pixels.shape[1], pixels.shape[0], 16, 2 if pixels.ndim == 3 else 0, rows)


def with_alpha(pixels: np.ndarray) -> np.ndarray:
    return np.dstack([pixels, np.full(pixels.shape[:2], 255, "u1")])


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, shape, "u1")


class Pictures(DataTest):
    def fill(self, pictures: Any, save: Callable[[np.ndarray], bytes] = encoded, ending: str = ".png") -> None:
        shutil.rmtree(self.folder / "p", ignore_errors=True)
        for i, pixels in enumerate(pictures):
            self.save(f"p/{['cat', 'dog'][i % 2]}/{i:02}{ending}", save(pixels))

    def reader(self, size: list[int], color: str = "rgb") -> str:
        self.fill(noise(2, 2, 2))
        return self.encoder({"images": "p", "size": size, "color": color}, 2, CLASSIFIER)

    def test_a_folder_saved_in_each_way_trains_to_the_same_bits_as_the_clean_one(self) -> None:
        def trained(color: str) -> Any:
            layers = [{"Rescaling": {"scale": 0.004}}, "Flatten", dense(2, "softmax")]
            source = {"images": "p", "size": [4, 5], "color": color}
            return self.bits(self.train(source, layers, CLASSIFIER, validation_split=0.25))

        gray = noise(8, 6, 9)
        colored = np.repeat(gray[..., None], 3, -1)
        for color in ["rgb", "gray"]:
            self.fill(colored)
            clean = trained(color)
            for way, (pictures, save, ending) in {
                "gray": (gray, encoded, ".png"),
                "alpha": (colored, lambda x: encoded(with_alpha(x)), ".png"),
                "gray and alpha": (gray, lambda x: encoded(with_alpha(x)), ".png"),
                "palette": (gray, lambda x: encoded(x, mode="P"), ".png"),
                "16 bits": (colored, deep_png, ".png"),
                "16 bits of gray": (gray, deep_png, ".png"),
                "EXIF rotation": (colored, lambda x: encoded(x, turn=6), ".png"),
                "upper case": (colored, encoded, ".PNG"),
                "wrong extension": (colored, encoded, ".JPEG"),
            }.items():
                with self.subTest(way, color=color):
                    self.fill(pictures, save, ending)
                    for name in [".DS_Store", "cat/Thumbs.db", "cat/._00.png", "dog/desktop.ini", "__MACOSX/a.png"]:
                        self.save(f"p/{name}", "clutter")
                    self.assertEqual(trained(color), clean)
                    self.assertEqual(self.warnings, "")
        self.fill(gray ^ 1)
        self.assertNotEqual(trained("gray"), clean)

    def save_hard_pictures(self) -> None:
        black = np.zeros((1, 3, 4), "u1")
        black[0, :, 3] = [255, 51, 0]
        self.save("hard/0_ink.png", encoded(black))
        self.save("hard/1_gray_ink.png", encoded(black[..., 2:]))
        palette = Image.fromarray(np.array([[0, 1, 2]], "u1"), "P")
        palette.putpalette([0] * 9)
        palette.save(self.folder / "hard/2_palette.png", transparency=bytes([255, 51, 0]))
        self.save("hard/3_deep.png", raw_png(3, 1, 16, 0, b"\0" + struct.pack(">3H", 3, 250, 65535)))
        self.save("hard/4_deep_ink.png", raw_png(3, 1, 16, 4, b"\0" + struct.pack(">6H", 3, 65535, 0, 65533, 0, 0)))

    def check_hard_pictures(self, model: str, as_shown: bool) -> None:
        shown = [[0, 204, 255]] * 3 + [[3 / 257, 250 / 257, 255], [3 / 257, 2 / 257, 255]]
        in_keras = [[0, 0, 0]] * 3 + [[0, 0, 255], [0, 0, 0]]
        found = self.inputs_of(model, "hard")
        expected = np.array(shown if as_shown else in_keras)[:, None, :, None]
        np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), rtol=1e-6, err_msg=model)

    def test_a_new_model_sees_transparent_pictures_on_white_and_all_16_bits(self) -> None:
        self.save_hard_pictures()
        for color in ["rgb", "gray"]:
            self.check_hard_pictures(self.reader([1, 3], color), as_shown=True)
        self.write("new.yaml", "model: {input: {shape: [1, 3, 1]}, layers: [Identity: {name: seen}]}")
        self.lamina("convert", "new.yaml", "new.keras")
        self.check_hard_pictures("new.keras", as_shown=True)

    def test_weights_from_keras_keep_its_reading_by_every_route(self) -> None:
        self.save_hard_pictures()
        self.fill(noise(2, 2, 2))
        layers = [{"Identity": {"name": "seen"}}, "Flatten", dense(2, "softmax")]
        model = {"input": {"shape": [1, 3, 1]}, "layers": layers}
        source = {"images": "p", "size": [1, 3], "color": "gray"}
        # Without the group /lamina, it is a weights file as Keras writes it.
        self.lamina("convert", self.config(source, model, CLASSIFIER), "theirs.weights.h5")
        with h5py.File(self.folder / "theirs.weights.h5", "r+") as file:
            del file["lamina"]
        self.lamina("convert", "net.yaml", "theirs.keras", "--weights", "theirs.weights.h5")
        self.check_hard_pictures("theirs.keras", as_shown=False)
        nested = [layers[0], {"Model": {"file": "theirs.keras"}}]
        for route in ["theirs.keras", {**model, "weights": "theirs.weights.h5"}, {**model, "layers": nested}]:
            self.check_hard_pictures(self.train(source, route, CLASSIFIER), as_shown=False)

    def test_a_model_of_version_1_keeps_keras_s_reading(self) -> None:
        """lamina 0.1.0 has trained it, as `reader([1, 3], "gray")` does."""
        self.save_hard_pictures()
        kept = str(KEPT / "picture_reader.keras")
        self.check_hard_pictures(kept, as_shown=False)
        self.fill(noise(2, 2, 2))
        trained_on = self.train({"images": "p", "size": [1, 3], "color": "gray"}, kept, CLASSIFIER)
        self.check_hard_pictures(trained_on, as_shown=False)

    def test_all_unreadable_pictures_are_named_at_once(self) -> None:
        self.fill(noise(8, 2, 2))
        bad = [self.save(f"p/{['cat', 'dog'][i % 2]}/bad{i:03}.jpg", b"") for i in range(400)]
        for size in [2, 256]:
            layers = ["GlobalAveragePooling2D", dense(2, "softmax")]
            config = self.config({"images": "p", "size": [size]}, layers, CLASSIFIER, validation_split=0.5)
            self.refuses(
                ["check", config], "400 pictures cannot be read", *[f"{name}: the file is empty" for name in bad]
            )

    def test_predict_takes_several_pictures_and_folders(self) -> None:
        model = self.reader([2, 2])
        self.fill(noise(4, 2, 2))
        whole = {f"p/{row[0]}": row[1:] for row in self.predictions(model, "p")[1:]}
        rows = self.predictions(model, "p/dog/03.png", "--x", "p/cat", "p/dog/01.png")[1:]
        self.assertEqual([row[0] for row in rows], ["p/dog/03.png", "p/cat/00.png", "p/cat/02.png", "p/dog/01.png"])
        self.assertEqual({row[0]: row[1:] for row in rows}, whole)
        self.refuses(["predict", model, "--output", "o.csv", "--x", "p/cat/00.png", "absent.png"], "absent.png")
        self.refuses(["predict", model, "--output", "o.csv", "--x", "p/cat/00.png", "x.npy"], "the only --x")

    def test_without_class_names_a_folder_must_show_each_class_s_number(self) -> None:
        def folder(name: str, classes: dict[str, int]) -> str:
            for subfolder, number in classes.items():
                self.save(f"{name}/{subfolder}/1.png", encoded((np.arange(12) == number).astype("u1")[None]))
            return name

        model = {"input": {"shape": [1, 12, 1]}, "layers": ["Flatten", "Softmax"]}
        self.lamina("convert", self.config(None, model, CLASSIFIER), "m.keras")
        letters = {letter: number for number, letter in enumerate("abcdefghijkl")}
        self.assertEqual(self.scores("m.keras", folder("all", letters))["accuracy"], 1)
        del letters["a"]
        self.refuses(["evaluate", "m.keras", "--x", folder("some", letters)], "11 subfolders", "12 classes")
        (self.folder / "some/a").mkdir()
        self.assertEqual(self.scores("m.keras", "some")["accuracy"], 1)
        self.assertEqual(self.scores("m.keras", folder("numbers", {str(i): i for i in range(12)}))["accuracy"], 1)
        self.assertEqual(self.scores("m.keras", folder("few", {"02": 2, "10": 10}))["accuracy"], 1)
        trained = self.train({"images": "numbers", "size": [1, 12]}, ["Flatten", dense(12, "softmax")], CLASSIFIER)
        self.assertEqual(self.predictions(trained, "few")[0][1:], [str(i) for i in range(12)])

    def test_each_orientation_and_kind_of_jpeg_is_read_upright(self) -> None:
        # Flat blocks of 8 by 8 come through JPEG nearly as they are.
        upright = noise(2, 3, 3).repeat(8, 0).repeat(8, 1)
        best: dict[str, Any] = {"quality": 100, "subsampling": 0}
        files = [encoded(upright, "JPEG", turn=turn, **best) for turn in range(1, 9)]
        files += [encoded(upright, "JPEG", progressive=True, **best), encoded(upright, "JPEG", "CMYK", **best)]
        for i, content in enumerate(files):
            self.save(f"new/{i}.jpg", content)
        found = self.inputs_of(self.reader([16, 24]), "new")
        np.testing.assert_allclose(found, np.broadcast_to(upright, (10, 16, 24, 3)), atol=2)
        np.testing.assert_array_equal(found[:8], np.broadcast_to(found[0], (8, 16, 24, 3)))

    def test_pictures_are_resized_as_the_resizing_layer_does(self) -> None:
        pixels = noise(7, 10, 3)
        self.save("one.png", encoded(pixels))
        self.write("resize.yaml", "model: {input: {shape: [7, 10, 3]}, layers: [Resizing: {height: 12, width: 4}]}")
        self.lamina("convert", "resize.yaml", "resize.keras")
        expected = self.predict("resize.keras", pixels[None])[0]
        np.testing.assert_allclose(self.inputs_of(self.reader([12, 4]), "one.png"), expected, atol=1e-3)
        gray = self.inputs_of(self.reader([7, 10], "gray"), "one.png")
        np.testing.assert_allclose(gray[0, ..., 0], pixels @ [0.299, 0.587, 0.114], atol=1.01)

    def test_the_split_is_stratified_and_follows_the_seed(self) -> None:
        for i in range(15):
            self.save(f"p/{'ab'[i >= 10]}/{i}.png", encoded((np.arange(15) == i).astype("u1")[None]))
        source = {"images": "p", "size": [1, 15], "color": "gray"}
        config = self.config(
            source, ["Flatten", "Normalization", dense(2, "softmax")], CLASSIFIER, validation_split=0.2
        )
        held_out = []
        for run, seed in enumerate([1, 1, 2]):
            self.lamina("train", config, "--set", f"seed={seed}", "--output", f"run{run}")
            held_out.append(np.flatnonzero(self.weights_of(f"run{run}/model.keras")["normalization"][0] == 0).tolist())
            self.assertEqual([i >= 10 for i in held_out[-1]], [False, False, True])
        self.assertEqual(held_out[0], held_out[1])
        self.assertNotEqual(held_out[0], held_out[2])

    def test_evaluate_and_predict_take_folders(self) -> None:
        self.fill([np.full((3, 3), 255 * (i % 2), "u1") for i in range(8)])
        self.save("p/cat/notes.md", "")
        layers = ["Normalization", "GlobalAveragePooling2D", dense(2, "softmax")]
        fast = {**CLASSIFIER, "optimizer": {"SGD": {"learning_rate": 1}}}
        model = self.train({"images": "p", "size": [2, 2]}, layers, fast, epochs=5)
        self.assertIn("'cat/notes.md' is left out", self.warnings)
        shutil.copytree(self.folder / "p/dog", self.folder / "dogs/dog")
        self.assertEqual(self.scores(model, "dogs")["accuracy"], 1)
        self.save("new/=a.png", encoded(np.full((5, 4), 250, "u1")))
        self.save("new/more/b.jpg", encoded(np.full((5, 4), 3, "u1"), "JPEG"))
        expected = [["file", "label"], ["'=a.png", "dog"], ["more/b.jpg", "cat"]]
        self.assertEqual(self.predictions(model, "new", "--labels"), expected)
        self.refuses(["evaluate", model, "--x", "new"], "no class 'more'")
        self.refuses(["evaluate", model, "--x", "p/dog"], "a subfolder for each class")
        self.refuses(["evaluate", model, "--x", self.save("t.csv", "a\n1\n")], "trained on pictures")

    def test_an_unreadable_picture_is_named(self) -> None:
        png, jpeg = encoded(noise(40, 40)), encoded(noise(40, 40), "JPEG")
        size = jpeg.index(b"\xff\xc0") + 5
        config = self.config({"images": "p", "size": [2, 2]}, ["Flatten", dense(2, "softmax")], CLASSIFIER)
        for name, content, cause in [
            ("a.png", png[:-200], "this PNG picture cannot be read: the file is cut short"),
            ("a.png", png[:100] + bytes([png[100] ^ 1]) + png[101:], "this PNG picture cannot be read"),
            ("a.jpg", jpeg[:-200], "this JPEG picture cannot be read"),
            ("a.jpg", b"", "the file is empty"),
            ("a.ppm", encoded(noise(4, 4), "PPM"), "this is no PNG, JPEG, BMP, GIF, WebP or TIFF picture"),
            ("a.png", raw_png(900_000, 900_000, 8, 2, b""), "the picture has 900000 by 900000 pixels, more than"),
            ("a.jpg", jpeg[:size] + b"\xea\x60" * 2 + jpeg[size + 4 :], "the picture has 60000 by 60000 pixels"),
        ]:
            self.fill(noise(4, 2, 2))
            self.save(f"p/dog/{name}", content)
            self.refuses_under_cap(["check", config], f"p/dog/{name}: {cause}")
        self.fill(noise(4, 2, 2))
        os.symlink("..", self.folder / "p/dog/loop")
        self.refuses(["check", config], "a second time")

    def test_a_large_folder_is_read_batch_by_batch_to_the_same_bits(self) -> None:
        self.fill(noise(48, 4, 4))
        layers = [{"MaxPooling2D": {"pool_size": 256}}, "Normalization", "Flatten", dense(2, "softmax")]
        config = self.config({"images": "p", "size": [512, 512]}, layers, CLASSIFIER, batch_size=2)
        self.lamina("train", config, "--output", "whole", "--device", "cpu")
        # They take 150 MB, more than an eighth of the cap.
        done = self.capped(1 << 30, "train", "net.yaml", "--output", "capped")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.bits("capped/model.keras"), self.bits("whole/model.keras"))
        self.save("p/cat/00.png", encoded(noise(4, 4) ^ 1))
        self.assertEqual(self.capped(1 << 30, "train", "net.yaml", "--output", "capped", "--resume").returncode, 2)

    def test_a_large_set_is_held_as_bytes_and_gives_the_same_bits_where_it_does_not_fit(self) -> None:
        # They take 150 MB as bytes, more than an eighth of the cap.
        self.fill(noise(192, 4, 4))
        self.save("p/cat/deep.png", raw_png(1, 1, 16, 0, b"\0" + struct.pack(">H", 300)))
        layers = [{"Identity": {"name": "seen"}}, {"AveragePooling2D": {"pool_size": 1, "strides": 100}}]
        layers += ["Normalization", "Flatten", dense(2, "softmax")]
        config = self.config({"images": "p", "size": [512, 512]}, layers, CLASSIFIER, batch_size=2)
        run = subprocess.Popen([PROGRAM, "train", config, "--output=whole", "--device=cpu", "--quiet"], cwd=self.folder)
        _, run.returncode, usage = os.wait4(run.pid, 0)
        self.assertEqual(run.returncode, 0)
        if not is_sanitized():
            self.assertLess(usage.ru_maxrss << 10, 300e6)
        done = self.capped(1 << 30, "train", "net.yaml", "--output", "capped")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.bits("capped/model.keras"), self.bits("whole/model.keras"))
        # One picture alone is rounded as it was among the others.
        self.write("exact.yaml", "model: {input: {shape: [512, 512, 3]}, layers: [Identity: {name: seen}]}")
        self.lamina("convert", "exact.yaml", "exact.keras")
        alone = self.inputs_of("whole/model.keras", "p/cat/00.png")
        np.testing.assert_array_equal(alone, alone.round())
        np.testing.assert_allclose(alone, self.inputs_of("exact.keras", "p/cat/00.png"), atol=0.501)
        np.testing.assert_allclose(self.inputs_of("whole/model.keras", "p/cat/deep.png"), 300 / 257, rtol=1e-6)

    def test_a_picture_that_is_decoded_in_each_epoch_must_not_change(self) -> None:
        if is_sanitized():
            self.skipTest("a sanitizer cannot run under a memory cap")
        self.fill(noise(192, 4, 4))
        layers = [{"AveragePooling2D": {"pool_size": 1, "strides": 512}}, "Flatten", dense(2, "softmax")]
        config = self.config({"images": "p", "size": [512, 512]}, layers, CLASSIFIER, batch_size=2, epochs=20)
        with ThreadPoolExecutor() as pool:
            run = pool.submit(self.capped, 1 << 30, "train", config, "--output=run")
            while not run.done() and not (self.folder / "run").exists():
                time.sleep(0.01)
            for path in (self.folder / "p").rglob("*.png"):
                with path.open("ab") as file:
                    file.write(b"more")
        self.assertEqual(run.result().returncode, 2)
        self.assertIn(".png: the file has changed", run.result().stderr)


class Texts(DataTest):
    REVIEWS = [("Bad, so BAD", "neg"), ("dull\ncafé", "neg"), ("so good", "pos"), ("Good fun, good", "pos")]
    FAST = {**CLASSIFIER, "optimizer": {"SGD": {"learning_rate": 1}}}

    def setUp(self) -> None:
        super().setUp()
        self.save("t.csv", "id,review,label\n" + "".join(f'{i},"{a}",{b}\n' for i, (a, b) in enumerate(self.REVIEWS)))
        for i, (text, label) in enumerate(self.REVIEWS):
            content = (text + "\n").replace("\n", "\r\n").encode(["utf-16", "cp1252", "utf-8-sig", "utf-8"][i])
            self.save(f"texts/{label}/{i}.{'TXT' if i else 'txt'}", content)
        self.table = {"csv": "t.csv", "text": "review", "target": "label"}

    def vocabulary(self, model: str) -> list[str]:
        return self.config_of(model)["config"]["layers"][1]["config"]["vocabulary"]

    def test_a_column_and_a_folder_of_the_same_texts_train_to_the_same_bits(self) -> None:
        embedding = [{"Embedding": {"input_dim": 8, "output_dim": 4, "mask_zero": True}}, "GlobalAveragePooling1D"]
        for first in [["TextVectorization", *embedding], [{"TextVectorization": {"output_mode": "tf_idf"}}]]:
            layers = [*first, dense(2, "softmax")]
            models = [self.train(source, layers, self.FAST, epochs=30) for source in [self.table, {"texts": "texts"}]]
            self.assertEqual(self.bits(models[0]), self.bits(models[1]))
            self.assertEqual(self.vocabulary(models[1])[-7:], ["[UNK]", "good", "so", "bad", "fun", "dull", "café"])
            self.save("new.csv", "text,review\nfun new words,fun new words\nbad,bad\n")
            for model in models:
                self.assertEqual(self.predictions(model, "new.csv", "--labels"), [["label"], ["pos"], ["neg"]])
                self.assertEqual(self.scores(model, "texts")["accuracy"], 1)

    def test_the_vocabulary_comes_from_the_training_rows(self) -> None:
        model = {
            "input": {"shape": [1], "dtype": "string"},
            "layers": [{"TextVectorization": {"output_mode": "multi_hot"}}, dense(2, "softmax")],
        }
        trained = self.train(self.table, model, CLASSIFIER, validation_split=0.25)
        self.assertEqual(self.vocabulary(trained), ["[UNK]", "so", "bad", "good", "dull", "café"])

    def test_strings_and_numbers_are_inputs_of_their_own(self) -> None:
        layers = [
            {"StringLookup": {"output_mode": "one_hot", "inputs": "input_0", "name": "kind"}},
            {"Concatenate": {"inputs": ["kind", "input_1"], "name": "seen"}},
            dense(1),
        ]
        self.save("k.csv", "k,n,y\na b,1,0\nc,3,0\na b,1,0\nc,3,0\n")
        model = self.train({"csv": "k.csv", "text": "k", "features": "n", "target": "y"}, layers)
        found = self.inputs_of(model, self.save("new.csv", "n,k\n2,a b\n5,d\n"))
        self.assertEqual(found.tolist(), [[0, 0, 1, 0], [1, 0, 0, 3]])

    def test_a_model_that_does_not_fit_the_text_is_refused(self) -> None:
        rest = [{"Embedding": {"input_dim": 7, "output_dim": 2}}, "GlobalAveragePooling1D", dense(2, "softmax")]
        self.refuses(["check", self.config(self.table, ["TextVectorization", *rest], CLASSIFIER)], "has 8 tokens")
        self.refuses(["check", self.config(self.table, rest, CLASSIFIER)], "TextVectorization")
        plain = {"csv": "t.csv", "target": "label"}
        self.refuses(["check", self.config(plain, ["TextVectorization", *rest], CLASSIFIER)], "`text: COLUMN`")


if __name__ == "__main__":
    main()
