"""Graphs with Keras's ops, masks and dicts go from Keras to lamina and back: graphs.py LAMINA."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from keras import layers, ops

RANDOM = np.random.default_rng(0)
UNARY = """abs absolute ceil copy cos cosh exp expm1 floor isnan logical_not negative round sign sin sinh square tan
tanh stop_gradient relu relu6 sigmoid silu softplus softsign selu elu celu gelu leaky_relu log_sigmoid hard_sigmoid
erf hard_silu hard_tanh softmax log_softmax normalize ones_like zeros_like isinf isfinite hard_shrink
soft_shrink tanh_shrink squareplus sparse_plus sparse_sigmoid sparsemax sort argsort tril triu"""
POSITIVE = "log log2 log10 log1p reciprocal rsqrt sqrt"
BINARY = """add subtract multiply divide true_divide divide_no_nan floor_divide mod maximum minimum equal not_equal less
less_equal greater greater_equal logical_and logical_or logical_xor"""
REDUCTIONS = "all any amax amin max min mean sum std var logsumexp argmax argmin prod"
# Two branches of one class, of which the first would lie deeper if Keras added the ops of its mask to the graph.
MASKED = """
model:
  input: {shape: [4, 3], name: x}
  layers:
    - Dense: {units: 3, name: plain}
    - Dense: {units: 3, name: second}
    - GlobalAveragePooling1D: {name: a}
    - Dense: {units: 3, use_bias: false, activation: relu, inputs: [x]}
    - Masking
    - LSTM: {units: 3, name: b}
    - Concatenate: {inputs: [a, b]}
"""
# The classes that take no `training` when Keras works out their shapes anew, nested at another shape.
NESTED = """
model:
  input: {shape: [4, 3]}
  layers:
    - Functional:
        input: {shape: [null, 3], name: x}
        layers:
          - Dense: {units: 3, name: d}
          - Add: {inputs: [x, d], name: a}
          - Subtract: {inputs: [a, x], name: b}
          - Multiply: {inputs: [a, b], name: c}
          - Average: {inputs: [b, c], name: e}
          - Maximum: {inputs: [c, e], name: f}
          - Minimum: {inputs: [a, f], name: g}
          - Concatenate: {inputs: [g, x], name: h}
          - Dot: {inputs: [h, x], axes: 1}
          - Permute: {dims: [2, 1]}
          - Reshape: {target_shape: [2, 9]}
          - Identity: {call: {training: false}}
          - Flatten
          - ReLU: {max_value: 2}
          - Embedding: {input_dim: 3, output_dim: 2}
