"""What report.html and `summary --plot` say. Both are well-formed XML. report_in_browser.py checks how they look."""

import csv
import json
import re
import xml.etree.ElementTree as xml
from pathlib import Path

import numpy as np
from report_cases import CLASSIFY, MARKUP, ReportTest, dense

from harness import main


def parsed(path: Path) -> xml.Element:
    root = xml.parse(path).getroot()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def of_class(root: xml.Element, name: str) -> list[xml.Element]:
    return [element for element in root.iter() if name in element.get("class", "").split()]


def text_of(element: xml.Element) -> str:
    return "".join(element.itertext())


def matrices_in(page: xml.Element) -> list[list[list[int]]]:
    return [
        [[int(text_of(cell).replace(",", "")) for cell in row.findall("td")[:-1]] for row in table.findall("tbody/tr")]
        for table in of_class(page, "matrix")
    ]


def counted(truth: np.ndarray, predicted: np.ndarray, classes: int) -> list[list[int]]:
    counts = np.zeros((classes, classes), int)
    np.add.at(counts, (truth.ravel().astype(int), predicted.ravel().astype(int)), 1)
    return counts.tolist()


def boxes_in(page: xml.Element) -> dict[str, list[str]]:
    """The lines of each box in the graph, by its name."""
    lines = [text_of(box.find("title")).split("\n") for box in of_class(page, "layer")]
    return {each[0].removesuffix(" (output)"): each[1:] for each in lines}


