"""Arrays that stay on the disk: streaming.py PROGRAM."""

import gzip
import os
import resource
import struct
import subprocess
from typing import Any

import h5py
import numpy as np
from runs import RunTest

from harness import PROGRAM, main

STREAM_ALL = {"LAMINA_STREAM_ABOVE_MIB": "0"}
CAP = 64 << 20
# A sanitizer reserves terabytes, and holds freed memory back.
IS_SANITIZED = b"__asan_init" in PROGRAM.read_bytes() or b"__tsan_init" in PROGRAM.read_bytes()


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


class StreamingTest(RunTest):
    def test_files_of_four_times_the_memory_train_to_the_same_bits(self) -> None:
        if IS_SANITIZED:
            self.skipTest("a sanitizer cannot run under a memory cap")
        rows, width = 16400, 4096
        self.write(
            "net.yaml",
            "seed: 1\nmodel: {layers: [Dense: {units: 2}]}\n"
            "compile: {optimizer: {SGD: {learning_rate: 1e-4}}, loss: mse}\n"
            "data: {train: {x: x.npy, y: y.npy}}\nfit: {batch_size: 64, validation_split: 0.1}",
        )
        x = np.lib.format.open_memmap(self.folder / "x.npy", "w+", "f4", (rows, width))
        np.random.default_rng(0).random(out=x, dtype="f4")
        x.flush()
        np.save(self.folder / "y.npy", x[:, :2])
        self.assertGreater(x.nbytes, 4 * CAP)
        self.train("loaded", env={"LAMINA_STREAM_ABOVE_MIB": "1000"})
        message = self.train("capped", env={"LAMINA_STREAM_ABOVE_MIB": "1000"}, preexec_fn=cap_memory, status=2)
        self.assertIn("not enough memory", message)
        for name, layout in {"npy": None, "plain": {}, "chunked": {"chunks": True}}.items():
            with self.subTest(name):
                if layout is not None:
                    with h5py.File(self.folder / "x.h5", "w") as file:
                        file.create_dataset("x", data=x, **layout)
                self.train(name, f"data.train.x={'x.npy' if layout is None else 'x.h5:/x'}", preexec_fn=cap_memory)
                self.check_same(name, "loaded")
        for command in [["evaluate", "--y=y.npy"], ["predict", "--output=p.npy"]]:
            words = [PROGRAM, command[0], "loaded/model.keras", "--x=x.npy", "--threads=1", command[1]]
            subprocess.run(words, cwd=self.folder, preexec_fn=cap_memory, check=True, stdout=subprocess.DEVNULL)
        kernel, bias = self.weights_of("loaded/model.keras")["dense"]
        np.testing.assert_allclose(np.load(self.folder / "p.npy")[::97], x[::97] @ kernel + bias, atol=1e-4)

    def sources_of(self, x: np.ndarray) -> list[str]:
        """The same values in every kind of file."""
        plain = {"c": x, "fortran": np.asfortranarray(x), "big": x.astype(">f8"), "half": x.astype("f2")}
        for name, array in plain.items():
            np.save(self.folder / f"{name}.npy", array)
        np.savez(self.folder / "stored.npz", x=x)
        np.savez_compressed(self.folder / "packed.npz", x=plain["fortran"])
        idx = struct.pack(f">4B{x.ndim}I", 0, 0, 0x0D, x.ndim, *x.shape) + x.astype(">f4").tobytes()
        (self.folder / "x.idx").write_bytes(idx)
        (self.folder / "x.idx.gz").write_bytes(gzip.compress(idx))
        layouts: dict[str, Any] = {
            "plain": {},
            "big": {"dtype": ">f4"},
            "half": {"dtype": "f2"},
            "rows": {"chunks": (16, *x.shape[1:])},
            "packed_rows": {"chunks": (1, *x.shape[1:]), "compression": "gzip"},
            "tiles": {"chunks": (7, 1, 2), "compression": "gzip", "shuffle": True},
            "outside": {"external": str(self.folder / "outside.bin")},
        }
        with h5py.File(self.folder / "x.h5", "w", userblock_size=512) as file:
            for name, layout in layouts.items():
                file.create_dataset(name, data=x, **layout)
        with h5py.File(self.folder / "link.h5", "w") as file:
            file["x"] = h5py.ExternalLink("x.h5", "plain")
        others = ["stored.npz:x", "packed.npz:x", "x.idx", "x.idx.gz", "link.h5:/x"]
        return [f"{name}.npy" for name in plain] + [f"x.h5:/{name}" for name in layouts] + others

    def test_every_kind_of_file_streams_to_the_same_bits(self) -> None:
        model = "model={input: {shape: [2, 3]}, layers: [Flatten, Dense: {units: 3, activation: softmax}]}"
        settings = [model, "fit.class_weight=balanced", "fit.epochs=2", "fit.batch_size=5", "fit.callbacks=[]"]
        sources = self.sources_of(self.x.reshape(80, 2, 3))
        self.train("loaded", *settings, "data.train.x=c.npy")
        (self.folder / "tmp").mkdir()
        for index, source in enumerate(sources):
            with self.subTest(source):
                self.train(f"run{index}", *settings, f"data.train.x={source}", env=STREAM_ALL | {"TMPDIR": "tmp"})
                self.check_same(f"run{index}", "loaded")
        self.assertEqual(os.listdir(self.folder / "tmp"), [])
        message = self.train("run", model, "data.train.x=packed.npz:x", env=STREAM_ALL | {"TMPDIR": "absent"}, status=1)
        self.assertRegex(message, "packed.npz:x: its working copy cannot be written in absent.*Set TMPDIR")

    def test_a_file_that_is_written_to_during_the_run_ends_it(self) -> None:
        with h5py.File(self.folder / "x.h5", "w") as file:
            file["plain"] = self.x
            file.create_dataset("rows", data=self.x, chunks=(4, 6))
        with h5py.File(self.folder / "link.h5", "w") as file:
            file["x"] = h5py.ExternalLink("x.h5", "plain")
        for index, source in enumerate(["x.npy", "x.h5:/plain", "x.h5:/rows", "link.h5:/x"]):
            name = "x.h5" if index else "x.npy"
            path = self.folder / name
            run = self.start(f"run{index}", "fit.epochs=1000000", f"data.train.x={source}", env=STREAM_ALL)
            self.wait_until(run, (self.folder / f"run{index}/history.csv").exists)
            with open(path, "r+b") as changed:
                changed.seek(path.read_bytes().index(self.x[index].tobytes()))
                changed.write(bytes(4))
            self.assertIn(f"{name}: the file has changed", self.ends(run, 2))

    def test_another_file_may_take_the_name_of_a_streamed_one(self) -> None:
        self.train("whole", "fit.epochs=20")
        np.save(self.folder / "new.npy", self.x[::-1])
        run = self.start("run", "fit.epochs=20", env=STREAM_ALL)
        self.wait_until(run, (self.folder / "run/history.csv").exists)
        os.replace(self.folder / "new.npy", self.folder / "x.npy")
        self.ends(run)
        self.check_same("run", "whole")

    def test_streamed_rows_are_checked_before_the_first_step(self) -> None:
        np.save(self.folder / "label.npy", np.where(np.arange(80) == 57, 3, self.y))
        np.save(self.folder / "short.npy", self.y[:79])
        np.save(self.folder / "narrow.npy", self.x[:, :5])
        np.save(self.folder / "nan.npy", np.where(np.arange(80)[:, None] >= 61, np.nan, self.x))
        (self.folder / "cut.npy").write_bytes((self.folder / "x.npy").read_bytes()[:-1])
        for setting, cause in {
            "y=label.npy": "row 57 of label.npy holds 3",
            "x=nan.npy": "row 61 of nan.npy holds nan",
            "y=short.npy": "short.npy has 79 rows, but x.npy has 80",
            "x=narrow.npy": "narrow.npy has shape (80, 5)",
            "x=cut.npy": "cut short",
            "x=absent.npy": "no such file",
        }.items():
            self.assertIn(cause, self.train("run", f"data.train.{setting}", env=STREAM_ALL, status=2))
        ids = (
            "model.input={shape: [6], dtype: int32}",
            "model.layers=[Embedding: {input_dim: 3, output_dim: 3}, Flatten]",
        )
        self.assertIn("row 0 of x.npy holds -1.5", self.train("run", *ids, env=STREAM_ALL, status=2))
        self.assertIn("expected a whole number", self.train("run", env={"LAMINA_STREAM_ABOVE_MIB": "1G"}, status=2))
        self.assertFalse((self.folder / "run").exists())


if __name__ == "__main__":
    main()
