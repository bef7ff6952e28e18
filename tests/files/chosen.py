"""A config with only `data`: chosen.py PROGRAM."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from chosen_harness import ChosenTest

from harness import PROGRAM, main

ON_RANKS = Path(__file__).parents[1] / "processes/on-ranks"
GRADES = {"csv": "rows.csv", "target": "grade"}
TEXTS = GRADES | {"text": "a"}
BRIEF = {"epochs": 2}


class TargetsTest(ChosenTest):
    def test_few_whole_numbers_are_classes_with_their_own_names(self) -> None:
        self.table(grade=lambda a: 3 + 2 * int(3 * a))
        config = self.chosen(GRADES)
        self.assertEqual(config["data"]["train"]["categorical"], ["grade"])
        self.assertEqual(self.predictions(self.model, "rows.csv")[0], ["3", "5", "7"])
        self.assertGreater(self.scores(self.model, "rows.csv")["accuracy"], 0.8)

    def test_other_numbers_are_predicted_as_numbers(self) -> None:
        cases = {"fractions": (120, lambda a: int(3 * a) / 2), "many": (120, lambda a: int(40 * a))}
        for name, (rows, grade) in (cases | {"few rows": (24, lambda a: 100 * int(10 * a))}).items():
            with self.subTest(name):
                self.table(rows, grade=grade)
                self.chosen(GRADES, fit=BRIEF)
                self.assertIn("mae", self.scores(self.model, "rows.csv"))

    def test_the_users_loss_tells_what_whole_numbers_are(self) -> None:
        self.table(grade=lambda a: int(4 * a), code=lambda a: int(25 * a))
        self.chosen(GRADES, compile={"loss": "mae"}, fit=BRIEF)
        self.assertEqual(self.predictions(self.model, "rows.csv")[0], ["grade"])
        self.chosen(GRADES | {"target": "code"}, compile={"loss": "categorical_crossentropy"}, fit=BRIEF)
        self.assertGreater(len(self.predictions(self.model, "rows.csv")[0]), 20)

    def test_the_users_categorical_columns_stay(self) -> None:
        self.table(grade=lambda a: int(3 * a), zone=lambda a: int(97 * a) % 4)
        config = self.chosen(GRADES | {"categorical": "zone"}, fit=BRIEF)
        self.assertEqual(config["data"]["train"]["categorical"], ["zone", "grade"])

    def test_two_classes_get_the_area_under_the_curve(self) -> None:
        self.table(grade=lambda a: "high" if a > 0.7 else "low")
        self.chosen(GRADES)
        self.assertGreater(self.scores(self.model, "rows.csv")["auc"], 0.9)
        self.assertEqual({row[0] for row in self.predictions(self.model, "rows.csv", "--labels")[1:]}, {"high", "low"})

    def test_several_flags_are_labels(self) -> None:
        self.table(low=lambda a: int(a < 0.6), high=lambda a: int(a > 0.3))
        config = self.chosen({"csv": "rows.csv", "target": ["low", "high"]})
        self.assertEqual(config["compile"]["loss"], "binary_crossentropy")
        self.assertGreater(self.scores(self.model, "rows.csv")["binary_accuracy"], 0.85)

    def test_a_class_and_a_number_get_an_output_each(self) -> None:
        self.table(**{"the kind": lambda a: "xyz"[int(3 * a)], "input": lambda a: 10 * a})
        self.chosen({"csv": "rows.csv", "target": ["the kind", "input"]})
        scores = self.scores(self.model, "rows.csv")
        (accuracy,), (error,) = ([scores[log] for log in scores if log.endswith(end)] for end in ("accuracy", "mae"))
        self.assertGreater(accuracy, 0.7)
        # Their mean misses numbers that are uniform from 0 to 10 by 2.5.
        self.assertLess(error, 1.25)

    def test_a_handful_of_rows_all_train(self) -> None:
        self.table(6, grade=lambda a: int(a > 0.5))
        self.chosen(GRADES)
        self.assertNotIn("val_loss", self.last_logs(self.model))

    def test_what_cannot_be_learned_is_refused(self) -> None:
        self.table(same=lambda a: "ok", name=lambda a: f"n{a}x")
        self.save("one/only/a.txt", "word")
        os.mkfifo(self.folder / "pipe.csv")
        for train, cause in [
            ({"csv": "rows.csv"}, "it needs a 'target'"),
            ({"csv": "rows.csv", "target": "same"}, "only one class"),
            ({"csv": "rows.csv", "target": "name"}, "most of them occur only once"),
            ({"csv": "rows.csv", "target": "nme"}, "no column 'nme'"),
            ({"csv": "absent.csv", "target": "a"}, "absent.csv"),
            ({"cvs": "rows.csv"}, "Did you mean 'csv'"),
            ({"csv": "pipe.csv", "target": "a"}, "cannot be a pipe"),
            ({"texts": "one"}, "only one class"),
            ({"x": "x.npy", "y": "y.npy"}, "needs 'model'"),
        ]:
            with self.subTest(cause):
                self.refuses(["train", self.only_data(train)], "job.yaml:1", cause)
                self.assertFalse((self.folder / "runs").exists())


class RunsTest(ChosenTest):
    def setUp(self) -> None:
        super().setUp()
        self.table(grade=lambda a: int(3 * a))

    def test_the_written_config_trains_to_the_same_bits_from_anywhere(self) -> None:
        shutil.copy(self.folder / "rows.csv", self.folder / "later #1.csv")
        data = {"train": GRADES | {"csv": "../rows.csv"}, "validation": {"csv": "../later #1.csv"}}
        self.save("configs/job.yaml", json.dumps({"data": data, "fit": BRIEF}))
        self.save("disk/deep/.keep", "")
        (self.folder / "link").symlink_to("disk/deep")
        self.assertEqual(self.lamina("train", "configs/job.yaml", "--output", "link/first").stderr, "")
        self.assertNotIn(str(self.folder).encode(), self.bytes_of("link/first/config.yaml"))
        self.lamina("train", "link/first/config.yaml", "--output", "second")
        self.assertEqual(self.bits("second/model.keras"), self.bits("link/first/model.keras"))
        self.assertFalse((self.folder / "second/config.yaml").exists())

    def test_the_users_keys_win_and_the_others_are_chosen(self) -> None:
        fit = {"epochs": 3, "batch_size": 7, "validation_split": 0.25}
        config = self.chosen(GRADES | {"split": "last"}, seed=5, compile={"optimizer": "sgd"}, fit=fit)
        self.assertEqual((config["seed"], config["data"]["train"]["split"]), (5, "last"))
        self.assertEqual({key: config["fit"][key] for key in fit}, fit)
        self.assertEqual(config["compile"]["optimizer"], "sgd")
        self.assertIn("val_accuracy", self.last_logs(self.model))
        self.assertIn("90 rows", self.lamina("check", "job.yaml").stdout)

    def test_the_users_callbacks_join_the_chosen_ones(self) -> None:
        logger, stopping = {"CSVLogger": {"filename": "log.csv"}}, {"EarlyStopping": {"patience": 1}}
        chosen = self.chosen(GRADES, fit=BRIEF)["fit"]["callbacks"]
        for own, wanted in [([logger], [logger, *chosen]), ([stopping], [stopping]), ([], [])]:
            self.assertEqual(self.chosen(GRADES, fit=BRIEF | {"callbacks": own})["fit"]["callbacks"], wanted)
        chosen[0]["EarlyStopping"]["patience"] = 77
        flag = "--set=fit.callbacks.0.EarlyStopping.patience=77"
        self.assertEqual(self.chosen(GRADES, flag, fit=BRIEF)["fit"]["callbacks"], chosen)

    def test_no_validation_can_be_asked_for(self) -> None:
        self.chosen(GRADES, fit=BRIEF | {"validation_split": 0})
        self.assertNotIn("val_loss", self.last_logs(self.model))

    def test_a_flag_changes_one_chosen_value(self) -> None:
        config = self.chosen(TEXTS, fit=BRIEF)
        flags = ["--set=compile.optimizer.Adam.clipnorm=2", "--set=model.layers.5.Dense.use_bias=false"]
        config["compile"]["optimizer"]["Adam"]["clipnorm"] = 2
        config["model"]["layers"][5]["Dense"]["use_bias"] = False
        self.assertEqual(self.chosen(TEXTS, *flags, fit=BRIEF), config)
        other = self.chosen(TEXTS, "--set=compile.optimizer.SGD.momentum=0.5", fit=BRIEF)
        self.assertEqual(other["compile"]["optimizer"], {"SGD": {"momentum": 0.5}})
        self.refuses(["check", "job.yaml", "--set=model.layers.99.Dense.units=3"], "--set", "'99' picks no item")

    def test_a_wrong_key_of_the_user_is_refused_in_its_line(self) -> None:
        for section, cause in [("fit: {epochs: 0}", "epochs"), ("compile: {optimiser: sgd}", "optimiser")]:
            self.save("job.yaml", f"data:\n  train: {json.dumps(GRADES)}\n{section}\n")
            self.refuses(["check", "job.yaml"], "job.yaml:3", cause)

    def test_a_run_resumes_with_its_own_choice(self) -> None:
        self.chosen(TEXTS, "--set=fit.epochs=2")
        self.save("run1/config.yaml", "# my edits\n")
        self.lamina("train", "job.yaml", "--output=run1", "--resume", "--set=fit.epochs=3")
        self.assertEqual(len(self.bytes_of("run1/history.csv").splitlines()), 1 + 3)
        self.assertEqual(self.bytes_of("run1/config.yaml"), b"# my edits\n")
        self.table(121, grade=lambda a: int(3 * a))
        self.refuses(["train", "job.yaml", "--output=run1", "--resume"], "cannot be resumed")

    def test_more_epochs_stretch_the_chosen_schedule(self) -> None:
        def decay_steps() -> int:
            return self.config_of(self.model)["compile_config"]["optimizer"]["config"]["learning_rate"]["config"][
                "decay_steps"
            ]

        self.chosen(TEXTS, "--set=fit.epochs=2")
        first = decay_steps()
        for config, epochs in [("job.yaml", 4), ("run1/config.yaml", 6), ("job.yaml", 8)]:
            before = self.bits(self.model)
            self.lamina("train", config, "--output=run1", "--resume", f"--set=fit.epochs={epochs}")
            self.assertEqual(decay_steps(), first * epochs // 2)
            self.assertNotEqual(self.bits(self.model), before)

    def test_the_written_config_resumes_the_run_too(self) -> None:
        self.chosen(GRADES, fit=BRIEF)
        self.lamina("train", "run1/config.yaml", "--output=run1", "--resume", "--set=fit.epochs=3")
        self.assertEqual(len(self.bytes_of("run1/history.csv").splitlines()), 1 + 3)

    def test_no_config_of_the_user_is_replaced(self) -> None:
        own = self.bytes_of(self.only_data(GRADES))
        for name in ("config.yaml", "other/config.yaml"):
            self.save(name, own)
        self.refuses(["train", "config.yaml", "--output=."], "would be lost")
        for flags in (["train"], ["train", "--resume"], ["check"]):
            self.refuses([*flags, "job.yaml", "--output=other"], "another config.yaml")
        self.assertEqual([self.bytes_of("config.yaml"), self.bytes_of("other/config.yaml")], [own, own])
        self.assertEqual(len(list((self.folder / "other").iterdir())), 1)

    def test_folds_and_sweeps_give_each_run_a_config_that_trains(self) -> None:
        self.only_data(GRADES, fit=BRIEF)
        done = self.lamina("train", "job.yaml", "--output=sweep", "--folds=2", "--sweep=fit.batch_size=8,16")
        self.assertEqual(done.stderr, "")
        self.assertEqual(self.read("sweep/trial-2/fold-1/config.yaml")["fit"]["batch_size"], 16)
        self.lamina("train", "sweep/trial-2/fold-1/config.yaml", "--output=again")
        self.assertIn("val_loss", self.last_logs("again/model.keras"))

    def test_summary_and_check_show_the_choice_and_write_nothing(self) -> None:
        self.only_data(GRADES, fit=BRIEF)
        summary, checked = (self.lamina(command, "job.yaml").stdout for command in ("summary", "check"))
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["job.yaml", "rows.csv"])
        self.assertIn("Chose ", checked)
        self.lamina("train", "job.yaml")
        self.assertEqual(self.lamina("summary", "runs/job/config.yaml").stdout, summary)

    def test_ranks_share_the_choice_of_one_process(self) -> None:
        alone = self.chosen(GRADES, fit=BRIEF)
        command = [ON_RANKS, "2", PROGRAM, "train", "job.yaml", "--output=ranks", "--threads=1", "--resume"]
        for epochs in (2, 3):
            done = subprocess.run([*command, f"--set=fit.epochs={epochs}"], cwd=self.folder, capture_output=True)
            self.assertEqual((done.returncode, done.stderr.count(b"Chose ")), (0, 1), done.stderr)
        self.assertEqual(self.read("ranks/config.yaml"), alone)


if __name__ == "__main__":
    main()
