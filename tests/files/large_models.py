"""What lamina writes it reads, in memory that follows the weights: large_models.py LAMINA."""

import json
import resource
import subprocess
import sys
import zipfile

import h5py
import numpy as np

from harness import PROGRAM, ProgramTest, main

TEXT = """\
seed: 1
model:
  layers:
    - TextVectorization: {output_sequence_length: 100}
    - Embedding: {input_dim: 3002, output_dim: 1}
    - GlobalAveragePooling1D
    - Dense: {units: 1, activation: sigmoid}
compile: {optimizer: sgd, loss: bce}
data: {train: {csv: t.csv, text: t, target: y}}
"""
WIDE = """\
seed: 1
model: {input: {shape: [WIDTH]}, layers: [Dense: {units: WIDTH}, Dense: {units: 1}]}
compile: {optimizer: adam, loss: mse}
data: {train: {x: x.npy, y: y.npy}}
fit: {shuffle: false}
"""
PEAK_OF_CHILD = """\
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class LongLists(ProgramTest):
    def train(self, word_length: int) -> None:
        texts = [" ".join(f"é{row * 100 + n}".ljust(word_length, "w") for n in range(100)) for row in range(30)]
        rows = "".join(f"{text},{'ab'[row % 2]}\n" for row, text in enumerate(texts))
        (self.folder / "t.csv").write_text("t,y\n" + rows, encoding="utf-8")
        self.lamina("train", self.write("net.yaml", TEXT), "--output", "run")

    def answers(self, model: str) -> list[float]:
        self.lamina("predict", model, "--x", "t.csv", "--output", "y.npy")
        return list(np.load(self.folder / "y.npy").flat)

    def test_a_vocabulary_is_arrays_in_a_checkpoint(self) -> None:
        self.train(6)
        path = self.folder / "run/checkpoint.weights.h5"
        with h5py.File(path) as file:
            self.assertEqual(file["lamina/format_version"][()], 2)
            mark = json.loads(file["lamina/contents"][()])["model"]["config"]["layers"][1]["config"]["vocabulary"]
            arrays = file[f"lamina/lists/{mark['lamina_list']}"]
            parts = np.split(arrays["values"][()], np.cumsum(arrays["lengths"])[:-1])
            place = arrays["values"].id.get_offset() + 100
        words = self.config_of("run/model.keras")["config"]["layers"][1]["config"]["vocabulary"]
        self.assertEqual(([part.tobytes().decode() for part in parts], len(words)), (words, 3002))
        self.assertEqual(self.answers(str(path)), self.answers("run/model.keras"))

        whole = path.read_bytes()
        path.write_bytes(whole[:place] + b"?" + whole[place + 1 :])
        self.refuses(["summary", str(path)], f"/lamina/lists/{mark['lamina_list']} is damaged")
        path.write_bytes(whole)
        for output in "run", "whole":
            self.lamina("train", "net.yaml", "--output", output, "--resume", "--set=fit.epochs=2")
        self.assertEqual(self.answers("run/model.keras"), self.answers("whole/model.keras"))

    def test_a_vast_config_is_read_from_its_copy_until_it_is_edited(self) -> None:
        self.train(2700)
        expected = self.answers("run/checkpoint.weights.h5")
        self.assertEqual(self.answers("run/model.keras"), expected)
        with zipfile.ZipFile(self.folder / "run/model.keras") as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        self.assertIn("lamina_copied_config", json.loads(members["metadata.json"]))
        members["config.json"] = members["config.json"].replace(b'"sigmoid"', b'"linear"')
        with zipfile.ZipFile(self.folder / "edited.keras", "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        np.testing.assert_allclose(1 / (1 + np.exp(-np.array(self.answers("edited.keras")))), expected, rtol=1e-5)

    def test_a_config_that_could_not_be_read_is_not_written(self) -> None:
        self.train(6000)
        self.refuses(["convert", "run/model.keras", "model.yaml"], "too large for a config", "16 MiB")
        self.assertFalse((self.folder / "model.yaml").exists())


class Memory(ProgramTest):
    def prepare(self, width: int) -> None:
        np.save(self.folder / "x.npy", np.random.default_rng(0).normal(size=(2, width)).astype("f4"))
        np.save(self.folder / "y.npy", np.ones(2, "f4"))
        self.write("net.yaml", WIDE.replace("WIDTH", str(width)))

    def train(self, width: int, output: str, *flags: str) -> None:
        self.prepare(width)
        self.lamina("train", "net.yaml", "--output", output, *flags)

    def peak_bytes(self, *words: str) -> int:
        # The kernel's figure for a child starts at its parent's, so a small program stands in between.
        command = [sys.executable, "-S", "-c", PEAK_OF_CHILD, str(PROGRAM), *words, "--threads=1"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=True)
        return int(done.stdout.splitlines()[-1]) << 10

    def test_using_a_model_takes_its_weights_once(self) -> None:
        if b"__asan_init" in PROGRAM.read_bytes():
            self.skipTest("AddressSanitizer keeps freed memory")
        peaks = {}
        for width in 8, 3000:
            self.train(width, str(width))
            for name in "model.keras", "checkpoint.weights.h5":
                peaks[width, name, 0] = self.peak_bytes("summary", f"{width}/{name}")
                peaks[width, name, 1] = self.peak_bytes("predict", f"{width}/{name}", "--x=x.npy", "--output=p.npy")
        for (width, *rest), peak in peaks.items():
            if width == 3000:
                self.assertLess(peak - peaks[8, *rest], 1.25 * 4 * 3000**2, rest)

    def test_saving_and_resuming_take_no_second_copy(self) -> None:
        if b"__asan_init" in PROGRAM.read_bytes():
            self.skipTest("AddressSanitizer keeps freed memory")
        peaks = {}
        for width in 8, 2000:
            self.prepare(width)
            command = ["train", "net.yaml", "--output", str(width), "--resume"]
            peaks[width] = [self.peak_bytes(*command, f"--set=fit.epochs={epochs}") for epochs in (2, 3)]
        # The kernel, Adam's two slots and the gradient are four arrays of that size.
        for small, large in zip(peaks[8], peaks[2000], strict=True):
            self.assertLess(large - small, 4.5 * 4 * 2000**2)

    def test_a_large_run_resumes_with_the_same_bits(self) -> None:
        best = "--set=fit.callbacks=[EarlyStopping: {monitor: loss, patience: 9, restore_best_weights: true}]"
        for output, epochs in ("whole", 3), ("run", 2), ("run", 3):
            self.train(1300, output, "--resume", f"--set=fit.epochs={epochs}", best)
        whole, resumed = (self.folder / name / "checkpoint.weights.h5" for name in ("whole", "run"))
        self.assertTrue(whole.read_bytes() == resumed.read_bytes())
        with zipfile.ZipFile(self.folder / "run/model.keras") as archive:
            self.assertIsNone(archive.testzip())

    def test_a_large_checkpoint_that_cannot_be_written_leaves_the_last(self) -> None:
        self.train(1300, "run")
        path = self.folder / "run/checkpoint.weights.h5"
        good = path.read_bytes()
        done = subprocess.run(
            [PROGRAM, "train", "net.yaml", "--output=run", "--resume", "--set=fit.epochs=2"],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) // 2,) * 2),
        )
        self.assertEqual(done.returncode, 1)
        self.assertIn("File too large. The last checkpoint is kept.", done.stderr)
        self.assertTrue(path.read_bytes() == good)
        self.assertEqual(list(path.parent.glob(".*")), [])

    def test_training_goes_on_with_the_state_that_stayed_in_the_file(self) -> None:
        self.train(700, "two", "--set=fit.epochs=2")
        self.train(700, "one")
        self.lamina("convert", "one/model.keras", "copy.keras")
        expected = self.weights_of("two/model.keras")["dense"][0]
        for number, model in enumerate(["one/model.keras", "one/checkpoint.weights.h5", "copy.keras"]):
            config = f"{{model: {model}, data: {{train: {{x: x.npy, y: y.npy}}}}, fit: {{shuffle: false}}}}"
            self.lamina("train", self.write("next.yaml", config), "--output", str(number))
            np.testing.assert_array_equal(self.weights_of(f"{number}/model.keras")["dense"][0], expected)


if __name__ == "__main__":
    main()
