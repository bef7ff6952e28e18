"""A run is never lost: resume.py PROGRAM. $FAULTS is the library that faults.cpp makes."""

import fcntl
import json
import os
import random
import resource
import shutil
import signal
import time
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from runs import CHECKPOINT, CONFIG, RunTest

from harness import main

ENDLESS = "fit.epochs=1000000"
KEPT = Path(__file__).parent / "checkpoints/version1.weights.h5"


def faults(**settings: str) -> dict[str, str]:
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": os.path.abspath(os.environ["FAULTS"]), "ASAN_OPTIONS": sanitizer, **settings}


class ResumeTest(RunTest):
    def state(self, output: str) -> dict[str, Any]:
        with h5py.File(self.folder / output / CHECKPOINT) as file:
            return json.loads(file["lamina/contents"][()])["state"]["run"]

    def steps_saved(self, output: str) -> int:
        return self.state(output)["steps_done"] if (self.folder / output / CHECKPOINT).exists() else -1

    def test_a_run_that_is_killed_100_times_ends_with_the_same_bits(self) -> None:
        epochs = "fit.epochs=24"
        began = time.monotonic()
        self.train("whole", epochs, "fit.checkpoint_every=5")
        length = time.monotonic() - began
        began = time.monotonic()
        self.train("whole", epochs)
        start_up = time.monotonic() - began

        moments = random.Random(6)
        kills, rounds, places = 0, 0, set()
        while kills < 100:
            output, rounds = f"killed{rounds}", rounds + 1
            every = f"fit.checkpoint_every={['5', 'epoch', '1'][rounds % 3]}"
            while True:
                run = self.start(output, epochs, every)
                if kills < 100:
                    time.sleep(start_up * moments.uniform(0.8, 1.2) + length * moments.uniform(0, 0.25))
                    run.kill()
                if run.wait() != -signal.SIGKILL:
                    break
                kills += 1
                places.add(self.steps_saved(output))
            self.ends(run)
            self.check_same(output, "whole")
        # Else the kills have all hit the start, and shown nothing.
        self.assertGreater(len(places), 10)

    def test_a_signal_saves_the_run_and_says_how_to_go_on(self) -> None:
        seldom = "fit.checkpoint_every=1000000000"
        history = self.folder / "run/history.csv"
        steps = 0
        # `timeout` and `mpirun` send two at once.
        for numbers in [[signal.SIGINT], [signal.SIGTERM], [signal.SIGINT, signal.SIGTERM]] * 2:
            rows = len(history.read_text().splitlines()) if history.exists() else 0
            run = self.start("run", ENDLESS, seldom)
            self.wait_until(run, lambda rows=rows: history.exists() and len(history.read_text().splitlines()) > rows)
            for number in [signal.SIGSTOP, *numbers, signal.SIGCONT]:
                run.send_signal(number)
            name = "|".join(number.name for number in numbers)
            message = self.ends(run, 1)
            self.assertRegex(message, f"^run: ({name}) has stopped the run, and it is saved after .*--resume.\n$")
            self.assertGreater(self.steps_saved("run"), steps)
            steps = self.steps_saved("run")
        self.assertIn("so 'epochs' cannot be 1", self.train("run", "fit.epochs=1", status=2))
        epochs = f"fit.epochs={self.state('run')['epoch'] + 2}"
        self.train("run", epochs)
        self.train("whole", epochs)
        self.check_same("run", "whole")

    def test_a_finished_run_stays_as_it_is_unless_it_gets_more_epochs(self) -> None:
        self.train("run")
        before = self.files("run")
        self.train("run")
        self.train("run", "fit.epochs=2")
        self.assertIn("Go on with --resume", self.train("run", resume=False, status=2))
        self.lamina("check", "net.yaml", "--output=run", "--resume")
        self.assertEqual(self.files("run"), before)

        history = (self.folder / "run/history.csv").read_text()
        self.train("run", "fit.epochs=9")
        self.assertTrue((self.folder / "run/history.csv").read_text().startswith(history))
        self.train("whole", "fit.epochs=9")
        self.check_same("run", "whole")
        (self.folder / "run/model.keras").unlink()
        self.train("run", "fit.epochs=9")
        self.check_same("run", "whole")

    def test_a_run_that_stopped_early_takes_no_more_epochs(self) -> None:
        stop = "fit.callbacks=[EarlyStopping: {min_delta: 100, patience: 1}]"
        self.train("run", stop)
        before = self.files("run")
        self.train("run", stop, "fit.epochs=9")
        self.assertEqual(self.files("run"), before)
        self.assertEqual(self.state("run")["epoch"], 2)

    def test_a_change_is_refused_by_name(self) -> None:
        self.train("run")
        before = self.files("run")
        np.save(self.folder / "other.npy", np.where(np.arange(80) == 40, (self.y + 1) % 3, self.y))
        np.savez(self.folder / "short.npz", x=self.x[:70], y=self.y[:70])
        for old, new, *causes in [
            ("units: 16", "units: 17", "layers[0].Dense.units (in 'dense') was 16, and is now 17"),
            ("tanh", "relu", "activation", "was 'tanh', and is now 'relu'"),
            ("- BatchNormalization", "- LayerNormalization", "was BatchNormalization, and is now LayerNormalization"),
            ("    - BatchNormalization\n", "", "layers", "was a list of 4, and is now one of 3"),
            ("units: 3,", "units: 3, trainable: false,", "trainable (in 'dense_1') was true"),
            ("0.02", "0.03", "Adam.learning_rate was 0.0"),
            ("use_ema", "exclude_from_weight_decay: bias, use_ema", "exclude_from_weight_decay was unset"),
            ("Adam", "AdamW", "compile.optimizer was Adam, and is now AdamW"),
            ("[accuracy]", "[]", "compile.metrics"),
            ("y: y.npy", "y: other.npy", "data.train.y.checksum was", "other.npy"),
            ("x.npy, y: y.npy", "'short.npz:x', y: 'short.npz:y'", "data.train.rows was 64, and is now 56"),
            ("split: 0.2", "split: 0.3", "data.train.rows"),
            ("batch_size: 4", "batch_size: 8", "fit.batch_size was 4, and is now 8"),
            ("batch_size: 4", "batch_size: 4\n  shuffle: false", "fit.shuffle"),
            ("batch_size: 4", "batch_size: 4\n  class_weight: balanced", "data.train.class_weight"),
            ("seed: 3", "seed: 4", "seed was 3, and is now 4"),
            ("patience: 2", "patience: 3", "ReduceLROnPlateau.patience was 2"),
        ]:
            with self.subTest(new):
                self.write("net.yaml", CONFIG.replace(old, new))
                message = self.train("run", "fit.epochs=9", status=2)
                for cause in causes:
                    self.assertIn(cause, message)
        self.assertEqual(self.files("run"), before)

    def test_exclusions_from_weight_decay_are_kept_or_named(self) -> None:
        excluding = "compile.optimizer={AdamW: {exclude_from_weight_decay: [bias]}}"
        self.train("run", excluding, "fit.epochs=2")
        self.assertIn("exclude_from_weight_decay was ['bias']", self.train("run", "compile.optimizer=AdamW", status=2))
        self.train("run", excluding)
        self.train("whole", excluding)
        self.check_same("run", "whole")
        warning = self.lamina("convert", "run/model.keras", "again.yaml").stderr
        self.assertIn("again.yaml lacks the optimizer's 'exclude_from_weight_decay'", warning)

    def test_the_same_data_may_move(self) -> None:
        self.train("run", "fit.epochs=2")
        np.savez(self.folder / "all.npz", x=self.x.astype("f8"), y=self.y.astype("u1"))
        self.train("run", "data.train={x: 'all.npz:x', y: 'all.npz:y'}", env={"LAMINA_STREAM_ABOVE_MIB": "0"})
        self.train("whole")
        self.check_same("run", "whole")

    def test_a_run_without_a_seed_goes_on_with_the_one_that_it_drew(self) -> None:
        self.train("one", "seed=null", "fit.epochs=2")
        shutil.copytree(self.folder / "one", self.folder / "other")
        for output in ["one", "other"]:
            self.train(output, "seed=null")
        self.check_same("one", "other")

    def test_a_failed_write_keeps_the_last_checkpoint(self) -> None:
        self.train("whole")
        self.train("run", "fit.epochs=2")
        good = (self.folder / "run" / CHECKPOINT).read_bytes()
        limit = len(good) - 100
        message = self.train(
            "run", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2)
        )
        self.assertIn("cannot be written: File too large", message)
        self.assertEqual((self.folder / "run" / CHECKPOINT).read_bytes(), good)
        self.assertEqual(list((self.folder / "run").rglob(".*")), [])
        self.train("run")
        self.check_same("run", "whole")

    def test_a_disk_that_fills_at_any_write_loses_nothing(self) -> None:
        self.train("whole", "fit.epochs=2")
        messages = []
        while True:
            output, syncs = f"run{len(messages)}", str(2 * len(messages))
            run = self.start(output, "fit.epochs=2", env=faults(FULL_AFTER_SYNCS=syncs))
            if run.wait() == 0:
                break
            messages.append(self.ends(run, 1))
            self.assertIn("No space left on device", messages[-1])
            self.train(output, "fit.epochs=2")
            self.check_same(output, "whole")
        self.assertGreater(len(messages), 5)
        self.assertIn(f"{CHECKPOINT}: cannot be written", messages[0])
        self.assertIn("The last checkpoint is kept. To go on from it, run again with --resume.", "".join(messages))

    def check_one_run_at_a_time(self, environment: dict[str, str]) -> None:
        first = self.start("run", ENDLESS, env=environment)
        self.wait_until(first, lambda: self.steps_saved("run") > 0)
        self.assertIn(
            "run: this folder is in use by another run", self.train("run", ENDLESS, status=2, env=environment)
        )
        first.kill()
        first.wait()
        epochs = f"fit.epochs={self.epochs_reached('run')}"
        self.assertEqual(self.train("run", epochs, env=environment), "")
        self.assertEqual(self.train("loaded", "model=run/model.keras", env=environment), "")
        self.train("whole", epochs)
        self.check_same("run", "whole")
        self.assertEqual(list((self.folder / "run").glob(".*")), [])

    def test_two_runs_cannot_share_a_folder(self) -> None:
        self.check_one_run_at_a_time({})

    def test_all_works_where_flock_does_not(self) -> None:
        self.check_one_run_at_a_time(faults(NO_LOCKS="1"))
        (self.folder / "run/.lock").symlink_to("elsewhere 1 2 3")
        self.assertIn("the machine 'elsewhere'", self.train("run", status=2, env=faults(NO_LOCKS="1")))

    def test_readers_never_block_the_writer(self) -> None:
        run = self.start("run", ENDLESS)
        self.wait_until(run, lambda: self.steps_saved("run") > 0)
        with (
            h5py.File(self.folder / "run" / CHECKPOINT) as held,
            open(self.folder / "run/history.csv", "a+") as history,
        ):
            fcntl.flock(history, fcntl.LOCK_EX)
            steps = self.steps_saved("run")
            self.wait_until(run, lambda: self.steps_saved("run") > steps)
            for _ in range(3):
                self.lamina("evaluate", f"run/{CHECKPOINT}", "--x=x.npy", "--y=y.npy")
            self.assertLessEqual(held["optimizer/vars/0"][()], steps)

    def test_the_last_good_checkpoint_outlives_a_loss_that_overflows(self) -> None:
        np.save(self.folder / "y.npy", np.where(np.arange(80)[:, None] == 6 * 4, 1.8e19, self.x[:, :3]))
        for _ in range(2):
            message = self.train("run", "compile.loss=mse", "fit.shuffle=false", "fit.checkpoint_every=1", status=1)
            self.assertIn("the loss became infinite at step 7 of epoch 1", message)
            self.assertEqual(self.steps_saved("run"), 6)
            self.assertTrue(np.isfinite(self.predict(f"run/{CHECKPOINT}", self.x[:4])[0]).all())
            self.assertFalse((self.folder / "run/model.keras").exists())

    def test_a_sweep_goes_on(self) -> None:
        sweep = ["train", "net.yaml", "--sweep=fit.batch_size=4,8", "--folds=2", "--set=fit.validation_split=0"]
        table = self.lamina(*sweep, "--output=whole").stdout
        self.lamina(*sweep, "--output=run", "--set=fit.epochs=2")
        shutil.rmtree(self.folder / "run/trial-2/fold-2")
        self.refuses([*sweep, "--output=run"], "holds a run")
        self.refuses(["train", "net.yaml", "--output=run", "--resume"], "the same sweep")
        self.assertEqual(self.lamina(*sweep, "--output=run", "--resume").stdout, table)

    def test_damage_is_refused_by_name(self) -> None:
        self.train("run")
        path = self.folder / "run" / CHECKPOINT
        whole = path.read_bytes()
        with h5py.File(path) as file:
            names = ["layers/dense/vars/0", "optimizer/vars/3", "lamina/arrays/0", "lamina/contents"]
            places = {f"/{name}": file[name].id.get_offset() + 3 for name in names}
        places["the checksum at its end"] = whole.index(b"GCOL") + 24
        damaged = {name: whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for name, at in places.items()}
        for cause, content in (damaged | {"cut short": whole[: len(whole) // 2]}).items():
            path.write_bytes(content)
            for message in [self.train("run", status=2), self.lamina("summary", path, status=2).stderr]:
                self.assertRegex(message, f"^[^\n]*{CHECKPOINT}: [^\n]*damaged[^\n]*\n$")
                self.assertIn(cause, message)
            self.assertEqual(path.read_bytes(), content)

    def test_a_newer_version_and_plain_weights_are_refused(self) -> None:
        self.train("run")
        with h5py.File(self.folder / "run" / CHECKPOINT, "r+") as file:
            file["lamina/format_version"][()] = 3
        self.assertIn("a newer lamina wrote this file: its format is version 3", self.train("run", status=2))
        self.lamina("convert", "run/model.keras", "plain.weights.h5")
        shutil.copy(self.folder / "plain.weights.h5", self.folder / "run" / CHECKPOINT)
        self.assertIn("no checkpoint of a run", self.train("run", status=2))

    def test_the_format_is_the_documented_one(self) -> None:
        self.train("run")
        path = self.folder / "run" / CHECKPOINT
        whole = path.read_bytes()
        self.assertEqual(whole[-16:], b"lamina-crc32" + zlib.crc32(whole[:-16]).to_bytes(4, "little"))
        with h5py.File(path) as file:
            text = file["lamina/contents"][()]
            self.assertEqual(file["lamina/contents_crc32"][()], zlib.crc32(text))
            contents = json.loads(text)
            listed = {f"lamina/arrays/{n}": array["crc32"] for n, array in enumerate(contents["arrays"])}
            for group in contents["groups"]:
                listed |= {f"{group['path']}/vars/{n}": checksum for n, checksum in enumerate(group["crc32"])}
            self.assertEqual({name: zlib.crc32(file[name][()].tobytes()) for name in listed}, listed)
        self.assertGreater(len(listed), 30)

    def test_a_checkpoint_of_version_1_still_resumes(self) -> None:
        """Never write this file anew: it stands for the runs that people have on their disks."""
        (self.folder / "run").mkdir()
        shutil.copy(KEPT, self.folder / "run" / CHECKPOINT)
        self.assertEqual([self.state("run")[key] for key in ["epoch", "step"]], [2, 3])
        for output in ["run", "whole"]:
            self.train(output)
        # Another processor rounds in another way.
        found, wanted = (
            np.loadtxt(self.folder / f"{o}/history.csv", delimiter=",", skiprows=1) for o in ["run", "whole"]
        )
        np.testing.assert_allclose(found[:, :-1], wanted[:, :-1], rtol=1e-4)
        self.check_outputs("run/model.keras", self.x, *self.predict("whole/model.keras", self.x))


if __name__ == "__main__":
    main()
