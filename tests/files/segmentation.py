"""Masks as targets and as output, and sums of losses: segmentation.py LAMINA."""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
from data_harness import DataTest, dense
from PIL import Image, ImageFilter

from harness import PROGRAM, main

ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"
COLORS = np.array([[0, 0, 0], [0, 160, 0], [200, 0, 0]], "u1")
SOURCE = {"images": "images", "masks": "masks", "size": [12, 16]}
SPARSE = {"optimizer": {"Adam": {"learning_rate": 0.1}}, "loss": "sparse_categorical_crossentropy"}
FROZEN = {"SGD": {"learning_rate": 0}}


def pixel_model(units, activation="softmax"):
    return [{"Rescaling": {"scale": 0.01}}, {"Conv2D": {"filters": units, "kernel_size": 1, "activation": activation}}]


def shapes(count=8, classes=3):
    """A block for each class but the first, in other places in each mask."""
    draw = np.random.default_rng(0)
    masks = np.zeros((count, 12, 16), "u1")
    for mask in masks:
        for number in range(1, classes):
            top, left = draw.integers(0, 7), draw.integers(0, 3) + 8 * (number - 1)
            mask[top : top + 5, left : left + 5] = number
    return masks


def with_palette(mask, colors):
    picture = Image.fromarray(mask, "P")
    picture.putpalette(np.asarray(colors, "u1").tobytes())
    return picture


def renumbered(mask):
    """As a program saves colours in a palette of each file's own."""
    order = np.roll(np.arange(3), int(mask.sum(0).argmax() + mask.sum(1).argmax()))
    return with_palette(np.argsort(order).astype("u1")[mask], COLORS[order])


