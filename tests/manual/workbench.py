"""A folder with a tiny stand-in for each file that the manual names."""

import gzip
import json
import os
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from configs import NET
from pages import CHECKOUT

sys.path.append(str(CHECKOUT / "tests/files"))
from picture_checkpoints import TimmResNet, timm  # noqa: E402
from tiny_encoders import Tiny  # noqa: E402

ROWS = 20
BASE = """\
model:
  input: {shape: [64, 64, 3]}
  layers:
    - Conv2D: {filters: 2, kernel_size: 3, strides: 4, name: block5_conv}
    - BatchNormalization
    - GlobalAveragePooling2D: {name: pool}
    - Dense: {units: 3}
"""
HEAD = """\
model:
  input: {shape: [64, 64, 3]}
  layers: [Model: {file: base.keras, output: pool, name: base}, Dense: {units: 5, activation: softmax}]
compile: {optimizer: adam, loss: sparse_categorical_crossentropy}
data: {train: {images: photos, size: [64, 64]}}
"""
HOUSES = """\
model: {layers: [Dense: {units: 2, activation: softmax}]}
compile: {optimizer: adam, loss: sparse_categorical_crossentropy}
data: {train: {csv: houses.csv, target: kind, drop: [id]}}
"""
REVIEWS = """\
model: {layers: [Model: {file: "hf://sentence-transformers/all-MiniLM-L6-v2"}, Dense: {units: 4, activation: softmax}]}
compile: {optimizer: adam, loss: sparse_categorical_crossentropy}
data: {train: {csv: reviews.csv, text: review, target: topic}}
"""


class Workbench:
    def __init__(self, build: Path, folder: Path, examples: Path = CHECKOUT / "examples") -> None:
        self.build, self.folder, self.examples = build, folder, examples

    def run(self, *command: str | Path, status: int = 0) -> str:
        """What it prints."""
        offline = os.environ | {"HF_HUB_CACHE": str(self.folder / "hub"), "HF_HUB_OFFLINE": "1"}
        done = subprocess.run(
            command, cwd=self.folder, env=offline, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert done.returncode == status, f"status {done.returncode} from {' '.join(map(str, command))}\n{done.stdout}"
        return done.stdout

    def lamina(self, *words: str, status: int = 0) -> str:
        return self.run(self.build / "lamina", *words, status=status)

    def write(self, name: str, content: str | bytes) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def copy(self, folder: Path) -> "Workbench":
        return Workbench(self.build, shutil.copytree(self.folder, folder, symlinks=True, dirs_exist_ok=True))

    def fill(self) -> None:
        random = np.random.default_rng(0)
        self.add_arrays(random)
        self.add_pictures("photos", 5, random)
        self.add_pictures("examples/data/clothes", 10, random)
        rows = "".join(f"{i},{100 + i},{'flat' if i % 2 else 'villa'}\n" for i in range(ROWS))
        for name in ("houses.csv", "test.csv", "new.csv"):
            self.write(name, "id,price,kind\n" + rows)
        for path in self.examples.rglob("*.yaml"):
            text = path.read_text().replace("/usr/share/datasets/fashion-mnist", str(self.folder / "data"))
            self.write(str(path.relative_to(self.examples.parent)), text)
        (self.folder / "build").symlink_to(self.build)
        self.add_models()
        self.add_pretrained()

    def add_arrays(self, random: np.random.Generator) -> None:
        pixels, labels = random.integers(256, size=(ROWS, 28, 28), dtype="u1"), np.arange(ROWS, dtype="u1") % 10
        arrays = {"bits": labels % 2, "eight": random.normal(size=(ROWS, 8)), "tokens": pixels[:, 0, :5]}
        for name in ("a", "b", "test"):
            arrays |= {f"{name}_x": random.normal(size=(ROWS, 20)), f"{name}_y": labels}
        for name, array in arrays.items():
            np.save(self.folder / name, array)
        for name in ("digits", "test"):
            np.savez(self.folder / name, x=pixels, y=labels)
        with h5py.File(self.folder / "test.h5", "w") as file:
            file["x"], file["y"] = pixels, labels
        for name, array in {"images-idx3": pixels, "labels-idx1": labels}.items():
            idx = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            for part in ("train", "t10k"):
                self.write(f"data/{part}-{name}-ubyte.gz", gzip.compress(idx))

    def add_pictures(self, folder: str, classes: int, random: np.random.Generator) -> None:
        for name in ["bag", *(f"class_{number}" for number in range(1, classes))]:
            place = self.folder / folder / name
            place.mkdir(parents=True)
            for number in range(3):
                Image.fromarray(random.integers(256, size=(8, 8), dtype="u1")).save(place / f"{number}.png")

    def add_models(self) -> None:
        for name, text in {"net": NET, "base": BASE, "head": HEAD, "houses": HOUSES}.items():
            self.write(f"{name}.yaml", text)
        for config, model in (("net.yaml", "model.keras"), ("base.yaml", "base.keras"), ("net.yaml", "w.weights.h5")):
            self.lamina("convert", config, model)
        (self.folder / "w.weights.h5").rename(self.folder / "w.h5")
        shutil.copy(CHECKOUT / "tests/files/fixtures/keras2_layers.h5", self.folder / "old.h5")
        for config in ("head.yaml", "houses.yaml"):
            self.lamina("train", config)
        shutil.copytree(self.folder / "runs/head", self.folder / "runs/photos")

    def add_hub_model(self, name: str, write: Callable[[Path], object]) -> None:
        """Puts the files that `write` makes into the cache, with the list that says that there are no others."""
        repository, commit = f"hub/models--{name.replace('/', '--')}", "1" * 40
        self.write(f"{repository}/refs/main", commit)
        snapshot = self.folder / repository / "snapshots" / commit
        write(snapshot)
        files = {str(path.relative_to(snapshot)): {} for path in snapshot.rglob("*") if path.is_file()}
        self.write(f"{repository}/trees/{commit}.json", json.dumps({"format_version": 1, "files": files}))

    def add_pretrained(self) -> None:
        sentences = Tiny("bert", positions=512).with_modules("Normalize", pooling_mode="mean")
        self.add_hub_model("sentence-transformers/all-MiniLM-L6-v2", sentences.write)
        moods = Tiny("distilbert", labels=2, positions=512)
        self.add_hub_model("distilbert/distilbert-base-uncased-finetuned-sst-2-english", moods.write)
        resnet = TimmResNet(timm("resnet18"))
        resnet(np.zeros((1, 28, 28, 3)))
        self.add_hub_model("timm/resnet18.a1_in1k", resnet.save)
        self.write("reviews.csv", "review,topic\n" + "".join(f"a {'bcde'[i % 4]} {i},t{i % 4}\n" for i in range(ROWS)))
        self.write("reviews.yaml", REVIEWS)
        self.lamina("train", "reviews.yaml")
