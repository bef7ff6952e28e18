"""Published models and the manual's example in ONNX Runtime, for the stage `onnx` of .ci/full. It downloads them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from onnx_harness import OnnxTest

from harness import main

MANUAL = Path(__file__).parents[2] / "docs/reference/onnx.md"
MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A gripping film; it drags near the end.", "no", "São Paulo — twice! 東京 " * 12]


class Published(OnnxTest):
    def answers(self, command, model, source, *flags):
        self.lamina(command, model, "--x", source, "--output", "y.npy", "--threads", "1", *flags)
        return np.load(self.folder / "y.npy")

    def texts(self):
        return self.save("texts.csv", "\n".join(["text", *TEXTS]) + "\n")

    def test_minilm_at_any_length_and_padding(self):
        exported = self.exported(MINILM)
        ids, wanted = (self.answers(command, MINILM, self.texts()) for command in ("encode", "predict"))
        (name,) = exported.inputs
        self.assertIn("vocab", exported.json(f"{name}/tokenizer.json")["model"])
        self.check_close(exported(ids)[0], wanted)
        for row, vector in zip(ids, wanted, strict=True):
            self.check_close(exported([row[row != exported.json(f"{name}/text")["pad_id"]]])[0][0], vector)

    def test_minilm_in_int8(self):
        self.lamina("convert", MINILM, "small.keras", "--quantize", "int8")
        exported = self.exported("small.keras")
        self.assertEqual(exported.ops["MatMulInteger"], 36)
        ids, wanted = (self.answers(command, "small.keras", self.texts()) for command in ("encode", "predict"))
        # A sum that differs in its last bit may round to another int8 in the next layer.
        self.assertGreater((exported(ids)[0] * wanted).sum(axis=1).min(), 0.999)

    def test_resnet_50(self):
        model = "hf://microsoft/resnet-50"
        pixels = np.random.default_rng(1).uniform(0, 255, (2, 14, 14, 3)).repeat(16, 1).repeat(16, 2)
        exported = self.check_like_lamina(model, pixels)
        self.assertEqual((exported.ops["Conv"], exported.ops["Transpose"]), (53, 1))
        self.assertEqual(exported.json("class_names")[1], "goldfish, Carassius auratus")
        self.assertEqual(exported.json(f"{next(iter(exported.inputs))}/picture")["height"], 224)

    def test_language_models(self):
        random = np.random.default_rng(1)
        for model in "hf://distilbert/distilgpt2", "hf://HuggingFaceTB/SmolLM2-135M-Instruct":
            with self.subTest(model):
                exported = self.exported(model)
                for shape in (2, 11), (1, 5):
                    np.save(self.folder / "ids.npy", ids := random.integers(5, 9000, shape))
                    # The reference backend has the least rounding error of its own.
                    wanted = self.answers("predict", model, "ids.npy", "--device", "reference")
                    self.check_close(exported(ids)[0], wanted)

    def test_the_manual_s_example(self):
        rows = [f"{40 + i % 60},{['Bergen', 'Oslo'][i % 2]},{['flat', 'villa'][i % 2]}" for i in range(120)]
        self.save("houses.csv", "\n".join(["size,town,kind", *rows]) + "\n")
        self.save("houses.yaml", "seed: 1\ndata: {train: {csv: houses.csv, target: kind}}")
        self.lamina("train", "houses.yaml", "--output", "run")
        self.lamina("convert", "run/model.keras", "houses.onnx")
        (code,) = re.findall(r"```python tested\n(.*?)```", MANUAL.read_text(), re.S)
        printed = subprocess.check_output([sys.executable, "-c", code], cwd=self.folder, text=True)
        self.assertRegex(printed, r"\['flat', '\w+'\]")


if __name__ == "__main__":
    main()
