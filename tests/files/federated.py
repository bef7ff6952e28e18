"""Configs with `federated`, in one process and on ranks: federated.py PROGRAM."""

import csv
import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
from runs import CHECKPOINT, RunTest

from harness import main

ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"
ROWS = [5, 22, 11, 3, 39]
LISTED = "[" + ", ".join(f'{{x: "c{i}.npz:x", y: "c{i}.npz:y"}}' for i in range(len(ROWS))) + "]"
CONFIG = f"""\
seed: 3
model:
  input: {{shape: [6]}}
  layers:
    - Dense: {{units: 16, activation: tanh}}
    - BatchNormalization: {{momentum: 0.5, name: bn}}
    - Dropout: {{rate: 0.25}}
    - Dense: {{units: 3, activation: softmax}}
compile:
  optimizer: {{Adam: {{learning_rate: 0.02}}}}
  loss: sparse_categorical_crossentropy
  metrics: [accuracy]
data:
  validation: {{x: x.npy, y: y.npy}}
fit:
  batch_size: 8
  callbacks:
    - CSVLogger: {{filename: log.csv}}
    - ReduceLROnPlateau: {{patience: 2, factor: 0.9}}
    - EarlyStopping: {{patience: 1000000, restore_best_weights: true}}
    - ModelCheckpoint: {{filepath: best.keras, save_best_only: true}}
federated:
  rounds: 4
  clients: {LISTED}
  clients_per_round: 4
  conditional_state: local
"""
# One step on all rows, with nothing that depends on how they are split.
CENTRAL = """\
seed: 3
model:
  layers: [Normalization, Dense: {units: 4, activation: tanh, name: a}, Dense: {units: 3, activation: softmax, name: b}]
compile: {optimizer: {SGD: {learning_rate: 0.5}}, loss: sparse_categorical_crossentropy}
data: {train: {x: x.npy, y: y.npy}}
fit: {batch_size: 100, validation_split: 0.2, class_weight: balanced}
"""
ENDLESS = "federated.rounds=1000000"


class FederatedTest(RunTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("net.yaml", CONFIG)
        ends = np.cumsum(ROWS)[:-1]
        for client, (x, y) in enumerate(zip(np.split(self.x, ends), np.split(self.y, ends), strict=True)):
            np.savez(self.folder / f"c{client}.npz", x=x, y=y)

    def start_ranks(self, ranks: int, output: str, *settings: str, first: str = ":") -> subprocess.Popen[str]:
        """`first` is a shell command that each rank runs first."""
        script = f'RANK=$OMPI_COMM_WORLD_RANK; echo $$ > "pid$RANK"; {first}; exec "$@"'
        return self.start(output, *settings, launcher=[ON_RANKS, str(ranks), "sh", "-c", script, "sh"])

    def history(self, output: str) -> list[dict[str, str]]:
        path = self.folder / output / "history.csv"
        return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []

    def wait_for_a_round(self, run: subprocess.Popen[str], output: str) -> None:
        rounds = len(self.history(output))
        self.wait_until(run, lambda: len(self.history(output)) > rounds)

    def check_refused(self, config: str, cases: dict[str, str]) -> None:
        for settings, cause in cases.items():
            with self.subTest(settings):
                self.refuses(["check", config, *(f"--set={each}" for each in settings.split(" & "))], cause)

    def check_close(self, model: str, expected: str) -> None:
        found, wanted = self.weights_of(model), self.weights_of(expected)
        self.assertEqual(sorted(found), sorted(wanted))
        for layer in found:
            for one, other in zip(found[layer], wanted[layer], strict=True):
                np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-6)


