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
VERSION2 = VERSION1.with_name("version2")
ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"


def logs_in(history: Path) -> np.ndarray:
    return np.loadtxt(history, delimiter=",", skiprows=1)[:, :-1]


class KeptRun(RunTest):
    def train_as(self, config: Path, ranks: int, status: int = 0) -> None:
        shutil.copy(config, self.folder / "net.yaml")
        for table in config.parent.glob("*.csv"):
            shutil.copy(table, self.folder)
        self.train("run", status=status, launcher=[ON_RANKS, str(ranks)] if ranks > 1 else [])


class ResumedRun(KeptRun):
    kept: Path

    def resume(self, name: str, ranks: int = 1) -> dict[str, Any]:
        """Gives the `contents` of the kept checkpoint."""
        kept = self.kept / f"{name}.weights.h5"
        with h5py.File(kept) as file:
            contents = json.loads(file["lamina/contents"][()])
        (self.folder / "run").mkdir()
        shutil.copy(kept, self.folder / "run" / CHECKPOINT)
        self.train_as(self.kept / f"{name}.yaml", ranks)
        found, wanted = self.folder / "run/history.csv", self.kept / f"{name}.history.csv"
        # Another processor rounds in another way.
        np.testing.assert_allclose(logs_in(found), logs_in(wanted), rtol=1e-4)
        # A run that had begun anew would have taken its own time for the first epoch.
        self.assertEqual(found.read_text().splitlines()[:2], wanted.read_text().splitlines()[:2])
        return contents

    def check_place(self, contents: dict[str, Any], epoch: int, step: int, array: str) -> None:
        self.assertEqual([contents["state"]["run"][key] for key in ["epoch", "step"]], [epoch, step])
        self.assertIn(array, [entry["name"] for entry in contents["arrays"]])


class Version1Test(ResumedRun):
    kept = VERSION1

    def test_a_table(self) -> None:
        self.check_place(self.resume("table"), 2, 3, "layers/dense/no_decay/1")

    def test_two_ranks(self) -> None:
        self.check_place(self.resume("ranks", ranks=2), 1, 7, "run/ranks/1/1")

    def test_r2_s_sums_and_a_loss_that_a_new_run_refuses(self) -> None:
        self.check_place(self.resume("scores"), 1, 7, "run/metrics/4")
        self.assertIn("takes probabilities", self.train("new", status=2))

    def test_two_ranks_keep_their_own_batch_statistics(self) -> None:
        self.check_place(self.resume("ranks_batch_norm", ranks=2), 1, 5, "run/metrics/0")

    def test_federated_clients(self) -> None:
        self.check_place(self.resume("federated"), 3, 0, "run/clients/3/4")

    def test_a_run_keeps_its_order_of_merged_inputs_its_constants_and_its_flips(self) -> None:
        self.resume("first_defaults")

    def test_a_table_s_checkpoint_encodes_rows_and_names_classes_by_itself(self) -> None:
        self.lamina("predict", VERSION1 / "table.weights.h5", "--x", VERSION1 / "birds.csv", "--output", "out.csv")
        found, wanted = (
            path.read_text(encoding="utf-8").splitlines()
            for path in (self.folder / "out.csv", VERSION1 / "table.predictions.csv")
        )
        self.assertEqual(found[0], "owl,wren,égret")
        np.testing.assert_allclose(np.loadtxt(found[1:], delimiter=","), np.loadtxt(wanted[1:], delimiter=","), 1e-4)


class Version2Test(ResumedRun):
    kept = VERSION2

    def test_a_regression_on_a_table(self) -> None:
        self.check_place(self.resume("herds"), 2, 3, "trained_rows")

    def test_a_long_vocabulary(self) -> None:
        contents = self.resume("words")
        self.check_place(contents, 2, 3, "trained_rows")
        self.assertIn("lamina_list", json.dumps(contents["model"]))


if __name__ == "__main__":
    main()