"""


def functions(x: Any) -> list[Any]:
    outputs = [getattr(ops, name)(x) for name in UNARY.split()]
    outputs += [getattr(ops, name)(abs(x) + 0.5) for name in POSITIVE.split()]
    outputs += [getattr(ops, name)(x, ops.floor(x[:, :1]) + 0.5) for name in BINARY.split()]
    outputs += [getattr(ops, name)(x, axis=1, keepdims=True) for name in REDUCTIONS.split()]
    outputs += [ops.cumsum(x, axis=1), ops.cumsum(x > 0, axis=-1)]
    whole = ops.cast(x * 5, "int32")
    return [*outputs, 2 - x, x**2, whole // 3, whole % 3, ops.clip(x, -0.5, 1), ops.where(x > 0, x, 0.25)]


def shapes(x: Any) -> list[Any]:
    return [
        *(x[:, -1], x[:, ::-1], x[:, 3:0:-2, None], x[..., 1:], x[:, :-5:-1]),
        *ops.split(x, 2, axis=1),
        *ops.split(x, [1], axis=-1),
        *ops.unstack(x, axis=2),
        *(ops.stack([x, -x], axis=2), ops.concatenate([x, x], -1), ops.reshape(x, (-1, 2, 6))),
        *(ops.squeeze(ops.expand_dims(x, (1, -1)), 1), ops.swapaxes(x, 1, 2), ops.moveaxis(x, 1, -1)),
        *(ops.flip(x, 1), ops.roll(x, -1, 2), ops.tile(x, (1, 2, 2)), ops.repeat(x, 2, axis=1)),
        *(ops.pad(x, ((0, 0), (1, 2), (2, 0)), mode) for mode in ("constant", "reflect", "symmetric")),
        *(ops.take(x, [2, 0, -1], axis=1), ops.one_hot(ops.argmax(x, -1), 3), x * np.array([1.0, 2.0, 3.0])),
        *(ops.matmul(x, np.ones((3, 2), "f4")), x @ ops.transpose(x, (0, 2, 1))),
        ops.einsum("bij,bkj->bik", x, x),
    ]


def indices(x: Any) -> list[Any]:
    ties, places = ops.round(x), np.array([[0, 1], [2, -1]], "i4")
    return [
        *(*ops.top_k(ties + 9, 2), ops.argsort(ties, axis=1), ops.take_along_axis(x, ops.argsort(-x, axis=1), axis=1)),
        *(ops.tril(x, -1), ops.triu(x, 1), ops.glu(x, axis=1), ops.threshold(x, 0.5, -2), ops.sparsemax(x / 4, axis=1)),
        *(ops.roll(x, 5), ops.roll(x, 1, (0, 2)), ops.round(x * 99, -1)),
        *(ops.pad(x, ((0, 0), (9, 2), (0, 7)), mode) for mode in ("reflect", "symmetric")),
        *(ops.slice_update(x, [0, 1, 0], x[:, 2:] * 2), ops.scatter_update(x, places, x[0, :2])),
        x + ops.scatter(places, x[0, 0, :2], (4, 3)),
    ]


def masks(x: Any) -> list[Any]:
    masked = layers.Masking()(ops.relu(x))
    joined = layers.Concatenate()([layers.Add()([masked, layers.Dense(3)(masked)]), masked])
    _, *states = layers.RNN([layers.LSTMCell(2), layers.GRUCell(2)], return_state=True)(joined)
    stacked = layers.RNN([layers.LSTMCell(2), layers.GRUCell(2)])(x, initial_state=states)
    keep = x[..., 0] > 0
    attended = layers.MultiHeadAttention(1, 2)(layers.Dense(3)(x), value=layers.Dense(3)(x), value_mask=keep)
    return [stacked, attended, layers.Attention()([x, x], mask=[None, keep]), layers.GRU(2)(x, mask=keep)]


def dicts(x: Any) -> dict[str, Any]:
    given = {name: keras.Input((4, 3), name=name) for name in ("right", "left")}
    inner = keras.Model(given, {"z": given["left"] - given["right"], "a": layers.Dense(2)(given["left"])})
    results = inner({"left": x, "right": layers.Dense(3)(x)})
    return {"second": results["a"], "first": results["z"]}


def check(lamina: Path, folder: Path, source: str, model: Any = None) -> None:
    """lamina on `source`, Keras on lamina's copy of it, and `model` if there is one, must all agree."""
    x = RANDOM.normal(size=(3, 4, 3)).astype("f4")
    np.save(folder / "x.npy", x)
    for words in (
        ["convert", source, "copy.keras", "--force"],
        ["predict", "copy.keras", "--x", "x.npy", "--output", "y.h5"],
    ):
        subprocess.run([lamina, *words], cwd=folder, check=True)
    copy = keras.saving.load_model(folder / "copy.keras")
    with h5py.File(folder / "y.h5") as file:
        for each in [copy] if model is None else [copy, model]:
            for index, expected in enumerate(keras.tree.flatten(each.predict_on_batch(x))):
                name = keras.tree.flatten(each.outputs)[index]._keras_history[0].name
                np.testing.assert_allclose(file[f"output_{index}"], expected, rtol=1e-5, atol=1e-5, err_msg=name)
    if model is not None:
        keras.tree.assert_same_structure(copy.output, model.output)


def main(lamina: Path, folder: Path) -> None:
    bodies: list[Callable[[Any], Any]] = [functions, shapes, indices, masks, dicts]
    for body in bodies:
        print(body.__name__, flush=True)
        x = keras.Input((4, 3))
        model = keras.Model(x, body(x))
        model.save(folder / "model.keras")
        check(lamina, folder, "model.keras", model)
    for config in (MASKED, NESTED):
        (folder / "net.yaml").write_text(config)
        check(lamina, folder, "net.yaml")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
    print("Keras and lamina agree on them all.")
