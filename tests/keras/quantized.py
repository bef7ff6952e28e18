"""Compares int8 with Keras's, with the files in both directions: quantized.py LAMINA."""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, quantizers

sys.path.append(str(Path(__file__).parents[1] / "files"))
from tiny_encoders import Tiny  # noqa: E402

LAMINA = Path(sys.argv[1]).resolve()
RANDOM = np.random.default_rng(0)
# Keras warns of each layer that it cannot quantize.
warnings.simplefilter("ignore", UserWarning)
Array = np.ndarray
Graph = Callable[[Any], Any]


def shared(x: Any) -> Any:
    dense = layers.Dense(8)
    return dense(keras.Sequential([keras.Input((3, 8)), dense, layers.Dense(8, "tanh", use_bias=False)])(x))


def reversible(**options: Any) -> Graph:
    table = layers.ReversibleEmbedding(7, 8, **options)
    return lambda ids: table(layers.Dense(8)(table(ids)), reverse=True)


def attention(layer: Any) -> Graph:
    return lambda x: layers.Dense(2)(layer(x, x))


def einsum(equation: str, shape: tuple[int, ...], bias_axes: str | None = None) -> Callable[[], Graph]:
    return lambda: layers.EinsumDense(equation, shape, bias_axes=bias_axes)


CASES: dict[str, Callable[[], Graph]] = {
    "dense": lambda: layers.Dense(5, "relu"),
    "shared and nested": lambda: shared,
    "dense with LoRA": lambda: layers.Dense(5, lora_rank=2),
    "einsum to heads": einsum("abc,cde->abde", (3, 2, 4), "de"),
    "einsum of two axes": einsum("abc,bcd->ad", (5,), "d"),
    "einsum, transposed": einsum("abc,dec->abde", (3, 2, 4)),
    "einsum, reordered": einsum("abc,dce->aebd", (4, 3, 2)),
    "einsum for each step": einsum("abc,bcd->abd", (3, 5), "bd"),
    "einsum over steps": einsum("abc,bd->adc", (4, 8)),
    "attention": lambda: attention(layers.MultiHeadAttention(2, 4, use_gate=True, name="a.b")),
    "grouped attention": lambda: attention(layers.GroupQueryAttention(2, 4, 2)),
    "ids: embedding": lambda: layers.Embedding(7, 4),
    "ids: tied": reversible,
    "ids: untied": lambda: reversible(tie_weights=False, logit_soft_cap=2),
}


def lamina(folder: Path, *words: str) -> None:
    done = subprocess.run([LAMINA, *words, "--quiet"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def predicted(folder: Path, model: str, x: Array) -> Array:
    np.save(folder / "x.npy", x)
    lamina(folder, "predict", model, "--x=x.npy", "--output=p.npy")
    return np.load(folder / "p.npy")


def opened_in_keras(folder: Path, name: str, x: Array) -> Any:
    model = keras.saving.load_model(folder / name)
    np.testing.assert_allclose(model(x), predicted(folder, name, x), atol=1e-5)
    return model


def check_case(folder: Path, name: str, mode: str) -> None:
    x = RANDOM.integers(0, 7, (4, 3)) if name.startswith("ids") else RANDOM.normal(size=(4, 3, 8)).astype("f4")
    inputs = keras.Input(x.shape[1:], dtype="int32" if name.startswith("ids") else "float32")
    model = keras.Model(inputs, CASES[name]()(inputs))
    for weight in model.weights:
        weight.assign(RANDOM.normal(0, 0.4, weight.shape) * ("lora" not in weight.name))
    model.save(folder / "float.keras")
    model.quantize(config=quantizers.Int8QuantizationConfig(activation_quantizer="default" if mode == "int8" else None))
    model.save(folder / "keras.keras")
    np.testing.assert_allclose(predicted(folder, "keras.keras", x), model(x), atol=1e-5)

    lamina(folder, "convert", "float.keras", "ours.keras", "--quantize", mode)
    lamina(folder, "convert", "keras.keras", "copy.keras")
    for file in ("ours.keras", "copy.keras"):
        ours = opened_in_keras(folder, file, x)
        np.testing.assert_allclose(ours(x), model(x), atol=1e-5)
        if "attention" in name and mode == "int8_weights":
            continue
        for found, wanted in zip(ours.weights, model.weights, strict=True):
            assert (found.name, found.shape, found.dtype) == (wanted.name, wanted.shape, wanted.dtype)
            if "lora" not in found.name:
                np.testing.assert_allclose(found, wanted, rtol=1e-6)


def check_what_keras_cannot_quantize(folder: Path) -> None:
    entries = [
        {"EinsumDense": {"equation": "...a,ab->...b", "output_shape": [6], "bias_axes": "b"}},
        {"EinsumDense": {"equation": "ab...,bc->ac...", "output_shape": [4], "bias_axes": "c"}},
        {"TimeDistributed": {"layer": {"Dense": {"units": 2}}}},
    ]
    (folder / "net.yaml").write_text(json.dumps({"seed": 0, "model": {"input": {"shape": [3, 8]}, "layers": entries}}))
    lamina(folder, "convert", "net.yaml", "ours.keras", "--quantize=int8")
    model = opened_in_keras(folder, "ours.keras", RANDOM.normal(size=(4, 3, 8)).astype("f4"))
    assert [weight.dtype for weight in model.weights if weight.name == "kernel"] == ["int8", "int8", "float32"]


def check_lora_on_stored_base(folder: Path, mode: str) -> None:
    Tiny("distilbert").write(folder / "tiny")
    x = RANDOM.integers(5, 13, (8, 6))
    np.save(folder / "ids.npy", x)
    np.save(folder / "y.npy", RANDOM.normal(size=(8, 8)))
    config = {
        "seed": 0,
        "model": {"file": "tiny", "lora": 2, "quantize": mode},
        "compile": {"optimizer": "adam", "loss": "mse"},
        "data": {"train": {"x": "ids.npy", "y": "y.npy"}},
        "fit": {"epochs": 3},
    }
    (folder / "net.yaml").write_text(json.dumps(config))
    lamina(folder, "train", "net.yaml", "--output=run")
    opened_in_keras(folder, "run/model.keras", x)


def in_scratch(check: Callable[..., None], *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            check(Path(scratch), *arguments)
        except Exception as error:
            error.add_note(f"in {check.__name__}{arguments}")
            raise


for case in CASES:
    for quantization in ("int8", "int8_weights"):
        in_scratch(check_case, case, quantization)
in_scratch(check_what_keras_cannot_quantize)
for quantization in ("int8", "int8_weights", "bfloat16"):
    in_scratch(check_lora_on_stored_base, quantization)
print(f"int8 agrees with Keras in {len(CASES)} models, in both modes and both directions")