class SegmentationTest(DataTest):
    def put(self, name, picture, **options):
        file = io.BytesIO()
        picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
        picture.save(file, Image.registered_extensions()[Path(name).suffix.lower()], **options)
        self.save(name, file.getvalue())

    def lay_out(self, masks, convert=lambda mask: mask, ending="png"):
        """Each class has its own colour in the pictures, so that one pixel tells it."""
        for folder in ["images", "masks"]:
            shutil.rmtree(self.folder / folder, ignore_errors=True)
        for i, mask in enumerate(masks):
            self.put(f"images/{i}.png", COLORS[np.minimum(mask, 2)])
            self.put(f"masks/{i}.{ending}", convert(mask))

    def outputs(self, model, source="images"):
        self.lamina("predict", model, "--x", source, "--output", "y.npy")
        return np.load(self.folder / "y.npy").astype("f8")

    def refuses_training(self, source, *causes, layers=None, compile=SPARSE):
        self.refuses(["train", self.config(source, layers or pixel_model(3), compile), "--output", "bad"], *causes)
        self.assertFalse((self.folder / "bad").exists())

    def test_each_way_to_save_classes_trains_alike_and_comes_back_in_its_own_form(self):
        masks, results = shapes(), []
        forms = [
            ("png", lambda mask: mask, "L"),
            ("png", lambda mask: mask * 100, "L"),
            ("png", lambda mask: mask + 1, "L"),
            ("png", lambda mask: mask.astype("u2") * 1000, "I"),
            ("png", lambda mask: COLORS[mask], "RGB"),
            ("png", lambda mask: np.dstack([mask, mask, mask, np.full_like(mask, 255)]), "L"),
            ("png", lambda mask: with_palette(mask, COLORS), "P"),
            ("png", lambda mask: with_palette(mask, COLORS * 0), "P"),
            ("png", renumbered, "RGB"),
            ("bmp", lambda mask: with_palette(mask, COLORS), "P"),
            ("gif", lambda mask: mask * 100, "L"),
            ("tif", lambda mask: mask, "L"),
        ]
        for number, (ending, convert, mode) in enumerate(forms):
            with self.subTest(number):
                self.lay_out(masks, convert, ending)
                model = self.train(SOURCE, pixel_model(3), SPARSE, epochs=60)
                results.append(self.bits(model))
                self.assertEqual(results[-1], results[0])
                self.lamina("predict", model, "--x", "images", "--output", "found/")
                found, true = (
                    Image.open(io.BytesIO((self.folder / name).read_bytes()))
                    for name in ["found/3.png", f"masks/3.{ending}"]
                )
                np.testing.assert_array_equal(
                    found if mode in "PI" else found.convert("RGB"), true if mode in "PI" else true.convert("RGB")
                )

    def test_black_and_white_trains_alike_in_any_depth_and_with_gray_edges(self):
        masks = shapes(classes=2).repeat(4, 1).repeat(4, 2)
        ways = [lambda m: m, lambda m: m * 255, lambda m: m > 0, lambda m: m.astype("u2") * 65535]
        turns = iter(ways * 2)

        def blurred(mask):
            return Image.fromarray(mask * 255).filter(ImageFilter.GaussianBlur(0.7))

        forms = [*((way, "png") for way in ways), (lambda m: next(turns)(m), "png"), (blurred, "png"), (ways[1], "jpg")]
        results = []
        for convert, ending in forms:
            self.lay_out(masks, convert, ending)
            compile = {"optimizer": "adam", "loss": "binary_crossentropy"}
            results.append(self.bits(self.train(SOURCE, pixel_model(1, "sigmoid"), compile)))
        self.assertEqual(results, results[:1] * len(forms))
        self.assertIn("gray edges", self.warnings)

    def test_masks_find_their_pictures_in_spite_of_a_shared_ending(self):
        masks, results = shapes(), []
        for of_pictures, of_masks in [("", ""), ("", "_mask"), ("", ".png"), ("-sat", ""), ("_training", "_manual1")]:
            self.lay_out([])
            for i, mask in enumerate(masks):
                self.put(f"images/a_{i}{of_pictures}.png", COLORS[mask])
                self.put(f"masks/a_{i}{of_masks}.png", mask)
            results.append(self.bits(self.train(SOURCE, pixel_model(3), SPARSE)))
        self.assertEqual(results, results[:1] * 5)
        self.lay_out([])
        self.put("images/a_1.png", COLORS[masks[1]])
        self.put("masks/a_2.png", masks[2])
        self.refuses_training(SOURCE, "no mask for 'a_1.png'")

    def test_masks_are_resized_by_the_nearest_pixel_and_follow_exif(self):
        masks = np.random.default_rng(1).integers(0, 3, (4, 36, 48)).astype("u1")
        self.lay_out(masks)
        exif = Image.Exif()
        exif[0x112] = 6
        self.put("masks/0.png", np.ascontiguousarray(np.rot90(masks[0])), exif=exif)
        model = self.train(SOURCE, pixel_model(3), SPARSE)
        chosen = np.take_along_axis(self.outputs(model), masks[:, 1::3, 1::3, None], -1)
        self.assertAlmostEqual(self.scores(model, "{images: images, masks: masks}")["loss"], -np.log(chosen).mean(), 5)

    def test_pixels_without_a_class_count_for_no_loss_and_no_metric(self):
        masks = shapes()
        masks[:, :4] = 255
        self.lay_out(masks)
        known = masks < 255
        for first in ["sparse_categorical_crossentropy", "categorical_crossentropy"]:
            compile = {
                "optimizer": FROZEN,
                "loss": [first, "dice"],
                "loss_weights": [2, 0.5],
                "metrics": ["accuracy", "dice"],
            }
            model = self.train(SOURCE, pixel_model(3), compile)
            self.assertIn("value 255 have no class", self.warnings)
            scores, true = self.outputs(model)[known], np.eye(3)[masks[known]]
            entropy, dice = -np.log(scores[true > 0]).mean(), 1 - 2 * (scores * true).sum() / (scores + true).sum()
            wanted = {"loss": 2 * entropy + 0.5 * dice, f"{first}_loss": entropy, "dice_loss": dice, "dice": dice}
            wanted["accuracy"] = (scores.argmax(-1) == masks[known]).mean()
            for logs in [self.last_logs(model), self.scores(model, "{images: images, masks: masks}")]:
                for name, value in wanted.items():
                    self.assertAlmostEqual(logs[name], value, 4, name)
        compile = {"optimizer": FROZEN, "loss": "sparse_categorical_crossentropy"}
        model = self.train(SOURCE, pixel_model(3), compile, class_weight={"2": 3})
        terms = -np.log(self.outputs(model)[known][true > 0]) * np.where(masks[known] == 2, 3, 1)
        self.assertAlmostEqual(self.last_logs(model)["loss"], terms.mean(), 4)
        self.refuses_training({**SOURCE, "mask_ignore": []}, "4 classes (0, 1, 2, 255)")

    def test_classes_take_given_names_and_other_takes_the_rest(self):
        masks = shapes()
        self.lay_out(masks, lambda mask: COLORS[mask])
        named = {**SOURCE, "mask_classes": {"red": [200, 0, 0], "ground": 0, "green": "#00a000"}}
        model = self.train(named, pixel_model(3), SPARSE, epochs=60)
        np.testing.assert_array_equal(self.outputs(model).argmax(-1), np.array([1, 2, 0])[masks])
        # The names and their order go with the weights.
        for _ in range(2):
            model = self.train(SOURCE, model, {**SPARSE, "optimizer": FROZEN, "metrics": ["accuracy"]})
            self.assertEqual(self.last_logs(model)["accuracy"], 1)
        self.lay_out(masks)
        model = self.train(
            {**SOURCE, "mask_classes": {"ground": 0, "thing": "other"}}, pixel_model(2), SPARSE, epochs=60
        )
        np.testing.assert_array_equal(self.outputs(model).argmax(-1), masks > 0)

    def test_values_keep_their_numbers_where_the_model_has_a_channel_for_each(self):
        masks = shapes()
        self.lay_out(masks, lambda mask: mask * 2)
        np.testing.assert_array_equal(
            self.outputs(self.train(SOURCE, pixel_model(5), SPARSE, epochs=80)).argmax(-1), masks * 2
        )

    def test_training_goes_on_from_a_model_whose_new_masks_lack_a_class(self):
        masks = shapes()
        self.lay_out(masks, lambda mask: mask * 100)
        first = self.train(SOURCE, pixel_model(3), SPARSE, epochs=60)
        self.lay_out(masks * (masks != 1), lambda mask: mask * 100)
        second = self.train(SOURCE, first, {**SPARSE, "optimizer": FROZEN, "metrics": ["accuracy"]})
        self.assertEqual(self.last_logs(second)["accuracy"], 1)
        self.lay_out(masks, lambda mask: mask * 100)
        done = self.lamina("evaluate", second, "--x", "images", "--y", "masks")
        self.assertIn("accuracy: 1\n", done.stdout)

    def test_bad_masks_are_refused_before_training(self):
        masks, photo = shapes(), np.random.default_rng(2).integers(0, 256, (24, 32, 3)).astype("u1")
        cases = [
            (
                lambda: (self.folder / "masks/2.png").rename(self.folder / "masks/2_mask.png"),
                "no mask for '2.png'",
                "2_mask.png",
            ),
            (lambda: self.put("masks/2.bmp", masks[2]), "masks/2.bmp", "not clear"),
            (lambda: self.put("images/2.jpg", COLORS[masks[2]]), "images/2.jpg", "not clear"),
            (lambda: self.put("masks/2.png", masks[2, :6, :8]), "16 by 12", "masks/2.png has 8 by 6"),
            (lambda: self.put("masks/2.png", photo), "masks/2.png", "a photo"),
            (lambda: [self.save(f"masks/{i}.png", "text") for i in (1, 5)], "masks/1.png", "masks/5.png"),
            (lambda: self.lay_out(masks * 0), "only the value 0"),
            (lambda: self.lay_out(masks, lambda mask: COLORS[mask], "jpg"), "lossy", "PNG"),
            (
                lambda: self.lay_out(masks, lambda m: Image.fromarray(m * 99).filter(ImageFilter.GaussianBlur(1))),
                "smoothed",
            ),
        ]
        for change, *causes in cases:
            with self.subTest(causes[0]):
                self.lay_out(masks)
                change()
                self.refuses_training(SOURCE, *causes)
        self.lay_out(masks)
        self.refuses_training({**SOURCE, "masks": "images"}, "one of their own")
        self.refuses_training({**SOURCE, "mask_classes": {"a": 0, "b": 1}}, "masks/0.png", "holds 2")
        self.refuses_training({**SOURCE, "mask_classes": {"a": 0, "b": None}}, "in quotes")
        self.refuses_training(SOURCE, "3 classes (0, 1, 2)", "2 channels", layers=pixel_model(2))
        self.refuses_training(SOURCE, "(batch, 12, 16, classes)", layers=["Flatten", dense(3, "softmax")])
        self.refuses_training(SOURCE, "`augment`", layers=["RandomFlip", *pixel_model(3)])
        logits = {"optimizer": "adam", "loss": [{"SparseCategoricalCrossentropy": {"from_logits": True}}, "dice"]}
        self.refuses_training(SOURCE, "Dice takes probabilities", layers=pixel_model(3, "linear"), compile=logits)
        self.refuses_training(SOURCE, "3 items", "2 losses", compile={**logits, "loss_weights": [1, 2, 3]})
        model = self.train(SOURCE, pixel_model(3), SPARSE)
        self.refuses(["evaluate", model, "--x", "images"], "masks: FOLDER")
        self.refuses(["evaluate", model, "--x", "images/0.png", "--y", "masks/0.png"], "folder of masks")
        self.put("masks/4.png", masks[4] * 7)
        self.refuses(["evaluate", model, "--x", "images", "--y", "masks"], "masks/4.png", "no class")

    def test_predicted_masks_have_their_pictures_sizes_and_replace_only_their_like(self):
        masks = shapes()
        self.lay_out(masks)
        model = self.train(SOURCE, pixel_model(3), SPARSE, epochs=60)
        large = masks[1].repeat(5, 0).repeat(3, 1)
        self.put("new/deep/a.b.bmp", COLORS[large])
        self.put("new/small.png", COLORS[masks[2]])
        for _ in range(2):
            self.lamina("predict", model, "--x", "new", "--output", "out/", "--batch-size", "1")
        np.testing.assert_array_equal(Image.open(self.folder / "out/small.png"), masks[2])
        found = np.array(Image.open(self.folder / "out/deep/a.b.png"))
        self.assertEqual(found.shape, large.shape)
        np.testing.assert_array_equal(found[2::5, 1::3], masks[1])
        self.lamina("predict", model, "--x", "new/small.png", "--output", "one.png")
        np.testing.assert_array_equal(Image.open(self.folder / "one.png"), masks[2])
        before = {path: path.read_bytes() for path in self.folder.rglob("*.png")}
        for x, output in [("images", "masks"), ("images", "images/"), ("out", "out")]:
            self.refuses(["predict", model, "--x", x, "--output", output], "would be lost")
        self.refuses(["predict", model, "--x", "new/deep", "--output", "./new/deep/"], "folder of the pictures")
        self.refuses(["predict", model, "--x", "images", "--output", "one.png"], "8 pictures")
        self.put("new/small.jpg", COLORS[masks[2]])
        self.refuses(["predict", model, "--x", "new", "--output", "other/"], "small.jpg", "small.png")
        self.assertEqual({path: path.read_bytes() for path in self.folder.rglob("*.png")}, before)

    def test_a_mask_moves_with_its_picture_in_training_only(self):
        masks = shapes()
        self.lay_out(masks)
        exact = self.train(SOURCE, pixel_model(3), SPARSE, epochs=60)
        compile = {**SPARSE, "optimizer": FROZEN, "metrics": ["accuracy"]}
        moves = ["RandomFlip", {"RandomRotation": {"factor": 0.3, "interpolation": "nearest"}}]
        np.savez(self.folder / "rows.npz", x=COLORS[masks], y=masks)
        for source in [SOURCE, {"x": "rows.npz:x", "y": "rows.npz:y"}]:
            plain = self.last_logs(self.train(source, exact, compile))
            moved = self.last_logs(self.train({**source, "augment": moves}, exact, compile))
            self.assertEqual(moved["accuracy"], 1)
            self.assertGreater(abs(moved["loss"] / plain["loss"] - 1), 1e-3)
            cropped = {**source, "augment": {"RandomCrop": {"height": 9, "width": 12}}}
            self.assertGreater(self.last_logs(self.train(cropped, exact, compile))["accuracy"], 0.9)
        for layer in ["CutMix", {"RandomShear": {"x_factor": 0.3, "interpolation": "nearest"}}]:
            self.assertEqual(self.last_logs(self.train({**SOURCE, "augment": layer}, exact, compile))["accuracy"], 1)
        dark = {**SOURCE, "augment": {"RandomBrightness": {"factor": [-1, -1]}}}
        plain, changed = (
            self.last_logs(self.train(s, pixel_model(3), compile, validation_split=0.5)) for s in [SOURCE, dark]
        )
        self.assertAlmostEqual(changed["loss"], np.log(3), 5)
        self.assertEqual(changed["val_loss"], plain["val_loss"])
        self.refuses(["train", self.config(SOURCE, exact, compile, dark)], "only for data.train")
        self.refuses_training({**SOURCE, "augment": ["Flatten"]}, "Put Flatten into the model")

    def test_augmented_runs_give_the_same_bits_when_resumed_and_on_any_threads(self):
        self.lay_out(shapes(20))
        source = {**SOURCE, "augment": ["RandomFlip", {"RandomRotation": {"factor": 0.1}}]}
        compile = {**SPARSE, "loss": ["sparse_categorical_crossentropy", "dice"]}
        self.config(source, pixel_model(3), compile, epochs=4, validation_split=0.2)
        self.lamina("train", "net.yaml", "--output", "whole", "--threads", "1")
        self.lamina("train", "net.yaml", "--output", "parts", "--threads", "3", "--set", "fit.epochs=2")
        resume = ["train", "net.yaml", "--output", "parts", "--resume"]
        self.refuses([*resume, "--set", "data.train.augment=[RandomFlip]"], "augment")
        kept = (self.folder / "masks/0.png").read_bytes()
        for i in range(20):
            shutil.copy(self.folder / f"masks/{i}.png", self.folder / f"{i}.png")
            self.save(f"masks/{i}.png", kept)
        self.refuses(resume, "masks")
        for i in range(20):
            shutil.copy(self.folder / f"{i}.png", self.folder / f"masks/{i}.png")
        self.lamina(*resume, "--threads", "2")
        self.assertEqual(self.bits("parts/model.keras"), self.bits("whole/model.keras"))
        self.lamina("train", "net.yaml", "--output", "folds", "--folds", "2")

    def test_batches_that_are_augmented_at_once_do_not_share_their_draws(self):
        # So many pixels are made batch by batch, ahead of the steps.
        self.lay_out(shapes(24))
        source = {**SOURCE, "size": [512, 512], "augment": {"RandomRotation": {"factor": 0.2}}}
        self.config(source, pixel_model(3), SPARSE, batch_size=1)
        for threads in "14":
            self.lamina("train", "net.yaml", "--output", threads, "--threads", threads)
        self.assertEqual(self.bits("4/model.keras"), self.bits("1/model.keras"))

    def test_ranks_score_masks_as_one_process_does(self):
        masks = shapes()
        masks[:3, :5] = 255
        self.lay_out(masks)
        compile = {**SPARSE, "loss": ["sparse_categorical_crossentropy", "dice"], "metrics": ["accuracy"]}
        wanted = self.last_logs(self.train({**SOURCE}, pixel_model(3), compile, epochs=2))
        words = [ON_RANKS, "2", PROGRAM, "train", "net.yaml", "--quiet", "--output"]
        subprocess.run([*words, "ranks"], cwd=self.folder, check=True, capture_output=True)
        for name in ["loss", "dice_loss", "accuracy"]:
            self.assertAlmostEqual(self.last_logs("ranks/model.keras")[name], wanted[name], 4)
        subprocess.run(
            [*words, "moved", "--set=data.train.augment=RandomFlip"], cwd=self.folder, check=True, capture_output=True
        )

    def test_the_default_segmenter_takes_any_size_and_number_of_classes(self):
        masks = shapes(16).repeat(3, 1).repeat(3, 2)[:, :35, :41]
        self.lay_out(masks)
        self.save("auto.yaml", "{seed: 1, data: {train: {images: images, masks: masks}}, fit: {epochs: 15}}")
        self.lamina("train", "auto.yaml", "--output", "auto")
        self.assertEqual(self.outputs("auto/model.keras").shape, (16, 35, 41, 3))
        self.assertGreater(self.scores("auto/model.keras", "{images: images, masks: masks}")["iou"], 0.8)

    def test_a_sum_of_losses_on_one_of_several_outputs_is_saved_with_its_weights(self):
        x, y = np.random.default_rng(3).normal(size=(2, 8, 1)).astype("f4")
        np.savez(self.folder / "rows.npz", x=x, y=y)
        layers = [{"Dense": {"units": 1, "name": name, "inputs": "input"}} for name in "ab"]
        compile = {
            "optimizer": FROZEN,
            "loss": {"a": ["mse", "mae"], "b": "mae"},
            "loss_weights": {"a": [2, 3], "b": 5},
        }
        model = self.train(
            {"x": "rows.npz:x", "y": ["rows.npz:y"] * 2}, {"layers": layers, "outputs": ["a", "b"]}, compile
        )
        a, b = (output - y for output in self.predict(model, x))
        done = self.lamina("evaluate", model, "--x=rows.npz:x", "--y=rows.npz:y", "--y=rows.npz:y")
        found = dict(line.split(": ") for line in done.stdout.splitlines())
        self.assertAlmostEqual(float(found["loss"]), 2 * (a**2).mean() + 3 * abs(a).mean() + 5 * abs(b).mean(), 3)
        self.assertAlmostEqual(float(found["a_mean_squared_error_loss"]), (a**2).mean(), 4)


if __name__ == "__main__":
    main()