class Report(ReportTest):
    def test_nested_and_shared_layers_with_several_outputs(self) -> None:
        page = parsed(self.nested_and_shared())
        marks = {name: [line for line in lines if line[0] in "●◆"] for name, lines in boxes_in(page).items()}
        twice = ["● moving_mean: conditional, 2 a step", "● moving_variance: conditional, 2 a step"]
        expected = {
            "twice": twice,
            "twice_1": twice,
            "bn": twice,
            "block_1": [line.replace("● ", "● bn/") for line in twice],
            "spectral": ["◆ kernel: unconditional", "◆ vector_u: unconditional"],
        }
        self.assertEqual({name: lines for name, lines in marks.items() if lines}, expected)
        self.assertIn("32 parameters, frozen", boxes_in(page)["frozen"])
        self.assertIn("calls block again", boxes_in(page)["block_1"])
        self.assertEqual([len(edges) for edges in of_class(page, "edges")], [13, 2])

        kind, _, sign = self.predict("run/model.keras", self.x)
        expected_counts = [counted(self.labels, kind.argmax(1), 3), counted(self.x[:, 0] > 0, sign > 0.5, 2)]
        self.assertEqual(matrices_in(page), expected_counts)

        with open(self.folder / "run/history.csv") as file:
            history = list(csv.DictReader(file))
        dots = [re.fullmatch(r"(.*) at epoch (\d+): (.*)", text_of(dot)).groups() for dot in page.iter("circle")]
        self.assertEqual(len(dots), len(history) * (len(history[0]) - 1))
        for name, epoch, value in dots:
            np.testing.assert_allclose(float(value), float(history[int(epoch) - 1][name]), rtol=1e-5)

    def test_the_config_has_its_overrides_and_defaults(self) -> None:
        config = self.config([dense(3, activation="softmax")])
        page = parsed(self.train(config, "--set", "compile.optimizer.Adam.beta_1=0.75"))
        run, model = (text_of(listing) for listing in page.iter("pre"))
        for setting in "learning_rate: 0.001,", "beta_1: 0.75", "beta_2: 0.999", "batch_size: 32", "seed: 1":
            self.assertIn(setting, run)
        self.assertIn("use_bias: true", model)
        changed = ["train", config, "--output=run", "--resume", "--set=compile.optimizer.Adam.learning_rate=0.01"]
        self.refuses(changed, "learning_rate was 0.001, and is now 0.01")

    def test_a_long_vocabulary_is_only_counted(self) -> None:
        rows = [f"word{i} and more,{'ab'[i % 2]}" for i in range(200)]
        self.write("t.csv", "\n".join(["text,kind", *rows]))
        data = {"train": {"csv": "t.csv", "text": "text", "target": "kind"}}
        layers = [{"TextVectorization": {"output_mode": "count"}}, dense(2, activation="softmax")]
        config = json.dumps({"model": {"layers": layers}, "compile": CLASSIFY, "data": data})
        text = text_of(parsed(self.train(self.write("net.yaml", config))))
        self.assertRegex(text, r"vocabulary: .?20\d values")
        self.assertNotIn("word17", text)

    def test_names_stay_text(self) -> None:
        page = parsed(self.markup_in_names())
        self.assertFalse({"img", "script", "i"} & {element.tag for element in page.iter()})
        self.assertEqual(len(list(page.iter("style"))), 2)
        self.assertEqual(text_of(page.find(".//h1")), "<i>")
        self.assertIn(MARKUP, boxes_in(page))
        self.assertIn("名前\ufffd" + "長" * 60, boxes_in(page))
        self.assertEqual(text_of(page.find(".//h3")), f"Output {MARKUP}")

    def test_the_matrix_has_the_names_of_the_classes(self) -> None:
        page = parsed(self.named_classes())
        for part in "thead", "tbody":
            headings = of_class(page, "matrix")[0].findall(f"{part}/tr/th")
            self.assertEqual([each.get("title", text_of(each)) for each in headings], self.names)
        self.assertEqual([sum(row) for row in matrices_in(page)[0]], np.bincount(self.labels[48:]).tolist())
        self.assertIn("the 48 validation rows", text_of(page))

    def test_bytes_that_xml_forbids_are_replaced(self) -> None:
        config = self.write("net.yaml", r'model: {input: {shape: [1]}, layers: [ReLU: {name: "a\x01\0\uffffb"}]}')
        self.lamina("summary", config, "--plot", "net.svg", "--json")
        self.assertIn("a\ufffd\ufffd\ufffdb", boxes_in(parsed(self.folder / "net.svg")))
        page = parsed(self.train(self.config([dense(3, activation="softmax")]), output="caf\udce9"))
        self.assertEqual(text_of(page.find(".//h1")), "caf\ufffd")

    def test_each_kind_of_classifier_is_counted_by_its_own_rule(self) -> None:
        positive, one_hot = self.x[:, 0] > 0, np.eye(3)[self.labels]
        logits = {"BinaryCrossentropy": {"from_logits": True}}
        cases = {
            "logits": (1, {"loss": logits}, positive, lambda y: counted(positive, y > 0, 2)),
            "hinge": (1, {"loss": "hinge"}, positive * 2 - 1, lambda y: counted(positive, y > 0, 2)),
            "soft": (3, {"loss": {"CategoricalCrossentropy": {"from_logits": True}}}, one_hot * 0.7 + 0.1, None),
            "accuracy": (3, {"loss": "mse", "metrics": ["categorical_accuracy"]}, one_hot, None),
        }
        for name, (units, settings, targets, count) in cases.items():
            with self.subTest(name):
                config = self.config([dense(units)], targets, compile={"optimizer": "sgd", **settings})
                page = parsed(self.train(config, output=name))
                [y] = self.predict(f"{name}/model.keras", self.x)
                self.assertEqual(matrices_in(page), [count(y) if count else counted(self.labels, y.argmax(1), 3)])

    def test_a_sigmoid_is_cut_at_a_half_also_under_from_logits(self) -> None:
        positive = self.x[:, 0] > 0
        settings = {"optimizer": "sgd", "loss": {"BinaryCrossentropy": {"from_logits": True}}}
        page = parsed(self.train(self.config([dense(1, activation="sigmoid")], positive, compile=settings)))
        [y] = self.predict("run/model.keras", self.x)
        self.assertEqual(matrices_in(page), [counted(positive, y > 0.5, 2)])

    def test_what_is_no_classifier_has_no_matrix(self) -> None:
        for name, loss, targets in ("regression", "mse", self.x), ("several_labels", "bce", self.x > 0):
            config = self.config([dense(4, activation="sigmoid")], targets, compile={"optimizer": "sgd", "loss": loss})
            sections = [each.get("id") for each in parsed(self.train(config, output=name)).iter("section")]
            self.assertNotIn("confusion", sections)
            self.assertEqual("regression" in sections, name == "regression")

    def test_masked_and_ignored_steps_are_not_counted(self) -> None:
        self.x, labels = self.random.integers(0, 4, (40, 5)), self.random.integers(-1, 3, (40, 5))
        layers = [{"Embedding": {"input_dim": 4, "output_dim": 4, "mask_zero": True}}, dense(3, activation="softmax")]
        settings = {"optimizer": "sgd", "loss": {"SparseCategoricalCrossentropy": {"ignore_class": -1}}}
        page = parsed(self.train(self.config(layers, labels, shape=[5], compile=settings)))
        kept = (self.x != 0) & (labels != -1)
        predicted = self.predict("run/model.keras", self.x)[0].argmax(-1)
        self.assertEqual(matrices_in(page), [counted(labels[kept], predicted[kept], 3)])

    def test_without_validation_rows_a_spread_of_the_training_rows_is_counted(self) -> None:
        self.x, self.labels = np.zeros((12000, 4)), np.arange(12000) // 4000
        config = self.config([dense(3, activation="softmax")], compile=CLASSIFY, fit={"batch_size": 1000})
        page = parsed(self.train(config, "--set", "data.validation=null"))
        self.assertIn("5,000 of the 12,000 training rows", text_of(page))
        self.assertEqual([sum(row) for row in matrices_in(page)[0]], [1667, 1667, 1666])

    def test_a_thousand_classes(self) -> None:
        report = self.thousand_classes()
        page = parsed(report)
        counts = np.array(counted(self.labels, self.predict("run/model.keras", self.x)[0].argmax(1), 1000))
        self.assertIn(f"{np.trace(counts):,} of 3,000 right", text_of(page))
        recalls = [text_of(row[2]) for row in of_class(page, "classes")[0].findall("tbody/tr")]
        self.assertEqual(recalls, [f"{right / 3:.1%}" for right in np.diag(counts)])
        np.fill_diagonal(counts, 0)
        truth, predicted, count, _ = (text_of(cell) for cell in of_class(page, "mistakes")[0].find("tbody/tr"))
        self.assertEqual([counts[int(truth), int(predicted)], int(count)], [counts.max()] * 2)
        self.assertLess(report.stat().st_size, 300_000)

    def test_a_run_that_diverges_has_a_report(self) -> None:
        page = parsed(self.not_finite())
        self.assertIn("infinite at step 1 of epoch 8", text_of(of_class(page, "failure")[0]))
        self.assertEqual(len(of_class(page, "cross")), 7)
        self.assertIn("log scale", text_of(page.find(".//figcaption")))
        for element in page.iter():
            self.assertNotRegex(" ".join(element.attrib.values()), r"(?i)nan|inf")

    def test_a_resumed_run_shows_all_its_epochs(self) -> None:
        config = self.config([dense(3, activation="softmax")], fit={"epochs": 2})
        self.train(config)
        page = parsed(self.train(config, "--resume", "--set", "fit.epochs=5"))
        self.assertEqual(sum(text_of(dot).startswith("val_loss at") for dot in page.iter("circle")), 5)

    def test_the_plot_of_2000_layers_is_linear_in_size(self) -> None:
        sizes = []
        for blocks in 50, 500:
            self.lamina("summary", self.deep_config(blocks), "--plot", "net.svg")
            plot = parsed(self.folder / "net.svg")
            self.assertEqual(len(boxes_in(plot)), 4 * blocks + 3)
            self.assertLess(int(plot.get("width")), 400)
            sizes.append((self.folder / "net.svg").stat().st_size)
        self.assertLess(sizes[1], 11 * sizes[0])


if __name__ == "__main__":
    main()
