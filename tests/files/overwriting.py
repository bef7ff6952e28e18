"""No command loses or leaks a file of the user's: overwriting.py PROGRAM."""

import os
import shutil
import stat
import struct
import subprocess
from typing import Any

import h5py
from runs import CHECKPOINT, RunTest

from harness import PROGRAM, main

SHORT = ["fit.epochs=1", "fit.callbacks=[]"]
SETS = [f"--set={setting}" for setting in SHORT]


class OverwritingTest(RunTest):
    def keeps_all(self, words: list[str], *causes: str) -> None:
        before = self.files(".")
        self.refuses(words, *causes)
        self.assertEqual(self.files("."), before)

    def test_a_prediction_replaces_none_of_its_inputs(self) -> None:
        self.train("run", *SHORT)
        with h5py.File(self.folder / "d.h5", "w") as file:
            file["output_0"] = self.x
        with h5py.File(self.folder / "link.h5", "w") as file:
            file["x"] = h5py.ExternalLink("d.h5", "output_0")
        (self.folder / "soft.npy").symlink_to("x.npy")
        os.link(self.folder / "x.npy", self.folder / "hard.npy")
        for source, output in [
            ("x.npy", "x.npy"),
            ("x.npy", "run/../x.npy"),
            ("x.npy", "soft.npy"),
            ("soft.npy", "x.npy"),
            ("x.npy", "hard.npy"),
            ("d.h5:/output_0", "d.h5"),
            ("link.h5:/x", "d.h5"),
            ("x.npy", f"run/{CHECKPOINT}"),
        ]:
            with self.subTest(source=source, output=output):
                words = ["predict", f"run/{CHECKPOINT}", f"--x={source}", f"--output={output}"]
                self.keeps_all(words, output, "also the file to read")

    def test_a_prediction_replaces_an_earlier_one_but_no_model_and_no_other_data(self) -> None:
        self.train("run", *SHORT)
        words = ["predict", "run/model.keras", "--x=x.npy", "--output"]
        for output in ["out.h5", "out.npy", "out.csv"] * 2:
            self.lamina(*words, output)
        shutil.copy(self.folder / "run/model.keras", self.folder / "renamed.h5")
        self.keeps_all([*words, "renamed.h5"], "a model")
        self.keeps_all([*words, f"run/{CHECKPOINT}"], "would be lost")
        with h5py.File(self.folder / "out.h5", "r+") as file:
            file["output_0"].attrs["unit"] = "m"
        self.keeps_all([*words, "out.h5"], "holds attributes")
        with h5py.File(self.folder / "out.h5", "r+") as file:
            file["labels"] = self.y
        self.keeps_all([*words, "out.h5"], "holds '/labels'")

    def test_a_plot_does_not_replace_the_config(self) -> None:
        (self.folder / "plot.svg").symlink_to("net.yaml")
        self.keeps_all(["summary", "net.yaml", "--plot=plot.svg"], "also the file to read")

    def test_a_run_writes_over_none_of_its_inputs(self) -> None:
        self.train("run", *SHORT)
        shutil.copy(self.folder / "run/model.keras", self.folder / "epoch03.keras")
        for callback, model in [
            ("CSVLogger: {filename: y.npy}", "run/model.keras"),
            ("CSVLogger: {filename: net.yaml}", "run/model.keras"),
            ("ModelCheckpoint: {filepath: run/model.keras}", "{file: run/model.keras}"),
            ("ModelCheckpoint: {filepath: 'epoch{epoch:02d}.keras'}", "epoch03.keras"),
        ]:
            for command in ["check", "train"]:
                words = [command, "net.yaml", "--output=.", f"--set=fit.callbacks=[{callback}]", f"--set=model={model}"]
                self.keeps_all(words, "also the file to read")
        for callback in [
            "CSVLogger: {filename: ../../y.npy}",
            "ModelCheckpoint: {filepath: '../../epoch{epoch:02d}.keras'}",
        ]:
            settings = [f"--set=fit.callbacks=[{callback}]", "--set=model=epoch03.keras"]
            self.keeps_all(["train", "net.yaml", "--output=not/yet", *settings], "also the file to read")
        self.keeps_all(["train", "net.yaml", "--output=run", "--resume", "--set=model=run/model.keras"], "to read")
        self.write("history.csv", "a,y\n1,0\n2,1\n")
        table = [
            "--set=data.train={csv: history.csv, target: y}",
            "--set=model={layers: [Dense: {units: 2, activation: softmax}]}",
        ]
        self.keeps_all(["train", "net.yaml", "--output=.", "--resume", "--set=fit={}", *table], "history.csv: this is")
        self.train(".", "model=epoch03.keras", "fit.callbacks=[ModelCheckpoint: {filepath: 'next{epoch}.keras'}]")

    def test_convert_replaces_a_file_only_by_force(self) -> None:
        self.train("run", *SHORT)
        self.keeps_all(["convert", "net.yaml", "run/model.keras"], "run/model.keras", "--force")
        self.keeps_all(["convert", "run/model.keras", "net.yaml"], "--force")
        self.keeps_all(["convert", "run/model.keras", "run/model.keras", "--force"], "another name")
        self.write("cut.yaml", "model: {file: run/model.keras, output: dense}")
        self.keeps_all(["convert", "cut.yaml", "run/model.keras", "--force"], "another name")
        self.lamina("convert", "net.yaml", "run/model.keras", "--force")
        self.assertFalse(self.weights_of("run/model.keras")["dense"][1].any())

    def test_a_trained_model_without_its_checkpoint_is_not_resumed(self) -> None:
        for output, flags, trial in [("run", [], "."), ("sweep", ["--sweep=fit.batch_size=4,8"], "trial-2")]:
            words = ["net.yaml", f"--output={output}", "--resume", *SETS, *flags]
            self.lamina("train", *words)
            (self.folder / output / trial / CHECKPOINT).unlink()
            for command in ["check", "train"]:
                self.keeps_all([command, *words], "model.keras", f"no {CHECKPOINT}")

    def test_what_a_killed_writer_has_left_is_removed(self) -> None:
        ended = subprocess.Popen(["true"])
        ended.wait()
        words = ["train", "net.yaml", "--output=run", "--resume", "--sweep=fit.batch_size=4,8", *SETS]
        self.lamina(*words)
        for folder in ["run", "run/trial-1"]:
            self.write(f"{folder}/.lamina-{ended.pid}-0.tmp", "")
        self.write("run/trial-2/.flock", "")
        self.lamina(*words)
        self.assertEqual(list((self.folder / "run").rglob(".*")), [])

    def test_a_replaced_file_keeps_its_owner_group_and_mode(self) -> None:
        owner, groups = (4141, [4242]) if os.geteuid() == 0 else (os.geteuid(), os.getgroups())
        path = self.folder / self.write("net.keras", "")
        os.chown(path, owner, groups[-1])
        path.chmod(0o640)
        self.lamina("convert", "net.yaml", path, "--force")
        facts = path.stat()
        self.assertGreater(facts.st_size, 0)
        self.assertEqual((facts.st_uid, facts.st_gid, stat.S_IMODE(facts.st_mode)), (owner, groups[-1], 0o640))

    def test_a_replaced_file_keeps_its_access_control_list(self) -> None:
        path, name, nobody = self.folder / self.write("net.keras", ""), "system.posix_acl_access", 0xFFFFFFFF
        # The owner writes, user 4141 reads, and the group has no rights, although the mode shows the mask's.
        entries = [(0x01, 6, nobody), (0x02, 4, 4141), (0x04, 0, nobody), (0x10, 4, nobody), (0x20, 0, nobody)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
        try:
            os.setxattr(path, name, acl)
        except OSError:
            self.skipTest("this file system has no access control lists")
        self.lamina("convert", "net.yaml", path, "--force")
        self.assertEqual(os.getxattr(path, name), acl)

    def test_a_standard_error_that_takes_nothing_changes_nothing(self) -> None:
        self.train("usual", "fit.epochs=2")
        reader, unread = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, unread)
        with open("/dev/full", "w") as full:
            ways: dict[str, Any] = {
                "full": {"stderr": full},
                "unread": {"stderr": unread},
                "closed": {"preexec_fn": lambda: os.closerange(0, 3)},
            }
            for name, way in ways.items():
                words = ["train", "net.yaml", "--set=fit.epochs=2", "--threads=1"]
                for command, status in [
                    ([*words, f"--output={name}"], 0),
                    (["summary", "absent.keras"], 2),
                    # With standard output closed too, its table is lost.
                    ([*words, f"--output={name}-sweep", "--sweep=fit.batch_size=8,16"], int(name == "closed")),
                ]:
                    done = subprocess.run([PROGRAM, *command], cwd=self.folder, stdout=subprocess.DEVNULL, **way)
                    self.assertEqual(done.returncode, status, (name, command))
                self.check_same(name, "usual")

    def test_a_report_holds_no_absolute_path(self) -> None:
        self.train("base", *SHORT)
        root = self.folder.resolve()
        with h5py.File(root / "d.h5", "w") as file:
            file["group/y"] = self.y
        self.train(
            f"{root}/run",
            f"model={root}/base/model.keras",
            f"data.train={{x: {root}/x.npy, y: '{root}/d.h5:/group/y'}}",
            f"fit.callbacks=[CSVLogger: {{filename: {root}/log.csv}}]",
        )
        report = (root / "run/report.html").read_text()
        self.assertNotIn(str(root), report)
        for name in ["/x.npy", "/d.h5:/group/y", "/model.keras"]:
            self.assertIn(name, report)


if __name__ == "__main__":
    main()
