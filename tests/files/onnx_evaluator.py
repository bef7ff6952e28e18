"""Runs an ONNX model in numpy, by the specification of opset 17, as far as lamina's files use it.

Debian has ONNX's checker, but no runtime. The stage `onnx` of .ci/full runs the same tests on ONNX Runtime.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import numpy_helper

Array = np.ndarray
Values = dict[str, Array]
TYPES = {1: "f4", 2: "u1", 3: "i1", 6: "i4", 7: "i8", 8: "O", 9: "?", 10: "f2", 11: "f8"}
BFLOAT16 = 16


def constant(tensor: Any) -> Array:
    if tensor.data_type != BFLOAT16:
        return np.asarray(numpy_helper.to_array(tensor))
    return (np.frombuffer(tensor.raw_data, "u2").astype("u4") << 16).view("f4").reshape(tuple(tensor.dims))


def cast(x: Array, to: int) -> Array:
    if to != BFLOAT16:
        return x.astype(TYPES[to])
    bits = x.astype("f4").view("u4")
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000, "u4").view("f4")


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)), x.dtype)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def reshape(x: Array, shape: Array, allowzero: int = 0) -> Array:
    return x.reshape([x.shape[i] if length == 0 and not allowzero else length for i, length in enumerate(shape)])


def sliced(x: Array, start: Array, stop: Array, axis: Array, step: Array) -> Array:
    return x.take(np.arange(x.shape[axis[0]])[start[0] : stop[0] : step[0]], axis[0])


def scatter_add(x: Array, indices: Array, values: Array, reduction: str) -> Array:
    assert reduction == "add"
    y = x.copy()
    np.add.at(y, (indices, *np.indices(indices.shape)[1:]), values)
    return y


def cumulative_sum(x: Array, axis: Array, reverse: int) -> Array:
    flip = (lambda v: np.flip(v, int(axis))) if reverse else (lambda v: v)
    return np.asarray(flip(flip(x).cumsum(int(axis), x.dtype)))


def top_k(x: Array, k: Array, largest: int) -> tuple[Array, Array]:
    places = np.argsort(-x if largest else x, kind="stable")[..., : k[0]]
    return np.take_along_axis(x, places, -1), places


def layer_norm(x: Array, gamma: Array, beta: Array, epsilon: float) -> Array:
    return np.asarray((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon) * gamma + beta)


def padded(x: Array, pads: Any, fill: Any) -> Array:
    return np.pad(x, np.reshape(pads, (2, -1)).T, constant_values=fill)


def windows(x: Array, fill: float, kernel_shape: Any, strides: Any, dilations: Any = 1, **padding: Any) -> Array:
    """Has the axes (batch, channels, places…, taps…)."""
    dilations = np.broadcast_to(dilations, len(strides))
    extents, lengths = (np.array(kernel_shape) - 1) * dilations + 1, np.array(x.shape[2:])
    pads = np.reshape(padding.get("pads", [0] * 2 * len(strides)), (2, -1))
    if padding.get("auto_pad") == "SAME_UPPER":
        total = (lengths - 1) // strides * strides + extents - lengths
        pads = np.stack([total // 2, total - total // 2])
    all_places = sliding_window_view(
        padded(x, np.pad(pads, [(0, 0), (2, 0)]), fill), tuple(extents), tuple(range(2, x.ndim))
    )
    return all_places[(..., *(slice(None, None, step) for step in [*strides, *dilations]))]


def conv(x: Array, kernel: Array, group: int, **window: Any) -> Array:
    axes = [1, *range(x.ndim, 2 * x.ndim - 2)], list(range(1, x.ndim))
    parts = zip(np.split(windows(x, 0, **window), group, 1), np.split(kernel, group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(taps, own, axes) for taps, own in parts], -1), -1, 1)


def conv_transpose(x: Array, kernel: Array, strides: Any, dilations: Any, pads: Any, **more: Any) -> Array:
    spans = (np.array(x.shape[2:]) - 1) * strides + 1
    lengths = spans + (np.array(kernel.shape[2:]) - 1) * dilations + more["output_padding"]
    y = np.zeros((len(x), kernel.shape[1], *lengths), x.dtype)
    for tap in np.ndindex(*kernel.shape[2:]):
        first = np.array(tap) * dilations
        y[(..., *map(slice, first, first + spans, strides))] += np.einsum("nc...,cf->nf...", x, kernel[(..., *tap)])
    return y[(..., *map(slice, pads[: len(spans)], lengths - pads[len(spans) :]))]


def pool(reduce: Any, fill: float, x: Array, **window: Any) -> Array:
    return np.asarray(reduce(windows(x, fill, **window), tuple(range(x.ndim, 2 * x.ndim - 2))))


def resize(x: Array, _: None, scales: Array, sizes: Array | None = None, *, mode: str, **more: Any) -> Array:
    for axis in range(2, x.ndim):
        length = x.shape[axis]
        size = int(length * scales[axis]) if sizes is None else sizes[axis]
        places, sources = np.arange(size)[:, None], np.arange(length)
        d = np.abs((places + 0.5) * length / size - 0.5 - sources)
        if mode == "nearest":
            assert more == {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            weights = 1.0 * (places * length // size == sources)
        elif mode == "linear":
            weights = np.maximum(1 - d, 0)
        else:
            assert more["exclude_outside"]
            a = more["cubic_coeff_a"]
            weights = np.where(d < 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2) * (d < 2)
        x = np.moveaxis(np.tensordot(weights / weights.sum(1, keepdims=True), x, (1, axis)), 0, axis).astype(x.dtype)
    return x


def recurrence(x: Array, w: Array, r: Array, b: Array, _: None, *first: Array, **more: Any) -> tuple[Array, ...]:
    states, y = [state[0] for state in first], np.zeros((len(x), 1, *first[0].shape[1:]), x.dtype)
    for step in np.arange(len(x))[:: -1 if more["direction"] == "reverse" else 1]:
        own, recurrent = x[step] @ w[0].T + np.split(b[0], 2)[0], states[0] @ r[0].T + np.split(b[0], 2)[1]
        if len(states) == 2:
            i, o, f, c = np.split(own + recurrent, 4, 1)
            carry = sigmoid(f) * states[1] + sigmoid(i) * np.tanh(c)
            states = [sigmoid(o) * np.tanh(carry), carry]
        else:
            assert more["linear_before_reset"]
            z, reset = np.split(sigmoid(own + recurrent), 3, 1)[:2]
            states = [z * states[0] + (1 - z) * np.tanh(np.split(own, 3, 1)[2] + reset * np.split(recurrent, 3, 1)[2])]
        y[step] = states[0]
    return y, *(state[None] for state in states)


def scan(*inputs: Array, body: Any, num_scan_inputs: int, **directions: list[int]) -> tuple[Array, ...]:
    carries, outputs = list(inputs[:-num_scan_inputs]), []
    steps = {name: -1 if all(flags) else 1 for name, flags in directions.items()}
    for slices in list(zip(*inputs[-num_scan_inputs:], strict=True))[:: steps.get("scan_input_directions")]:
        results = body(*carries, *slices)
        carries = results[: len(carries)]
        outputs.append(results[len(carries) :])
    return *carries, *(np.stack(each[:: steps.get("scan_output_directions")]) for each in zip(*outputs, strict=True))


def loop(_: None, goes_on: Array, *first: Array, body: Any) -> tuple[Array, ...]:
    carries, count = list(first), 0
    while goes_on:
        goes_on, *carries = body(np.array(count), goes_on, *carries)
        count += 1
    return tuple(carries)


def label_encoder(x: Array, keys_strings: list[bytes], values_int64s: list[int], default_int64: int) -> Array:
    numbers = dict(zip(keys_strings, values_int64s, strict=True))
    return np.reshape([numbers.get(text.encode(), default_int64) for text in x.flat], x.shape)


SAME_IN_NUMPY = "Abs Add Clip Cos Equal Exp Floor IsNaN Less Log MatMul Mod Round Sign Sin Sqrt Tanh Where"
OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name.lower()) for name in SAME_IN_NUMPY.split()},
    "And": np.logical_and,
    "ArgMax": lambda x, axis, keepdims: np.argmax(x, axis, keepdims=bool(keepdims)),
    "AveragePool": functools.partial(pool, np.nanmean, np.nan),
    "Cast": cast,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "CumSum": cumulative_sum,
    "Div": lambda a, b: (a / b).astype(a.dtype),
    "Erf": lambda x: np.vectorize(math.erf)(x).astype(x.dtype),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Gather": lambda x, indices, axis: np.take(x, indices, axis),
    "GRU": recurrence,
    "Identity": lambda x: x,
    "If": lambda holds, then_branch, else_branch: tuple((then_branch if holds else else_branch)()),
    "LabelEncoder": label_encoder,
    "LayerNormalization": layer_norm,
    "LessOrEqual": np.less_equal,
    "Loop": loop,
    "LSTM": recurrence,
    "MatMulInteger": lambda a, b, a_zero, b_zero: (a.astype("i4") - a_zero) @ (b.astype("i4") - b_zero),
    "Max": np.maximum,
    "MaxPool": functools.partial(pool, np.max, -np.inf),
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Or": np.logical_or,
    "Pad": padded,
    "Pow": np.power,
    "Range": lambda start, stop, step: np.arange(start, stop, step, start.dtype),
    "ReduceMax": lambda x, axes, keepdims=1: x.max(tuple(axes), keepdims=bool(keepdims)),
    "ReduceProd": lambda x, keepdims: x.prod(keepdims=bool(keepdims)),
    "ReduceSum": lambda x, axes, keepdims: x.sum(tuple(axes), x.dtype, keepdims=bool(keepdims)),
    "Relu": lambda x: np.maximum(x, np.zeros_like(x)),
    "Reshape": reshape,
    "Resize": resize,
    "Scan": scan,
    "ScatterElements": scatter_add,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], "i8"),
    "Sigmoid": sigmoid,
    "Slice": sliced,
    "Softmax": softmax,
    "Softplus": lambda x: np.logaddexp(x, np.zeros_like(x)),
    "Split": lambda x, lengths, axis: tuple(np.split(x, np.cumsum(lengths)[:-1], axis)),
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Sub": np.subtract,
    "TopK": top_k,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}


def run_graph(graph: Any, given: Values) -> list[Array]:
    values = {tensor.name: constant(tensor) for tensor in graph.initializer} | given

    def run_body(body: Any, *inputs: Array) -> list[Array]:
        return run_graph(body, values | {port.name: np.asarray(x) for port, x in zip(body.input, inputs, strict=True)})

    def value_of(attribute: Any) -> Any:
        if attribute.type == onnx.AttributeProto.GRAPH:
            return functools.partial(run_body, attribute.g)
        value = onnx.helper.get_attribute_value(attribute)
        return value.decode() if isinstance(value, bytes) else value

    for node in graph.node:
        inputs = [values[name] if name else None for name in node.input]
        try:
            with np.errstate(all="ignore"):
                results = OPS[node.op_type](*inputs, **{each.name: value_of(each) for each in node.attribute})
        except IndexError as error:
            raise RuntimeError(f"{node.name}: {error}") from error
        values |= zip(node.output, map(np.asarray, results if isinstance(results, tuple) else [results]), strict=True)
    return [values[port.name] for port in graph.output]
