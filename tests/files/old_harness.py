"""Writes files as the releases of Keras 2 did."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from harness import Json, ProgramTest

Weights = dict[str, dict[str, Any]]
X = np.array([[1.0, -2.0], [0.5, 3.0]])
STEPS = np.random.default_rng(0).normal(size=(2, 4, 2)) * 2


def layer(class_name: str, name: str, **arguments: Any) -> Json:
    return {"class_name": class_name, "config": {"name": name, "trainable": True, **arguments}}


def dense(name: str, units: int = 2, **arguments: Any) -> Json:
    return layer("Dense", name, units=units, use_bias=False, **arguments)


def first(entry: Json, *shape: int) -> Json:
    entry["config"]["batch_input_shape"] = [None, *shape]
    return entry


def stack(*layers: Json) -> Json:
    """As Keras 2.0 to 2.2 wrote it: a bare list, without an InputLayer."""
    return {"class_name": "Sequential", "config": list(layers)}


def called(entry: Json, *nodes: Json) -> Json:
    return {**entry, "name": entry["config"]["name"], "inbound_nodes": list(nodes)}


def graph(layers: list[Json], outputs: list[Json], name: str = "model") -> Json:
    start = called({"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [None, 2]}})
    ends = {"input_layers": [["x", 0, 0]], "output_layers": outputs}
    return {"class_name": "Model", "config": {"name": name, "layers": [start, *layers], **ends}}


def kernel(name: str, factor: float) -> Weights:
    return {name: {f"{name}/kernel:0": np.eye(2) * factor}}


def old_hard_sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(0.2 * x + 0.5, 0, 1))


class OldFileTest(ProgramTest):
    release = {"keras_version": "2.1.6"}

    def save(self, model: Json, weights: Weights, settings: Json = None, name: str = "old.h5", parts: int = 0) -> str:
        """In Keras 2's layout, with strings of fixed length. Without a model, only the weights."""
        with h5py.File(self.folder / name, "w") as file:
            file.attrs.update({key: np.bytes_(text) for key, text in self.release.items()})
            if model is not None:
                file.attrs["model_config"] = json.dumps(model)
            if settings is not None:
                file.attrs["training_config"] = json.dumps(settings)
            root = file if model is None else file.create_group("model_weights")
            names = np.array([each.encode() for each in weights])
            for index, part in enumerate(np.array_split(names, parts or 1)):
                root.attrs[f"layer_names{index if parts else ''}"] = part
            for owner, own in weights.items():
                group = root.require_group(owner)
                group.attrs["weight_names"] = np.array([path.encode() for path in own])  # float64 if it is empty
                for path, value in own.items():
                    group[path] = np.asarray(value, "f4")
        return name

    def check_with_copy(self, model: str | Path, x: Any, *expected: Any) -> None:
        self.check_outputs(model, x, *expected)
        self.convert(model)
        self.check_outputs("new.keras", x, *expected)

    def convert(self, source: str | Path, *flags: str) -> str:
        self.lamina("convert", source, "new.keras", "--force", *flags)
        return "new.keras"
