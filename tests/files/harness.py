"""Runs the lamina program, whose path is the first argument, in a folder of its own for each test."""

import io
import json
import shutil
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

Json = Any
PROGRAM = Path(sys.argv[1]).resolve()


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def lamina(self, *words: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run([PROGRAM, *words, "--quiet"], cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def refuses(self, words: list[str], *causes: str) -> None:
        message = self.lamina(*words, status=2).stderr
        for cause in causes:
            self.assertIn(cause, message)

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return name

    def predict(self, model: str | Path, *inputs: Any) -> list[np.ndarray]:
        np.savez(self.folder / "inputs.npz", *(np.asarray(x, "f4") for x in inputs))
        self.lamina("predict", model, *(f"--x=inputs.npz:arr_{i}" for i in range(len(inputs))), "--output", "y.h5")
        with h5py.File(self.folder / "y.h5") as file:
            return [file[f"output_{i}"][()] for i in range(len(file))]

    def check_outputs(self, model: str | Path, x: Any, *expected: Any) -> None:
        outputs = self.predict(model, x)
        self.assertEqual(len(outputs), len(expected))
        for output, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(output, wanted, rtol=1e-5, atol=1e-5)

    def check_resumes(self, config: Path) -> None:
        """In the folder `run`, the checkpoint beside `config` must go on to the losses in the history beside it."""
        (self.folder / "run").mkdir()
        shutil.copy(config.with_suffix(".weights.h5"), self.folder / "run/checkpoint.weights.h5")
        self.lamina("train", config, "--output", "run", "--resume")
        found, wanted = (
            np.loadtxt(path, delimiter=",", skiprows=1, usecols=[0, 1])
            for path in (self.folder / "run/history.csv", config.with_suffix(".history.csv"))
        )
        np.testing.assert_allclose(found, wanted, rtol=1e-4)

    def config_of(self, model: str) -> Json:
        with zipfile.ZipFile(self.folder / model) as archive:
            return json.loads(archive.read("config.json"))

    def weights_of(self, model: str) -> dict[str, list[np.ndarray]]:
        """The variables of each layer that has any, by its name."""
        found = {}

        def visit(path: str, group: Any) -> None:
            if path.startswith("layers/") and path.endswith("/vars") and len(group) > 0:
                name = group.attrs["name"]
                found[name if isinstance(name, str) else name.decode()] = [group[key][()] for key in sorted(group)]

        with zipfile.ZipFile(self.folder / model) as archive:
            image = io.BytesIO(archive.read("model.weights.h5"))
        with h5py.File(image) as file:
            file.visititems(visit)
        return found


def main() -> None:
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
