"""Random masked models agree in lamina and in Keras 3, in both directions: masks.py LAMINA [COUNT [SEED]].

Each is built once in Keras and once from a config. Their rules for masks differ, so the two need not agree with each
other; but each must keep its numbers on its way through the other's files, and back.
"""

import json
import subprocess
import sys
import tempfile
import warnings
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import h5py
import keras
import numpy as np

ROWS, STEPS, WIDTH, WORDS = 3, 5, 4, 6
MERGES = ["Add", "Average", "Maximum", "Minimum", "Multiply", "Subtract"]
SPREAD = {"RandomNormal": {"stddev": 1}}


@dataclass
class Call:
    name: str
    kind: str
    inputs: list[Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    keywords: dict[str, Any] = field(default_factory=dict)
    # Those of a nested model, whose input is "x".
    inner: list["Call"] = field(default_factory=list)


class Drawing:
    """Draws calls whose results all have the shape (batch, STEPS, WIDTH), so that each can read any before it."""

    def __init__(self, random: Random, for_lamina: bool, prefix: str, sequences: list[str]) -> None:
        self.random, self.for_lamina, self.prefix, self.sequences = random, for_lamina, prefix, sequences
        self.calls: list[Call] = []

    def add(self, kind: str, inputs: list[Any], keywords: Any = None, **arguments: Any) -> str:
        self.calls.append(Call(f"{self.prefix}{len(self.calls)}", kind, inputs, arguments, keywords or {}))
        return self.calls[-1].name

    def earlier(self) -> str:
        return self.random.choice(self.sequences)

    def merge(self, kind: str, inputs: list[str]) -> str:
        rule = {"keras2_masks": True} if self.for_lamina and self.random.random() < 0.4 else {}
        return self.add(kind, inputs, None, **rule)

    def stepwise(self, x: str) -> str:
        kind, arguments = self.random.choice(
            [
                ("Dense", {"units": WIDTH, "activation": "tanh"}),
                ("Dense", {"units": WIDTH}),
                ("Dropout", {"rate": 0.5}),
                ("Identity", {}),
                ("Conv1D", {"filters": WIDTH, "kernel_size": 1}),
                ("TimeDistributed", {"layer": {"Dense": {"units": WIDTH}}}),
            ]
        )
        return self.add(kind, [x], None, **arguments)

    def merged(self, x: str) -> str:
        if self.random.random() < 0.2:
            return self.add("Dense", [self.merge("Concatenate", [x, self.earlier()])], units=WIDTH)
        return self.merge(self.random.choice(MERGES), [x, self.earlier()])

    def attended(self, x: str) -> str:
        inputs = [x, self.random.choice([x, self.earlier()])]
        causal = {"use_causal_mask": True} if self.random.random() < 0.3 else {}
        kind, arguments = self.random.choice(
            [
                *[("MultiHeadAttention", {"num_heads": 2, "key_dim": 2})] * 3,
                ("GroupQueryAttention", {"head_dim": 2, "num_query_heads": 2, "num_key_value_heads": 1}),
                ("Attention", {}),
            ]
        )
        return self.merge("Add", [self.random.choice([x, self.earlier()]), self.add(kind, inputs, causal, **arguments)])

    def recurrent(self, x: str) -> str:
        kind, states = self.random.choice([("SimpleRNN", 1), ("GRU", 1), ("LSTM", 2), ("Bidirectional", 2)])
        arguments: dict[str, Any] = {"units": WIDTH, "return_sequences": True}
        if kind == "Bidirectional":
            arguments = {"layer": {"GRU": arguments}, "merge_mode": "sum"}
        if self.random.random() < 0.3:
            return self.add(kind, [x], None, **arguments)
        state = self.add("GlobalAveragePooling1D", [self.earlier()])
        return self.add(kind, [x], {"initial_state": [state] * states}, **arguments)

    def nested(self, x: str) -> str:
        inner = Drawing(self.random, self.for_lamina, f"{self.prefix}{len(self.calls)}_", ["x"])
        inner.grow(2)
        name = self.add("Functional", [x])
        self.calls[-1].inner = inner.calls
        return name

    def with_positions(self, x: str) -> str:
        ids = {"value": [list(range(STEPS))], "dtype": "int32"}
        positions = self.add("Embedding", [ids], input_dim=STEPS, output_dim=WIDTH, embeddings_initializer=SPREAD)
        return self.merge("Add", [x, positions])

    def with_given_mask(self, x: str) -> str:
        mask = self.add("ops.NotEqual", [self.random.choice("ab"), 0])
        if self.random.random() < 0.5:
            return self.add("MultiHeadAttention", [x, self.earlier()], {"mask": [mask]}, num_heads=1, key_dim=2)
        if self.for_lamina:
            return self.add("Dense", [x], {"mask": [mask]}, units=WIDTH)
        return self.add("GRU", [x], {"mask": [mask]}, units=WIDTH, return_sequences=True)

    def grow(self, count: int) -> None:
        is_nested = "x" in self.sequences
        ways = [self.stepwise, self.stepwise, self.merged, self.attended, self.attended, self.recurrent]
        if not is_nested:
            ways += [self.nested, self.with_given_mask] + [self.with_positions] * self.for_lamina
        for _ in range(count):
            x = self.sequences[-1] if is_nested or self.random.random() < 0.6 else self.earlier()
            self.sequences.append(self.random.choice(ways)(x))


def draw_model(seed: int, for_lamina: bool) -> tuple[list[Call], list[str]]:
    """The calls, and the outputs. A mean shows which mask its sequence has."""
    drawing = Drawing(Random(seed), for_lamina, "c", [])
    for ids, mask_zero in (("a", True), ("b", drawing.random.random() < 0.7)):
        options = {"input_dim": WORDS, "output_dim": WIDTH, "mask_zero": mask_zero, "embeddings_initializer": SPREAD}
        drawing.sequences.append(drawing.add("Embedding", [ids], None, **options))
    linear = drawing.add("Dense", ["values"], units=WIDTH, use_bias=False)
    drawing.sequences.append(drawing.add("Masking", [linear]))
    drawing.grow(drawing.random.randint(3, 6))
    read = {name for call in drawing.calls for name in call.inputs if isinstance(name, str)}
    ends = [name for name in drawing.sequences if name not in read or drawing.random.random() < 0.2]
    return drawing.calls, [drawing.sequences[-1]] + [drawing.add("GlobalAveragePooling1D", [end]) for end in ends]


def entries_of(calls: list[Call]) -> list[Any]:
    entries = []
    for call in calls:
        entry = {**call.arguments, "name": call.name, "inputs": call.inputs, "call": call.keywords}
        if call.inner:
            entry |= {"model_inputs": {"x": {"shape": [STEPS, WIDTH]}}, "layers": entries_of(call.inner)}
        entries.append({call.kind: entry})
    return entries


def config_of(seed: int) -> str:
    calls, outputs = draw_model(seed, for_lamina=True)
    ids = {"shape": [STEPS], "dtype": "int32"}
    inputs = {"a": ids, "b": ids, "values": {"shape": [STEPS, 2]}}
    data = {"x": [f"x.npz:arr_{i}" for i in range(3)], "y": ["y.npz:steps"] + ["y.npz:mean"] * (len(outputs) - 1)}
    model = {"inputs": inputs, "layers": entries_of(calls), "outputs": outputs}
    settings = {"optimizer": "adam", "loss": "mse"}
    return json.dumps({"seed": seed, "model": model, "compile": settings, "data": {"train": data}})


def keras_layer(kind: str, arguments: dict[str, Any]) -> Any:
    arguments = dict(arguments)
    if "layer" in arguments:
        arguments["layer"] = keras_layer(*next(iter(arguments["layer"].items())))
    if "embeddings_initializer" in arguments:
        arguments["embeddings_initializer"] = keras.initializers.RandomNormal(stddev=1)
    return getattr(keras.layers, kind)(**arguments)


def call_in_keras(calls: list[Call], results: dict[str, Any]) -> dict[str, Any]:
    for call in calls:
        inputs = [results.get(name, name) for name in call.inputs]
        keywords = keras.tree.map_structure(lambda name: results.get(name, name), call.keywords)
        if "mask" in keywords:
            keywords["query_mask" if call.kind == "MultiHeadAttention" else "mask"] = keywords.pop("mask")[0]
        if call.kind == "ops.NotEqual":
            layer = keras.ops.not_equal
        elif call.inner:
            x = keras.Input((STEPS, WIDTH))
            layer = keras.Model(x, call_in_keras(call.inner, {"x": x})[call.inner[-1].name], name=call.name)
        else:
            layer = keras_layer(call.kind, {**call.arguments, "name": call.name})
        takes_list = call.kind in [*MERGES, "Attention", "Concatenate"]
        results[call.name] = layer(inputs, **keywords) if takes_list else layer(*inputs, **keywords)
    return results


def keras_model(seed: int) -> Any:
    keras.utils.set_random_seed(seed)
    calls, outputs = draw_model(seed, for_lamina=False)
    inputs = {name: keras.Input((STEPS,), dtype="int32", name=name) for name in "ab"}
    inputs["values"] = keras.Input((STEPS, 2), name="values")
    results = call_in_keras(calls, dict(inputs))
    return keras.Model(list(inputs.values()), [results[name] for name in outputs])


def draw_inputs(seed: int) -> list[np.ndarray]:
    random = np.random.default_rng(seed)
    counts = random.random((3, ROWS, STEPS)) < 0.6
    # Keras has no one answer without a first step: a mean of none is NaN, and its backends differ in what a recurrent
    # layer gives until then.
    counts[..., 0] = True
    a, b = (random.integers(1, WORDS, (ROWS, STEPS), "i4") * count for count in counts[:2])
    return [a, b, random.normal(size=(ROWS, STEPS, 2)).astype("f4") * counts[2, ..., None]]


class Trip:
    """A model's way between the two programs."""

    def __init__(self, lamina: Path, folder: Path, seed: int) -> None:
        self.lamina, self.folder, self.x = lamina, folder, draw_inputs(seed)
        np.savez(folder / "x.npz", *self.x)

    def run(self, *words: str) -> None:
        done = subprocess.run([self.lamina, *words, "--quiet"], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0 and not done.stderr, done.stderr

    def in_lamina(self, model: str) -> list[np.ndarray]:
        (self.folder / "y.h5").unlink(missing_ok=True)
        self.run("predict", model, *(f"--x=x.npz:arr_{i}" for i in range(len(self.x))), "--output", "y.h5")
        with h5py.File(self.folder / "y.h5") as file:
            return [file[f"output_{i}"][()] for i in range(len(file))]

    def layer_count(self, model: str) -> int:
        with zipfile.ZipFile(self.folder / model) as archive:
            return archive.read("config.json").count(b'"inbound_nodes"')

    def check(self, source: str, expected: list[np.ndarray]) -> None:
        """Takes the model from lamina to Keras and back."""
        self.run("convert", source, "from_lamina.keras")
        model = keras.saving.load_model(self.folder / "from_lamina.keras")
        model.save(self.folder / "again.keras")
        self.run("convert", "from_lamina.keras", "twice.keras")
        assert self.layer_count("twice.keras") == self.layer_count("from_lamina.keras"), "saving adds layers each time"
        for way, found in {
            "lamina on the source": self.in_lamina(source),
            "lamina on its own file": self.in_lamina("from_lamina.keras"),
            "Keras on lamina's file": model.predict_on_batch(self.x),
            "lamina on what Keras saved again": self.in_lamina("again.keras"),
        }.items():
            for index, (one, other) in enumerate(zip(found, expected, strict=True)):
                np.testing.assert_allclose(one, other, 1e-4, 1e-4, equal_nan=False, err_msg=f"{way}, output {index}")


def from_keras(trip: Trip, seed: int) -> None:
    model = keras_model(seed)
    model.save(trip.folder / "model.keras")
    trip.check("model.keras", model.predict_on_batch(trip.x))


def from_lamina(trip: Trip, seed: int) -> None:
    (trip.folder / "net.yaml").write_text(config_of(seed))
    np.savez(trip.folder / "y.npz", steps=np.zeros((ROWS, STEPS, WIDTH), "f4"), mean=np.zeros((ROWS, WIDTH), "f4"))
    trip.run("train", "net.yaml", "--output", "run")
    # A checkpoint holds the model as the config has it, without what a `.keras` file adds.
    trip.check("run/checkpoint.weights.h5", trip.in_lamina("run/checkpoint.weights.h5"))


def main(lamina: Path, count: int = 40, first_seed: int = 0) -> None:
    # Keras only warns when an optimizer's state does not fit.
    warnings.simplefilter("error", UserWarning)
    warnings.filterwarnings("ignore", ".* does not support masking")
    for seed in range(first_seed, first_seed + count):
        for direction in (from_keras, from_lamina):
            print(f"seed {seed}, {direction.__name__}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                direction(Trip(lamina, Path(scratch), seed), seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))
    print("Keras and lamina agree on them all.")
