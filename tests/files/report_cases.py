"""Runs whose reports are hard to draw, for report.py and report_in_browser.py."""

import json
from pathlib import Path

import numpy as np

from harness import Json, ProgramTest

# A layer's name cannot hold a slash.
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;]]><!--"
CLASSIFY = {"optimizer": "adam", "loss": "sparse_categorical_crossentropy", "metrics": ["accuracy"]}


def dense(units: int, **arguments: Json) -> Json:
    return {"Dense": {"units": units, **arguments}}


class ReportTest(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.random = np.random.default_rng(1)
        self.x = self.random.normal(size=(96, 4)).astype("f4")
        self.labels = self.x[:, :3].argmax(1)

    def array(self, name: str, values: np.ndarray) -> str:
        np.save(self.folder / f"{name}.npy", values)
        return f"{name}.npy"

    def config(
        self, layers: list[Json], y: Json = None, shape: Json = (4,), model: Json = None, **sections: Json
    ) -> str:
        targets = [self.labels] if y is None else y if isinstance(y, list) else [y]
        rows = {"x": self.array("x", self.x), "y": [self.array(f"y{i}", each) for i, each in enumerate(targets)]}
        config = {
            "seed": 1,
            "model": {"input": {"shape": shape}, "layers": layers, **(model or {})},
            "compile": CLASSIFY,
            "data": {"train": rows, "validation": rows},
            "fit": {"epochs": 1},
        }
        return self.write("net.yaml", json.dumps(config | sections, ensure_ascii=False))

    def train(self, config: str, *flags: str, status: int = 0, output: str = "run") -> Path:
        self.lamina("train", config, "--output", output, *flags, status=status)
        return self.folder / output / "report.html"

    def nested_and_shared(self) -> Path:
        block = [dense(8, name="inner"), {"BatchNormalization": {"name": "bn"}}]
        layers = [
            dense(8, name="stem"),
            {"BatchNormalization": {"name": "twice"}},
            {"Sequential": {"name": "block", "layers": block}},
            {"SpectralNormalization": {"name": "spectral", "layer": dense(8, name="wrapped")}},
            {"BatchNormalization": {"name": "frozen", "trainable": False, "inputs": ["stem"]}},
            {"Add": {"name": "sum", "inputs": ["spectral", "frozen", "twice"]}},
            {"Reuse": {"layer": "twice"}},
            {"Reuse": {"layer": "block", "name": "block_1"}},
            dense(3, name="kind", activation="softmax"),
            dense(1, name="size", inputs=["block_1"]),
            dense(1, name="sign", inputs=["sum"], activation="sigmoid"),
        ]
        losses = ["sparse_categorical_crossentropy", "mse", "binary_crossentropy"]
        settings = {"optimizer": {"Adam": {"learning_rate": 0.02}}, "loss": losses, "metrics": {"kind": ["accuracy"]}}
        targets = [self.labels, self.x[:, 3], self.x[:, 0] > 0]
        outputs = {"outputs": ["kind", "size", "sign"]}
        return self.train(self.config(layers, targets, model=outputs, compile=settings, fit={"epochs": 12}))

    def markup_in_names(self) -> Path:
        layers = [
            {"BatchNormalization": {"name": "名前\u202e" + "長" * 60}},
            dense(3, name=MARKUP, activation="softmax"),
            dense(1, name="<style>*{display:none}"),
        ]
        metric = {"SparseCategoricalAccuracy": {"name": "</title></svg><script>alert(1)</script>"}}
        settings = CLASSIFY | {"loss": [CLASSIFY["loss"], "mse"], "metrics": [[metric], []]}
        model = {"name": "<b>", "outputs": [MARKUP, "<style>*{display:none}"]}
        return self.train(self.config(layers, [self.labels, self.x[:, 0]], model=model, compile=settings), output="<i>")

    def named_classes(self) -> Path:
        """From a table, whose classes are in sorted order."""
        self.names = sorted(["</table><script>alert(1)</script>", "=1+1", "Größe", "long " * 9 + "name", "猫"])
        self.labels = np.arange(96) % 5
        rows = [f"{x + label},{self.names[label]}" for x, label in zip(self.x[:, 0], self.labels, strict=True)]
        data = {"train": {"csv": self.write("rows.csv", "\n".join(["x,kind", *rows])), "target": "kind"}}
        settings = CLASSIFY | {"optimizer": {"Adam": {"learning_rate": 0.1}}}
        fit = {"epochs": 8, "validation_split": 0.5}
        return self.train(
            self.config([dense(5, activation="softmax")], shape=[1], data=data, compile=settings, fit=fit)
        )

    def thousand_classes(self) -> Path:
        self.labels = np.arange(3000) % 1000
        self.x = (self.random.normal(size=(1000, 16))[self.labels] + self.random.normal(size=(3000, 16))).astype("f4")
        settings = CLASSIFY | {"optimizer": {"Adam": {"learning_rate": 0.05}}}
        config = self.config([dense(1000, activation="softmax")], shape=[16], compile=settings)
        return self.train(config, "--set=fit.batch_size=500", "--set=fit.epochs=2")

    def not_finite(self) -> Path:
        """The validation loss is infinite throughout, and the training loss grows until it overflows."""
        self.x = np.ones((1, 1))
        rows = {"x": "x.npy", "y": "x.npy"}
        data = {"train": rows, "validation": rows | {"x": self.array("vast", self.x * 1e19)}}
        settings = {"optimizer": {"SGD": {"learning_rate": 500.5}}, "loss": "mse"}
        layers = [dense(1, use_bias=False, kernel_initializer="zeros")]
        return self.train(self.config(layers, shape=[1], compile=settings, data=data, fit={"epochs": 20}), status=1)

    def deep_config(self, blocks: int) -> str:
        layers = [dense(4, name="sum_0")]
        for i in range(blocks):
            merge = {"Add": {"name": f"sum_{i + 1}", "inputs": [f"sum_{i}", f"relu_{i}"]}}
            layers += [dense(4), "BatchNormalization", {"ReLU": {"name": f"relu_{i}"}}, merge]
        return self.config([*layers, dense(3, activation="softmax")])