class OneProcessTest(FederatedTest):
    def test_the_run_folder_has_the_servers_model_and_each_clients(self) -> None:
        self.assertIn("80 rows of 5 clients", self.lamina("check", "net.yaml").stdout)
        self.assertFalse((self.folder / "runs").exists())
        self.train("run", "federated.clients_per_round=5", "fit.callbacks=[]")
        history = self.history("run")
        self.assertEqual([row["epoch"] for row in history], ["0", "1", "2", "3"])
        self.assertLess(float(history[-1]["loss"]), float(history[0]["loss"]))
        logs = json.loads(self.lamina("evaluate", "run/model.keras", "--x=x.npy", "--y=y.npy", "--json").stdout)
        self.assertAlmostEqual(logs["loss"], float(history[-1]["val_loss"]), places=5)
        report = (self.folder / "run/report.html").read_text()
        for words in ["4 rounds", ">round</text>", "loss at round 4", "the 80 validation rows", "local_epochs"]:
            self.assertIn(words, report)
        self.assertNotRegex(report, r"(>|at |by )epoch\b")

        server = self.weights_of("run/model.keras")["bn"]
        clients = np.array([self.weights_of(f"run/clients/{client}.keras")["bn"] for client in range(len(ROWS))])
        self.assertTrue((clients[:, :2] == server[:2]).all())
        self.assertEqual(len({moving.tobytes() for moving in clients[:, 2:]}), len(ROWS))
        np.testing.assert_allclose(np.average(clients, axis=0, weights=ROWS), server, rtol=1e-6, atol=1e-7)

        self.train("plain", "federated.conditional_state=average", "fit.callbacks=[]", "data=null")
        self.assertEqual(sorted(self.results("plain")), [CHECKPOINT, "history.csv", "model.keras", "report.html"])
        self.assertNotIn("training row", (self.folder / "plain/report.html").read_text())

    def test_a_round_on_dealt_rows_is_a_central_step(self) -> None:
        self.write("net.yaml", CENTRAL)
        self.train("central")
        self.train("dealt", "federated.clients=7")
        self.check_close("dealt/model.keras", "central/model.keras")
        for log in ["loss", "val_loss"]:
            self.assertAlmostEqual(*(float(self.history(run)[0][log]) for run in ["dealt", "central"]), places=5)
        self.lamina("train", "net.yaml", "--set=federated.clients=2", "--folds=2", "--sweep=federated.rounds=1,2")
        self.assertEqual(len(self.history("runs/net/trial-2/fold-2")), 2)

    def test_rows_are_dealt_in_turn_with_their_weights(self) -> None:
        weights = np.linspace(0, 2, len(self.x))
        np.save(self.folder / "w.npy", weights)
        for i in range(len(ROWS)):
            np.savez(self.folder / f"c{i}.npz", x=self.x[i::5], y=self.y[i::5], w=weights[i::5])
        self.train("listed", *(f"federated.clients.{i}.sample_weight=c{i}.npz:w" for i in range(len(ROWS))))
        self.train("dealt", "federated.clients=5", "data.train={x: x.npy, y: y.npy, sample_weight: w.npy}")
        self.train("unweighted")
        listed, dealt, unweighted = (self.results(run)["model.keras"] for run in ["listed", "dealt", "unweighted"])
        self.assertEqual(listed, dealt)
        self.assertNotEqual(listed, unweighted)

    def test_clients_tables_take_the_encoding_of_a_saved_model(self) -> None:
        lines = [
            f"{row[0]},{['red', 'blue'][int(row[1] > 0)]},{'abc'[y]}\n" for row, y in zip(self.x, self.y, strict=True)
        ]
        # The second client lacks a class, and has its columns in another order.
        self.write("a.csv", "size,color,kind\n" + "".join(line for line in lines if ",a" in line))
        turned = [",".join(reversed(line.strip().split(","))) + "\n" for line in lines if ",a" not in line]
        self.write("b.csv", "kind,color,size\n" + "".join(turned))
        self.write("all.csv", "size,color,kind\n" + "".join(lines))
        table = "data.train={csv: all.csv, target: kind}"
        self.write(
            "net.yaml",
            CENTRAL.replace("Normalization, ", "").replace(", validation_split: 0.2, class_weight: balanced", ""),
        )
        self.train("first", table)
        self.train("dealt", table, "federated.clients=3")
        self.check_close("dealt/model.keras", "first/model.keras")

        clients = "federated.clients=[{csv: a.csv}, {csv: b.csv}]"
        self.check_refused("net.yaml", {f"data=null & model.input.shape=[3] & {clients}": "needs a saved model"})
        self.write("net.yaml", "model: first/model.keras\nfit: {batch_size: 100}\n")
        self.train("central", table)
        self.train("listed", clients)
        self.check_close("listed/model.keras", "central/model.keras")

    def test_what_does_not_go_with_federated_is_refused(self) -> None:
        self.write("epochs.yaml", CONFIG.replace("fit:", "fit:\n  epochs: 1"))
        self.refuses(["check", "epochs.yaml"], "epochs.yaml:16: fit.epochs does not go with 'federated'")
        self.write("open.yaml", CONFIG.replace("  input: {shape: [6]}\n", ""))
        self.refuses(["check", "open.yaml"], "the model needs its 'input'")
        np.savez(self.folder / "wrong.npz", x=self.x, y=self.y + 1)
        self.check_refused(
            "net.yaml",
            {
                "federated=3": "'federated' is a map",
                "federated.client=3": "Did you mean 'clients'?",
                "federated.clients=null": "needs 'clients'",
                "federated.clients=0": "'clients' is a list",
                "federated.clients=[]": "'clients' is a list",
                "federated.clients=many": "'clients' is a list",
                "federated.clients=[c0.npz] & federated.clients_per_round=1": "needs {x: SOURCE, y: SOURCE}",
                "federated.clients=5": "data needs 'train'",
                "federated.clients=81 & data.train={x: x.npy, y: y.npy}": "80 training rows cannot be dealt out to 81",
                "federated.clients.3.y=wrong.npz:y & federated.clients.3.x=x.npy": "client 3: row",
                "federated.clients_per_round=6": "'clients_per_round' is 6, but there are only 5",
                "federated.local_epochs=0": "'local_epochs'",
                "federated.conditional_state=shared": "'conditional_state'",
                "data.train={x: x.npy, y: y.npy}": "data.train does not go with a list of clients",
                "fit.validation_split=0.1": "fit.validation_split does not go",
                "fit.steps_per_epoch=1": "fit.steps_per_epoch does not go",
                "fit.sync_batch_norm=true": "fit.sync_batch_norm does not go",
                "fit.class_weight=balanced": "'balanced' needs the counts of all clients",
                "fit.class_weight={9: 2}": "names no class",
                "compile.optimizer.Adam.use_ema=true": "'use_ema'",
                "compile.optimizer.Adam.learning_rate={CosineDecay: {initial_learning_rate: 1, decay_steps: 9}}": (
                    "Give it to a LearningRateScheduler"
                ),
                "model.layers.2=Normalization": "has no statistics",
                "data=null": "val_loss",
            },
        )
        self.refuses(["check", "net.yaml", "--folds=2"], "cross-validation does not go")
        self.refuses(["train", "net.yaml", "--profile"], "--profile", "federated")
        self.assertFalse((self.folder / "runs").exists())

    def test_a_resumed_run_may_have_more_rounds_and_nothing_else(self) -> None:
        self.train("run")
        before = self.files("run")
        shutil.copy(self.folder / "c1.npz", self.folder / "moved.npz")
        self.train("run", "federated.clients.1.x=moved.npz:x")
        np.save(self.folder / "other.npy", self.x[: ROWS[2]])
        for setting, difference in {
            "federated.local_epochs=2": "federated.local_epochs was 1, and is now 2",
            "federated.conditional_state=average": "federated.conditional_state was 'local'",
            "federated.clients_per_round=null": "federated.clients_per_round was 4, and is now 5",
            "federated.clients.2.x=other.npy": "data.train.clients[2]",
            "fit.batch_size=9": "fit.batch_size was 8",
        }.items():
            self.assertIn(difference, self.train("run", setting, status=2))
        self.assertEqual(self.files("run"), before)
        self.train("run", "federated.rounds=7")
        self.train("whole", "federated.rounds=7")
        self.check_same("run", "whole")

    def test_a_run_of_many_clients_stores_one_checksum_for_their_rows(self) -> None:
        self.write("net.yaml", CENTRAL + "federated: {rounds: 2, clients: 2, clients_per_round: 2}")
        np.save(self.folder / "x.npy", np.tile(self.x, (10, 1)))
        np.save(self.folder / "y.npy", np.tile(self.y, 10))
        self.train("few")
        many = "federated.clients=600"
        self.train("whole", many)
        self.train("run", many, "federated.rounds=1")
        self.train("run", many)
        self.check_same("run", "whole")
        few_bytes, many_bytes = ((self.folder / run / CHECKPOINT).stat().st_size for run in ("few", "run"))
        self.assertLess(many_bytes, few_bytes + 600)
        np.save(self.folder / "y.npy", np.tile(self.y[::-1], 10))
        self.assertIn("data.train.clients.checksum was", self.train("run", many, "federated.rounds=3", status=2))

    def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bits(self) -> None:
        moments, furthest = random.Random(8), 0
        for _ in range(12):
            run = self.start("run", ENDLESS)
            self.wait_for_a_round(run, "run")
            time.sleep(moments.uniform(0, 0.02))
            run.kill()
            self.ends(run, -signal.SIGKILL)
            furthest = max(furthest, self.epochs_reached("run"))
        rounds = f"federated.rounds={furthest + 1}"
        self.train("run", rounds)
        self.train("whole", rounds)
        self.check_same("run", "whole")


