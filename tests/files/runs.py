"""What the tests of runs share."""

import io
import os
import subprocess
import time
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from harness import PROGRAM, ProgramTest

# It has state of every kind: statistics, random draws, slots, averages, metrics and callbacks.
CONFIG = """\
seed: 3
model:
  input: {shape: [6]}
  layers:
    - Dense: {units: 16, activation: tanh}
    - BatchNormalization
    - Dropout: {rate: 0.25}
    - Dense: {units: 3, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 0.02, use_ema: true, gradient_accumulation_steps: 2}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  train: {x: x.npy, y: y.npy}
fit:
  epochs: 4
  batch_size: 4
  validation_split: 0.2
  callbacks:
    - ReduceLROnPlateau: {patience: 2, factor: 0.9}
    - EarlyStopping: {patience: 1000000, restore_best_weights: true}
    - ModelCheckpoint: {filepath: best/model.keras, save_best_only: true}
    - CSVLogger: {filename: log.csv, append: true}
"""
CHECKPOINT = "checkpoint.weights.h5"


def arrays_in(file: h5py.File) -> dict[str, bytes]:
    found = {}
    file.visititems(
        lambda path, item: found.update({path: item[()].tobytes()} if isinstance(item, h5py.Dataset) else {})
    )
    return found


class RunTest(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("net.yaml", CONFIG)
        # Plain arithmetic, since a checkpoint that is kept for ever has the checksum of these values.
        places = np.arange(80 * 6).reshape(80, 6)
        self.x = (places * places % 97 / 32 - 1.5).astype("f4")
        self.y = self.x[:, :3].argmax(1)
        np.save(self.folder / "x.npy", self.x)
        np.save(self.folder / "y.npy", self.y)

    def start(
        self, output: str, *settings: str, resume: bool = True, launcher: Sequence[str | Path] = (), **options: Any
    ) -> subprocess.Popen[str]:
        words = [PROGRAM, "train", "net.yaml", "--quiet", "--threads=1", f"--output={output}", *["--resume"] * resume]
        words += [f"--set={setting}" for setting in settings]
        options["env"] = os.environ | options.get("env", {})
        run = subprocess.Popen([*launcher, *words], cwd=self.folder, stderr=subprocess.PIPE, text=True, **options)
        # mpirun must live to end its ranks.
        self.addCleanup(lambda: (run.terminate() if launcher else run.kill(), run.wait(), run.stderr.close()))
        return run

    def ends(self, run: subprocess.Popen[str], status: int = 0) -> str:
        message = run.communicate()[1]
        self.assertEqual(run.returncode, status, message)
        return message

    def train(self, output: str, *settings: str, status: int = 0, **options: Any) -> str:
        return self.ends(self.start(output, *settings, **options), status)

    def wait_until(self, run: subprocess.Popen[str], holds: Callable[[], bool]) -> None:
        while not holds():
            if run.poll() is not None:
                self.fail(f"the run has ended with {run.returncode}: {run.stderr.read()}")
            time.sleep(0.002)

    def epochs_reached(self, output: str) -> int:
        """A checkpoint can lag many epochs behind the best model, so a test must not end a killed run before this."""
        # The header counts for the epoch that was under way.
        return len((self.folder / output / "log.csv").read_text().splitlines())

    def results(self, output: str) -> dict[str, Any]:
        """Each file of a run, apart from its times."""

        def content(path: Path) -> Any:
            if path.name == "history.csv":
                rows = [line.rsplit(",", 1) for line in path.read_text().splitlines()]
                self.assertTrue(all(float(seconds) > 0 for _, seconds in rows[1:]))
                return [logs for logs, _ in rows]
            if path.suffix == ".keras":
                with zipfile.ZipFile(path) as archive, h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
                    return archive.read("config.json"), arrays_in(file)
            return None if path.suffix == ".html" else path.read_bytes()

        root = self.folder / output
        return {str(path.relative_to(root)): content(path) for path in root.rglob("*") if path.is_file()}

    def check_same(self, output: str, expected: str) -> None:
        found, wanted = self.results(output), self.results(expected)
        self.assertEqual(sorted(found), sorted(wanted))
        self.assertLessEqual({CHECKPOINT, "history.csv", "model.keras"}, set(found))
        self.assertEqual([name for name in found if found[name] != wanted[name]], [])

    def files(self, output: str) -> dict[Path, tuple[int, bytes]]:
        paths = (self.folder / output).rglob("*")
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in paths if path.is_file()}
