"""The scores, columns and figures of report.html and `summary`: report_scores.py LAMINA."""

import base64
import csv
import io
import json
import re
import xml.etree.ElementTree as xml

import numpy as np
from PIL import Image
from report import of_class, parsed, text_of
from report_cases import CLASSIFY, ReportTest, dense

from harness import Json, main


def errors(truth: np.ndarray, answer: np.ndarray) -> list[float]:
    """MAE, RMSE and R², over all columns."""
    gaps = np.broadcast_to(answer, truth.shape) - truth
    return [np.abs(gaps).mean(), np.sqrt((gaps**2).mean()), 1 - (gaps**2).sum() / ((truth - truth.mean(0)) ** 2).sum()]


def mean_iou(truth: np.ndarray, answer: np.ndarray) -> float:
    return np.mean([((truth == c) & (answer == c)).sum() / ((truth == c) | (answer == c)).sum() for c in range(3)])


def drawn_values(chart: xml.Element, path: xml.Element) -> np.ndarray:
    """Reads a path's points off the chart: their places across, and their values on the labelled axis."""
    labels = [label for label in chart.iter("text") if label.get("text-anchor") == "end"]
    slope, start = np.polyfit([float(label.get("y")) - 4 for label in labels], [float(each.text) for each in labels], 1)
    points = np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", path.get("d")), float)
    return np.c_[points[:, 0], start + slope * points[:, 1]]