class RanksTest(FederatedTest):
    def test_ranks_that_have_only_their_own_files_give_the_same_bits(self) -> None:
        self.train("alone")
        own_files = {0: ["x.npy", "y.npy", "c0.npz", "c3.npz"], 1: ["c1.npz", "c4.npz"], 2: ["c2.npz"]}
        for rank, names in own_files.items():
            (self.folder / f"rank{rank}").mkdir()
            for name in ["net.yaml", *names]:
                shutil.copy(self.folder / name, self.folder / f"rank{rank}")
        self.ends(self.start_ranks(3, "run", first='cd "rank$RANK"'))
        self.check_same("rank0/run", "alone")
        self.assertEqual([path.parent.name for path in self.folder.glob("rank*/run")], ["rank0"])

        (self.folder / "rank2/c2.npz").unlink()
        message = self.ends(self.start_ranks(3, "other", first='cd "rank$RANK"'), 2)
        self.assertEqual(message.count("c2.npz"), 1, message)
        self.assertIn("client 2", message)

    def test_a_streamed_file_of_another_rank_is_checked_before_the_first_round(self) -> None:
        streamed, check = "export LAMINA_STREAM_ABOVE_MIB=0", 'set -- "$1" check net.yaml'
        np.savez(self.folder / "c1.npz", x=np.full((3, 6), np.nan), y=[0, 1, 2])
        message = self.ends(self.start_ranks(2, "run", first=f"{streamed}; {check}"), 2)
        self.assertIn("row 0 of c1.npz:x holds nan", message)
        np.savez(self.folder / "c1.npz", x=np.ones((30, 6)), y=[0] * 15 + [7] + [0] * 14)
        self.assertIn("row 15", self.ends(self.start_ranks(2, "run", first=f"{streamed}; {check}"), 2))

    def test_dealt_rows_give_the_same_bits_on_more_ranks_than_clients(self) -> None:
        dealt = ["federated.clients=2", "federated.clients_per_round=1", "data.train={x: x.npy, y: y.npy}"]
        self.train("alone", *dealt)
        self.ends(self.start_ranks(3, "run", *dealt))
        self.check_same("run", "alone")

    def test_a_run_goes_on_with_other_numbers_of_ranks_after_signals(self) -> None:
        furthest = 0
        for ranks, victims, number in [
            (3, [0], signal.SIGKILL),
            (2, [1], signal.SIGKILL),
            (3, [2, 1, 0], signal.SIGTERM),
        ]:
            run = self.start_ranks(ranks, "run", ENDLESS)
            self.wait_for_a_round(run, "run")
            for rank in victims:
                os.kill(int((self.folder / f"pid{rank}").read_text()), number)
            message = run.communicate(timeout=120)[1]
            self.assertNotEqual(run.returncode, 0)
            furthest = max(furthest, self.epochs_reached("run"))
        self.assertIn("SIGTERM has stopped the run, and it is saved after round", message)
        rounds = f"federated.rounds={furthest + 1}"
        self.train("run", rounds)
        self.train("whole", rounds)
        self.check_same("run", "whole")


if __name__ == "__main__":
    main()
