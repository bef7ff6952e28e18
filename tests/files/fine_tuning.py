"""Published models that are frozen or have LoRA: fine_tuning.py LAMINA."""

from typing import Any

import numpy as np
from data_harness import DataTest, dense
from tiny_encoders import Tiny, read_safetensors

from harness import main

TRAIN = {"csv": "t.csv", "text": "text", "target": "topic"}


class FineTuning(DataTest):
    def setUp(self) -> None:
        super().setUp()
        self.save("t.csv", "text,topic\na b c d e f g,x\nh,y\nb a,x\nc c d,y\n")
        Tiny("bert").write(self.folder / "tiny")

    def tune(self, rate: float, epochs: int = 1, **arguments: Any) -> str:
        layers = [{"Model": {"file": "tiny", "name": "base", **arguments}}, dense(2, "softmax")]
        compile = {"optimizer": {"Adam": {"learning_rate": rate}}, "loss": "sparse_categorical_crossentropy"}
        return self.config(TRAIN, layers, compile, TRAIN, epochs=epochs)

    def test_a_frozen_published_layer_has_no_dropout(self) -> None:
        cases: list[tuple[dict[str, Any], bool]] = [
            ({}, True),
            ({"trainable": False}, False),
            ({"lora": 2}, False),
            ({"lora": 2, "trainable": {"Dropout": True}}, True),
        ]
        for i, (arguments, drops) in enumerate(cases):
            self.lamina("train", self.tune(1e-12, **arguments), "--output", f"run{i}")
            logs = np.genfromtxt(self.folder / f"run{i}/history.csv", delimiter=",", names=True)
            self.assertEqual(abs(logs["loss"] - logs["val_loss"]) > 1e-5, drops, arguments)

    def test_the_way_back_has_the_adapters_merged(self) -> None:
        self.lamina("train", self.tune(0.05, 3, lora=2), "--output", "run")
        self.lamina("convert", "run/model.keras", "saved/")
        self.lamina("convert", "net.yaml", "live/", "--weights", "run/checkpoint.weights.h5")
        start, saved, live = (
            read_safetensors(self.folder / name / "model.safetensors") for name in ("tiny", "saved", "live")
        )
        ended = {name.removeprefix("bert."): value for name, value in saved.items()}
        changed = {name for name in start.keys() & ended.keys() if not np.array_equal(ended[name], start[name])}
        self.assertEqual({name.split(".", 5)[5] for name in changed}, {"query.weight", "value.weight"})
        np.testing.assert_equal(live, saved)

    def test_a_run_with_adapters_resumes_to_the_same_bits(self) -> None:
        self.lamina("train", self.tune(0.05, 3, lora=2), "--output", "whole")
        self.lamina("train", self.tune(0.05, 1, lora=2), "--output", "parts")
        self.lamina("train", self.tune(0.05, 3, lora=2), "--output", "parts", "--resume")
        np.testing.assert_equal(self.bits("parts/model.keras"), self.bits("whole/model.keras"))


if __name__ == "__main__":
    main()