class Scores(ReportTest):
    def summary(self, model: str = "run/model.keras") -> Json:
        return json.loads(self.lamina("summary", model, "--json").stdout)

    def check_scores(self, own: list[float], trivial: list[float], answer: str, output: str = "run") -> None:
        """They stand alike in the model's summary and in the report."""
        scores = self.summary(f"{output}/model.keras")["run"]["scores"]
        found = [[score["model"], score["trivial"]] for score in scores]
        np.testing.assert_allclose(found, np.c_[own, trivial], rtol=1e-4, atol=1e-6)
        self.assertEqual(scores[0]["trivial_answer"], answer)
        rows = of_class(parsed(self.folder / output / "report.html"), "scores")[0].findall("tbody/tr")
        shown = [[float(text_of(cell).replace(",", "")) for cell in row[2:4]] for row in rows]
        np.testing.assert_allclose(shown, found, rtol=1e-3)

    def apart(self, train: np.ndarray, validation: np.ndarray) -> Json:
        """Both parts have the same inputs, but targets of their own."""
        parts = {"train": train, "validation": validation}
        return {name: {"x": "x.npy", "y": self.array(name, targets)} for name, targets in parts.items()}

    def test_the_commonest_class_is_that_of_the_training_rows(self) -> None:
        train, later = np.arange(96) % 4 // 2 * 2, np.arange(96) % 4 % 3
        train[:2] = 2
        self.train(self.config([dense(3, activation="softmax")], data=self.apart(train, later)))
        predicted = self.predict("run/model.keras", self.x)[0].argmax(1)
        self.check_scores([np.mean(predicted == later)], [0.25], "the commonest class, 2")

    def test_padding_is_not_the_commonest_class(self) -> None:
        self.x = np.tile([1, 2, 3, 0, 0, 0, 0], (8, 1))
        labels = np.tile([2, 2, 1, 0, 0, 0, 0], (8, 1))
        layers = [{"Embedding": {"input_dim": 4, "output_dim": 4, "mask_zero": True}}, dense(3, activation="softmax")]
        self.train(self.config(layers, labels, shape=[7], compile=CLASSIFY))
        predicted = self.predict("run/model.keras", self.x)[0].argmax(-1)
        self.check_scores([np.mean(predicted[:, :3] == labels[:, :3])], [2 / 3], "the commonest class, 2")

    def test_each_of_several_labels_has_its_commonest_value(self) -> None:
        train, later = self.x[:, :3] > [-1, 1, 1], self.x[:, 1:] > 0
        settings = {"optimizer": "sgd", "loss": "bce"}
        self.train(self.config([dense(3, activation="sigmoid")], compile=settings, data=self.apart(train, later)))
        [y] = self.predict("run/model.keras", self.x)
        self.check_scores([np.mean((y > 0.5) == later)], [np.mean(later == [1, 0, 0])], "each label's commonest value")

    def test_a_few_numbers_are_scored_apart_and_many_together(self) -> None:
        for width in 2, 12:
            train, later = self.random.normal(1e4 + np.arange(width), size=(2, 96, width)).astype("f4").astype("f8")
            settings = {"optimizer": "adam", "loss": "mae"}
            self.train(self.config([dense(width)], compile=settings, data=self.apart(train, later)), output=f"{width}")
            [y] = self.predict(f"{width}/model.keras", self.x)
            parts = [slice(None)] if width > 2 else [0, 1]
            own = np.ravel([errors(later[:, part], y[:, part]) for part in parts])
            trivial = np.ravel([errors(later[:, part], train.mean(0)[part]) for part in parts])
            self.check_scores(own, trivial, "each value's mean" if width > 2 else "the mean, 10,000", f"{width}")

    def test_a_regressor_on_a_table(self) -> None:
        page = parsed(self.regression())
        self.lamina("predict", "run/model.keras", "--x", "rows.csv", "--output", "y.npy")
        truth, predicted, mean = self.prices[72:], np.load(self.folder / "y.npy")[72:, 0], self.prices[:72].mean()
        self.check_scores(errors(truth, predicted), errors(truth, mean), f"the mean, {int(mean + 0.5):,}")

        [chart] = page.findall(".//section[@id='regression']//svg")
        across, up = drawn_values(chart, of_class(chart, "dots")[0]).T
        (left, low), (right, high) = drawn_values(chart, of_class(chart, "diagonal")[0])
        np.testing.assert_allclose(up, predicted, atol=(high - low) / 1000)
        np.testing.assert_allclose(np.interp(across, [left, right], [low, high]), truth, atol=(high - low) / 1000)

    def test_the_columns_and_the_restored_epoch(self) -> None:
        page, facts = parsed(self.regression()), self.summary()
        columns = [["price", "target", None], ["size", "input", 1], ["<b>age</b>", "input", 2]]
        columns += [["street", "input", 3], ["id", "left out", None]]
        self.assertEqual([[each.get(key) for key in ("name", "use", "slots")] for each in facts["columns"]], columns)
        rows = [[text_of(cell) for cell in row] for row in of_class(page, "columns")[0].findall("tbody/tr")]
        self.assertEqual([row[0] for row in rows], [column[0] for column in columns])
        self.assertIn("missing", rows[2][3])

        with open(self.folder / "run/history.csv") as file:
            losses = [float(row["val_loss"]) for row in csv.DictReader(file)]
        best = np.argmin(losses) + 1
        self.assertEqual([facts["run"]["restored_epoch"], facts["run"]["epochs"]], [best, best + 8])
        np.testing.assert_allclose(facts["run"]["scores"][1]["model"] ** 2, min(losses), rtol=1e-4)
        self.assertIn(f"The weights of epoch {best} were restored.", text_of(page))
        text = self.lamina("summary", "run/model.keras").stdout
        self.assertIn(f"restored the weights of epoch {best}. On the 24 validation rows:", text)
        self.assertRegex(text, r"street +input +3 +3 categories")

    def test_only_the_run_s_own_model_has_its_scores(self) -> None:
        self.regression()
        self.lamina("convert", "run/model.keras", "copy.keras")
        self.assertEqual(self.summary("copy.keras")["columns"], self.summary()["columns"])
        self.assertNotIn("run", self.summary("copy.keras"))
        config = json.loads((self.folder / "net.yaml").read_text()) | {"model": "run/model.keras", "fit": {"epochs": 2}}
        self.train(self.write("more.yaml", json.dumps(config)), output="more")
        run = self.summary("more/model.keras")["run"]
        self.assertEqual([run["epochs"], run.get("restored_epoch"), run["rows"]], [2, None, "the 96 training rows"])

    def test_a_resumed_run_ends_with_the_same_scores(self) -> None:
        self.regression()
        self.train("net.yaml", "--set", "fit.epochs=2", output="parts")
        self.train("net.yaml", "--resume", output="parts")
        self.assertEqual(self.summary("parts/model.keras"), self.summary())

    def test_a_forecast_is_compared_with_the_last_value(self) -> None:
        page = parsed(self.forecasts([1, 7]))
        self.lamina("encode", "run/model.keras", "--x", "late.csv", "--output", "windows.npy")
        self.lamina("predict", "run/model.keras", "--x", "windows.npy", "--encoded", "--output", "y.npy")
        # Of each shop's 47 windows, the last 7 have no true value for the second horizon.
        predicted = np.load(self.folder / "y.npy").reshape(2, 47, 2)[:, :40]
        last = np.arange(213, 253)
        truth = np.stack([self.sales[:, last + 1], self.sales[:, last + 7]], -1).reshape(-1, 2)
        trivial = errors(truth, self.sales[:, last].reshape(-1, 1))
        self.check_scores(errors(truth, predicted.reshape(-1, 2)), trivial, "the last value")

        figures = page.findall(".//section[@id='forecast']//figure")
        self.assertEqual([each.find("figcaption/b").text for each in figures], ["sales of <i>", "sales of south"])
        true, near, far = (drawn_values(figures[1], line) for line in of_class(figures[1], "line"))
        np.testing.assert_allclose(true[:, 1], self.sales[1, 214:], atol=0.2)
        np.testing.assert_allclose(np.c_[near[:, 1], far[:, 1]], predicted[1], atol=0.2)
        np.testing.assert_equal([near[:, 0], far[:, 0]], [true[:40, 0], true[6:, 0]])
        # The first true value is that of 3 August.
        date = next(label for label in figures[1].iter("text") if label.text.startswith("2023-"))
        day = (np.datetime64(date.text) - np.datetime64("2023-08-03")).astype(int)
        self.assertEqual(float(date.get("x")), true[day, 0])

    def test_a_segmenter_shows_pictures_with_their_masks(self) -> None:
        page = parsed(self.segmenter())
        predicted, known = self.predict("run/model.keras", self.x)[0].argmax(-1), self.masks != 255
        truth, answer = self.masks[known], predicted[known]
        own, trivial = ([np.mean(truth == each), mean_iou(truth, each)] for each in (answer, 0 * answer))
        self.check_scores(own, trivial, "the commonest class, 0")

        colors = {text_of(key): bytes.fromhex(key[0].get("style")[-6:]) for key in of_class(page, "colors")[0]}
        palette = np.array([list(colors[name]) for name in ["0", "1", "2", "no class"]])
        files = [base64.b64decode(each.get("src").split(",")[1]) for each in page.iter("img")]
        pictures = np.array([np.asarray(Image.open(io.BytesIO(file))) for file in files]).reshape(6, 3, 20, 28, 3)
        np.testing.assert_equal(pictures[:, 1], palette[np.minimum(self.masks[::2], 3)])
        np.testing.assert_equal(pictures[:, 2], palette[predicted[::2]])
        stretched = np.interp(self.x[2], [self.x[2].min(), self.x[2].max()], [0, 255])
        np.testing.assert_allclose(pictures[1, 0], stretched, atol=0.51)

    def test_the_unlabelled_pixels_of_a_folder_of_masks_do_not_count(self) -> None:
        masks = self.random.choice([0, 1, 1, 2, 255, 255, 255], (4, 6, 6)).astype("u1")
        for name, pictures in ("pictures", masks * 80), ("masks", masks):
            (self.folder / name).mkdir()
            for i, pixels in enumerate(pictures):
                Image.fromarray(pixels).save(self.folder / name / f"{i}.tif")
        data = {"train": {"images": "pictures", "masks": "masks", "size": [6, 6]}}
        layers = [{"Rescaling": {"scale": 0.01}}, dense(3, activation="softmax")]
        self.train(self.config(layers, shape=[6, 6, 3], data=data))
        self.lamina("predict", "run/model.keras", "--x", "pictures", "--output", "y.npy")
        truth, answer = masks[masks != 255], np.load(self.folder / "y.npy").argmax(-1)[masks != 255]
        own, trivial = ([np.mean(truth == each), mean_iou(truth, each)] for each in (answer, 0 * answer + 1))
        self.check_scores(own, trivial, "the commonest class, 1")


if __name__ == "__main__":
    main()
