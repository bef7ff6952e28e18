"""A config or an array, saved in each way that people save them, trains to the bits of the clean one."""

import gzip
import io
import json
import warnings
import zipfile

import h5py
import numpy as np

from harness import ProgramTest, main

CONFIG = """\
# Größe 8 – a small net
seed: 3
model:
  input: {shape: [2, 3]}
  layers:
    - Flatten
    - Dense:
        units: 8
        activation: relu
    - Dense: {units: 8, activation: relu, name: größe}
    - Dense: {units: 3, activation: softmax}
compile:
  optimizer: {Adam: {learning_rate: 0.01}}
  loss: sparse_categorical_crossentropy
data:
  train: {x: x.npy, y: y.npy}
  validation: {x: x.npy, y: y.npy}
fit:
  epochs: 2
  batch_size: 16
"""

WITH_ANCHORS = """\
hidden: &hidden {units: 8, activation: relu}
seed: 3
model:
  input: {shape: [2, 3]}
  layers:
    - Flatten
    - Dense: *hidden
    - Dense: {<<: *hidden, name: größe}
    - Dense:
        units: 3
        <<: [{activation: softmax}, *hidden]
compile: {optimizer: {Adam: {learning_rate: 0.01}}, loss: sparse_categorical_crossentropy}
data:
  train: &rows {x: x.npy, y: y.npy}
  validation: *rows
fit: {epochs: 2, batch_size: 16}
"""

AS_JSON = {
    "seed": 3,
    "model": {
        "input": {"shape": [2, 3]},
        "layers": [
            "Flatten",
            {"Dense": {"units": 8, "activation": "relu"}},
            {"Dense": {"units": 8, "activation": "relu", "name": "größe"}},
            {"Dense": {"units": 3, "activation": "softmax"}},
        ],
    },
    "compile": {"optimizer": {"Adam": {"learning_rate": 0.01}}, "loss": "sparse_categorical_crossentropy"},
    "data": {part: {"x": "x.npy", "y": "y.npy"} for part in ("train", "validation")},
    "fit": {"epochs": 2, "batch_size": 16},
}


