"""Compares published models in lamina and in their makers' libraries: compare.py PROGRAM [--keras PYTHON] [NAME…].

It downloads them. Outputs must agree to 1e-4, and one step's gradients to 1e-3 of each tensor's largest. The gradients
are read from the folder that `lamina convert` writes after a step of SGD, so the way back is compared too.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from picture_models import PICTURE_MODELS, ResNet
from references import Array, Reference
from text_models import TEXT_MODELS

MODELS = TEXT_MODELS | PICTURE_MODELS
# A large rate keeps the rounding of the weights out of their difference.
RATE = 1024.0


class Comparison:
    def __init__(self, program: Path, folder: Path, keras: str | None) -> None:
        self.program, self.folder, self.keras = program, folder, keras
        self.failures: list[str] = []

    def lamina(self, *words: str | Path) -> None:
        subprocess.run([self.program, *words, "--quiet"], cwd=self.folder, check=True)

    def predict(self, model: str, data: str) -> Array:
        self.lamina("predict", model, "--x", data, "--output", "y.npy")
        return np.asarray(np.load(self.folder / "y.npy"))

    def report(self, what: str, error: float, limit: float) -> None:
        print(f"  {what}: {error:.1e}{'' if error <= limit else f' is over {limit}'}", flush=True)
        if not error <= limit:
            self.failures.append(what)

    def without_dropout(self, name: str) -> Path:
        """No two libraries draw the same masks."""
        original = Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model*.safetensors"]))
        copy = self.folder / "start"
        copy.mkdir()
        for entry in original.iterdir():
            if entry.name != "config.json":
                (copy / entry.name).symlink_to(entry)
        config = json.loads((original / "config.json").read_text())
        rates = {key: 0.0 for key, value in config.items() if "drop" in key and isinstance(value, float)}
        (copy / "config.json").write_text(json.dumps(config | rates))
        return copy

    def step(self, start: Path, x: Array, y: Array, in_float64: bool) -> None:
        np.savez(self.folder / "step.npz", x=x, y=y)
        wide = {"dtype": "float64", "input": {"shape": x.shape[1:]}, "layers": [{"Model": {"file": str(start)}}]}
        config: dict[str, Any] = {
            "model": wide if in_float64 else {"file": str(start)},
            "compile": {"optimizer": {"SGD": {"learning_rate": RATE}}, "loss": "mse"},
            "data": {"train": {"x": "step.npz:x", "y": "step.npz:y"}},
            "fit": {"batch_size": len(x), "shuffle": False},
        }
        (self.folder / "step.yaml").write_text(json.dumps(config))
        self.lamina("train", "step.yaml", "--output", "run")
        self.lamina("convert", "run/model.keras", "stepped/")

    def compare(self, name: str, kind: type[Reference]) -> None:
        start = self.without_dropout(name)
        reference = kind(start)
        data = reference.write_data(self.folder)
        with torch.no_grad():
            wanted = reference.outputs().numpy()
        found = self.predict(f"hf://{name}", data)
        self.report("outputs", reference.difference(found, wanted), 1e-4)

        self.lamina("encode", f"hf://{name}", "--x", data, "--output", "x.npy")
        if self.keras is not None:
            self.lamina("convert", f"hf://{name}", "model.keras")
            script = Path(__file__).with_name("in_keras.py")
            subprocess.run([self.keras, script, "model.keras", "x.npy", "keras.npy"], cwd=self.folder, check=True)
            self.report("in Keras", reference.difference(np.load(self.folder / "keras.npy"), wanted), 1e-4)

        targets = np.random.default_rng(0).normal(size=wanted.shape).astype("f4")
        x = np.load(self.folder / "x.npy")
        if isinstance(reference, ResNet):
            x = reference.go_to_float64(x)
        self.step(start, x, targets, in_float64=isinstance(reference, ResNet))
        reference.module.train()
        reference.loss(torch.from_numpy(targets)).backward()
        stepped = dict(kind(self.folder / "stepped", is_strict=True).module.named_parameters())
        used = {key: weight for key, weight in reference.module.named_parameters() if weight.grad is not None}
        # Some gradients are zero but for rounding, such as that of the keys' bias.
        floor = 1e-3 * max(float(weight.grad.abs().max()) for weight in used.values())
        errors = [
            float(((weight - stepped[key]).detach() / RATE - weight.grad).abs().max())
            / max(float(weight.grad.abs().max()), floor)
            for key, weight in used.items()
        ]
        self.report(f"gradients of {len(errors)} tensors", max(errors), 1e-3)


def compare_each(names: Iterable[str], topic: str, check: Callable[[Comparison, str], None]) -> None:
    """Runs the check for each model in a new folder, with the program that is the first argument, and exits."""
    failures = []
    for name in names:
        print(f"{name} {topic}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            comparison = Comparison(Path(sys.argv[1]).resolve(), Path(folder), None)
            check(comparison, name)
        failures += [f"{name}: {what}" for what in comparison.failures]
    sys.exit("\n".join(failures) or None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("names", nargs="*", help="parts of the models' names; default: all")
    parser.add_argument("--keras", help="a Python with Keras 3, to open each model there too")
    arguments = parser.parse_intermixed_args()
    failures = []
    for name, kind in MODELS.items():
        if arguments.names and not any(part in name for part in arguments.names):
            continue
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            comparison = Comparison(arguments.program.resolve(), Path(folder), arguments.keras)
            comparison.compare(name, kind)
        failures += [f"{name}: {what}" for what in comparison.failures]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
