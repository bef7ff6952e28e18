"""Runs that earlier releases began still resume: kept_runs.py PROGRAM.

Beside each config in checkpoints/ are a checkpoint from the middle of its run, and the history that the run had at its
end. Never write these anew: they stand for the runs that people have on their disks.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from runs import CHECKPOINT, RunTest

from harness import main

VERSION1 = Path(__file__).parent / "checkpoints/version1"
ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"


def logs_in(history: Path) -> np.ndarray:
    return np.loadtxt(history, delimiter=",", skiprows=1)[:, :-1]


class KeptRun(RunTest):
    def train_as(self, config: Path, ranks: int, status: int = 0) -> None:
        shutil.copy(config, self.folder / "net.yaml")
        shutil.copy(config.parent / "birds.csv", self.folder)
        self.train("run", status=status, launcher=[ON_RANKS, str(ranks)] if ranks > 1 else [])


class Version1Test(KeptRun):
    def resume(self, name: str, ranks: int = 1) -> dict[str, Any]:
        """Gives the `contents` of the kept checkpoint."""
        kept = VERSION1 / f"{name}.weights.h5"
        with h5py.File(kept) as file:
            contents = json.loads(file["lamina/contents"][()])
        (self.folder / "run").mkdir()
        shutil.copy(kept, self.folder / "run" / CHECKPOINT)
        self.train_as(VERSION1 / f"{name}.yaml", ranks)
        found, wanted = self.folder / "run/history.csv", VERSION1 / f"{name}.history.csv"
        # Another processor rounds in another way.
        np.testing.assert_allclose(logs_in(found), logs_in(wanted), rtol=1e-4)
        # A run that had begun anew would have taken its own time for the first epoch.
        self.assertEqual(found.read_text().splitlines()[:2], wanted.read_text().splitlines()[:2])
        return contents

    def check_place(self, contents: dict[str, Any], epoch: int, step: int, array: str) -> None:
        self.assertEqual([contents["state"]["run"][key] for key in ["epoch", "step"]], [epoch, step])
        self.assertIn(array, [entry["name"] for entry in contents["arrays"]])

    def test_a_table(self) -> None:
        self.check_place(self.resume("table"), 2, 3, "layers/dense/no_decay/1")

    def test_two_ranks(self) -> None:
        self.check_place(self.resume("ranks", ranks=2), 1, 7, "run/ranks/1/1")

    def test_federated_clients(self) -> None:
        self.check_place(self.resume("federated"), 3, 0, "run/clients/3/4")

    def test_a_table_s_checkpoint_encodes_rows_and_names_classes_by_itself(self) -> None:
        self.lamina("predict", VERSION1 / "table.weights.h5", "--x", VERSION1 / "birds.csv", "--output", "out.csv")
        found, wanted = (
            path.read_text(encoding="utf-8").splitlines()
            for path in (self.folder / "out.csv", VERSION1 / "table.predictions.csv")
        )
        self.assertEqual(found[0], "owl,wren,égret")
        np.testing.assert_allclose(np.loadtxt(found[1:], delimiter=","), np.loadtxt(wanted[1:], delimiter=","), 1e-4)


if __name__ == "__main__":
    main()
