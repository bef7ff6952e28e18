"""Runs that compute what their frozen layers give only once: frozen_cache.py LAMINA."""

import re
import signal
import subprocess
from pathlib import Path

import numpy as np
from runs import RunTest

from harness import PROGRAM, main

ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"
# The base is wide enough for a cache to pay. The 65 training rows leave a last batch of one.
NUMBERS = """
seed: 3
model:
  input: {shape: [6]}
  layers:
    - Dense: {units: 1024, activation: tanh, trainable: false}
    - Dense: {units: 1024, activation: tanh, trainable: false, name: middle}
    - Dense: {units: 1024, trainable: false}
    - BatchNormalization: {trainable: false}
    - Dense: {units: 1024, trainable: false}
    - Dense: {units: 16, trainable: false}
    - BatchNormalization: {name: own}
    - Dense: {units: 3, activation: softmax, kernel_regularizer: l2}
compile: {optimizer: sgd, loss: sparse_categorical_crossentropy, weighted_metrics: [accuracy]}
data: {train: {x: x.npy, y: y.npy, sample_weight: w.npy}, validation: {x: x.npy, y: y.npy}}
fit: {epochs: 3, batch_size: 16, sync_batch_norm: true}
"""
TEXTS = """
seed: 3
model:
  input: {shape: [1], dtype: string}
  layers:
    - TextVectorization
    - Embedding: {input_dim: 60, output_dim: 256, mask_zero: true, trainable: false}
    - LSTM: {units: 256, return_sequences: true, trainable: false, name: steps}
    - MultiHeadAttention: {num_heads: 2, key_dim: 128, inputs: [steps, steps], trainable: false}
    - GlobalAveragePooling1D
    - Dropout: {rate: 0.1}
    - Dense: {units: 3, activation: softmax}
compile: {optimizer: adam, loss: sparse_categorical_crossentropy}
data: {train: {csv: texts.csv, text: text, target: label}}
fit: {epochs: 3, batch_size: 8, class_weight: balanced}
"""
OFF = "fit.cache_frozen=false"


class FrozenCache(RunTest):
    def setUp(self) -> None:
        super().setUp()
        np.save(self.folder / "x.npy", self.x[:65])
        np.save(self.folder / "y.npy", self.y[:65])
        np.save(self.folder / "w.npy", np.arange(65) % 4 / 2)
        random = np.random.default_rng(0)
        lengths = [40 if row == 5 else 4 + row * 7 % 13 for row in range(60)]
        texts = [" ".join(f"w{word}" for word in random.integers(0, 50, length)) for length in lengths]
        self.write("texts.csv", "text,label\n" + "".join(f"{text},{'aabc'[i % 4]}\n" for i, text in enumerate(texts)))

    def cached_rows(self, output: str, *settings: str, ranks: int = 1) -> int:
        words = [PROGRAM, "train", "net.yaml", "--resume", f"--output={output}", *(f"--set={s}" for s in settings)]
        launcher = [ON_RANKS, str(ranks)] if ranks > 1 else []
        done = subprocess.run([*launcher, *words], cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return sum(map(int, re.findall(r"frozen layers give +(\d+)/\1 rows", done.stderr)))

    def check_close(self, output: str, expected: str) -> None:
        found, wanted = (
            np.loadtxt(self.folder / run / "history.csv", delimiter=",", skiprows=1)[:, :-1]
            for run in (output, expected)
        )
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)

    def test_training_and_validation_give_what_they_give_without_it(self) -> None:
        for name, config, rows in [("numbers", NUMBERS, 130), ("texts", TEXTS, 60)]:
            with self.subTest(name):
                self.write("net.yaml", config)
                self.assertEqual(self.cached_rows(name), rows)
                self.assertEqual(self.cached_rows(f"{name}_off", OFF), 0)
                self.check_close(name, f"{name}_off")

    def test_ranks_share_the_work_and_agree_with_one_process(self) -> None:
        self.write("net.yaml", NUMBERS)
        self.cached_rows("alone", OFF)
        self.assertEqual(self.cached_rows("shared", ranks=2), 130)
        self.check_close("shared", "alone")
        # Only the last batch has shares so small that they are synchronized.
        mixed = ["fit.sync_batch_norm=false", "fit.batch_size=48"]
        self.assertEqual(self.cached_rows("mixed", *mixed, ranks=2), 130)
        self.cached_rows("mixed_off", OFF, *mixed, ranks=2)
        self.check_close("mixed", "mixed_off")

    def test_a_frozen_dropout_still_drops_so_only_validation_is_cached(self) -> None:
        first = "    - Dense: {units: 1024, activation: tanh, trainable: false}\n"
        self.write("net.yaml", NUMBERS.replace(first, "    - Dropout: {rate: 0.5, trainable: false}\n" + first))
        self.assertEqual(self.cached_rows("on"), 65)
        self.cached_rows("off", OFF)
        self.check_close("on", "off")

    def test_nothing_is_cached_where_it_would_not_pay(self) -> None:
        self.write("net.yaml", NUMBERS.replace("1024", "8"))
        self.assertEqual(self.cached_rows("small"), 0)
        self.write("net.yaml", NUMBERS.replace("trainable: false, name: middle", "name: middle"))
        self.assertEqual(self.cached_rows("shallow"), 0)
        self.write("net.yaml", NUMBERS)
        self.assertEqual(self.cached_rows("few", "fit.steps_per_epoch=1"), 65)

    def test_a_run_that_is_stopped_anywhere_resumes_to_the_same_bits(self) -> None:
        self.write("net.yaml", TEXTS)
        run = self.start("parts", "fit.epochs=1000000", "fit.checkpoint_every=3")
        self.wait_until(run, (self.folder / "parts/checkpoint.weights.h5").exists)
        run.send_signal(signal.SIGINT)
        message = run.communicate()[1]
        epochs = int(re.findall(r"epoch (\d+)", message)[-1]) + 2
        for output in ("parts", "whole"):
            self.train(output, f"fit.epochs={epochs}", "fit.checkpoint_every=3")
        self.assertEqual(self.results("parts"), self.results("whole"))

    def test_a_run_that_began_without_it_goes_on_so(self) -> None:
        self.write("net.yaml", NUMBERS)
        self.cached_rows("run", OFF, "fit.epochs=1")
        self.assertEqual(self.cached_rows("run"), 0)


if __name__ == "__main__":
    main()
