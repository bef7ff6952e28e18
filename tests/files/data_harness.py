"""What the tests of tables, texts and pictures share."""

import csv
import json
import resource
import subprocess
from typing import Any

import numpy as np

from harness import PROGRAM, Json, ProgramTest

CLASSIFIER = {"optimizer": "adam", "loss": "sparse_categorical_crossentropy", "metrics": ["accuracy"]}
REGRESSOR = {"optimizer": "adam", "loss": "mse"}


def dense(units: int, activation: str = "linear") -> Json:
    return {"Dense": {"units": units, "activation": activation}}


def is_sanitized() -> bool:
    return b"__asan_init" in PROGRAM.read_bytes()


class DataTest(ProgramTest):
    runs = 0

    def save(self, name: str, content: bytes | str) -> str:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def config(self, train: Json, layers: Json, compile: Json = REGRESSOR, validation: Json = None, **fit: Any) -> str:
        model = {"layers": layers} if isinstance(layers, list) else layers
        data = {"train": train, "validation": validation}
        config = {"seed": 3, "model": model, "compile": compile, "data": data, "fit": {"batch_size": 8, **fit}}
        return self.save("net.yaml", json.dumps(config, ensure_ascii=False))

    def train(self, *config: Any, **more: Any) -> str:
        """Gives the model's path, and leaves what the run said in `warnings`."""
        self.runs += 1
        self.warnings = self.lamina("train", self.config(*config, **more), "--output", f"run{self.runs}").stderr
        return f"run{self.runs}/model.keras"

    def bits(self, model: str) -> dict[str, list[bytes]]:
        return {name: [array.tobytes() for array in arrays] for name, arrays in self.weights_of(model).items()}

    def encoder(self, train: Json, width: int = 1, compile: Json = REGRESSOR, first: Json = (), **more: Any) -> str:
        """A trained model with the layer `seen`, for `inputs_of`."""
        layers = [*first, {"Identity": {"name": "seen"}}, "Flatten", dense(width, "softmax" if width > 1 else "linear")]
        return self.train(train, layers, compile, **more)

    def inputs_of(self, model: str, source: str) -> np.ndarray:
        """What reaches the layer `seen`."""
        self.save("cut.yaml", json.dumps({"model": {"file": model, "output": "seen"}}))
        self.lamina("convert", "cut.yaml", "cut.keras", "--force")
        self.warnings = self.lamina("predict", "cut.keras", "--x", source, "--output", "x.npy").stderr
        return np.load(self.folder / "x.npy")

    def predictions(self, model: str, source: str, *flags: str) -> list[list[str]]:
        self.warnings = self.lamina("predict", model, "--x", source, "--output", "out.csv", *flags).stderr
        with open(self.folder / "out.csv", newline="", encoding="utf-8") as file:
            return list(csv.reader(file))

    def scores(self, model: str, source: str) -> dict[str, float]:
        return json.loads(self.lamina("evaluate", model, "--x", source, "--json").stdout)

    def last_logs(self, model: str) -> dict[str, float]:
        with open((self.folder / model).parent / "history.csv", newline="") as file:
            return {name: float(value) for name, value in list(csv.DictReader(file))[-1].items()}

    def capped(self, cap: int, *words: str) -> subprocess.CompletedProcess[str]:
        """Under a cap on the address space, which AddressSanitizer cannot live with."""

        def limit() -> None:
            if not is_sanitized():
                resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

        command = [PROGRAM, *words, "--quiet", "--threads", "2", "--device", "cpu"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, preexec_fn=limit)

    def refuses_under_cap(self, words: list[str], cause: str) -> None:
        done = self.capped(4 << 30, *words)
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertIn(cause, done.stderr)
