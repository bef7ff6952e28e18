"""Compares TextVectorization and the lookups with Keras on TensorFlow, in both directions: text.py LAMINA."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

LAMINA = Path(sys.argv[1]).resolve()
RANDOM = np.random.default_rng(0)
WORDS = ["the", "The", "cat's", "dog!", "Émile", "日本", "a-b", "x,y", '"so"', "ok", "...", "two\nlines", "[UNK]", "7"]
TEXTS = [" ".join(RANDOM.choice(WORDS, RANDOM.integers(1, 9))) for _ in range(40)]
NEW_TEXTS = [*TEXTS[:5], "never seen", "THE ?"]
STRINGS = [str(word) for word in RANDOM.choice([word for word in WORDS if "\n" not in word], 40)]
INTEGERS = RANDOM.integers(-3, 20, (40, 3))
NEW_INTEGERS = RANDOM.integers(-9, 30, (7, 3))

CASES: list[tuple[str, dict[str, Any]]] = [
    ("TextVectorization", {"output_sequence_length": 6}),
    ("TextVectorization", {"max_tokens": 7, "standardize": "lower"}),
    ("TextVectorization", {"standardize": None, "ngrams": 2, "output_mode": "multi_hot"}),
    ("TextVectorization", {"standardize": "strip_punctuation", "ngrams": (3, 1), "output_mode": "count"}),
    ("TextVectorization", {"output_mode": "tf_idf"}),
    ("TextVectorization", {"output_mode": "tf_idf", "max_tokens": 30, "pad_to_max_tokens": True}),
    ("TextVectorization", {"split": "character", "max_tokens": 9, "output_sequence_length": 20}),
    ("StringLookup", {}),
    ("StringLookup", {"mask_token": "ok", "max_tokens": 6}),
    ("StringLookup", {"output_mode": "one_hot"}),
    ("StringLookup", {"output_mode": "tf_idf", "mask_token": "ok"}),
    ("IntegerLookup", {"mask_token": 0, "num_oov_indices": 3, "max_tokens": 12}),
    ("IntegerLookup", {"output_mode": "one_hot"}),
    ("IntegerLookup", {"output_mode": "multi_hot", "mask_token": 2}),
    ("IntegerLookup", {"output_mode": "tf_idf"}),
]


def lamina(folder: Path, *words: str) -> None:
    subprocess.run([LAMINA, *words, "--quiet"], cwd=folder, check=True)


def write_data(folder: Path, name: str, values: Any) -> str:
    if isinstance(values, np.ndarray):
        np.save(folder / f"{name}.npy", values)
        return f"{name}.npy"
    with open(folder / f"{name}.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("words", "y"), *((value, 0) for value in values)])
    return f"{{csv: {name}.csv, text: words}}"


def predicted(folder: Path, model: str, source: str) -> np.ndarray:
    lamina(folder, "predict", model, "--x", source, "--output", "y.npy")
    return np.load(folder / "y.npy")


def check(folder: Path, class_name: str, arguments: dict[str, Any]) -> None:
    is_text = class_name != "IntegerLookup"
    old, new = {
        "TextVectorization": (TEXTS, NEW_TEXTS),
        "StringLookup": (STRINGS, [*STRINGS[:5], "never"]),
        "IntegerLookup": (INTEGERS, NEW_INTEGERS),
    }[class_name]
    given = tf.constant(new)[:, None] if is_text else new
    layer = getattr(keras.layers, class_name)(**arguments)
    layer.adapt(tf.constant(old)[:, None] if is_text else old)
    expected = np.asarray(layer(given))
    source = write_data(folder, "new", new)

    start = keras.Input((1,), dtype="string") if is_text else keras.Input((3,), dtype="int64")
    keras.Model(start, layer(start)).save(folder / "theirs.keras")
    np.testing.assert_allclose(predicted(folder, "theirs.keras", source), expected, rtol=1e-6)

    bare = {"input": {"shape": start.shape[1:], "dtype": start.dtype}, "layers": [{class_name: arguments}]}
    if arguments.get("output_mode", "int") == "int":
        (folder / "bare.yaml").write_text(json.dumps({"model": bare}))
        lamina(folder, "convert", "bare.yaml", "joined.keras", "--weights", "theirs.keras")
        np.testing.assert_array_equal(predicted(folder, "joined.keras", source), expected)

    write_data(folder, "old", old)
    np.save(folder / "zeros.npy", np.zeros(len(old)))
    layers: list[Any] = [{class_name: {**arguments, "name": "lookup"}}]
    if arguments.get("output_mode", "int") == "int":
        layers += [{"Embedding": {"input_dim": 99, "output_dim": 2}}, "GlobalAveragePooling1D"]
    train = {"csv": "old.csv", "text": "words", "target": "y"} if is_text else {"x": "old.npy", "y": "zeros.npy"}
    config = {
        "model": {"layers": [*layers, "Flatten", {"Dense": {"units": 1}}]},
        "compile": {"optimizer": "sgd", "loss": "mse"},
        "data": {"train": train},
    }
    (folder / "net.yaml").write_text(json.dumps(config))
    lamina(folder, "train", "net.yaml", "--output", "run")
    ours = keras.saving.load_model(folder / "run/model.keras")
    assert ours.get_layer("lookup").get_vocabulary() == layer.get_vocabulary()
    # Without a mask, training fixes the length of the texts.
    if length := ours.get_layer("lookup").get_config().get("output_sequence_length"):
        expected = np.pad(expected, [(0, 0), (0, length)])[:, :length]
    np.testing.assert_allclose(np.asarray(ours.get_layer("lookup")(given)), expected, rtol=1e-6)
    np.testing.assert_allclose(predicted(folder, "run/model.keras", source), ours(given), rtol=1e-5, atol=1e-6)
    lamina(folder, "convert", "run/model.keras", "alone.weights.h5")
    for weights in "run/checkpoint.weights.h5", "alone.weights.h5":
        ours.load_weights(folder / weights)


def check_chosen(folder: Path, columns: list[str]) -> None:
    """The model that lamina chooses for one text, or for a pair."""
    with open(folder / "rows.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("a", "b", "y"), *((text, TEXTS[i - 1], i % 3) for i, text in enumerate(TEXTS))])
    config = {"data": {"train": {"csv": "rows.csv", "text": columns, "target": "y"}}}
    (folder / "net.yaml").write_text(json.dumps(config))
    lamina(folder, "train", "net.yaml", "--output", "run")
    inputs = [tf.constant(texts)[:, None] for texts in (TEXTS, TEXTS[-1:] + TEXTS[:-1])]
    theirs = keras.saving.load_model(folder / "run/model.keras")(inputs if len(columns) == 2 else inputs[0])
    np.testing.assert_allclose(predicted(folder, "run/model.keras", "rows.csv"), theirs, rtol=1e-4, atol=1e-6)


for columns in ["a"], ["a", "b"]:
    with tempfile.TemporaryDirectory() as scratch:
        check_chosen(Path(scratch), columns)
for case in CASES:
    print(*case, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch), *case)
