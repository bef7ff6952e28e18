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

    def regression(self) -> Path:
        """From a table with gaps, whose last quarter validates. It overfits, so an early epoch is restored."""
        self.prices = np.round(200_000 + 40_000 * self.x[:, 0] + 20_000 * self.x[:, 1])
        rows = [
            f"{i},{self.x[i, 0]:.3f},{self.x[i, 2] if i % 9 else ''},{'abc'[self.labels[i]]},{price}"
            for i, price in enumerate(self.prices)
        ]
        table = self.write("rows.csv", "\n".join(["id,size,<b>age</b>,street,price", *rows]))
        config = {
            "seed": 1,
            "model": {"layers": [dense(64, activation="relu"), dense(64, activation="relu"), dense(1)]},
            "compile": {"optimizer": {"Adam": {"learning_rate": 0.01}}, "loss": "mse"},
            "data": {"train": {"csv": table, "target": "price", "split": "last"}},
            "fit": {"epochs": 60, "validation_split": 0.25},
        }
        config["fit"]["callbacks"] = [{"EarlyStopping": {"patience": 8, "restore_best_weights": True}}]
        return self.train(self.write("net.yaml", json.dumps(config)))

    def forecasts(self, horizons: list[int], hours: int = 24) -> Path:
        """Two shops of 200 rows each train, and 60 later rows of each validate."""
        waves = [level * (3 + np.sin(np.arange(260) * 2 * np.pi / 14)) for level in (10, 50)]
        self.sales = np.round(waves + self.random.normal(size=(2, 260)), 2)
        times = np.datetime64("2023-01-01T00:00") + np.arange(260) * np.timedelta64(hours, "h")
        for name, steps in ("early.csv", range(200)), ("late.csv", range(200, 260)):
            rows = [f"{times[i]},{shop},{self.sales[k, i]}" for k, shop in enumerate(["<i>", "south"]) for i in steps]
            self.write(name, "\n".join(["time,shop,sales", *rows]))
        train = {"csv": "early.csv", "target": "sales", "group": "shop", "window": {"length": 14, "horizon": horizons}}
        config = {
            "seed": 1,
            "model": {"layers": ["Flatten", dense(len(horizons))]},
            "compile": {"optimizer": {"Adam": {"learning_rate": 0.01}}, "loss": "mae"},
            "data": {"train": train, "validation": {"csv": "late.csv"}},
            "fit": {"epochs": 15},
        }
        return self.train(self.write("net.yaml", json.dumps(config)))

    def segmenter(self) -> Path:
        """Each picture has a red and a green box, and its first row has no class."""
        self.masks = np.zeros((12, 20, 28), int)
        for mask in self.masks:
            for label, (top, left) in enumerate(self.random.integers(0, 14, (2, 2)), 1):
                mask[top : top + 7, left : left + 12] = label
        self.x = (np.eye(3)[self.masks][..., [1, 2, 0]] + self.random.normal(0, 0.3, (12, 20, 28, 3))).astype("f4")
        self.masks[:, 0] = 255
        layers = [{"Conv2D": {"filters": 3, "kernel_size": 1, "activation": "softmax"}}]
        loss = {"SparseCategoricalCrossentropy": {"ignore_class": 255}}
        settings = {"optimizer": {"Adam": {"learning_rate": 0.2}}, "loss": loss}
        return self.train(self.config(layers, self.masks, shape=[20, 28, 3], compile=settings, fit={"epochs": 12}))

    def deep_config(self, blocks: int) -> str:
        layers = [dense(4, name="sum_0")]
        for i in range(blocks):
            merge = {"Add": {"name": f"sum_{i + 1}", "inputs": [f"sum_{i}", f"relu_{i}"]}}
            layers += [dense(4), "BatchNormalization", {"ReLU": {"name": f"relu_{i}"}}, merge]
        return self.config([*layers, dense(3, activation="softmax")])
