"""`mpirun lamina train`: data_parallel.py PROGRAM."""

import csv
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
from runs import CHECKPOINT, CONFIG, RunTest

from harness import PROGRAM, main

ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"
# 64 training rows leave a last batch of one, so a rank has no row there.
EXACT = CONFIG.replace("    - Dropout: {rate: 0.25}\n", "").replace(
    "batch_size: 4", "batch_size: 9\n  sync_batch_norm: true"
)
PLAIN = "compile.optimizer=sgd"
ENDLESS = "fit.epochs=1000000"


class DataParallelTest(RunTest):
    def launch(self, ranks: int, *words: str | Path) -> subprocess.Popen[str]:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        job = subprocess.Popen([ON_RANKS, str(ranks), *words], cwd=self.folder, text=True, **pipes)
        self.addCleanup(lambda: (job.terminate(), job.wait(), job.stdout.close(), job.stderr.close()))
        return job

    def start_on(self, ranks: int, output: str, *settings: str) -> subprocess.Popen[str]:
        words = ["train", "net.yaml", "--resume", f"--output={output}", *[f"--set={each}" for each in settings]]
        return self.launch(ranks, PROGRAM, *words)

    def ranks_of(self, job: subprocess.Popen[str]) -> list[int]:
        tasks = Path(f"/proc/{job.pid}/task").glob("*/children")
        return sorted(int(pid) for task in tasks for pid in task.read_text().split())

    def wait_for_epochs(self, job: subprocess.Popen[str], output: str, count: int) -> None:
        self.wait_until(
            job, lambda: (self.folder / output / "history.csv").exists() and len(self.logs(output)) >= count
        )

    def logs(self, output: str) -> list[list[float]]:
        with (self.folder / output / "history.csv").open() as file:
            return [[float(cell) for cell in row[:-1]] for row in list(csv.reader(file))[1:]]

    def check_close(self, output: str, expected: str) -> None:
        self.assertEqual(sorted(self.results(output)), sorted(self.results(expected)))
        np.testing.assert_allclose(self.logs(output), self.logs(expected), atol=1e-4, rtol=1e-4)
        found, wanted = (self.weights_of(f"{run}/model.keras") for run in (output, expected))
        self.assertIn("batch_normalization", " ".join(wanted))
        for layer, arrays in wanted.items():
            for one, other in zip(found[layer], arrays, strict=True):
                np.testing.assert_allclose(one, other, atol=1e-4, rtol=1e-4, err_msg=layer)

    def test_two_and_three_ranks_match_one_process_also_when_a_run_goes_on_with_another_number(self) -> None:
        self.write("net.yaml", EXACT)
        self.train("alone")
        for ranks in (2, 3):
            progress = self.ends(self.start_on(ranks, f"on{ranks}"))
            self.assertIn(f"in each of {ranks} processes", progress)
            self.assertEqual(progress.count("The run is in"), 1)
            self.check_close(f"on{ranks}", "alone")
        self.ends(self.start_on(3, "moved", "fit.epochs=1"))
        self.train("moved", "fit.epochs=2")
        self.ends(self.start_on(2, "moved"))
        self.check_close("moved", "alone")

    def test_batch_norm_is_synchronized_for_small_shares(self) -> None:
        self.write("net.yaml", EXACT.replace("sync_batch_norm: true", ""))
        self.train("alone")
        self.ends(self.start_on(2, "shared"))
        self.check_close("shared", "alone")

    def test_batch_norm_s_moving_variance_includes_that_between_the_ranks(self) -> None:
        # The shares have 27, 27 and 26 rows, and means that lie far apart.
        x = self.x + np.arange(80, dtype="f4")[:, None]
        np.save(self.folder / "x.npy", x)
        for output, more in [("plain", ""), ("renorm", ", renorm: true")]:
            layers = f"[BatchNormalization: {{momentum: 0{more}}}, Dense: {{units: 3, activation: softmax}}]"
            self.ends(self.start_on(3, output, f"model.layers={layers}", "fit={batch_size: 80, shuffle: false}", PLAIN))
            mean, variance = self.weights_of(f"{output}/model.keras")["batch_normalization"][2:4]
            np.testing.assert_allclose(mean, x.mean(0), rtol=1e-5)
            np.testing.assert_allclose(variance, x.var(0), rtol=1e-5)

    def test_ranks_stream_long_rows_and_go_on_from_a_run_that_loaded_them(self) -> None:
        self.write("net.yaml", EXACT.replace("shape: [6]", "shape: [300]").replace("0.02", "0.001"))
        np.save(self.folder / "x.npy", np.random.default_rng(1).normal(size=(80, 300)))
        self.train("alone")
        self.train("moved", "fit.epochs=2")
        self.ends(self.start_on(2, "moved"))
        self.check_close("moved", "alone")

    def test_a_rank_that_is_killed_or_told_to_stop_ends_the_job_which_resumes_to_the_same_bits(self) -> None:
        every, furthest = "fit.checkpoint_every=3", 0
        for rank, number in [(1, signal.SIGKILL), (0, signal.SIGKILL), (1, signal.SIGTERM)]:
            done = len(self.logs("cut")) if (self.folder / "cut").exists() else 0
            job = self.start_on(2, "cut", ENDLESS, every)
            self.wait_for_epochs(job, "cut", done + 1)
            os.kill(self.ranks_of(job)[rank], number)
            message = job.communicate(timeout=120)[1]
            self.assertNotEqual(job.returncode, 0)
            cause = "signal 9" if number == signal.SIGKILL else "SIGTERM has stopped the run, and it is saved"
            self.assertEqual(message.count(cause), 1, message)
            furthest = max(furthest, self.epochs_reached("cut"))
        epochs = f"fit.epochs={furthest + 2}"
        for output in ("cut", "whole"):
            self.ends(self.start_on(2, output, epochs, every))
        self.check_same("cut", "whole")

    def test_bad_input_gets_one_message_whether_all_ranks_meet_it_or_one(self) -> None:
        self.assertEqual(self.ends(self.start_on(3, "run", "fit.epoch=3"), 2).count("Did you mean 'epochs'?"), 1)
        np.save(self.folder / "y0.npy", self.y)
        np.save(self.folder / "y1.npy", self.y + 1)
        own_labels = 'exec "$0" train net.yaml --output=run --set=data.train.y=y$OMPI_COMM_WORLD_RANK.npy'
        message = self.ends(self.launch(2, "sh", "-c", own_labels, PROGRAM), 2)
        self.assertEqual(message.count("rank 1: --set data.train.y=y1.npy: row 0"), 1, message)
        self.assertFalse((self.folder / "run").exists())
        self.assertIn("runs in one process", self.ends(self.launch(2, PROGRAM, "train", "net.yaml", "--folds=2"), 2))

    def test_a_stale_config_or_streamed_file_on_one_rank_is_refused(self) -> None:
        self.write("net.yaml", CONFIG.replace("shape: [6]", "shape: [300]"))
        np.save(self.folder / "x.npy", np.ones((80, 300)))
        np.save(self.folder / "stale.npy", self.y[::-1])
        for setting, cause in [
            ("data.train.y=stale.npy", "'the data'"),
            ("compile.optimizer.Adam.clipvalue=1", "clipvalue"),
        ]:
            on_rank_1 = (
                f'exec "$0" train net.yaml --output=run $(test $OMPI_COMM_WORLD_RANK = 0 || echo --set={setting})'
            )
            self.assertRegex(
                self.ends(self.launch(2, "sh", "-c", on_rank_1, PROGRAM), 2), f"rank 1: net.yaml: all ranks.*{cause}"
            )

    def test_a_classifier_with_a_fixed_batch_size_keeps_its_confusion_matrix(self) -> None:
        self.write("net.yaml", CONFIG.replace("shape: [6]", "shape: [6], batch_size: 2"))
        self.assertNotIn("warning", self.ends(self.start_on(2, "run", "fit.epochs=1")))
        self.assertIn("8 of the 16 validation rows", (self.folder / "run/report.html").read_text())

    def test_a_loss_that_is_no_longer_finite_on_one_rank_stops_all(self) -> None:
        np.save(self.folder / "y.npy", np.where(np.arange(80)[:, None] == 5, 1.8e19, self.x[:, :3]))
        self.assertEqual(self.ends(self.start_on(2, "run", "compile.loss=mse"), 1).count("Look for NaN"), 1)
        self.assertTrue((self.folder / "run/report.html").exists())

    def test_without_a_seed_the_ranks_still_agree_and_evaluate_prints_once(self) -> None:
        self.write("net.yaml", CONFIG.replace("seed: 3\n", ""))
        self.ends(self.start_on(2, "run", "fit.epochs=1"))
        words = ["evaluate", f"run/{CHECKPOINT}", "--x=x.npy", "--y=y.npy"]
        alone, shared = self.lamina(*words).stdout, self.launch(3, PROGRAM, *words).communicate()[0]
        self.assertEqual(shared.split()[::2], ["loss:", "accuracy:"])
        np.testing.assert_allclose(*[[float(word) for word in text.split()[1::2]] for text in (shared, alone)], 1e-4)

    def test_processes_of_another_mpi_are_refused(self) -> None:
        self.assertIn("Open MPI's mpirun", self.train("run", status=2, env={"PMI_SIZE": "2"}))

    def test_tasks_of_srun_that_cannot_reach_each_other_are_refused(self) -> None:
        task = {"SLURM_NTASKS": "2", "SLURM_PROCID": "1", "SLURM_LOCALID": "1"}
        self.assertIn("srun --mpi=pmix", self.train("run", status=2, env=task | {"SLURM_STEP_NUM_TASKS": "2"}))
        self.assertFalse((self.folder / "run").exists())
        # A batch script is one process, however many tasks its job may start.
        self.train("run", "fit.epochs=1", env={"SLURM_NTASKS": "2", "SLURM_PROCID": "0"})

    def test_ranks_of_other_launchers_with_pmix_work_together(self) -> None:
        self.write("net.yaml", EXACT)
        self.train("alone")
        as_srun = "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=$PMIX_RANK SLURM_STEP_TASKS_PER_NODE='2(x1)'"
        for output, variables in [("srun", as_srun), ("other", "")]:
            script = f'unset OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE; {variables} "$0" train net.yaml --output=$1'
            self.assertIn("in each of 2 processes", self.ends(self.launch(2, "sh", "-c", script, PROGRAM, output)))
            self.check_close(output, "alone")

    def test_a_rank_or_size_that_is_not_mpi_s_own_is_refused(self) -> None:
        script = 'OMPI_COMM_WORLD_SIZE=2 "$0" train net.yaml --output=run'
        message = self.ends(self.launch(1, "sh", "-c", script, PROGRAM), 2)
        self.assertIn("started as rank 0 of 2, but libmpi.so.40 makes it rank 0 of 1", message)
        self.assertFalse((self.folder / "run").exists())


if __name__ == "__main__":
    main()