class SavedForms(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        random = np.random.default_rng(1)
        # float16 holds these exactly.
        self.x = (random.integers(-64, 64, (40, 2, 3)) / 16).astype("f4")
        self.y = random.integers(0, 3, 40).astype("i4")
        np.save(self.folder / "x.npy", self.x)
        np.save(self.folder / "y.npy", self.y)
        self.runs = 0
        self.clean = self.trained(CONFIG.encode())

    def trained(self, config: bytes, *flags: str) -> tuple[dict[str, list[bytes]], list[str]]:
        """The weights by layer, and the history without its seconds."""
        self.runs += 1
        (self.folder / "net.yaml").write_bytes(config)
        self.assertEqual(self.lamina("train", "net.yaml", "--output", str(self.runs), *flags).stderr, "")
        weights = self.weights_of(f"{self.runs}/model.keras")
        history = (self.folder / f"{self.runs}/history.csv").read_text().splitlines()
        return (
            {name: [array.tobytes() for array in arrays] for name, arrays in weights.items()},
            [row.rpartition(",")[0] for row in history],
        )

    def test_a_config_saved_in_each_way(self) -> None:
        self.assertIn("größe", self.clean[0])
        self.assertNotEqual(self.trained(CONFIG.replace("0.01", "0.0101").encode()), self.clean)
        windows = CONFIG.replace("\n", "\r\n")
        forms = {
            "a BOM": CONFIG.encode("utf-8-sig"),
            "CRLF": windows.encode(),
            "CR": CONFIG.replace("\n", "\r").encode(),
            "a BOM and CRLF": windows.encode("utf-8-sig"),
            "UTF-16 and CRLF": ("\ufeff" + windows).encode("utf-16-le"),
            "UTF-16, big-endian": ("\ufeff" + CONFIG).encode("utf-16-be"),
            "UTF-16 with tabs": ("\ufeff" + windows.replace("  ", "\t")).encode("utf-16-le"),
            "UTF-32": CONFIG.encode("utf-32"),
            "Windows-1252": windows.encode("cp1252"),
            "no last line break": CONFIG.rstrip().encode(),
            "document marks": f"%YAML 1.2\n---\n{CONFIG}...\n".encode(),
            "indented as a whole": "".join(f"    {line}\n" for line in CONFIG.splitlines()).encode(),
            "tabs that indent": CONFIG.replace("  ", "\t").encode(),
            "tabs that separate": CONFIG.replace(": ", ":\t").replace(", ", ",\t").replace("- ", "-\t").encode(),
            "tabs at line ends, in empty lines and before comments": CONFIG.replace("\n", "\t\n\t\n\t# a\n").encode(),
            "anchors and merges": WITH_ANCHORS.encode(),
            "JSON": json.dumps(AS_JSON, indent="\t").encode(),
        }
        for name, config in forms.items():
            with self.subTest(name):
                self.assertEqual(self.trained(config), self.clean)

    def test_a_config_that_is_ambiguous_is_refused_with_its_line(self) -> None:
        mixed = CONFIG.replace("        units", "\tunits")
        for encoding in "utf-8", "utf-16":
            (self.folder / "net.yaml").write_bytes(mixed.replace("\n", "\r\n").encode(encoding))
            self.refuses(["check", "net.yaml"], "net.yaml:8: this line is indented with a tab")
        unused = self.write("net.yaml", "fitt: &unused {epochs: 3}\n" + CONFIG)
        self.refuses(["check", unused], "net.yaml:1: a config has no section 'fitt'")

    def test_arrays_saved_in_each_way(self) -> None:
        def as_npy(array: np.ndarray) -> bytes:
            file = io.BytesIO()
            np.save(file, array)
            return file.getvalue()

        sources = []
        forms = {"fortran": ("<f4", "<i4"), "big": (">f4", ">i8"), "half": ("<f2", "u1"), "all": (">f2", ">f8")}
        for name, (x_type, y_type) in forms.items():
            x, y = self.x.astype(x_type, order="F" if name in ("fortran", "all") else "C"), self.y.astype(y_type)
            for part, array in ("x", x), ("y", y):
                (self.folder / f"{name}_{part}.npy").write_bytes(as_npy(array))
                (self.folder / f"{name}_{part}.npy.gz").write_bytes(gzip.compress(as_npy(array)))
            np.savez_compressed(self.folder / f"{name}.npz", x=x, y=y[:, None])
            with h5py.File(self.folder / f"{name}.h5", "w") as file:
                file.create_dataset("x", data=x, chunks=(7, 1, 2), compression="gzip", shuffle=True, fletcher32=True)
                file.create_dataset("y", data=y, chunks=(64,), maxshape=(None,))
            sources += [f"{name}_PART.npy", f"{name}_PART.npy.gz", f"{name}.npz:PART", f"{name}.h5:/PART"]

        with h5py.File(self.folder / "lzf.h5", "w", libver="latest", userblock_size=512) as file:
            file.create_dataset("x", data=self.x.astype("f8"), compression="lzf")
            # Its one chunk is nearly all zeros, and shrinks as far as LZF can.
            file.create_dataset("y", data=self.y, compression="lzf", chunks=(100_000,), maxshape=(None,))
        # As in NumPy, the later of two members with one name counts.
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(self.folder / "twice.npz", "w") as archive:
            for part, array in ("x", -self.x), ("x", self.x), ("y", self.y):
                archive.writestr(f"{part}.npy", as_npy(array))

        for source in [*sources, "lzf.h5:/PART", "twice.npz:PART"]:
            with self.subTest(source):
                flags = [f"--set=data.train.{part}={source.replace('PART', part)}" for part in "xy"]
                self.assertEqual(self.trained(CONFIG.encode(), *flags), self.clean)


if __name__ == "__main__":
    main()
