"""HDF5 data is read rightly or refused, never as zeros: hdf5.py PROGRAM."""

import os
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import numpy as np

from harness import ProgramTest, main

COLUMN = np.arange(1, 5, dtype="f4")[:, None]
READ = ["predict", "same.keras", "--output=out.npy", "--x=d.h5:/x"]
STREAM_ALL = {"LAMINA_STREAM_ABOVE_MIB": "0"}
UNLIMITED = h5py.h5s.UNLIMITED


class Hdf5Test(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.lamina(
            "convert", self.write("same.yaml", "model: {input: {shape: [1]}, layers: [Identity]}"), "same.keras"
        )

    def create(self, name: str = "d.h5", **options: Any) -> h5py.File:
        return h5py.File(self.folder / name, "w", **options)

    def check_values(self, expected: Any, source: str = "d.h5:/x") -> None:
        for environment in [{}, STREAM_ALL]:
            with mock.patch.dict(os.environ, environment):
                self.lamina(*READ[:-1], f"--x={source}")
            np.testing.assert_array_equal(np.load(self.folder / "out.npy").ravel(), np.ravel(expected))

    def check_refusal(self, *causes: str) -> None:
        for environment in [{}, STREAM_ALL]:
            with mock.patch.dict(os.environ, environment):
                self.refuses(READ, *causes)

    def make_virtual(self, folder: str = ".", parts: int = 2, **options: Any) -> None:
        layout = h5py.VirtualLayout((4, 1), "f4")
        for i in range(parts):
            with self.create(f"{folder}/part{i}.h5") as file:
                file["x"] = COLUMN[2 * i : 2 * i + 2]
            layout[2 * i : 2 * i + 2] = h5py.VirtualSource(f"part{i}.h5", "x", (2, 1))
        with self.create(f"{folder}/d.h5") as file:
            file.create_virtual_dataset("x", layout, **options)

    def test_an_enum_gives_its_numbers(self) -> None:
        for names, base in [
            ({"CAT": 1, "DOG": 2}, "i1"),
            ({"NEG": -1, "POS": 1}, "i1"),
            ({"FALSE": 1, "TRUE": 200}, "u1"),
            ({"A": 0, "B": 300, "C": -7}, ">i2"),
        ]:
            values = np.array([*names.values()] * 2, base)[:, None]
            with self.create() as file:
                file.create_dataset("x", data=values, dtype=h5py.enum_dtype(names, base))
            self.check_values(values)

    def test_a_user_block_may_have_any_size(self) -> None:
        for size in [512, 8192, 1 << 20]:
            with self.create(userblock_size=size) as file:
                file["x"] = COLUMN
            self.check_values(COLUMN)

    def test_a_file_is_refused_until_its_writer_has_closed_it(self) -> None:
        with self.create() as file:
            file.create_dataset("x", (4, 1), "f4")[:2] = COLUMN[:2]
            file.flush()
            self.check_refusal("d.h5", "open for writing")
            file["x"][2:] = COLUMN[2:]
        with h5py.File(self.folder / "d.h5"):
            self.check_values(COLUMN)

    def test_a_writer_that_takes_no_lock_shows_in_the_file(self) -> None:
        with self.create(libver="latest") as file:
            file.create_dataset("x", data=COLUMN, chunks=(1, 1))
            file.swmr_mode = True
            self.check_refusal("d.h5", "open for writing")

    def test_a_linked_file_that_is_being_written_is_refused(self) -> None:
        with self.create() as file:
            file["x"] = h5py.ExternalLink("other.h5", "x")
        with self.create("other.h5") as other:
            other["x"] = COLUMN
            other.flush()
            self.check_refusal("d.h5: '/x'", "open for writing")
        self.check_values(COLUMN)

    def test_values_that_were_never_written_need_a_fill_value(self) -> None:
        for layout in [{"chunks": (1, 1)}, {"chunks": (3, 1), "compression": "gzip"}]:
            with self.create() as file:
                file.create_dataset("x", (4, 1), "f4", **layout)[:3] = COLUMN[:3]
            self.check_refusal("d.h5:/x", "never written")
            with self.create() as file:
                file.create_dataset("x", (4, 1), "f4", fillvalue=0, **layout)[:3] = COLUMN[:3]
            self.check_values([1, 2, 3, 0])
        with self.create() as file:
            file.create_dataset("x", (4, 1), "f4")
        self.check_refusal("never written")

    def test_a_virtual_dataset_finds_its_sources_beside_it(self) -> None:
        (self.folder / "inner").mkdir()
        self.make_virtual("inner")
        self.check_values(COLUMN, "inner/d.h5:/x")

    def test_a_virtual_dataset_and_its_source_stream_side_by_side(self) -> None:
        self.make_virtual()
        with h5py.File(self.folder / "part0.h5", "r+") as file:
            file.create_dataset("y", data=COLUMN, chunks=(1, 1))
        arrays = "{x: 'd.h5:/x', y: 'part0.h5:/y'}"
        data = f"data: {{train: {arrays}, validation: {arrays}}}"
        model = "model: {layers: [Dense: {units: 1, kernel_initializer: ones}]}"
        self.write("net.yaml", f"{model}\ncompile: {{optimizer: sgd, loss: mse}}\n{data}")
        with mock.patch.dict(os.environ, STREAM_ALL):
            self.lamina("train", "net.yaml", "--output=run")
        self.assertEqual(np.loadtxt(self.folder / "run/history.csv", delimiter=",", skiprows=1)[1:3].tolist(), [0, 0])

    def test_a_virtual_dataset_needs_all_of_its_sources(self) -> None:
        self.make_virtual(fillvalue=-1)
        (self.folder / "part1.h5").unlink()
        self.check_refusal("part1.h5", "no such file")
        with self.create("part1.h5") as file:
            file["other"] = COLUMN[2:]
        self.check_refusal("part1.h5:x", "cannot be opened")
        with self.create("part1.h5") as file:
            file["x"] = COLUMN[3:]
        self.check_refusal("more values from part1.h5:x")
        with self.create("part1.h5") as file:
            file["x"] = COLUMN[2:]
            file.flush()
            self.check_refusal("part1.h5", "open for writing")
        self.make_virtual(parts=1)
        self.check_refusal("never written")
        self.make_virtual(parts=1, fillvalue=-1)
        self.check_values([1, 2, -1, -1])

    def test_a_virtual_dataset_may_number_its_sources(self) -> None:
        self.make_virtual()
        space = h5py.h5s.create_simple((0, 1), (UNLIMITED, 1))
        space.select_hyperslab((0, 0), (UNLIMITED, 1), (2, 1), (2, 1))
        settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        settings.set_virtual(space, b"part%b.h5", b"x", h5py.h5s.create_simple((2, 1)))
        with self.create() as file:
            h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_FLOAT, space, settings)
        self.check_values(COLUMN)

    def test_external_storage_that_is_cut_short_is_refused(self) -> None:
        raw = self.folder / "x.bin"
        with self.create() as file:
            file.create_dataset("x", data=COLUMN, external=str(raw))
        self.check_values(COLUMN)
        raw.write_bytes(raw.read_bytes()[:8])
        self.check_refusal("x.bin", "cut short")

    def test_a_file_of_hdf5_2_is_read_or_called_too_new(self) -> None:
        """h5py on HDF5 2.0 wrote it: libver="latest", and x = [[1], [2]] with compression="gzip"."""
        source = f"{Path(__file__).resolve().parents[1]}/io/fixtures/hdf5_2_latest.h5:/x"
        if h5py.version.hdf5_version_tuple[0] >= 2:
            return self.check_values([1, 2], source)
        # libhdf5 leaks what it has read of a dataset that it cannot open.
        with mock.patch.dict(os.environ, ASAN_OPTIONS=os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"):
            message = self.lamina(*READ[:-1], f"--x={source}", status=2).stderr
        self.assertIn("too new for this system's HDF5 1.", message)
        self.assertNotIn("damaged", message)


if __name__ == "__main__":
    main()
